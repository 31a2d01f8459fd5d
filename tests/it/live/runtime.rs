//! Stacks whose metadata leaves out a library, a GPU variant or a bound.

use super::binaries::{NEW, OLD, ask};
use crate::kit::Project;

fn version(project: &Project, name: &str) -> Vec<u64> {
    project.package(name).version.split('.').map_while(|part| part.parse().ok()).collect()
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn libraries_that_are_opened_by_name_load() {
    let project = Project::live();
    ask(&project, OLD, "torch = '*'\ntorchcodec = '*'").success();
    project.assert_locked(["ffmpeg"]);
    project.run("sync").success();
    project.python("import torchcodec.decoders").success();

    ask(&project, OLD, "[pypi-dependencies]\nctranslate2 = '*'\nopencv-python = '*'").success();
    project.run("sync").success();
    let maps = "import ctranslate2, cv2, ctypes, sys; ctypes.CDLL('libcublas.so.12'); \
                own = [it for it in open('/proc/self/maps') if sys.prefix in it]; \
                assert all(any(name in it for it in own) for name in ['libcublas.so', 'libGL.so'])";
    project.python(maps).success();
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn a_plain_name_leads_to_a_gpu_variant() {
    let project = Project::live();
    ask(&project, OLD, "xgboost = '*'").success();
    project.run("sync").success();
    project
        .python("import xgboost; assert xgboost.build_info()['CUDA_VERSION'][0] == 12")
        .success();
    ask(&project, OLD, "tensorrt = '*'").says("`tensorrt-cu12`");
    for machine in [OLD, NEW] {
        ask(&project, machine, "cupy = '*'").success();
        assert_eq!(project.package("cupy").ecosystem, "conda");
    }
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn bounds_that_metadata_omits_hold() {
    let project = Project::live();
    ask(&project, OLD, "vllm = '==0.9.2'").success();
    assert!(version(&project, "transformers") < vec![4, 54]);
    ask(&project, OLD, "bitsandbytes = '<0.45.1'").success();
    assert!(version(&project, "triton") < vec![3, 2]);
    ask(&project, NEW, "flashinfer-python = '*'\nflashinfer-cubin = '*'").success();
    assert_eq!(version(&project, "flashinfer-python"), version(&project, "flashinfer-cubin"));
    ask(&project, OLD, "tensorflow = '==2.18.0'\ntorch = '==2.6.0'")
        .exits(1)
        .says("cudnn-cu12>=9.3");

    // The waiver takes the data away, and leaves the preference.
    let waiver = "[[policy.allow]]\nid = 'vllm-transformers5'\nreason = 'test'";
    ask(&project, OLD, &format!("vllm = '==0.11.0'\n{waiver}")).success().says("transformers<5");
    assert_eq!(version(&project, "transformers")[0], 4);

    ask(&project, OLD, "torch = '==2.5.1'\ntorchao = '*'").success();
    project.run("sync").success();
    project.python("import torchao.quantization").success();
}

#[test]
#[ignore = "needs conda-forge and PyPI"]
fn older_frameworks_find_their_cuda_libraries() {
    let project = Project::live();
    for (dependency, program) in [
        ("paddlepaddle-gpu = '==2.6.2'", "import paddle; assert paddle.get_cudnn_version() > 8000"),
        ("tensorflow = '==2.12.0'", "import tensorflow, ctypes; ctypes.CDLL('libcudnn.so.8')"),
        ("jax = '==0.4.35'", "import jax"),
        (
            "jax = '==0.4.23'\njaxlib = '==0.4.23'",
            "from jax_cuda12_plugin import _versions as it; assert it.cudnn_get_version() > 8900",
        ),
    ] {
        let _ = std::fs::remove_file(project.path("gpuenv.lock"));
        let target = crate::kit::cuda_target(OLD.0, OLD.1);
        project.manifest(format!(
            "{target}[pypi-dependencies]\n{dependency}\n[dependencies]\npython = '3.10.*'"
        ));
        project.run("sync").success();
        project.python(program).success();
    }
}

#[test]
#[ignore = "needs conda-forge, PyPI and Hugging Face"]
fn vllm_opens_a_tokenizer_on_either_glibc() {
    let model = std::env::var("GPUENV_MODEL").unwrap_or("openai-community/gpt2".to_owned());
    // The loader moved in 0.12.
    let load = format!(
        "try: from vllm.tokenizers import get_tokenizer\n\
         except ImportError: from vllm.transformers_utils.tokenizer import get_tokenizer\n\
         tokenizer = get_tokenizer('{model}')\n\
         assert 'hello' in tokenizer.decode(tokenizer.encode('hello'))"
    );
    let project = Project::live();
    for glibc in ["2.28", "2.35"] {
        let _ = std::fs::remove_file(project.path("gpuenv.lock"));
        project.manifest(format!(
            "{}glibc = '{glibc}'\n[dependencies]\npython = '3.12.*'\nvllm = '*'",
            crate::kit::cuda_target(OLD.0, OLD.1)
        ));
        project.run("sync").success();
        project.python(&load).success();
    }
}
