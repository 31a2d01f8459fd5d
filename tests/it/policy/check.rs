//! `gpuenv check` and waivers.

use super::*;
use crate::kit::{cpu_target, cuda_target};

/// Locks a CUDA 12.8 torch for a 550 driver.
pub fn locked_project() -> Project {
    let project = torch_project();
    retarget(&project, "550.127.08", "A100", "");
    project.run("lock").success();
    project
}

pub fn retarget(project: &Project, driver: &str, gpu: &str, more: &str) {
    project.manifest(wheels(cuda_target(driver, gpu), "torch = '*'") + more);
}

#[test]
fn a_healthy_lock_passes_online_and_offline_and_nothing_is_written() {
    let project = locked_project();
    let lock = project.read("gpuenv.lock");
    project.run("check --deny warnings").success();
    project.clear_cache();
    project.server.take_requests();
    project.run("check --offline --deny warnings").success().stdout_has("0 errors, 0 warnings");
    assert!(project.server.requests().is_empty());
    assert_eq!(project.read("gpuenv.lock"), lock);
    assert!(!project.exists(".gpuenv"));
}

#[test]
fn a_lowered_driver_or_an_older_gpu_fails_offline() {
    let project = locked_project();
    retarget(&project, "470.182.03", "A100", "");
    let outcome = check(&project).exits(1).says("`driver` changed from 550.127.08 to 470.182.03");
    assert_eq!(problems(&outcome), ["error lock-stale", "error driver-too-old"]);
    let finding = &outcome.json()["findings"][1];
    assert_eq!(finding["target"], "gpu");
    assert_eq!(finding["packages"], serde_json::json!(["torch", "nvidia-cuda-runtime-cu12"]));

    retarget(&project, "550.127.08", "P100", "");
    assert_eq!(
        problems(&check(&project).exits(1)),
        ["error lock-stale", "error gpu-arch-unsupported"]
    );
}

#[test]
fn every_target_is_checked_unless_one_is_named() {
    let project = locked_project();
    retarget(&project, "550.127.08", "A100", &cpu_target());
    let outcome = check(&project).exits(1);
    assert_eq!(outcome.json()["findings"][0]["target"], "cpu");
    project.run("check --offline --target gpu").success();

    project.run("lock").success();
    retarget(&project, "550.127.08", "A100", "");
    check(&project).exits(1).says("no longer in the manifest");
}

#[test]
fn a_yanked_pin_is_one_warning_online_and_offline() {
    let project = project();
    project.publish([wheel("loader", "1.0").yanked("broken")]);
    project.manifest(wheels(cpu_target(), "loader = '==1.0'"));
    project.run("lock").success();
    for outcome in [check(&project), project.run("check --format json")] {
        assert_eq!(problems(&outcome.success().says("broken")), ["warning yanked"]);
    }
}

#[test]
fn an_unknown_gpu_in_the_manifest_is_bad_input_with_near_misses() {
    let project = project();
    retarget(&project, "550", "H1000", "");
    project.run("check --offline").exits(2).says("gpuenv.toml").says("`H100`").says("sm_90");
}

#[test]
fn warnings_fail_only_when_denied_and_a_waiver_holds_until_its_date() {
    let project = project();
    project.publish([wheel("torch", "1.9.1")]);
    let allow = |id: &str, until: &str| {
        let waiver =
            format!("[[policy.allow]]\nid = '{id}'\nreason = 'we seed once'\nuntil = '{until}'");
        project.manifest(wheels(cpu_target(), "torch = '*'") + &waiver);
        project.run("lock").success();
        project.run("check --offline --deny warnings")
    };
    allow("torch-manual-seed-leak", "2999-01-01").success().never_says("torch-manual-seed-leak");
    allow("torch-manual-seed-leak", "2020-01-01").exits(1).says("expired on 2020-01-01");
    allow("driver-too-old", "2999-01-01")
        .exits(1)
        .says("note[stale-waiver]")
        .says("matches no finding");
    allow("torch-manual-sed-leak", "2999-01-01").exits(1).says("id = \"torch-manual-seed-leak\"");
    project.run("check --offline").success();
}

#[test]
fn a_waiver_lets_a_blocked_build_in() {
    let project = project();
    project.publish([triton("2.0.0", LEAKING)]);
    let waiver = "[[policy.allow]]\nid = 'triton-launcher-leak'\nreason = 'short jobs'";
    project.manifest(wheels(cpu_target(), "triton = '*'") + waiver);
    project.run("lock").success();
    assert_eq!(check(&project).success().findings(), [""; 0]);

    project.manifest(wheels(cpu_target(), "triton = '*'"));
    assert_eq!(problems(&check(&project).exits(1)), ["error advisory"]);
}
