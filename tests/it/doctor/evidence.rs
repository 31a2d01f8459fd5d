//! What a report shows outranks what its versions suggest.

use super::reports::{doctor, report, stack};
use crate::kit::{Project, wheel};
use crate::verify::prefix::{Prefix, alarms, assert_finds, assert_healthy};

fn running(torch: &str, cuda: &str, gpu: &str, driver: &str, rows: &[&str]) -> String {
    let report = report(torch, cuda, gpu, driver, rows);
    report.replace("GPU models", "Is CUDA available: True\nGPU models")
}

#[test]
fn a_driver_on_which_torch_found_the_gpu_is_not_too_old() {
    let text = running("2.10.0+cu128", "12.8", "NVIDIA A100", "470.57.02", &["triton==3.6.0"]);
    assert_healthy(&doctor(&text, "").stdout_has("cuda-compat"));
    assert_finds(&doctor(&text, "--driver 450"), "error driver-too-old");
}

#[test]
fn a_broken_companion_is_a_warning_until_an_error_line_names_it() {
    let text = running("2.10.0+cu128", "12.8", "NVIDIA L4", "570.86.10", &["torchvision==0.23.0"]);
    assert_eq!(alarms(&doctor(&text, "")), ["warning companion-mismatch"]);
    let failed = format!("{text}RuntimeError: operator torchvision::nms does not exist\n");
    assert_eq!(alarms(&doctor(failed, "")), ["error companion-mismatch"]);
}

#[test]
fn missing_kernels_are_an_error_unless_the_build_is_a_vendors_or_another_gpu_serves() {
    let on = |torch, gpu| doctor(running(torch, "12.6", gpu, "570.86.10", &[]), "");
    assert_finds(&on("2.6.0+cu126", "RTX 5090"), "error gpu-arch-unsupported");
    assert!(!on("2.6.0a0+df5bbc0.nv24.12", "RTX 5090").success().stdout.contains("gpu-arch"));
    assert_finds(
        &on("2.6.0+cu126", "RTX 5090\nGPU 1: RTX 4090").success(),
        "warning gpu-arch-unsupported",
    );
}

#[test]
fn rows_that_contradict_the_imported_torch_are_another_environments() {
    let text = running("2.10.0+cu128", "12.8", "NVIDIA L4", "570.86.10", &["torch==2.10.0"]);
    let rows = "[conda] pytorch 2.1.0 py3.10_cpu_0 pytorch\n[conda] torchvision 0.16.0 py310_cpu pytorch\n";
    let outcome = doctor(text + rows, "");
    assert_healthy(&outcome);
    assert_eq!(stack(&outcome)["packages"], 1);
}

#[test]
fn forward_compatibility_counts_on_data_centre_gpus() {
    let on = |gpu, more| doctor(report("2.10.0+cu128", "12.8", gpu, "470.57.02", &[]) + more, "");
    let path = "LD_LIBRARY_PATH=/usr/local/cuda-12.8/compat\n";
    assert_finds(&on("NVIDIA A100", ""), "error driver-too-old");
    assert_healthy(&on("NVIDIA A100", path));
    assert_healthy(&on("NVIDIA A100", "[conda] cuda-compat 12.8.1 0 nvidia\n"));
    assert_finds(&on("GeForce RTX 3090", path), "error driver-too-old");
}

#[test]
fn the_systems_compilers_and_library_path_are_judged() {
    let base = report("2.10.0+cu128", "12.8", "NVIDIA L4", "570.86.10", &["triton==3.6.0"]);
    for (more, finding) in [
        ("CUDA runtime version: 11.8.89\nerror: the build failed\n", "warning compiler-mismatch"),
        (
            "GCC version: Could not collect\nClang version: Could not collect\n",
            "warning missing-compiler",
        ),
        ("LD_LIBRARY_PATH=/usr/local/cuda-12.1/lib64:\n", "warning shadowed-library"),
    ] {
        assert_eq!(
            alarms(&doctor(base.replace("GPU models", &format!("{more}GPU models")), "")),
            [finding]
        );
    }
}

#[test]
fn a_list_gets_its_releases_pins_measurements_and_tags() {
    for (list, finding) in [
        ("torch==2.8.0\nxformers==0.0.30\n", "error companion-mismatch"),
        ("transformers==4.46.3\ntokenizers==0.21.0\n", "warning dependency-unsatisfied"),
        ("torch==2.10.0\ntorchtext==0.18.0\n", "missing-symbol"),
        ("torch==2.10.0\nsageattention==2.2.0+cu128torch2.8.0\n", "warning companion-mismatch"),
        (
            "torch==2.4.1\npip install flash_attn-2.6.3+cu123torch2.4cxx11abiTRUE-cp311-cp311-linux_x86_64.whl\n",
            "warning companion-mismatch",
        ),
    ] {
        assert_finds(&doctor(list, ""), finding);
    }
    assert_healthy(&doctor("torch==2.10.0+cu126\nnvidia-cublas-cu12==12.6.4.1\n", ""));
}

#[test]
fn online_reads_the_metadata_of_every_listed_release() {
    let project = Project::new();
    project.publish([wheel("in-house", "1.0").requires(["helper<2"]), wheel("helper", "2.1")]);
    project.manifest("[dependencies]");
    project.write("list.txt", "in-house==1.0\nhelper==2.1\nunpublished==3.0\n");
    assert_healthy(&project.run("doctor --report list.txt --format json"));
    assert!(project.server.requests().is_empty());
    let outcome = project.run("doctor --report list.txt --format json --online");
    assert_eq!(alarms(&outcome), ["warning dependency-unsatisfied"]);
}

#[test]
fn this_machines_driver_is_that_of_its_compatibility_libraries() {
    let mut prefix = Prefix::new();
    let library = prefix.project.write("compat/libcuda.so.570.86.10", "");
    std::os::unix::fs::symlink(&library, library.with_file_name("libcuda.so.1")).unwrap();
    prefix.pip("six", "1.16.0", "", &[]);
    prefix.project.set_env("LD_LIBRARY_PATH", library.parent().unwrap());
    for (gpu, driver) in [("NVIDIA A100", "570.86.10"), ("NVIDIA GeForce RTX 3090", "470.57.02")] {
        prefix.project.set_gpu(&format!("{gpu}, 470.57.02, 8.0"));
        assert_eq!(stack(&prefix.doctor(""))["driver"], driver);
    }
}

#[test]
fn a_bare_version_of_torch_may_be_another_build_than_pypis() {
    let on_a10 =
        |torch: &str| doctor(format!("CUDA available: True\nGPU 0: NVIDIA A10\n{torch}\n"), "");
    for torch in ["PyTorch: 1.10.0", "torch==1.10.0\nnumpy==1.21.0"] {
        assert_finds(&on_a10(torch).success(), "warning gpu-arch-unsupported");
    }
    for torch in ["PyTorch: 1.10.0+cu102", "PyTorch: 1.10.0 cu102"] {
        assert_finds(&on_a10(torch), "error gpu-arch-unsupported");
    }
}

#[test]
fn versions_in_prose_give_warnings_until_an_error_line_confirms_them() {
    let said = "I use PyTorch 2.10.0 with torchvision-0.23.0 and get an Error.\n";
    assert_eq!(alarms(&doctor(said, "")), ["warning companion-mismatch"]);
    let failed = format!("{said}RuntimeError: operator torchvision::nms does not exist\n");
    assert_eq!(alarms(&doctor(failed, "")), ["error companion-mismatch"]);
    doctor("Is triton 2.0.0 slower than the nightly?", "").exits(2);
    for text in [
        format!("{said}It was the same with torch 2.8.0 and numpy 2.1.0."),
        "I use torch 2.10.0.\nThe README requires torchvision==0.23.0.".to_owned(),
    ] {
        assert_healthy(&doctor(text, ""));
    }
}

#[test]
fn a_gpu_in_prose_gives_warnings_if_it_is_the_only_kind() {
    let with =
        |said: &str, flags| doctor(format!("{said}\ntorch==2.5.1+cu124\nnumpy==2.1.0\n"), flags);
    assert_eq!(alarms(&with("It hangs on my new rtx 5090.", "")), ["warning gpu-arch-unsupported"]);
    assert_finds(
        &with("It hangs on my new rtx 5090.", "--gpu sm_120"),
        "error gpu-arch-unsupported",
    );
    assert_healthy(&with("Is an RTX 5090 faster than my RTX 4090?", ""));
    assert_healthy(&doctor("jax: 0.4.30\njaxlib: 0.4.30\nIt is slow on an A100.", ""));
    assert_healthy(&doctor("torch==1.12.1\nnumpy==1.23.0\nIt is slow on an RTX 3060.", ""));
    doctor("torch==2.8.0+rocm6.4\nnumpy==2.1.0\nIt is slower than an H100.", "")
        .never_says("sm_90");
    let json = r#"{"torch": "2.1.0+cpu", "gpu": {"device": "NVIDIA GeForce RTX 3060", "driver": "546.01"}}"#;
    assert_eq!(alarms(&doctor(json, "")), ["warning cpu-build-on-gpu"]);
}

#[test]
fn an_optional_import_that_is_logged_for_debugging_is_no_alarm() {
    assert_healthy(&doctor(
        "DEBUG 01-02 03:04:05 TPU is not available: No module named 'libtpu'",
        "",
    ));
}

#[test]
fn the_measurements_of_older_releases_judge_a_list_without_any_error() {
    for (list, cause) in [
        ("torch==2.11.0+cu128\nvllm==0.21.0\n", "links the libraries of CUDA 13"),
        ("torch==2.6.0\ntransformer-engine-cu12==2.6.0\n", "is packaged for CUDA 12"),
        ("torch==2.8.0+cu129\nbitsandbytes==0.46.0\n", "has no library for CUDA 12.9"),
        ("torch==2.4.1+cu124\nbitsandbytes==0.42.0\n", "has no library for CUDA 12.4"),
    ] {
        doctor(list, "").stdout_has(cause);
    }
    for list in ["bitsandbytes==0.48.2", "bitsandbytes==0.50.0"] {
        assert_healthy(&doctor(format!("torch==2.8.0+cu129\n{list}\n"), ""));
    }
}

#[test]
fn a_library_beside_the_framework_is_condemned_only_by_a_failure() {
    let on_p100 = |text: &str| alarms(&doctor(format!("cudf-cu12==25.2.2\n{text}"), "--gpu P100"));
    assert_eq!(on_p100(""), ["error gpu-arch-unsupported"]);
    assert_eq!(on_p100("torch==2.6.0\n"), ["warning gpu-arch-unsupported"]);
    assert_eq!(on_p100("torch==2.6.0\nValueError: no\n"), ["error gpu-arch-unsupported"]);
}

#[test]
fn a_guessed_cuda_is_a_warning_in_either_order_of_the_rows() {
    for list in
        ["onnxruntime-gpu==1.18.0\ntorch==2.6.0\n", "torch==2.6.0\nonnxruntime-gpu==1.18.0\n"]
    {
        assert_eq!(alarms(&doctor(list, "--gpu T4")), ["warning mixed-runtime"]);
    }
}

#[test]
fn a_conda_build_string_names_its_torch() {
    let list = "pytorch  2.3.0  py3.10_cuda12.1_0  pytorch\npytorch-scatter  2.1.2  py310_torch_2.1.0_cu121  pyg\n";
    doctor(list, "").stdout_has("needs pytorch 2.1.*");
    doctor(list.replace("2.3.0", "2.1.2"), "").never_says("needs pytorch");
}
