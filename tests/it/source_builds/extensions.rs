//! Packages that are built against the locked torch.

use super::*;
use crate::kit::{Wheel, conda, cuda_target, wheel};

fn torch(version: &str) -> Wheel {
    wheel("torch", version)
        .tag("cp312-cp312-manylinux_2_28_x86_64")
        .requires(["nvidia-cuda-runtime-cu12==12.8.90"])
}

fn gpu_project() -> Project {
    let project = project();
    let runtime =
        wheel("nvidia-cuda-runtime-cu12", "12.8.90").file("nvidia/cuda_runtime/include/cuda.h", "");
    project.publish([
        torch("2.7.0"),
        torch("2.8.0"),
        runtime,
        wheel("einops", "1.0"),
        wheel("einops", "2.0"),
    ]);
    project
}

/// A setup.py that imports torch, and notes its version and these variables.
fn noting(variables: &[&str]) -> String {
    format!(
        "import torch\nSEEN = ' '.join([torch.__version__, *(os.environ.get(n, '-') for n in {variables:?})])"
    )
}

#[test]
fn flash_attn_is_locked_unbuilt_then_built_for_the_locked_torch_and_gpus() {
    let project = gpu_project();
    let variables = [
        "TORCH_CUDA_ARCH_LIST",
        "FLASH_ATTN_CUDA_ARCHS",
        "FLASH_ATTENTION_FORCE_BUILD",
        "FORCE_CUDA",
    ];
    let flash = source("flash-attn", "2.8.3").setup(&noting(&variables));
    project.publish([flash
        .file("flash_attn.egg-info/requires.txt", "torch\neinops\n\n[dev]\nabsent\n")
        .sdist()]);
    let manifest = |gpus, torch, einops| {
        let target = cuda_target("570.86", gpus);
        project.manifest(format!("{target}[dependencies]\nflash-attn = '*'\ntorch = '=={torch}'\n[constraints]\neinops = '=={einops}'"));
    };
    manifest("H100', 'A10', 'A100", "2.7.0", "1.0");
    project.run("lock").success();
    project.assert_locked(["flash-attn", "einops"]);
    assert_no_calls(&project);
    project.run("sync").success().stderr_has("against torch 2.7.0");
    assert_eq!(seen(&project, "flash_attn"), "2.7.0 8.0;8.6;9.0 80;90 TRUE 1");

    manifest("H100', 'A10', 'A100", "2.8.0", "1.0");
    assert_eq!(seen(&project, "flash_attn"), "2.8.0 8.0;8.6;9.0 80;90 TRUE 1");
    manifest("H100", "2.8.0", "1.0");
    assert_eq!(seen(&project, "flash_attn"), "2.8.0 9.0 90 TRUE 1");
    assert_eq!(calls(&project).len(), 3);

    manifest("A100', 'A10', 'H100", "2.7.0", "2.0");
    assert_eq!(seen(&project, "flash_attn"), "2.7.0 8.0;8.6;9.0 80;90 TRUE 1");
    assert_no_calls(&project);
}

#[test]
fn another_build_of_the_same_torch_release_means_another_wheel() {
    let project = gpu_project();
    project.publish([source("kernels", "1.0").setup(&noting(&[])).sdist()]);
    project.manifest(cuda_target("570.86", "A100") + "[dependencies]\nkernels = '*'");
    project.run("sync").success();
    project.publish([torch("2.8.0").build_tag("1")]);
    project.run("update torch").success();
    project.run("sync").success();
    assert_eq!(calls(&project), ["kernels build", "kernels build"]);
}

#[test]
fn an_extension_in_a_folder_is_recognised_and_read_with_the_manifests_torch() {
    let project = gpu_project();
    let setup = noting(&["TORCH_CUDA_ARCH_LIST", "CPLUS_INCLUDE_PATH"])
        + "\nassert torch.__version__ == '2.7.0'";
    source("rasterizer", "0.1").setup(&setup).write(&project.path("rasterizer"));
    project.manifest(
        cuda_target("570.86", "A100")
            + "[dependencies]\ntorch = '==2.7.0'\n[pypi-dependencies]\nrasterizer = { path = 'rasterizer' }\n\
               [variables]\nTORCH_CUDA_ARCH_LIST = '8.0+PTX'",
    );
    let seen = seen(&project, "rasterizer");
    assert!(
        seen.starts_with("2.7.0 8.0+PTX ") && seen.ends_with("nvidia/cuda_runtime/include"),
        "{seen}"
    );
    project.run("why torch").success().stdout_has("rasterizer");
}

#[test]
fn a_build_requirement_on_torch_gets_the_locked_one_and_the_others_are_added() {
    let project = gpu_project();
    project.publish([wheel("tool", "1.0")]);
    let kernels = source("kernels", "1.0").stated().build_requires(&["torch==2.8.0", "tool"]);
    project.publish([kernels.setup("import tool\nSEEN = __import__('torch').__version__").sdist()]);
    project.manifest(
        cuda_target("570.86", "A100") + "[dependencies]\nkernels = '*'\ntorch = '==2.7.0'",
    );
    assert_eq!(seen(&project, "kernels"), "2.7.0");
    project.assert_not_locked("tool");
    assert_eq!(project.server.requests_for(&torch("2.8.0").filename()).len(), 0);
}

#[test]
fn a_rocm_target_names_its_architectures() {
    let project = project();
    project.publish([wheel("torch", "2.8.0+rocm6.4").tag("cp312-cp312-manylinux_2_28_x86_64")]);
    project.publish([source("kernels", "1.0")
        .setup(&noting(&["PYTORCH_ROCM_ARCH", "TORCH_CUDA_ARCH_LIST"]))
        .sdist()]);
    project.manifest(
        "[targets.amd]\nplatform = 'linux-64'\naccelerator = 'rocm'\ngpus = ['gfx942', 'gfx90a']\n\
         [dependencies]\nkernels = '*'",
    );
    assert_eq!(seen(&project, "kernels"), "2.8.0+rocm6.4 gfx90a;gfx942 -");
}

#[test]
fn tritons_c_compiler_does_not_hide_the_hosts_toolchain() {
    let mut project = gpu_project();
    let tools = project.write(project.home.join("bin/c++"), "").parent().unwrap().to_owned();
    project.set_env("PATH", format!("{}:{}", tools.display(), std::env::var("PATH").unwrap()));
    project.publish([conda("gcc", "15").executable("bin/gcc", "#!/bin/sh\n")]);
    project.publish([wheel("triton", "3.4.0").tag("cp312-cp312-manylinux_2_28_x86_64")]);
    let look = "import torch\nSEEN = os.environ.get('CC'), os.path.exists(sys.prefix + '/bin/gcc')";
    project.publish([source("kernels", "1.0").setup(look).sdist()]);
    project.manifest(cuda_target("570.86", "A100") + "[dependencies]\nkernels = '*'\ntriton = '*'");
    assert_eq!(seen(&project, "kernels"), "(None, False)");
    project.assert_locked(["gcc"]);
}

#[test]
fn the_manifest_can_switch_isolation_off() {
    let project = gpu_project();
    let demo = source("demo", "1.0").requires(&["einops"]);
    demo.setup("import einops; SEEN = einops.__version__").write(&project.path("demo"));
    for version in ["1.0", "2.0"] {
        project.manifest(format!(
            "[project]\nno-build-isolation = ['demo']\n[dependencies]\neinops = '=={version}'\n\
             [pypi-dependencies]\ndemo = {{ path = 'demo' }}"
        ));
        assert_eq!(seen(&project, "demo"), version);
    }
}
