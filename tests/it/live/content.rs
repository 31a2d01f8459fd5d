//! Real builds, compared by content.

use std::time::Instant;

use crate::kit::{Project, cpu_target, cuda_target};

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn the_two_tritons_differ_by_the_leak_fix() {
    let operands = "conda-forge::triton==2.0.0=cuda118py38hd773272_4 pypi::triton==2.0.0";
    let outcome =
        Project::live().run(&format!("diff {operands} --platform linux-64 --patch")).exits(1);
    let outcome = outcome.stdout_has("patched").stdout_has("modified triton/compiler.py");
    outcome.stdout_has("\n+    Py_DECREF(ret);");
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn a_pure_python_release_is_repackaged() {
    let outcome = Project::live().run("diff conda-forge::tqdm==4.67.1 pypi::tqdm==4.67.1");
    outcome.success().stdout_has("repackaged");
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn comparing_two_torch_wheels_transfers_under_two_percent() {
    const BOTH_WHEELS: u64 = 2 * 906_000_000;
    let mut project = Project::live();
    project.set_env("GPUENV_CACHE_DIR", project.path("cache"));
    let line = "diff pypi::torch==2.5.0 pypi::torch==2.5.1 --python 3.12 --platform linux-64 -v";
    let outcome = project.run(line).exits(1).stdout_has("torch/version.py");
    let size = |line: &str| line.strip_suffix(" bytes")?.rsplit(' ').next()?.parse::<u64>().ok();
    let transferred: u64 = outcome.stderr.lines().filter_map(size).sum();
    assert!((1..BOTH_WHEELS / 50).contains(&transferred), "{transferred} bytes");
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn a_fresh_lock_has_no_rebuild_warning_and_is_checked_in_twice_its_time() {
    let mixed = "[conda-dependencies]\npython = '3.12.*'\nnumpy = '*'\nscipy = '*'\npandas = '*'\n\
                 scikit-learn = '*'\njax = '*'\n[pypi-dependencies]\ntransformers = '*'\noptax = '*'";
    let torch = |table| format!("[{table}]\npython = '3.12.*'\ntorch = '*'\ntorchvision = '*'");
    let gpu = cuda_target("580.65.06", "A100");
    let stacks = [
        (cpu_target(), mixed.to_owned()),
        (
            cuda_target("550.127.08", "A100"),
            "[conda-dependencies]\npython = '3.13.*'\npytorch = '*'".to_owned(),
        ),
        (gpu.clone(), torch("dependencies")),
        (gpu, torch("pypi-dependencies")),
    ];
    for (target, dependencies) in stacks {
        let project = Project::live();
        project.manifest(format!("{target}{dependencies}"));
        let fastest = |line: &str| {
            let time = |_| {
                if line == "lock" {
                    let _ = std::fs::remove_file(project.path("gpuenv.lock"));
                }
                let start = Instant::now();
                project.run(line).success();
                start.elapsed()
            };
            (0..3).map(time).min().unwrap()
        };
        let (lock, check) = (fastest("lock"), fastest("check"));
        assert!(check <= 2 * lock, "check took {check:?} and lock {lock:?}");
        let outcome = project.run("check --format json");
        assert!(!outcome.findings().contains(&"warning rebuild-available".to_owned()), "{outcome}");
    }
}
