//! What this machine is.

use crate::model::{Accelerator, Platform, Target};
use crate::policy::Policy;

/// This machine as a target named `default`. Needs no CUDA toolkit, and survives a broken driver.
pub fn detect(_policy: &Policy) -> Target {
    Target {
        name: "default".to_owned(),
        platform: Platform::current(),
        accelerator: Accelerator::Cpu,
        driver: None,
        gpus: Vec::new(),
        glibc: None,
        macos: None,
    }
}
