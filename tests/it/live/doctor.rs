//! `gpuenv doctor` on what the real micromamba, pip, uv, pixi and conda-lock make. gpuenv installs
//! those tools first.

use crate::kit::{Outcome, Project, cpu_target};
use crate::verify::prefix::{assert_finds, assert_healthy};

fn with_tools() -> Project {
    let mut project = Project::live();
    let conda = "[conda-dependencies]\npython = '3.12.*'\npip = '*'\nuv = '*'\npixi = '*'\nmicromamba = '*'\n";
    project.manifest(format!("{}{conda}[pypi-dependencies]\nconda-lock = '*'", cpu_target()));
    project.run("sync").success();
    for name in ["MAMBA_ROOT_PREFIX", "UV_CACHE_DIR", "PIXI_CACHE_DIR", "PIP_CACHE_DIR"] {
        project.set_env(name, project.home.join(name));
    }
    // Like gpuenv, they must trust the system's certificates.
    project.set_env("UV_SYSTEM_CERTS", "1");
    project.set_env("PIXI_TLS_ROOT_CERTS", "system");
    if let Some(bundle) = std::env::var_os("SSL_CERT_FILE") {
        project.set_env("MAMBA_SSL_VERIFY", bundle);
    }
    // Their own name maps come from a third host.
    project.write("map.json", "{}");
    project
}

#[track_caller]
fn shell(project: &Project, script: &str) {
    project.finish(project.command("run sh -ec").arg(script)).success();
}

#[track_caller]
fn doctor(project: &Project, arguments: &str) -> Outcome {
    project.run(&format!("doctor --format json {arguments}"))
}

fn write_pixi_manifest(project: &Project, wheel: &str) {
    let workspace = "[workspace]\nname = 'demo'\nchannels = ['conda-forge']\nplatforms = ['linux-64']\n\
                     conda-pypi-map = { conda-forge = 'map.json' }\n";
    let conda = "[dependencies]\npython = '3.12.*'\nscipy = '*'\n";
    project.write("pixi.toml", format!("{workspace}{conda}[pypi-dependencies]\n{wheel}"));
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn environments_of_each_tool_are_healthy_until_packages_overlap() {
    let project = with_tools();
    write_pixi_manifest(&project, "tokenizers = '*'");
    shell(
        &project,
        "micromamba create -y -p ./by-mamba -c conda-forge --always-copy python=3.12 numpy pip
         python -m venv by-pip && by-pip/bin/pip install --no-compile opencv-python-headless
         uv venv by-uv && uv pip install -p ./by-uv scikit-learn onnxruntime
         pixi install",
    );
    for prefix in ["by-mamba", "by-pip", "by-uv", ".pixi/envs/default"] {
        assert_healthy(&doctor(&project, &format!("--prefix {prefix}")));
    }
    shell(
        &project,
        "by-pip/bin/pip install --no-compile opencv-python
         by-mamba/bin/pip install --no-compile --force-reinstall numpy",
    );
    assert_finds(&doctor(&project, "--prefix by-pip"), "file-clobber");
    assert_finds(&doctor(&project, "--prefix by-mamba"), "duplicate-provider");
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn the_files_of_each_real_triton_2_0_0_decide_the_leak() {
    let project = with_tools();
    shell(
        &project,
        "micromamba create -y -p ./leaks -c conda-forge python=3.8
         micromamba search -c conda-forge triton=2.0.0 --json > found.json
         micromamba install -qy -p ./leaks $(grep -om1 'http.*cuda118py38hd773272_4.conda' found.json)
         uv venv -p leaks/bin/python fixed && uv pip install -p ./fixed --no-deps triton==2.0.0",
    );
    assert_finds(&doctor(&project, "--prefix leaks"), "error triton-launcher-leak");
    doctor(&project, "--prefix fixed").stdout_has("triton").never_says("triton-launcher-leak");
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn each_tools_lock_of_cuda_13_wheels_needs_a_newer_driver_than_535() {
    let project = with_tools();
    write_pixi_manifest(&project, "torch = '==2.11.0'");
    let pyproject = "[project]\nname = 'demo'\nversion = '1'\nrequires-python = '>=3.12'\n";
    project.write("pyproject.toml", format!("{pyproject}dependencies = ['torch==2.11.0']"));
    let environment =
        "channels: [conda-forge]\nplatforms: [linux-64]\ndependencies:\n- python=3.12\n- pip\n";
    project.write("environment.yml", format!("{environment}- pip: [nvidia-nccl-cu13==2.28.9]"));
    project.write(
        "virtual-packages.yml",
        "subdirs: {linux-64: {packages: {__glibc: '2.28', __unix: '0'}}}",
    );
    shell(
        &project,
        "pixi lock && uv lock && uv export -qo pylock.toml && uv export -qo requirements.txt
         conda-lock lock --conda \"$(command -v micromamba)\" -f environment.yml \
             --pypi_to_conda_lookup_file \"file://$PWD/map.json\"",
    );
    for lock in ["pixi.lock", "uv.lock", "pylock.toml", "requirements.txt", "conda-lock.yml"] {
        assert_finds(
            &doctor(&project, &format!("--lock {lock} --driver 535")),
            "error driver-too-old",
        );
        assert_healthy(&doctor(&project, &format!("--lock {lock} --driver 580")));
    }
}
