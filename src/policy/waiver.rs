//! A project's decisions to live with a finding.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::diagnostic::{Code, Finding, Severity, near_miss};

/// A `[[policy.allow]]` table.
#[derive(Clone, Debug)]
pub struct Waiver {
    /// An advisory id or a finding code.
    pub id: String,
    pub reason: String,
    /// The last day on which it holds, in UTC.
    pub until: Option<jiff::civil::Date>,
}

pub(super) struct Waivers(Vec<Entry>);

struct Entry {
    waiver: Waiver,
    has_expired: bool,
    is_used: AtomicBool,
}

impl Entry {
    fn covers(&self, code: Code, advisory: Option<&str>) -> bool {
        let id = self.waiver.id.as_str();
        !self.has_expired && (id == code.as_str() || Some(id) == advisory)
    }
}

impl Waivers {
    pub fn new(waivers: &[Waiver]) -> Self {
        let today = jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now()).date();
        let entry = |waiver: &Waiver| Entry {
            waiver: waiver.clone(),
            has_expired: waiver.until.is_some_and(|until| until < today),
            is_used: AtomicBool::new(false),
        };
        Self(waivers.iter().map(entry).collect())
    }

    pub fn cover(&self, code: Code, advisory: Option<&str>) -> bool {
        self.0.iter().any(|entry| entry.covers(code, advisory))
    }

    /// Whether the finding is waived. Remembers which waivers were of use.
    pub fn apply_to(&self, finding: &Finding) -> bool {
        let covering =
            self.0.iter().filter(|e| e.covers(finding.code, finding.advisory.as_deref()));
        covering.inspect(|entry| entry.is_used.store(true, Ordering::Relaxed)).count() > 0
    }

    /// A note for each waiver that has expired or has covered nothing.
    pub fn stale<'a>(&self, advisory_ids: impl Iterator<Item = &'a str>) -> Vec<Finding> {
        let mut known: Vec<_> = advisory_ids.collect();
        known.extend(Code::ALL.iter().map(|code| code.as_str()));
        known.sort_unstable();
        let unused = self.0.iter().filter(|entry| !entry.is_used.load(Ordering::Relaxed));
        unused.map(|entry| stale_note(entry, &known)).collect()
    }
}

fn stale_note(entry: &Entry, known: &[&str]) -> Finding {
    let Waiver { id, reason, until } = &entry.waiver;
    let remove = "remove its [[policy.allow]] table from gpuenv.toml";
    let (state, fix) = match until {
        Some(until) if entry.has_expired => {
            (format!("expired on {until}"), format!("set a later `until`, or {remove}"))
        }
        _ if known.contains(&id.as_str()) => ("matches no finding".to_owned(), remove.to_owned()),
        _ => (
            "names no advisory and no finding code".to_owned(),
            near_miss(id, known.iter().copied())
                .map_or_else(|| remove.to_owned(), |meant| format!("write `id = \"{meant}\"`")),
        ),
    };
    let message = format!("the waiver of `{id}` ({reason}) {state}");
    Finding::new(Code::StaleWaiver, Severity::Note, message, fix)
}
