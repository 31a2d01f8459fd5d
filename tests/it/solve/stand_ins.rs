//! The founding case: conda's pytorch needs a triton that leaks.

use crate::kit::{Conda, Project, Wheel, conda, conda_py, cuda_target, python, wheel};

const LEAKING: &str = "LAUNCHER = 'PyObject *ret = PyObject_Call(ptr, empty_tuple, NULL);'\n";
const FIXED: &str =
    "LAUNCHER = 'PyObject *ret = PyObject_Call(ptr, empty_tuple, NULL); Py_DECREF(ret);'\n";

fn torchtriton(launcher: &str) -> Conda {
    let bare = conda("torchtriton", "2.0.0").for_python("3.10").build("py310");
    bare.provides("triton").module("triton/compiler.py", launcher)
}

fn triton(version: &str, launcher: &str) -> Wheel {
    wheel("triton", version).requires(["torch"]).file("triton/compiler.py", launcher)
}

/// The stack of the bug report, in which pytorch asks for `dependency`.
fn stack(dependency: &str) -> Project {
    let project = Project::new();
    let pytorch = conda_py("pytorch", "2.0.0")
        .for_python("3.10")
        .build("py3.10_cuda11.8_cudnn8.7.0_0")
        .depends([dependency]);
    project.publish([
        python("3.10.10"),
        pytorch,
        torchtriton(LEAKING),
        conda_py("setuptools", "70.0"),
    ]);
    project.publish([triton("2.0.0", LEAKING), triton("1.1.1", FIXED)]);
    let target = cuda_target("515.86.01", "RTX A6000");
    project.manifest(format!(
        "[project]\nkernel-compiler = false\n{target}[conda-dependencies]\npytorch = '2.0.0'"
    ));
    project
}

const DEPENDENCIES: [&str; 3] = ["torchtriton", "torchtriton 2.0.0", "torchtriton 2.0.0 py310"];

#[track_caller]
fn assert_installs_only_the_fix(project: &Project, expected: &str) {
    project.run("sync").success().says("triton-launcher-leak");
    project.assert_locked(["pytorch 2.0.0 conda", expected]);
    assert_eq!(
        project.locked().iter().filter(|package| package.name.contains("triton")).count(),
        1
    );
    project
        .python("from triton.compiler import LAUNCHER; print('Py_DECREF' in LAUNCHER)")
        .stdout_is("True");
    project.clear_cache();
    project.run("check --offline").success();
}

#[test]
fn a_post_release_stands_in() {
    for dependency in DEPENDENCIES {
        let project = stack(dependency);
        project.publish([triton("2.0.0.post1", FIXED)]);
        assert_installs_only_the_fix(&project, "triton 2.0.0.post1 pypi");
        project.run("why torchtriton").success().says("stands in for torchtriton 2.0.0 py310");
    }
}

#[test]
fn a_build_tag_stands_in() {
    for dependency in DEPENDENCIES {
        let project = stack(dependency);
        project.publish([triton("2.0.0", FIXED).build_tag("1")]);
        assert_installs_only_the_fix(&project, "triton 2.0.0 1 pypi");
    }
}

#[test]
fn a_conda_build_number_stands_in() {
    for dependency in DEPENDENCIES {
        let project = stack(dependency);
        project.publish([torchtriton(FIXED).build("py310_1").build_number(1)]);
        assert_installs_only_the_fix(&project, "torchtriton py310_1");
    }
}

#[test]
fn with_no_fixed_build_the_advisory_is_named() {
    let project = stack("torchtriton 2.0.0");
    project.run("sync").exits(1).says("torchtriton 2.0.0").says("triton-launcher-leak");
    assert!(!project.exists("gpuenv.lock") && !project.exists(".gpuenv/gpu"));
}

#[test]
fn an_exact_pin_gives_way_only_to_an_advisory() {
    for (launcher, expected) in [(LEAKING, "triton 2.0.0.post1"), (FIXED, "triton 2.0.0")] {
        let project = super::project();
        project.publish([wheel("setuptools", "70.0")]);
        project.publish([("2.0.0", launcher), ("2.0.0.post1", FIXED)].map(
            |(version, launcher)| wheel("triton", version).file("triton/compiler.py", launcher),
        ));
        super::assert_locks(&project, "[pypi-dependencies]\ntriton = '==2.0.0'", [expected]);
        project.run("check --offline").success();
    }
}

#[test]
fn a_stand_in_survives_a_later_solve() {
    let project = stack("torchtriton 2.0.0");
    project.publish([triton("2.0.0.post1", FIXED), wheel("tool", "1.0")]);
    project.run("lock").success();
    project.publish([triton("2.0.0.post2", FIXED)]);
    project.write("gpuenv.toml", project.read("gpuenv.toml") + "\n[dependencies]\ntool = '*'\n");
    project.run("lock").success();
    project.assert_locked(["tool", "triton 2.0.0.post1"]);
}
