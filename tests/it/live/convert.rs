//! Real files in, and real environments rebuilt from what comes out.

use crate::kit::Project;

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn a_research_environment_converts_and_locks() {
    let project = Project::live();
    project.write("more.txt", "Datasets[vision]==3.* \\\r\n    ; os_name != 'nt'\r\nPyYAML\r\n");
    project.write(
        "environment.yml",
        "channels: [conda-forge, nodefaults]\ndependencies:\n- python=3.12\n- conda-forge::numpy>=1.26,<3\n\
         - matplotlib-base\n- pywin32  # [win]\n- pip\n- pip:\n  - -r more.txt\n  - tqdm>=4.60\n",
    );
    project.run("init --from environment.yml").success();
    project.run("lock").success();
    project.assert_locked([
        "numpy conda",
        "matplotlib-base conda",
        "datasets pypi",
        "pyyaml",
        "tqdm",
        "pillow",
    ]);
    assert!(project.package("python").version.starts_with("3.12."));
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn old_pins_get_a_python_that_has_their_wheels() {
    let project = Project::live();
    project.write(
        "freeze.txt",
        "certifi @ file:///nowhere/work/certifi\nnumpy==1.26.4\nPillow==10.4.0\n",
    );
    project.run("init --from freeze.txt").success();
    project.run("lock").success();
    for pin in ["numpy 1.26.4", "pillow 10.4.0", "certifi"] {
        assert!(project.package(pin).filename.ends_with(".whl"), "{pin}");
    }
}

#[test]
#[ignore = "needs conda-forge and PyPI, and micromamba"]
fn micromamba_and_pip_rebuild_an_export() {
    let project = Project::live();
    project.manifest(
        "[dependencies]\npython = '3.12'\n[conda-dependencies]\npip = '*'\npyyaml = '*'\n\
         [pypi-dependencies]\njinja2 = '*'\nsafetensors = '*'\n",
    );
    project.run("lock").success();
    project.run("export conda -o conda.txt").success();
    project.run("export requirements -o requirements.txt").success();
    let prefix = project.path("rebuilt");
    let mut create = project.program("micromamba");
    create.args(["create", "--yes", "--file", "conda.txt", "--prefix"]).arg(&prefix);
    project.finish(create.env("MAMBA_ROOT_PREFIX", project.path("mamba"))).success();
    let python = |line: &[&str]| {
        project.finish(project.program(prefix.join("bin/python")).args(line)).success()
    };
    python(&["-m", "pip", "install", "--no-deps", "--require-hashes", "-r", "requirements.txt"]);
    python(&["-m", "pip", "check"]);
    let versions =
        ["jinja2", "safetensors", "pyyaml"].map(|name| project.package(name).version).join(" ");
    python(&["-c", "import jinja2, safetensors, yaml; print(*(m.__version__ for m in (jinja2, safetensors, yaml)))"])
        .stdout_is(&versions);
}
