//! Targets, and the stack that each must get from the real sources.

use crate::kit::{Project, cpu_target};

fn gpu_project(driver: &str, gpus: &str, python: &str, tables: &str) -> Project {
    let project = Project::live();
    project.manifest(format!(
        "[targets.gpu]\nplatform = 'linux-64'\naccelerator = 'cuda'\nglibc = '2.28'\n\
         driver = '{driver}'\ngpus = [{gpus}]\n[dependencies]\npython = '{python}.*'\n{tables}"
    ));
    project
}

fn wheels(driver: &str, gpus: &str, requirements: &str) -> Project {
    gpu_project(driver, gpus, "3.12", &format!("[pypi-dependencies]\n{requirements}"))
}

/// Locks, and returns the errors and warnings of an offline check.
#[track_caller]
fn lock(project: &Project) -> Vec<String> {
    project.run("lock").success();
    let findings = project.run("check --offline --format json").success().findings();
    findings.into_iter().filter(|finding| !finding.starts_with("note")).collect()
}

const NONE: [&str; 0] = [];

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn a_new_driver_gets_cuda_13() {
    let project = wheels("580.178.04", "'H200'", "torch = '*'");
    assert_eq!(lock(&project), NONE);
    assert!(project.package("nvidia-cuda-runtime").version.starts_with("13."));
    let minor = project.package("torch").version.split('.').nth(1).map(str::parse::<u32>);
    assert!(minor.unwrap().unwrap() >= 16);
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn an_old_driver_or_gpu_gets_the_last_torch_that_runs() {
    for (driver, gpus, torch, warnings) in [
        ("535.104.05", "'A100'", "torch 2.10.0", &NONE[..]),
        ("580.178.04", "'V100'", "torch 2.10.0", &NONE),
        ("550.127.08", "'A100', 'GTX 1080 Ti'", "torch 2.7.1", &["warning gpu-arch-unsupported"]),
    ] {
        let project = wheels(driver, gpus, "torch = '*'");
        assert_eq!(lock(&project), warnings);
        project.assert_locked([torch]);
    }
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn a_cuda_11_driver_gets_a_cuda_11_ptxas() {
    let project = gpu_project("470.182.03", "'T4'", "3.10", "[pypi-dependencies]\ntorch = '*'");
    assert_eq!(lock(&project), NONE);
    project.assert_locked(["torch 2.0.1", "triton 2.0.0", "nvidia-cuda-nvcc-cu11"]);
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn pins_that_cannot_run_are_refused() {
    let old_driver = wheels("535.104.05", "'A100'", "torch = '==2.16.0'");
    old_driver.run("lock").exits(1).says("needs driver 580").says("2.10.0").says("CUDA 12 build");
    let new_card = wheels("570.124.06", "'RTX 5090'", "torch = '==2.6.0'");
    new_card.run("lock").exits(1).says("no kernels").says("sm_120").says("2.10.0");
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn jax_on_cuda_12_holds_torch_there() {
    let requirements = "torch = '*'\njax = { version = '*', extras = ['cuda12'] }";
    let project = wheels("580.178.04", "'H100'", requirements);
    assert_eq!(lock(&project), NONE);
    project.assert_locked(["torch 2.10.0", "jax-cuda12-plugin"]);
    assert!(!project.read("gpuenv.lock").contains("cuda 13"));
    assert!(project.locked().iter().all(|package| !package.name.ends_with("cu13")));
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn other_frameworks_get_their_cuda_libraries() {
    for requirement in
        ["jax = '*'", "tensorflow = '*'", "onnxruntime-gpu = '*'", "cupy-cuda12x = '*'"]
    {
        let project = wheels("550.127.08", "'A100'", requirement);
        assert_eq!(lock(&project), NONE);
        project.assert_locked(["nvidia-cuda-runtime-cu12"]);
    }
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn torchaudio_and_numpy_follow_torch() {
    let project = wheels("550.127.08", "'A100'", "torch = '==2.9.1'\ntorchaudio = '*'");
    lock(&project);
    project.assert_locked(["torchaudio 2.9.1"]);
    let project = wheels("550.127.08", "'A100'", "torch = '==2.2.2'\nnumpy = '*'");
    assert_eq!(lock(&project), NONE);
    assert!(project.package("numpy").version.starts_with("1.26."));
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn condas_variant_follows_the_accelerator() {
    let project =
        gpu_project("550.127.08", "'A100'", "3.13", "[conda-dependencies]\npytorch = '*'");
    assert_eq!(lock(&project), NONE);
    assert!(project.package("pytorch").build.starts_with("cuda12"));

    let project = Project::live();
    project.manifest(cpu_target() + "[dependencies]\npython = '3.13.*'\ntorch = '*'");
    assert_eq!(lock(&project), NONE);
    assert!(project.package("pytorch").build.starts_with("cpu"));
    let is_cuda = |name: &str| name.contains("cuda") || name.starts_with("nvidia");
    assert!(!project.locked().iter().any(|package| is_cuda(&package.name)));
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn two_opencvs_share_a_version_and_get_a_warning() {
    let project = Project::live();
    project.manifest(
        cpu_target()
            + "[dependencies]\npython = '3.12.*'\n\
               [pypi-dependencies]\nopencv-python = '*'\nopencv-python-headless = '*'",
    );
    assert_eq!(lock(&project), ["warning file-clobber"]);
    let version = |name| project.package(name).version;
    assert_eq!(version("opencv-python"), version("opencv-python-headless"));
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn triton_compiles_an_extension_without_the_hosts_compiler() {
    let mut project = wheels("550.127.08", "'A100'", "triton = '>=3.6'");
    project.run("sync --no-host-check").success();
    project.set_env("PATH", "/nonexistent");
    project.set_env("TRITON_CACHE_DIR", project.path("triton-cache"));
    let script = r##"
from triton.runtime.build import compile_module_from_src
source = """#include <Python.h>
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "ext", "compiled", -1};
PyMODINIT_FUNC PyInit_ext(void) { return PyModule_Create(&definition); }"""
print(compile_module_from_src(source, "ext").__doc__)
"##;
    project.python(script).stdout_is("compiled");
}
