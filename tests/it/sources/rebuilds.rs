//! What online `check` finds at the sources, and how `update` takes it.

use serde_json::Value;

use super::{DEMO_CONDA, DEMO_WHEEL, project_with};
use crate::kit::{Artifact, Conda, Project, Wheel, conda, conda_py, cuda_target, sha256, wheel};

const MODULE: &str = "demo/__init__.py";
const WARNING: [&str; 1] = ["warning rebuild-available"];
const NOTE: [&str; 1] = ["note rebuild-available"];
const NOTHING: [&str; 0] = [];

fn as_wheel(version: &str, state: &str) -> Wheel {
    wheel("demo", version).file(MODULE, format!("STATE = '{state}'\n"))
}

fn as_conda(state: &str) -> Conda {
    conda_py("demo", "1.0").module(MODULE, format!("STATE = '{state}'\n"))
}

fn locked(manifest: &str, first: impl Artifact) -> Project {
    let project = project_with(manifest);
    project.publish([first]);
    project.run("lock").success();
    project
}

/// Checks the findings' severities and codes, and returns the first one.
#[track_caller]
fn check<const N: usize>(project: &Project, expected: [&str; N]) -> Value {
    let outcome = project.run("check --format json");
    assert_eq!(outcome.findings(), expected, "{outcome}");
    outcome.json()["findings"][0].clone()
}

#[track_caller]
fn mentions(finding: &Value, key: &str, text: &str) {
    assert!(finding[key].as_str().unwrap().contains(text), "no `{text}` in {finding:#}");
}

fn is_reported_taken_and_installed<A: Artifact>(
    manifest: &str,
    [old, new]: [A; 2],
    expected: [&str; 1],
) -> Value {
    let project = locked(manifest, old);
    project.run("sync").success();
    check(&project, NOTHING);
    project.publish([new]);
    let finding = check(&project, expected);
    mentions(&finding, "fix", "gpuenv update demo");
    project.run("update demo").success().says("same ");
    project.run("sync").success();
    project.python("import demo; print(demo.STATE)").stdout_is("fixed");
    check(&project, NOTHING);
    finding
}

#[test]
fn a_post_release() {
    let builds = [as_wheel("1.0", "leaks"), as_wheel("1.0.post1", "fixed")];
    mentions(&is_reported_taken_and_installed(DEMO_WHEEL, builds, WARNING), "message", MODULE);
}

#[test]
fn a_build_tag() {
    let builds =
        [as_wheel("1.0", "leaks").build_tag("9"), as_wheel("1.0", "fixed").build_tag("10")];
    mentions(&is_reported_taken_and_installed(DEMO_WHEEL, builds, WARNING), "message", MODULE);
}

#[test]
fn a_conda_build_number() {
    let builds = [as_conda("leaks"), as_conda("fixed").build_number(1)];
    mentions(&is_reported_taken_and_installed(DEMO_CONDA, builds, WARNING), "message", MODULE);
}

#[test]
fn a_replaced_file() {
    let replaced = ["error artifact-replaced"];
    let builds = [as_wheel("1.0", "leaks"), as_wheel("1.0", "fixed")];
    let finding = is_reported_taken_and_installed(DEMO_WHEEL, builds.clone(), replaced);
    builds.iter().for_each(|build| mentions(&finding, "message", &sha256(build.bytes())));
    is_reported_taken_and_installed(DEMO_WHEEL, builds.map(Wheel::no_hash), replaced);
    is_reported_taken_and_installed(DEMO_CONDA, [as_conda("leaks"), as_conda("fixed")], replaced);
}

#[test]
fn replaced_bytes_are_never_installed_from_the_old_lock() {
    let project = locked(DEMO_WHEEL, as_wheel("1.0", "leaks"));
    project.publish([as_wheel("1.0", "other")]);
    project.run("sync --locked").exits(1).stderr_has("gpuenv update demo");
    assert!(!project.exists(".gpuenv/default/bin/python"));
}

#[test]
fn a_recompilation_is_a_note_and_a_repackaging_nothing() {
    let project = locked(DEMO_CONDA, as_conda("same").module("demo/_C.so", "1"));
    project.publish([as_conda("same").module("demo/_C.so", "1").build_number(1)]);
    check(&project, NOTHING);
    project.publish([as_conda("same").module("demo/_C.so", "2").build_number(2)]);
    check(&project, NOTE);
}

#[test]
fn other_variants_and_releases_are_not_rebuilds_and_are_not_read() {
    let build = |build: &str, number: u64| {
        as_conda(build).for_python("3.12").build(build).set("build_number", number)
    };
    let project = project_with("[conda-dependencies]\ndemo = '1.0'\nmkl = '2024'");
    project.publish([conda("mkl", "2024"), conda("mkl", "2025")]);
    project.publish([build("mkl_py312h1111111_0", 0).depends(["mkl <2025"])]);
    project.run("lock").success();
    project.publish([
        build("openblas_py312h2222222_1", 1).depends(["libopenblas"]),
        build("mkl_py312h3333333_1", 1).depends(["mkl >=2025"]),
        build("mkl_py312h4444444_1", 1).depends(["mkl <2025", "cuda-version 12.*"]),
        as_conda("other").for_python("3.13").build_number(1),
        build("mkl_py312h5555555_1", 1).set("version", "1.0.1"),
    ]);
    project.server.take_requests();
    check(&project, NOTHING);
    assert!(project.server.requests_for(".conda").is_empty());
}

#[test]
fn a_wheel_for_another_platform_or_a_yanked_one_is_no_rebuild() {
    let project = locked(DEMO_WHEEL, as_wheel("1.0", "leaks"));
    project.publish([as_wheel("1.0.post1", "fixed").yanked("oops")]);
    project.publish([as_wheel("1.0", "fixed").build_tag("1").tag("cp312-cp312-win_amd64")]);
    check(&project, NOTHING);
}

#[test]
fn a_rebuild_that_the_rest_of_the_lock_rules_out_is_only_a_note() {
    let project = project_with("[conda-dependencies]\ndemo = '*'\nzlib = '1'");
    project.publish([conda("zlib", "1"), conda("zlib", "2")]);
    project.publish([as_conda("old"), as_conda("new").build_number(1).depends(["zlib >=2"])]);
    project.run("lock").success();
    mentions(&check(&project, NOTE), "fix", "zlib");
}

#[test]
fn a_rebuild_whose_new_dependency_does_not_fit_is_only_a_note() {
    let project = project_with("[conda-dependencies]\ndemo = '*'\nzlib = '1'\npython = '*'");
    project.publish([
        conda("zlib", "1"),
        conda("zlib", "2"),
        conda("psl", "1").depends(["zlib 2"]),
    ]);
    project.publish([as_conda("old"), as_conda("new").build_number(1).depends(["psl"])]);
    project.run("lock").success();
    check(&project, NOTE);
    project.publish([conda("psl", "0.9").depends(["zlib 1"])]);
    check(&project, WARNING);
}

#[test]
fn parts_that_pin_each_other_are_rebuilt_together() {
    let project = project_with(DEMO_CONDA);
    let publish = |state: &str, number: u64| {
        let demo =
            as_conda(state).build_number(number).depends([format!("libdemo 1.0 h0_{number}")]);
        project.publish([demo, conda("libdemo", "1.0").build_number(number)]);
    };
    publish("leaks", 0);
    project.run("lock").success();
    publish("fixed", 1);
    check(&project, WARNING);
    project.run("update demo").success();
    project.assert_locked(["demo pyh0_1", "libdemo h0_1"]);
}

#[test]
fn the_fix_names_the_pin_that_keeps_update_from_a_post_release() {
    let project = locked("[pypi-dependencies]\ndemo = '==1.0'", as_wheel("1.0", "leaks"));
    project.publish([as_wheel("1.0.post1", "fixed"), wheel("app", "1").requires(["demo==1.0"])]);
    mentions(&check(&project, WARNING), "fix", "`demo==1.0` rules it out, so allow 1.0.post1");

    project.manifest("[pypi-dependencies]\napp = '*'");
    project.run("lock").success();
    mentions(&check(&project, WARNING), "fix", "`demo = \"==1.0.post1\"` under [overrides]");
    project.manifest("[pypi-dependencies]\napp = '*'\n[overrides]\ndemo = '==1.0.post1'");
    project.run("lock").success();
    check(&project, NOTHING);
}

fn locked_conda_triton(name: &str) -> Project {
    let build = conda_py(name, "9.1.0").provides("triton").module("triton/__init__.py", "");
    let build = build.module("triton/compiler.py", "leaks").module("triton/paths.py", "conda");
    locked(
        &format!("[project]\nkernel-compiler = false\n[conda-dependencies]\n{name} = '*'"),
        build,
    )
}

fn triton_wheel(version: &str, compiler: &str) -> Wheel {
    let files =
        wheel("triton", version).file("triton/__init__.py", "").file("triton/vendored.h", "");
    files.file("triton/compiler.py", compiler).file("triton/paths.py", "wheel")
}

#[test]
fn a_kernel_compiler_that_another_source_has_patched_is_reported() {
    let project = locked_conda_triton("torchtriton");
    project.publish([triton_wheel("9.1.0", "leaks").uploaded("2025-01-01")]);
    check(&project, NOTHING);
    project.publish([triton_wheel("9.1.0.post1", "fixed")]);
    let finding = check(&project, WARNING);
    mentions(&finding, "message", "source files changed (triton/compiler.py)");
    mentions(&finding, "fix", "triton = { version = \"==9.1.0.post1\", index = \"pypi\" }");
}

#[test]
fn a_reissue_elsewhere_that_patches_nothing_is_quiet() {
    let project = locked_conda_triton("triton");
    let first = triton_wheel("9.1.0", "leaks");
    project.publish([first.clone(), first.build_tag("1").uploaded("2025-01-01")]);
    check(&project, NOTHING);
}

#[test]
fn a_reissue_that_is_known_to_mend_only_its_packaging_is_quiet() {
    let pytorch =
        conda_py("pytorch", "2.10.0").provides("torch").module("torch/__init__.py", "old");
    let manifest = format!("[conda-dependencies]\npytorch = '*'\n{}", cuda_target("570", "A100"));
    let project = locked(&manifest, pytorch.build("cuda128_0").depends(["__cuda"]));
    project.publish([wheel("torch", "2.10.0").file("torch/__init__.py", "old")]);
    let warns = |tag: &str| {
        project.publish([wheel("torch", "2.10.0").build_tag(tag).file("torch/__init__.py", "new")]);
        project.run("check --format json").findings().contains(&WARNING[0].to_owned())
    };
    assert!(!warns("3"));
    assert!(warns("4"));
}

#[test]
fn other_projects_are_not_followed_across_sources() {
    let project = locked(DEMO_CONDA, as_conda("leaks"));
    project.publish([as_wheel("1.0.post1", "fixed")]);
    check(&project, NOTHING);
}

#[test]
fn yanked_withdrawn_and_missing_files_are_reported() {
    let project = locked(DEMO_WHEEL, as_wheel("1.0", "x"));
    project.publish([as_wheel("1.0", "x").yanked("breaks on import")]);
    mentions(&check(&project, ["warning yanked"]), "message", "breaks on import");
    project.server.remove(&as_wheel("1.0", "x").filename());
    check(&project, ["error artifact-missing"]);
    project.run("sync").exits(1).stderr_has("artifact-missing");

    let project = locked(DEMO_CONDA, as_conda("x"));
    project.server.unlist(&as_conda("x").filename());
    check(&project, ["warning yanked"]);
    project.server.remove(&as_conda("x").filename());
    check(&project, ["error artifact-missing"]);
    assert!(project.run("check --offline --format json").success().findings().is_empty());
}
