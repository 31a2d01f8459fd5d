//! `gpuenv verify` on real packages. The CUDA environments take several gigabytes each.

use crate::kit::{Project, cpu_target, cuda_target};
use crate::verify::prefix::{assert_finds, assert_healthy, probe};

fn synced(target: &str, dependencies: &str) -> Project {
    let project = Project::live();
    project.manifest(format!("{target}{dependencies}"));
    project.run("sync").success();
    project
}

fn cuda() -> String {
    cuda_target("580.65.06", "A100")
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn a_mixed_cpu_environment_is_healthy() {
    let dependencies = "[conda-dependencies]\npython = '3.12.*'\nscikit-learn = '*'\n\
                        [pypi-dependencies]\nonnxruntime = '*'\ntokenizers = '*'";
    assert_healthy(&synced(&cpu_target(), dependencies).run("verify --probe --format json"));
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn torch_and_torchvision_from_pypi_are_healthy() {
    let dependencies =
        "[dependencies]\npython = '3.12.*'\n[pypi-dependencies]\ntorch = '*'\ntorchvision = '*'";
    let project = synced(&cuda(), dependencies);
    assert_healthy(&project.run("verify --format json"));
    let on_volta = project.run("doctor --prefix .gpuenv/gpu --gpu V100 --format json");
    assert_finds(&on_volta, "error gpu-arch-unsupported");
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn conda_pytorch_is_healthy_alone_and_with_a_matching_torchvision_wheel() {
    let conda = "[conda-dependencies]\npython = '3.13.*'\npytorch = '==2.10.0'\n";
    let project = synced(&cuda(), conda);
    assert_healthy(&project.run("verify --format json"));
    project.manifest(format!("{}{conda}[pypi-dependencies]\ntorchvision = '==0.25.0'", cuda()));
    project.run("sync").success();
    assert_healthy(&project.run("verify --probe --format json"));
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn a_torchvision_wheel_for_another_abi_has_its_symbol_named() {
    let project = synced(
        &cpu_target(),
        "[conda-dependencies]\npython = '3.11.*'\npytorch = '==2.5.1'\npip = '*'",
    );
    project.run("run python -m pip install --no-deps --no-compile torchvision==0.20.1").success();
    let outcome = project.run("verify --format json").exits(1).stdout_has("c10::Error::Error");
    assert_finds(&outcome, "error missing-symbol");
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn the_seed_leak_is_measured_in_pytorch_1_9_and_not_in_1_10() {
    for (version, status, bytes) in
        [("1.9.1", "leaks", 900.0..1600.0), ("1.10.2", "passed", 0.0..24.0)]
    {
        let project = synced(
            &cpu_target(),
            &format!("[conda-dependencies]\npython = '3.8.*'\npytorch = '=={version}'"),
        );
        let outcome = project.run("verify --probe --format json");
        let result = probe(&outcome, "torch-manual-seed-leak");
        assert_eq!(result["status"], status, "{outcome}");
        assert!(bytes.contains(&result["bytes_per_call"].as_f64().unwrap()), "{outcome}");
    }
}
