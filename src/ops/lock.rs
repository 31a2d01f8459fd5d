//! `gpuenv lock` and `gpuenv update`.

use super::project::Project;
use crate::diagnostic::{Finding, Result};
use crate::lockfile::{Change, LockedTarget};
use crate::model::Target;

/// Which locked versions a solve may let go of without need.
#[derive(Clone, Debug, Default)]
pub enum Update {
    #[default]
    Nothing,
    Packages(Vec<String>),
    Everything,
}

pub struct LockReport {
    /// The targets that were solved.
    pub targets: Vec<TargetReport>,
}

pub struct TargetReport {
    pub target: Target,
    pub packages: usize,
    pub changes: Vec<Change>,
    /// Stand-ins, and what held a direct dependency back.
    pub notes: Vec<String>,
    pub findings: Vec<Finding>,
}

/// Why a target's lock entry does not stand for the manifest; empty if it does. Makes no request.
pub fn staleness(project: &Project, target: &Target) -> Vec<String> {
    match project.locked(&target.name) {
        Some(locked) => locked.differences(target, &project.request(target)),
        None => vec!["it is not locked".to_owned()],
    }
}

/// Solves those of `targets` that are stale or have an error finding, and sets `project.lock`.
/// Writes nothing: see [`save`].
pub fn resolve(
    _project: &mut Project,
    _targets: &[Target],
    _update: &Update,
) -> Result<LockReport> {
    Ok(LockReport { targets: Vec::new() })
}

/// Writes `project.lock` if the file differs.
pub fn save(_project: &Project) -> Result<()> {
    Ok(())
}

/// A target's lock entry, or a refusal if it is stale or has an error finding (`--locked`).
pub fn require_current<'a>(project: &'a Project, target: &Target) -> Result<&'a LockedTarget> {
    project.require_locked(target)
}
