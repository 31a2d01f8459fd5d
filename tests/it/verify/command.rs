//! `gpuenv verify` on environments that `sync` made.

use super::prefix::{Prefix, SITE_PACKAGES, alarms, assert_finds, assert_healthy};
use crate::kit::{Project, conda_py, python, wheel};

fn synced() -> Project {
    let project = Project::new();
    project.publish([python("3.12.4"), conda_py("numpy", "2.1.0")]);
    project.publish([wheel("tqdm", "4.66.0"), wheel("rich", "13.0.0")]);
    project.manifest("[dependencies]\nnumpy = '*'\ntqdm = '*'");
    project.run("sync").success();
    project
}

#[test]
fn a_synced_environment_passes_until_a_file_changes() {
    let project = synced();
    assert_healthy(&project.run("verify --format json"));
    assert_healthy(&project.run("doctor --prefix .gpuenv/default --format json"));
    let site_packages = project.prefix("default").join(SITE_PACKAGES);
    std::fs::write(site_packages.join("tqdm/__init__.py"), "edited").unwrap();
    std::fs::remove_file(site_packages.join("numpy/__init__.py")).unwrap();
    let outcome = project.run("verify --format json").exits(1);
    assert_eq!(alarms(&outcome), ["error file-missing", "error file-modified"]);
    assert_eq!(outcome.json()["findings"][0]["target"], "default");
}

#[test]
fn the_manifest_the_lock_and_the_environment_must_agree() {
    let project = synced();
    project.manifest("[dependencies]\nnumpy = '*'\ntqdm = '*'\nrich = '*'");
    assert_eq!(alarms(&project.run("verify --format json").exits(1)), ["error lock-stale"]);
    project.run("lock").success();
    project.run("verify").exits(1).stdout_has("rich 13.0.0 is locked, and not installed");
}

#[test]
fn another_prefix_is_checked_when_it_is_named() {
    let project = synced();
    project.run("verify --prefix elsewhere").exits(1).stderr_has("gpuenv sync");
    assert!(!project.exists("elsewhere"));
    project.run("sync --prefix elsewhere").success();
    project.run("verify --prefix elsewhere").success();
}

#[test]
#[cfg(target_os = "linux")]
fn native_faults_are_reported_and_can_be_waived() {
    let env = Prefix::new();
    let module = env.library("fast.so", "void gone(void); void PyInit_fast(void) { gone(); }", "");
    let project = env.project;
    project.publish([python("3.12.4")]);
    project.publish([wheel("demo", "1.0").file("demo/fast.so", module)]);
    project.manifest("[dependencies]\ndemo = '*'");
    project.run("sync").success();
    assert_finds(&project.run("verify --format json").exits(1), "error missing-symbol");
    project.manifest(
        "[dependencies]\ndemo = '*'\n[[policy.allow]]\nid = 'missing-symbol'\nreason = 'unused'",
    );
    assert_healthy(&project.run("verify --format json"));
}

#[test]
fn probes_run_in_the_activated_environment() {
    let project = Project::new();
    project.publish([python("3.12.4")]);
    let module = "import os\n__version__ = os.environ['FLAVOUR']\n";
    project.publish([wheel("onnxruntime", "1.30.0").file("onnxruntime/__init__.py", module)]);
    project.manifest("[dependencies]\nonnxruntime = '*'\n[variables]\nFLAVOUR = 'mint'");
    project.run("sync").success();
    project.run("verify --probe").success().stdout_has("onnxruntime mint imports");
}
