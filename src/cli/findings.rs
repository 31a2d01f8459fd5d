//! Findings as text, JSON, SARIF and GitHub annotations.

use super::{Context, Status};
use crate::diagnostic::{Finding, Result};

#[derive(clap::Args)]
pub struct DenyArgs {}

/// What check, verify and doctor have to say.
pub struct Report<'a> {
    pub findings: &'a [Finding],
    /// The file that annotations point at.
    pub file: Option<&'a std::path::Path>,
    /// More keys for the JSON object, beside `findings`.
    pub extra: serde_json::Map<String, serde_json::Value>,
}

/// Prints the findings as the command's result, and decides its status.
pub fn print(_report: Report<'_>, _deny: &DenyArgs, _context: &Context) -> Result<Status> {
    todo!()
}

/// Mentions findings on stderr, for commands whose result is something else.
pub fn mention(_findings: &[Finding], _context: &Context) {}
