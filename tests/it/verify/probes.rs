//! The probes' scripts and their verdicts, with stand-ins for torch, triton and the GPU.

use super::prefix::{Prefix, SITE_PACKAGES, alarms, assert_finds, assert_healthy, probe};

const TORCH: &[u8] = include_bytes!("../../fixtures/verify/fake_gpu/torch_module.py");
const TRITON: &[u8] = include_bytes!("../../fixtures/verify/fake_gpu/triton_module.py");

fn environment(fault: &str, has_gpu: bool) -> Prefix {
    let mut env = Prefix::new();
    env.pip("torch", "2.11.0+cu130", "", &[("torch/__init__.py", TORCH)]);
    env.pip("triton", "3.6.0", "", &[("triton/__init__.py", TRITON), ("triton/language.py", b"")]);
    let site_packages = env.project.path("env").join(SITE_PACKAGES);
    let script = format!(
        "#!/bin/sh\nPYTHONPATH={} exec {} \"$@\"\n",
        site_packages.display(),
        host_python()
    );
    let python = env.project.write("env/bin/python", script);
    std::fs::set_permissions(python, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    env.project.set_env("FAULT", fault);
    if has_gpu {
        env.project.set_gpu("NVIDIA H200, 580.178.04, 9.0");
    }
    env
}

fn host_python() -> String {
    let mut command = std::process::Command::new("python3");
    let outcome =
        crate::kit::Outcome::of(command.args(["-c", "import sys; print(sys.executable)"]));
    outcome.success().stdout.trim().to_owned()
}

#[test]
fn a_sound_stack_passes_every_probe_and_is_left_as_it_was() {
    let env = environment("", true);
    let outcome = env.doctor("--probe");
    assert_healthy(&outcome);
    for name in [
        "import-torch",
        "torch-kernel",
        "triton-kernel",
        "triton-launcher-leak",
        "torch-manual-seed-leak",
    ] {
        assert_eq!(probe(&outcome, name)["status"], "passed", "{outcome}");
    }
    assert!(!env.project.exists(format!("env/{SITE_PACKAGES}/torch/__pycache__")));
}

#[test]
fn without_a_gpu_its_probes_are_skipped_and_the_seed_leak_is_still_measured() {
    let outcome = environment("seed-leak", false).doctor("--probe");
    let skipped = probe(&outcome, "triton-launcher-leak");
    assert_eq!([&skipped["status"], &skipped["detail"]], ["skipped", "this machine has no GPU"]);
    let bytes = probe(&outcome, "torch-manual-seed-leak")["bytes_per_call"].as_f64().unwrap();
    assert!((1000.0..1500.0).contains(&bytes), "{outcome}");
    assert_eq!(alarms(&outcome), ["warning torch-manual-seed-leak"]);
}

#[test]
fn a_leaking_launcher_loses_a_block_for_each_tensor() {
    let outcome = environment("launch-leak", true).doctor("--probe");
    let blocks = probe(&outcome, "triton-launcher-leak")["blocks_per_call"].as_f64().unwrap();
    assert!((blocks - 3.0).abs() < 0.1, "{outcome}");
    assert_finds(&outcome, "triton-launcher-leak");
}

#[test]
fn a_failure_is_explained_once() {
    for (fault, flags, cause) in [
        ("import", "", "ImportError: undefined symbol: gone"),
        ("hang", "--probe-timeout 2", "did not finish in 2 s"),
        ("no-device", "", "cannot use this machine's cuda device"),
        ("wrong-result", "", "gave a wrong result"),
    ] {
        let outcome =
            environment(fault, true).doctor(&format!("--probe {flags}")).exits(1).stdout_has(cause);
        assert_eq!(alarms(&outcome), ["error probe-failed"], "{outcome}");
        assert_eq!(probe(&outcome, "triton-kernel")["status"], "skipped");
    }
}

#[test]
fn nothing_runs_without_the_flag() {
    assert_healthy(&environment("import", true).doctor(""));
}
