//! Solving and the lock.

mod explanations;
mod inspecting;
mod joint;
mod laws;
mod locks;
mod pythons;
mod stand_ins;
mod wheels;

use crate::kit::{Project, python};

/// A project whose channel has Python 3.12.
fn project() -> Project {
    let project = Project::new();
    project.publish([python("3.12.4")]);
    project
}

/// Locks a manifest from scratch, and checks what is in the lock.
#[track_caller]
fn assert_locks<const N: usize>(
    project: &Project,
    manifest: &str,
    expected: [&str; N],
) -> crate::kit::Outcome {
    let _ = std::fs::remove_file(project.path("gpuenv.lock"));
    project.manifest(manifest);
    let outcome = project.run("lock").success();
    project.assert_locked(expected);
    outcome
}
