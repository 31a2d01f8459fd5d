//! What has happened to locked artifacts at their sources.

use crate::diagnostic::{Finding, Result};
use crate::lockfile::LockedTarget;
use crate::policy::Rules;
use crate::session::Session;

/// `rebuild-available`, `artifact-replaced`, `yanked` and `artifact-missing`.
pub fn findings(
    _session: &Session,
    _rules: &Rules,
    _locked: &LockedTarget,
) -> Result<Vec<Finding>> {
    Ok(Vec::new())
}
