use super::{Context, Status};
use crate::diagnostic::Result;

#[derive(clap::Args)]
pub struct LockArgs {}

pub fn lock(_args: LockArgs, _context: &Context) -> Result<Status> {
    todo!()
}

#[derive(clap::Args)]
pub struct UpdateArgs {}

pub fn update(_args: UpdateArgs, _context: &Context) -> Result<Status> {
    todo!()
}

/// Tells the person what a solve changed, on stderr.
pub fn describe(_report: &crate::ops::lock::LockReport, _context: &Context) {}
