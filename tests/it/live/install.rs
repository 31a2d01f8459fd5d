//! Real environments. The CUDA ones download several gigabytes, and need no GPU.

use crate::kit::{Project, cpu_target, cuda_target};

const CPU_STACK: &str = "[conda-dependencies]\npython = '3.12.*'\nscikit-learn = '*'\npip = '*'\n\
                         [pypi-dependencies]\nonnxruntime = '*'\ntokenizers = '*'\n";

fn synced(manifest: String) -> Project {
    let project = Project::live();
    project.manifest(manifest);
    project.run("sync --no-host-check").success();
    project
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn a_mixed_stack_fits_a_model_and_other_tools_read_it() {
    let project = synced(cpu_target() + CPU_STACK);
    let fit = "import onnxruntime, tokenizers, sklearn.svm\n\
               print(*sklearn.svm.SVC().fit([[0], [1]], [0, 1]).predict([[1]]))";
    project.python(fit).stdout_is("1");
    project.run("run pip list").success().stdout_has("scikit-learn").stdout_has("onnxruntime");
    project.run("run pip check").success();
    let mut micromamba = project.program("micromamba");
    project
        .finish(micromamba.args(["list", "-p"]).arg(project.prefix("cpu")))
        .success()
        .stdout_has("scikit-learn");

    // Any request would fail at this proxy, which is the kit's server.
    let mut again = project.command("sync --format json");
    again.env("HTTPS_PROXY", project.server.url("")).env("NO_PROXY", "");
    assert_eq!(project.finish(&mut again).success().json()["changed"], false);
    assert_eq!(project.server.requests().len(), 0);
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn what_pip_writes_over_a_conda_package_is_undone() {
    let project = synced(cpu_target() + CPU_STACK);
    let locked = project.package("joblib").version;
    project.run("run pip install joblib==1.3.2 six").success();
    project.run("sync").success().stderr_has("Repaired joblib").stderr_has("Removed joblib 1.3.2");
    project.python("import joblib; print(joblib.__version__)").stdout_is(&locked);
    assert_eq!(project.run("verify --format json").success().findings(), [""; 0]);
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn a_lock_is_the_same_from_any_cache_and_a_clone_syncs_without_solving() {
    let mut project = Project::live();
    project.set_env("GPUENV_CACHE_DIR", project.home.join("cold"));
    project.manifest(cpu_target() + CPU_STACK);
    project.run("lock").success();
    let cold = project.read("gpuenv.lock");
    std::fs::remove_file(project.path("gpuenv.lock")).unwrap();
    project.run("lock").success();
    assert_eq!(project.read("gpuenv.lock"), cold);
    assert!(project.locked().iter().all(|package| package.sha256.len() == 64));

    let mut clone = Project::live();
    clone.set_env("GPUENV_CACHE_DIR", clone.home.join("cold"));
    clone.write("gpuenv.toml", project.read("gpuenv.toml"));
    clone.write("gpuenv.lock", &cold);
    clone.run("sync --verbose").success().never_says("Locked").never_says("repodata");
    assert_eq!(clone.read("gpuenv.lock"), cold);
    clone.python("import sklearn, tokenizers").success();
}

fn assert_cuda_12(torch: &str) {
    let target = cuda_target("550.127.08", "A100");
    let project = synced(format!("{target}[dependencies]\npython = '3.13.*'\n{torch}"));
    project.python("import torch; print(torch.version.cuda.split('.')[0])").stdout_is("12");
    project.run("sync --no-host-check").success().stderr_has("up to date");
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn conda_pytorch_on_a_550_driver_is_a_cuda_12_build() {
    assert_cuda_12("[conda-dependencies]\npytorch = '*'");
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn pypi_torch_on_a_550_driver_is_a_cuda_12_build() {
    assert_cuda_12("[pypi-dependencies]\ntorch = '*'");
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn torch_2_0_0_installs_the_triton_that_does_not_leak() {
    let target = cuda_target("550.127.08", "A100");
    let dependencies = "[dependencies]\npython = '3.10.*'\n[pypi-dependencies]\ntorch = '==2.0.0'";
    let project = synced(target + dependencies);
    let compiler = project.read(".gpuenv/gpu/lib/python3.10/site-packages/triton/compiler.py");
    assert!(compiler.contains("PyObject_Call(ptr") && compiler.contains("Py_DECREF(ret)"));
}
