//! The table of known error lines: `policies/signatures/`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Deserializer};

use crate::diagnostic::{self, Code, Severity};
use crate::facts::{self, Edition};
use crate::model::ProjectName;

/// Of the signatures that match one line the first counts, so the catch-alls come last.
const FILES: [&str; 8] =
    ["driver", "compilers", "versions", LATER_FILE, "python", "libraries", "imports", "builds"];
/// The first releases publish feeds without it.
const LATER_FILE: &str = "behaviour";
const MODULES_FILE: &str = "policies/signatures/modules.toml";

pub static SIGNATURES: LazyLock<Vec<Signature>> = LazyLock::new(|| facts::load(read_signatures));

pub static MODULES: LazyLock<Modules> =
    LazyLock::new(|| facts::load(|edition| edition.parse(MODULES_FILE)));

fn read_signatures(edition: Edition) -> diagnostic::Result<Vec<Signature>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct File {
        signature: Vec<Signature>,
    }
    let mut all = Vec::new();
    for name in FILES {
        let path = format!("policies/signatures/{name}.toml");
        if name != LATER_FILE || edition.bytes(&path).is_ok() {
            all.extend(edition.parse::<File>(&path)?.signature);
        }
    }
    Ok(all)
}

pub fn lint_facts(edition: Edition) -> diagnostic::Result<()> {
    read_signatures(edition)?;
    edition.parse::<Modules>(MODULES_FILE).map(drop)
}

/// `docs/error-lines.md` describes the keys.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Signature {
    #[serde(deserialize_with = "line_pattern")]
    pub pattern: Regex,
    pub code: Code,
    #[serde(default = "error")]
    pub severity: Severity,
    #[serde(default)]
    pub packages: Vec<String>,
    #[serde(default)]
    pub needs_caller: bool,
    pub only_if: Option<Condition>,
    #[serde(default)]
    pub last_resort: bool,
    #[serde(default)]
    pub explained_by: Vec<Code>,
    pub trace: Option<Trace>,
    pub cause: String,
    pub require: Option<String>,
    pub fix: Option<String>,
    #[serde(default, deserialize_with = "command")]
    pub confirm: Option<String>,
    #[cfg_attr(not(test), expect(dead_code, reason = "for readers and the tests"))]
    pub example: String,
    #[cfg_attr(not(test), expect(dead_code, reason = "for readers and the tests"))]
    pub source: String,
}

/// What must hold for a match to count.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Condition {
    /// `{module}` is a well-known project.
    Known,
    /// That, or the innermost frame is not the program's own.
    Foreign,
    /// The innermost frame is an installed package's.
    Installed,
    /// An installed package was being imported.
    Importing,
    /// The text names a package whose build failed.
    Building,
}

/// What else is looked up for a matched line.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Trace {
    /// The framework releases that export `{symbol}`.
    Symbol,
    /// The listed packages that may be built for CUDA `{major}`.
    CudaMajor,
    /// The CUDA releases that serve the report's GPU.
    Gpu,
    /// The two of pip's `{demands}` that no release meets both of.
    Conflict,
    /// The releases that have the module `{path}`, with `{name}` in it.
    Import,
    /// Those whose class `{defined}` has the attribute `{name}`.
    Attribute,
    /// Those whose function `{defined}` takes `{name}`.
    Argument,
    /// Those whose function `{defined}` does not need `{name}`.
    MissingArgument,
    /// Those that have the model type or class `{model}`.
    Model,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Modules {
    /// Files that load or import on behalf of their caller.
    pub relays: Vec<String>,
    /// The project of each module or label that is not named after it.
    pub projects: BTreeMap<String, ProjectName>,
    /// More projects that are usual in a GPU stack.
    pub known: Vec<ProjectName>,
    pub names: Vec<Names>,
    /// What `%key%` stands for in a pattern or a command.
    phrases: BTreeMap<String, String>,
}

/// Classes and functions that tell their project.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Names {
    pub project: ProjectName,
    #[serde(deserialize_with = "whole_name")]
    pub pattern: Regex,
}

fn error() -> Severity {
    Severity::Error
}

fn with_phrases(text: String) -> String {
    let phrases = MODULES.phrases.iter();
    phrases.fold(text, |text, (key, phrase)| text.replace(&format!("%{key}%"), phrase))
}

fn command<'de, D: Deserializer<'de>>(source: D) -> Result<Option<String>, D::Error> {
    String::deserialize(source).map(with_phrases).map(Some)
}

fn whole_name<'de, D: Deserializer<'de>>(source: D) -> Result<Regex, D::Error> {
    ascii_regex(&format!("^(?x:{})$", String::deserialize(source)?))
}

/// A space outside a class also matches where a terminal has wrapped the line.
fn line_pattern<'de, D: Deserializer<'de>>(source: D) -> Result<Regex, D::Error> {
    let (mut pattern, mut in_class, mut is_escaped) = (String::new(), false, false);
    for c in with_phrases(String::deserialize(source)?).chars() {
        match c {
            ' ' if !in_class => pattern.push_str(r"(?:[ \r\n]+)"),
            _ => pattern.push(c),
        }
        in_class = if is_escaped { in_class } else { c == '[' || in_class && c != ']' };
        is_escaped = c == '\\' && !is_escaped;
    }
    ascii_regex(&pattern)
}

/// Unicode's classes would take most of the time that compiling the table does.
fn ascii_regex<E: serde::de::Error>(pattern: &str) -> Result<Regex, E> {
    RegexBuilder::new(pattern).unicode(false).multi_line(true).build().map_err(E::custom)
}
