//! Detecting this machine, and checking a lock against it.

use std::os::unix::fs::PermissionsExt;

use super::check::locked_project;
use super::*;

fn check_host(project: &Project) -> Outcome {
    project.run("check --offline --host --format json")
}

#[test]
fn a_host_that_cannot_run_the_lock_is_refused_by_check_and_sync() {
    let mut project = locked_project();
    project.set_gpu("NVIDIA H200, 580.178.04, 9.0");
    assert_eq!(problems(&check_host(&project).success()), [""; 0]);

    project.set_gpu("NVIDIA A100-SXM4-80GB, 470.182.03, 8.0");
    let outcome = check_host(&project).exits(1).says("this machine has 470.182.03");
    assert_eq!(problems(&outcome), ["error driver-too-old"]);

    project.set_gpu("NVIDIA A100, 550.127.08, 8.0\nQuadro P4000, 550.127.08, 6.1");
    assert_eq!(problems(&check_host(&project).exits(1)), ["error gpu-arch-unsupported"]);
    project.run("sync").exits(1).says(r#"gpus = ["sm_61", "sm_80"]"#);
    project.run("sync --no-host-check").success();
}

#[test]
fn no_gpu_or_a_broken_driver_is_a_warning() {
    let mut project = locked_project();
    assert_eq!(problems(&check_host(&project).success()), ["warning host-mismatch"]);
    project.set_gpu("Failed to initialize NVML: Driver/library version mismatch");
    assert_eq!(problems(&check_host(&project).success()), ["warning host-mismatch"]);
}

#[test]
fn a_gpu_that_the_tables_lack_is_no_error_on_a_host() {
    let mut project = locked_project();
    project.set_gpu("NVIDIA Z9000, 700.10.01, [N/A]");
    assert_eq!(problems(&check_host(&project).success()), [""; 0]);
}

#[test]
fn an_old_nvidia_smi_is_asked_again_and_the_name_gives_the_architecture() {
    let mut project = locked_project();
    let script = "#!/bin/sh\ncase \"$1\" in\n\
                  *compute_cap) echo 'Field \"compute_cap\" is not a valid field to query.'; exit 2;;\n\
                  *) echo 'Tesla P100-PCIE-16GB, 535.104.05';;\nesac\n";
    let program = project.write("nvidia-smi", script);
    std::fs::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();
    project.set_env("GPUENV_NVIDIA_SMI", program);
    check_host(&project).exits(1).says("Tesla P100-PCIE-16GB (sm_60)");
}
