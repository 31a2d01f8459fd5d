//! Finds the signatures in a text, and keeps the causes apart from what followed from them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::changes::{Answers, has_history};
use super::signatures::{Condition, SIGNATURES, Signature, Trace};
use super::traceback::{Origin, Traceback};
use super::{ErrorLine, MOST_OF_ONE_KIND, Outcome, modules};
use crate::diagnose::pattern;
use crate::diagnostic::Severity;
use crate::model::ProjectName;

/// A log may repeat one error for every rank, with other values each time.
const MOST_MATCHES: usize = 64;
/// How far a line is followed, in a text that has lost its line breaks.
const LONGEST_LINE: usize = 600;
const LONGEST_QUOTE: usize = 160;

/// The errors of a text, in its order. The program was last seen at work at `working`.
pub fn scan(text: &str, working: usize) -> Vec<ErrorLine> {
    let mut taken: Vec<Range<usize>> = Vec::new();
    let mut found: Vec<(usize, ErrorLine)> = Vec::new();
    for signature in SIGNATURES.iter() {
        let is_cause = |(_, it): &(usize, ErrorLine)| it.is_cause() || it.signature.last_resort;
        let (earlier, mut answers) = (found.len(), Answers::default());
        for groups in signature.pattern.captures_iter(text.as_bytes()).take(MOST_MATCHES) {
            if signature.last_resort && found.iter().any(is_cause) {
                break;
            }
            let start = text.floor_char_boundary(groups.get_match().start());
            let end = text.ceil_char_boundary(groups.get_match().end());
            if taken
                .iter()
                .any(|line| line.contains(&start) || line.contains(&end.saturating_sub(1)))
            {
                continue;
            }
            let mut error = read(signature, &groups, text, start..end, working);
            answers.complete(&mut error);
            if !error.meets_condition() {
                continue;
            }
            let line = line_around(text, start);
            taken.push(line.start..line.end.max(end));
            let own = &mut found[earlier..];
            let is_twin = |it: &ErrorLine| it.values == error.values && it.outcome == error.outcome;
            if let Some((_, twin)) = own.iter_mut().find(|(_, it)| is_twin(it)) {
                // The first may be a title, without the traceback.
                if twin.traceback.frames.is_empty() {
                    *twin = error;
                }
            } else if own.len() < MOST_OF_ONE_KIND || error.outcome == Outcome::Failed {
                found.push((start, error));
            }
        }
    }
    found.sort_by_key(|(start, _)| *start);
    let mut root = None;
    found.retain(|(start, error)| {
        let follows = root.is_some_and(|root| is_chained(&text[root..*start]));
        root = error.is_cause().then_some(*start).or(root);
        !(follows && error.signature.needs_caller)
    });
    found.into_iter().map(|(_, error)| error).collect()
}

/// Whether each traceback that starts in the text continues the one before it.
fn is_chained(text: &str) -> bool {
    let links = ["During handling of the above", "was the direct cause of"];
    let links: usize = links.iter().map(|link| text.matches(link).count()).sum();
    links > 0 && text.matches("Traceback").count() <= links
}

fn read(
    signature: &'static Signature,
    groups: &regex::bytes::Captures<'_>,
    text: &str,
    at: Range<usize>,
    working: usize,
) -> ErrorLine {
    static LOGGED: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"Warning|WARN|[Ww]arn[(:]|warning:|INFO|DEBUG|(^| )[WI][ 0-9]"));
    let mut traceback = Traceback::of(text, at.start);
    if signature.needs_caller {
        traceback.skip_lookups();
    }
    let mut values = BTreeMap::<_, String>::new();
    for name in signature.pattern.capture_names().flatten() {
        let value = groups.name(name).map(|it| String::from_utf8_lossy(it.as_bytes()));
        // Names are unique in a pattern, so its alternatives number theirs: `major_2`.
        values.extend(value.map(|it| (name.split('_').next().unwrap_or(name), it.into())));
    }
    if let Some(file) = values.remove("file") {
        values.extend(modules::owner(&file).map(|owner| ("owner", owner.to_owned())));
        values.insert("file", file.rsplit(['/', '\\']).next().unwrap_or_default().into());
    }
    let has = |key: &str| signature.packages.iter().any(|it| it.contains(key));
    if has("{raiser}") {
        values.extend(traceback.raiser().map(|it| ("raiser", it.to_owned())));
    }
    if has("{built}") {
        values.extend(built(text).map(|it| ("built", it.to_owned())));
    }
    if has("{module}") && !values.contains_key("module") {
        let statement = traceback.frames.first().map_or("", |it| &it.source);
        let module = match values.get("defined") {
            Some(defined) => {
                definer(signature, defined, values.get("name"), statement).map(|it| it.to_string())
            }
            None => {
                let path = values.get("name").and_then(|name| module_in(statement, name));
                values.extend(path.map(|it| ("path", it.to_owned())));
                values.get("path").and_then(|it| it.split('.').next()).map(str::to_owned)
            }
        };
        values.extend(module.map(|it| ("module", it)));
    }
    let line = line_around(text, at.start);
    let outcome = if signature.needs_caller && text[line.start..at.start].contains("DEBUG") {
        Outcome::Probed
    } else if at.start < working || traceback.is_ignored {
        Outcome::WentOn
    } else if LOGGED.is_match(&text[line.start..at.start]) {
        Outcome::Warned
    } else {
        Outcome::Failed
    };
    let quote = quoted(&text[at.start..at.end.min(line.end)]);
    ErrorLine { signature, values, traceback, quote, outcome, change: None, fitting: None }
}

impl ErrorLine {
    /// Whether it may be what stopped the program.
    fn is_cause(&self) -> bool {
        self.outcome == Outcome::Failed && self.signature.severity < Severity::Note
    }

    fn meets_condition(&self) -> bool {
        let module = self.value("module").and_then(modules::project_of);
        // The project of a class or function is never taken from its name by default.
        let is_traced = self.values.contains_key("defined");
        let is_known = || {
            module.is_some_and(|it| is_traced || modules::is_known_project(&it) || has_history(&it))
        };
        let innermost = self.traceback.frames.first();
        self.signature.only_if.is_none_or(|condition| match condition {
            Condition::Known => is_known(),
            Condition::Foreign => {
                innermost.is_none_or(|it| it.origin != Origin::Program) || is_known()
            }
            Condition::Installed => self.traceback.raiser().is_some(),
            Condition::Importing => self.traceback.is_import(),
            Condition::Building => self.values.contains_key("built"),
        })
    }
}

/// The project of the class or function that lacks `member`, as far as the table of names tells it.
fn definer(
    signature: &Signature,
    defined: &str,
    member: Option<&String>,
    statement: &str,
) -> Option<ProjectName> {
    // The name of a compiled class starts with its module.
    let is_qualified = signature.trace == Some(Trace::Attribute)
        && defined.contains('.')
        && !defined.starts_with('_');
    (modules::definer(defined, statement))
        .or_else(|| modules::project_of(defined).filter(|_| is_qualified))
        .or_else(|| modules::definer(member?, ""))
}

/// The module that a statement takes a name from.
fn module_in<'a>(statement: &'a str, name: &str) -> Option<&'a str> {
    let path = match statement.strip_prefix("from ") {
        Some(rest) => rest.split(' ').next(),
        None => {
            let (before, _) = statement.split_once(&format!(".{name}"))?;
            before.rsplit(|c: char| !c.is_alphanumeric() && !"._".contains(c)).next()
        }
    };
    path.filter(|it| it.starts_with(char::is_alphabetic))
}

/// The package or extension whose build failed.
fn built(text: &str) -> Option<&str> {
    static FAILED: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(?:Failed building (?:wheel|editable) for|Could not build wheels for|Error building extension|Failed to build) '?([A-Za-z][A-Za-z0-9_-]*)",
            r"|(?:Building (?:wheel|editable)|setup\.py install) for ([A-Za-z0-9_-]+)[^\n]*(?:error|did not run)",
            r"|error while (?:trying to install package|generating package metadata)\.\s+╰─> ([A-Za-z0-9_-]+)[ \r]*\n",
            r"|pip-install-[a-z0-9_]+[/\\]([A-Za-z0-9-]+)",
        ))
    });
    let names = FAILED.captures_iter(text).map(|it| it.extract::<1>().1[0]);
    names.into_iter().find(|it| !["installable", "engine", "the", "wheel"].contains(it))
}

fn line_around(text: &str, at: usize) -> Range<usize> {
    let from = text.floor_char_boundary(at.saturating_sub(LONGEST_LINE));
    let to = text.ceil_char_boundary(at.saturating_add(LONGEST_LINE).min(text.len()));
    let start = text[from..at].rfind('\n').map_or(from, |it| from + it + 1);
    start..text[at..to].find('\n').map_or(to, |it| at + it)
}

/// Without folders, which are long and may hold a person's name.
fn quoted(text: &str) -> String {
    static FOLDERS: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"([A-Z]:|[A-Za-z0-9_.~-]*)([/\\][^ /\\:'\x22]+)+[/\\]"));
    let text = FOLDERS.replace_all(text.trim(), "");
    let end = text.floor_char_boundary(LONGEST_QUOTE);
    format!("{}{}", &text[..end], if end < text.len() { "..." } else { "" })
}
