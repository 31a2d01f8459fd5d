//! The reports of other tools than torch.

use super::reports::{doctor, stack};
use crate::verify::prefix::{assert_finds, assert_healthy};

#[test]
fn each_tools_report_gives_its_framework_gpu_and_driver() {
    for (text, expected) in [
        (
            "Python: 3.12.3 (main)\nCUDA available: True\nGPU 0,1,2: NVIDIA H100 NVL\nCUDA Driver Version: 570.86.10\n\
             PyTorch: 2.8.0+cu128\nsglang: 0.5.2\nvllm: Module Not Found\n",
            "torch 2.8.0+cu128 CUDA 12.8, sm_90, 570.86.10, 2",
        ),
        (
            "2026-01-02T03:04:05.678901 - pytorch version: 2.7.1+cu128\nxformers version: 0.0.31\n\
             Device: cuda:0 NVIDIA GeForce RTX 4060 Ti : cudaMallocAsync\nComfyUI version: 0.3.50\n",
            "torch 2.7.1+cu128 CUDA 12.8, sm_89, , 2",
        ),
        (
            "torch install path ............... ['/v/torch']\ntorch version .................... 2.1.2\n\
             deepspeed info ................... 0.14.0, unknown, unknown\ntorch cuda version ............... 11.8\n",
            "torch 2.1.2 CUDA 11.8, , , 2",
        ),
        (
            "=========== bitsandbytes v0.47.0 ===========\nPyTorch: 2.7.0+cu126\n  CUDA: 12.6\n\
             PyTorch settings found: CUDA_VERSION=126, Highest Compute Capability: (8, 6).\n",
            "torch 2.7.0+cu126 CUDA 12.6, sm_86, , 2",
        ),
        (
            "xFormers 0.0.30\npytorch.version:      2.7.0+cu126\npytorch.cuda:         available\n\
             gpu.compute_capability:   8.0\ngpu.name:     NVIDIA A100-PCIE-40GB\nbuild.torch_version:  2.7.0+cu126\n",
            "torch 2.7.0+cu126 CUDA 12.6, sm_80, , 2",
        ),
        (
            "- `transformers` version: 4.46.3\n- Huggingface_hub version: 0.26.2\n\
             - PyTorch version (GPU?): 2.5.1+cu121 (True)\n- Jax version: not installed\n- GPU type: Tesla T4\n",
            "torch 2.5.1+cu121 CUDA 12.1, sm_75, , 3",
        ),
        (
            "jax:    0.6.2\njaxlib: 0.6.2\nnumpy:  2.2.6\ndevice info: NVIDIA L4-1, 1 local devices\n\n\
             | NVIDIA-SMI 550.90.07   Driver Version: 550.90.07   CUDA Version: 12.4 |\n",
            "jaxlib 0.6.2 , sm_89, 550.90.07, 3",
        ),
        (
            "CuPy Version                 : 13.3.0\nCUDA Build Version           : 12060\nCUDA Driver Version          : 12040\n\
             NVRTC Version                : (12, 4)\nDevice 0 Name                : Tesla V100-SXM2-32GB\n",
            "cupy 13.3.0 CUDA 12, sm_70, 550, 2",
        ),
        (
            "Using Python 3.12.3 environment at: .venv\nPackage Version\n------- -------\nnumpy   2.2.0\ntorch   2.7.0\n\
             |   0  NVIDIA RTX A6000               On  |   00000000:41:00.0 Off |   Off |\n",
            "torch 2.7.0 CUDA 12.6, sm_86, , 2",
        ),
        (
            "Package  Version  Build                      Size      Kind   Source\n\
             einops   0.8.1                               0.2 MiB   pypi   einops-0.8.1-py3-none-any.whl\n\
             pytorch  2.7.1    cuda129_mkl_py312_h1_304   28 MiB    conda  https://example.com/conda-forge/\n",
            "pytorch 2.7.1 CUDA 12.9, , , 2",
        ),
        ("Name: torch\nVersion: 2.9.0\nSummary: Tensors\n", "torch 2.9.0 CUDA 12.8, , , 1"),
    ] {
        let stack = stack(&doctor(text, "").success());
        let text_at = |path| stack.pointer(path).and_then(|it| it.as_str()).unwrap_or_default();
        let framework = ["/components/0/name", "/components/0/version", "/components/0/backend"];
        let found = format!(
            "{}, {}, {}, {}",
            framework.map(text_at).join(" "),
            text_at("/gpus/0/arch"),
            text_at("/driver"),
            stack["packages"]
        );
        assert_eq!(found, expected);
    }
}

#[test]
fn a_list_may_end_in_the_empty_cells_of_a_table() {
    let list = "pytorch   1.7.1   py3.8_cuda11.0.221_cudnn8.0.5_0   pytorch |   |   |  \n";
    assert_eq!(doctor(list, "").json(), doctor(list.replace('|', ""), "").success().json());
}

#[test]
fn rows_under_the_command_that_printed_them_are_a_list() {
    let rows = "spconv-cu118==2.3.6\nspconv-cu120==2.3.6\nThat is all.\n";
    doctor(format!("$ pip freeze | grep conv\n{rows}"), "").stdout_has("file-clobber");
    doctor(rows, "").exits(2);
    let cut = ["blosc", "bokeh", "brotli"].map(|it| format!("{it}  1.1.0  h0_1  conda-forge\n"));
    assert_eq!(stack(&doctor(cut.concat(), ""))["packages"], 3);
}

#[test]
fn tensorflow_on_windows_is_told_that_it_has_no_gpu_unless_it_is_a_helper() {
    let list = "tensorflow==2.15.0\ntensorflow-intel==2.15.0\n";
    let outcome = doctor(list, "--gpu T4");
    assert_eq!(stack(&outcome)["platform"], "win-64");
    assert_finds(&outcome, "warning cpu-build-on-gpu");
    assert_healthy(&doctor(format!("{list}torch==2.7.1+cu128\n"), "--gpu T4"));
}

#[test]
fn the_torch_that_xformers_was_built_for_is_not_the_installed_one() {
    let text =
        "xFormers was built for:\n  PyTorch 2.7.1+cu126 with CUDA 1206 (you have 2.8.0+cu128)\n";
    assert_eq!(stack(&doctor(text, ""))["components"][0]["version"], "2.8.0+cu128");
}

#[test]
fn a_stray_row_does_not_hide_the_framework_in_the_prose() {
    let text = "kornia 0.7.1\nWe run torch 2.9.1+cu130 on NVIDIA driver 550.163.01\n";
    assert_finds(&doctor(text, ""), "warning driver-too-old");
}
