use crate::kit::Project;
use crate::verify::prefix::{Prefix, SITE_PACKAGES, alarms, assert_finds, assert_healthy};

/// Conda's numpy. Like many of conda's builds, it carries an `INSTALLER` that says pip.
fn conda_numpy() -> Prefix {
    let env = Prefix::new();
    env.conda("python", "3.12.4", &["__glibc >=2.17"], &[]);
    let files: [(&str, &[u8]); 4] = [
        ("numpy/__init__.py", b"conda"),
        (
            "numpy-2.1.0.dist-info/METADATA",
            b"Name: numpy\nVersion: 2.1.0\nRequires-Dist: patched-out\n",
        ),
        ("numpy-2.1.0.dist-info/INSTALLER", b"pip\n"),
        ("numpy-2.1.0.dist-info/RECORD", b"numpy/__init__.py,,\n"),
    ];
    env.conda("numpy", "2.1.0", &["python >=3.12,<3.13.0a0"], &files);
    env
}

#[test]
fn a_wheel_beside_conda_is_healthy() {
    let env = conda_numpy();
    let requires = "Requires-Dist: numpy>=2\nRequires-Dist: colorama; os_name == 'nt'\nRequires-Dist: pytest; extra == 'test'\n";
    env.pip("demo", "1.0", requires, &[("tests/__init__.py", b"a"), ("tests/conftest.py", b"a")]);
    env.pip("other", "1.0", "", &[("tests/__init__.py", b"b"), ("tests/conftest.py", b"b")]);
    let outcome = env.doctor("");
    assert_healthy(&outcome);
    assert_eq!(outcome.json()["stacks"][0]["packages"], 4);
}

#[test]
fn pip_over_conda_is_a_duplicate_even_at_the_same_version() {
    for version in ["2.1.0", "2.2.0"] {
        let env = conda_numpy();
        env.pip("numpy", version, "", &[("numpy/__init__.py", b"pip")]);
        assert_eq!(alarms(&env.doctor("")), ["warning duplicate-provider"], "{version}");
    }
}

#[test]
fn two_owners_of_a_file_clobber_and_removing_one_breaks_the_other() {
    let env = Prefix::new();
    env.pip("vision", "1.0", "", &[("cv/__init__.py", b""), ("cv/cv.so", b"desktop")]);
    env.pip("vision-headless", "1.0", "", &[("cv/__init__.py", b""), ("cv/cv.so", b"headless")]);
    assert_eq!(
        alarms(&env.doctor("").stdout_has("cv/cv.so").stdout_has("pip uninstall")),
        ["error file-clobber"]
    );
    for folder in ["cv", "vision-1.0.dist-info"] {
        std::fs::remove_dir_all(env.project.path(format!("env/{SITE_PACKAGES}/{folder}"))).unwrap();
    }
    assert_eq!(alarms(&env.doctor("").exits(1)), ["error file-missing"]);
}

#[test]
fn unmet_requirements_are_named_in_both_ecosystems() {
    let env = conda_numpy();
    env.pip("old", "1.0", "Requires-Dist: numpy (<2)\nRequires-Dist: absent\n", &[]);
    env.conda("tool", "1.0", &["python 3.11.*", "libgone"], &[]);
    let outcome = env.doctor("").exits(1);
    assert_eq!(alarms(&outcome), ["error dependency-unsatisfied"; 2]);
    outcome
        .stdout_has("numpy<2 (2.1.0 is installed), absent (not installed)")
        .stdout_has("python 3.11.* (3.12.4 py312_0 is installed), libgone (not installed)");
}

#[test]
fn the_files_decide_a_content_advisory() {
    let env = Prefix::new();
    env.pip("setuptools", "70.0.0", "", &[]);
    env.pip("triton", "2.0.0", "", &[("triton/compiler.py", b"PyObject_Call(ptr, empty, NULL);")]);
    assert_finds(&env.doctor("").exits(1), "error triton-launcher-leak");
    env.write("triton/compiler.py", "PyObject_Call(ptr, empty, NULL); Py_DECREF(ret);");
    env.doctor("").never_says("triton-launcher-leak");
}

#[test]
fn the_active_environment_is_judged_by_the_host_or_the_flags() {
    let mut env = Prefix::new();
    let version = b"__version__ = '2.11.0+cu130'\ncuda: Optional[str] = '13.0'\nhip = None\n";
    env.pip("torch", "2.11.0", "", &[("torch/version.py", version)]);
    env.project.run("doctor").exits(2).stderr_has("--prefix");
    env.project.set_env("VIRTUAL_ENV", env.project.path("env"));
    assert_healthy(&env.project.run("doctor --format json"));
    env.project.set_gpu("NVIDIA A100-SXM4-80GB, 535.104.05, 8.0");
    env.project
        .run("doctor")
        .exits(1)
        .stdout_has("535.104.05 (CUDA 12.2)")
        .stdout_has("driver-too-old");
    env.project.run("doctor --driver 580").success();
    env.project.run("doctor --driver 12.4").exits(2).stderr_has("not its CUDA version");
    env.project.run("doctor --gpu H10O").exits(2);
}

#[test]
fn damaged_records_are_reported_and_the_rest_is_still_read() {
    let env = conda_numpy();
    env.project.write("env/conda-meta/cut-1.0-0.json", "{\"name\": \"cu");
    env.write("~orch-2.0.0.dist-info/METADATA", "Name: torch\nVersion: 2.0.0\n");
    assert_eq!(alarms(&env.doctor("").success()), ["warning untracked-package"; 2]);
}

#[test]
fn a_virtualenv_whose_python_is_gone_is_broken() {
    let env = Prefix::new();
    std::fs::create_dir(env.project.path("env/bin")).unwrap();
    std::os::unix::fs::symlink("../../removed/python3", env.project.path("env/bin/python"))
        .unwrap();
    assert_eq!(alarms(&env.doctor("").exits(1)), ["error file-missing"]);
}

#[test]
fn fixes_are_for_the_tool_that_made_the_environment() {
    let env = Prefix::new();
    env.pip("demo", "1.0", "Requires-Dist: absent>=2\n", &[]);
    for (marker, command) in [
        ("env/unmarked", "`pip install"),
        ("env/pyvenv.cfg", "`uv pip install"),
        ("uv.lock", "`uv add"),
        ("env/conda-meta/pixi", "`pixi add --pypi"),
    ] {
        env.project.write(marker, "uv = 0.12\n");
        env.doctor("").stdout_has(command);
    }
}

#[test]
fn a_folder_that_is_no_environment_is_refused() {
    let project = Project::new();
    project.run("doctor --prefix .").exits(2).stderr_has("is not an environment");
    project.run("doctor --prefix absent").exits(2).stderr_has("absent");
}
