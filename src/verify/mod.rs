//! Checks of an installed environment that need no state of gpuenv's, so they work on any prefix.

pub mod environment;
mod native;

use std::path::Path;

pub use environment::Environment;
pub use native::{NativeCheck, is_shared_object};

use crate::diagnostic::{Finding, Result};
use crate::model::Target;

/// The native check of the named packages alone, for a sync that has just changed them.
pub fn check_packages(prefix: &Path, target: &Target, names: &[String]) -> Result<Vec<Finding>> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let check = NativeCheck {
        environment: &Environment::read(prefix)?,
        target,
        driver_cuda: None,
        library_path: std::env::var("LD_LIBRARY_PATH").unwrap_or_default(),
        only: Some(names),
    };
    Ok(check.findings().into_iter().map(|finding| finding.on_target(&target.name)).collect())
}
