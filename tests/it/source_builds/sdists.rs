//! Source releases on an index.

use super::*;
use crate::kit::{Fault, raw_file, wheel, zip};

fn pkg_info(format: &str, more: &str) -> String {
    format!("Metadata-Version: {format}\nName: demo\nVersion: 1.0\nRequires-Dist: stated\n{more}")
}

fn with_demo(demo: Source) -> Project {
    let project = project();
    project.publish([wheel("stated", "1.0"), wheel("computed", "1.0")]);
    project.publish([demo.sdist()]);
    project.manifest("[dependencies]\ndemo = '*'");
    project
}

#[test]
fn an_sdist_is_read_once_and_built_once() {
    let project = with_demo(source("demo", "1.0").requires(&["computed"]));
    project.run("lock").success();
    project.assert_locked(["demo 1.0 pypi", "computed"]);
    assert_eq!(calls(&project), ["demo metadata"]);
    let lock = project.read("gpuenv.lock");
    std::fs::remove_file(project.path("gpuenv.lock")).unwrap();
    project.run("sync").success().stderr_has("Building demo 1.0");
    assert_eq!(project.read("gpuenv.lock"), lock);
    project.python("import demo, computed; print(demo.VALUE)").stdout_is("1.0");
    assert!(direct_url(&project, "demo").is_null());
    project.run("sync --prefix other").success();
    project.run("verify").success();
    assert_eq!(calls(&project), ["demo build"]);
    assert_eq!(project.server.requests_for(".tar.gz").len(), 1);

    project.run("sync --reinstall demo").success();
    assert_eq!(calls(&project), ["demo build"]);
}

#[test]
fn pkg_info_is_trusted_from_2_2_unless_dynamic() {
    for (info, expected) in [
        (pkg_info("2.2", ""), "stated"),
        (pkg_info("2.1", ""), "computed"),
        (pkg_info("2.4", "Dynamic: Requires-Dist\n"), "computed"),
    ] {
        let project =
            with_demo(source("demo", "1.0").requires(&["computed"]).file("PKG-INFO", &info));
        project.run("lock").success();
        project.assert_locked([expected]);
        assert_eq!(project.locked().len(), 3);
        assert_eq!(calls(&project).is_empty(), expected == "stated");
    }
}

#[test]
fn a_backend_without_the_metadata_hook_builds_a_wheel_to_tell() {
    let demo = source("demo", "1.0").requires(&["computed"]).set("prepares_metadata", false);
    let project = with_demo(demo);
    project.run("lock").success();
    project.assert_locked(["computed"]);
    assert_eq!(calls(&project), ["demo build"]);
}

#[test]
fn stated_metadata_locks_for_another_platform_without_a_python_for_this_one() {
    let project = Project::new();
    project.publish([python("3.12.4").subdir("osx-arm64")]);
    project.publish([wheel("mac", "1.0")]);
    let lines = ["mac; sys_platform == 'darwin'", "absent; sys_platform == 'linux'"];
    project.publish([source("demo", "1.0").requires(&lines).stated().sdist()]);
    project.manifest(
        "[targets.mac]\nplatform = 'osx-arm64'\naccelerator = 'mps'\n[dependencies]\ndemo = '*'",
    );
    project.run("lock").success();
    project.assert_locked(["demo", "mac"]);
}

#[test]
fn only_pure_python_is_built_for_another_platform() {
    let project = with_demo(source("demo", "1.0"));
    project.publish([python("3.12.4").subdir("linux-aarch64")]);
    let compiled = source("compiled", "1.0").stated().set("tag", "cp312-cp312-linux_x86_64");
    project.publish([compiled.sdist()]);
    let target = "[targets.arm]\nplatform = 'linux-aarch64'\naccelerator = 'cpu'\n";
    project.manifest(format!("{target}[dependencies]\ndemo = '*'"));
    project.run("sync --download-only").success();
    project.manifest(format!("{target}[dependencies]\ncompiled = '*'"));
    project.run("sync --download-only").exits(1).stderr_has("must be compiled on linux-aarch64");
}

#[test]
fn an_old_zip_with_hyphens_in_its_name_installs() {
    let project = project();
    let files = source("old-style", "1.0").under("old-style-1.0");
    project.publish([raw_file("old-style", "old-style-1.0.zip", zip(&files, true))]);
    project.manifest("[dependencies]\nold-style = '*'");
    project.python("import old_style; print(old_style.VALUE)").stdout_is("1.0");
}

#[test]
fn a_built_wheel_may_add_a_local_version_and_nothing_else() {
    let project = with_demo(source("demo", "1.0").stated().set("version", "1.0+cu128"));
    project.run("sync").success();
    project.run("sync").success();
    project.run("verify").success();
    assert_eq!(calls(&project), ["demo build"]);

    for (key, value, complaint) in
        [("version", "2.0", "another version"), ("name", "b", "another project")]
    {
        let project = with_demo(source("demo", "1.0").stated().set(key, value));
        project.run("sync").exits(1).stderr_has(complaint);
    }
}

#[test]
fn a_failed_build_shows_its_end_and_its_log_and_changes_nothing() {
    let noisy = "for n in range(100): print('line', n)\nraise RuntimeError('no luck')";
    let project = with_demo(source("demo", "1.0").stated().setup(noisy));
    project.manifest("[dependencies]\nstated = '*'");
    project.run("sync").success();
    project.manifest("[dependencies]\ndemo = '*'\ncomputed = '*'");
    let failed = project.run("sync").exits(1).stderr_has("cannot build demo 1.0");
    let failed = failed.stderr_has("RuntimeError: no luck").never_says("line 0");
    let log = failed.stderr.split("the full log is ").nth(1).unwrap().lines().next().unwrap();
    assert!(project.read(log).starts_with("line 0\n"));
    project.run("run --no-sync python -c 'import stated'").success();
    project.run("run --no-sync python -c 'import computed'").exits(1);
    assert_eq!(project.cache.join("build-environments-v1").read_dir().unwrap().count(), 0);
}

#[test]
fn a_release_whose_backend_fails_is_refused_with_the_cause() {
    let project = with_demo(source("demo", "1.0").setup("import cython_like"));
    let refused = project.run("lock").exits(1).stderr_has("No module named 'cython_like'");
    refused.stderr_has("no-build-isolation = [\"demo\"]");
}

#[test]
fn an_outage_is_no_reason_to_take_an_older_release() {
    let project = with_demo(source("demo", "1.0"));
    project.publish([wheel("demo", "0.9")]);
    project.server.fail(".tar.gz", 100, Fault::status(503));
    project.run("lock").exits(3);
}

#[test]
fn replaced_bytes_are_never_run() {
    let project = with_demo(source("demo", "1.0").stated());
    project.run("lock").success();
    project.clear_cache();
    project.publish([source("demo", "1.0").stated().setup("print('new')").sdist()]);
    project.run("sync").exits(1).stderr_has("artifact-replaced");
    assert_no_calls(&project);
}
