//! Decides which builds meet a request, over conda and wheels at once.
//! `docs/solving.md` has the rules, and `docs/architecture.md` how they map onto resolvo.

mod candidate;
mod catalog;
mod conda_candidates;
mod dependencies;
mod direct;
mod explain;
mod goals;
mod held_back;
mod inspect;
mod lookahead;
mod missing;
mod output;
mod policy_needs;
mod prefetch;
mod project_candidates;
mod provider;
mod python;
mod python_choice;
mod refine;
mod search;
mod set;
mod unasked;

pub use inspect::record_verdicts;
pub use python::{Python, PythonAbi};

use crate::diagnostic::Result;
use crate::index::Metadata;
use crate::model::{DirectSource, Package, ProjectName, Request, Target};
use crate::policy::Rules;
use crate::session::Session;

#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub session: &'a Session,
    pub target: &'a Target,
    pub request: &'a Request,
    pub rules: &'a Rules,
    /// The builds to keep where possible.
    pub locked: &'a [Package],
    /// Whether a direct dependency takes an older release to spare the locked builds.
    pub spare_locked: bool,
    pub sources: &'a dyn SourceReader,
}

/// Reads the metadata of what is not a wheel on an index, building it if need be.
pub trait SourceReader {
    /// Pins a git, URL or path source. `locked` is an earlier pin of it, whose commit or hash stands.
    fn direct(
        &self,
        name: &ProjectName,
        source: &DirectSource,
        locked: Option<&Package>,
        python: PythonAbi,
    ) -> Result<(Package, Metadata)>;

    /// An index sdist's metadata, or why it has none. The outer error is a failed transfer.
    fn sdist(&self, sdist: &Package, python: PythonAbi) -> Result<Result<Metadata, String>>;

    /// Whether a direct source's metadata for `python` was only that of another Python.
    /// From now on it is its own, so this is true at most once.
    fn guessed_for(&self, python: PythonAbi) -> bool;
}

pub struct Solution {
    /// Sorted by name, then ecosystem.
    pub packages: Vec<Package>,
    /// What held a direct dependency back, and extras that do not exist.
    pub notes: Vec<String>,
}

pub fn solve(problem: Problem<'_>) -> Result<Solution> {
    let (mut search, picked) = python_choice::best(problem)?;
    let python = search.provider().catalog.python.as_ref();
    if python.is_some_and(|python| problem.sources.guessed_for(python.abi)) {
        return solve(problem);
    }
    let mut notes = search.held_back_notes(&picked)?;
    notes.extend(search.unknown_extras(&picked)?);
    Ok(Solution { packages: search.packages(&picked)?, notes })
}

/// Why a locked package is not at the newest release that its sources have; `None` if it is.
pub fn why_not_newer(problem: Problem<'_>, package: &Package) -> Result<Option<String>> {
    let (mut search, picked) = python_choice::best(problem)?;
    search.why_not_newest(&picked, package)
}
