//! Error lines, alone and beside a package list.

use serde_json::json;

use super::reports::doctor;
use crate::kit::Project;
use crate::verify::prefix::{Prefix, alarms, assert_finds};

const NEW_ABI_ERROR: &str = "ImportError: /v/site-packages/flash_attn_2_cuda.cpython-311-x86_64-linux-gnu.so: undefined symbol: \
    _ZN3c105ErrorC2ENS_14SourceLocationENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE\n";

fn traceback(module: &str, error: &str) -> String {
    format!(
        "Traceback (most recent call last):\n  File \"/v/site-packages/{module}/a.py\", line 3\n{error}\n"
    )
}

#[test]
fn an_error_alone_gives_its_cause_and_a_command_to_confirm_it() {
    let outcome = doctor("RuntimeError: Error 802: system not yet initialized\n", "").exits(1);
    outcome.stdout_has("fabric manager").stdout_has("confirm: `systemctl status");
}

#[test]
fn a_symbol_is_demangled_and_traced_to_releases_and_an_abi() {
    let outcome = doctor(format!("flash-attn==2.7.4\ntorch==2.5.1\n{NEW_ABI_ERROR}"), "").exits(1);
    assert_eq!(outcome.json()["findings"][0]["packages"], json!(["flash-attn", "torch"]));
    outcome
        .stdout_has("c10::Error::Error")
        .stdout_has("in torch 2.7.0 to")
        .stdout_has("has the C++11 ABI");
}

#[test]
fn a_missing_cuda_library_is_put_down_to_the_package_that_may_need_it() {
    let error = "ImportError: libcudart.so.13: cannot open shared object file\n";
    let list = "torch==2.11.0+cu128\ntorchvision==0.26.0+cu128\nvllm==0.99.0\n";
    doctor(format!("{list}{error}"), "")
        .exits(1)
        .stdout_has("vllm is built for CUDA 13, and torch for CUDA 12.8");
}

#[test]
fn an_import_error_is_an_error_only_between_two_installed_packages() {
    let error = "ImportError: cannot import name 'Gone' from 'transformers'";
    let outcome = doctor(traceback("peft", error), "").exits(1);
    assert_eq!(outcome.json()["findings"][0]["packages"], json!(["transformers", "peft"]));
    for text in [error.to_owned(), traceback("transformers", error)] {
        assert_eq!(alarms(&doctor(text, "")), ["warning dependency-unsatisfied"]);
    }
}

#[test]
fn an_error_in_the_systems_language_or_without_its_class_reads_like_any_other() {
    for (text, cause) in [
        ("a.cuh:21:10: fatal error: cuda_fp8.h: 没有那个文件或目录", "finds no cuda_fp8.h"),
        ("a.c:1:10: 致命错误：Python.h：没有那个文件或目录", "Python's headers"),
        ("libcudnn.so.8: Kann die Shared-Object-Datei nicht öffnen", "needs cuDNN 8"),
        ("RuntimeError :Numpy is not available", "could not load NumPy"),
        ("!!! Exception during processing !!! Numpy is not available", "could not load NumPy"),
    ] {
        doctor(format!("{text}\n"), "").exits(1).stdout_has(cause);
    }
}

#[test]
fn a_symbol_version_is_quoted_whole() {
    let text =
        "ImportError: /v/libgomp.so.1: version `GOMP_4.0' not found (required by /a/libctc.so)\n";
    doctor(text, "").stdout_has("lacks GOMP_4.0");
}

#[test]
fn a_header_that_cannot_be_read_is_not_called_missing() {
    let text =
        "a.c:1:10: fatal error: Python.h: Permission denied\nFailed building wheel for demo\n";
    let report = doctor(text, "").json();
    assert_eq!(report["findings"][0]["code"], "source-build");
    assert!(!report.to_string().contains("Python's headers"), "{report}");
}

#[test]
fn the_absent_library_of_a_tpu_is_no_fault() {
    let text = "Unable to initialize backend 'tpu': Failed to open libtpu.so: libtpu.so: cannot open shared object file";
    assert!(alarms(&doctor(text, "")).is_empty());
}

#[test]
fn a_command_has_a_placeholder_where_the_package_is_unknown() {
    let error = "undefined symbol: _ZN3c105ErrorC2ENS_14SourceLocationESs";
    doctor(error, "").stdout_has("build of the code that failed").stdout_has(":all: PACKAGE`");
    doctor(NEW_ABI_ERROR, "").stdout_has(":all: flash-attn`");
}

#[test]
fn two_errors_that_no_release_ends_both_are_called_a_contradiction() {
    let demand =
        |range| format!("MMCV==1.4.0 is used but incompatible. Please install mmcv{range}.\n");
    let both = |other| doctor(demand(">=1.5.2, <=1.7.0") + &demand(other), "");
    both(">=1.3.8, <=1.4.0").stdout_has("so no mmcv ends both");
    both(">=1.3.8, <=1.5.2").never_says("ends both");
}

#[test]
fn a_windows_path_is_no_escape() {
    let text = "  File \"C:\\v\\Lib\\site-packages\\numba\\__init__.py\", line 3\nNo module named 'llvmlite.binding'\n";
    let outcome = doctor(text, "").exits(1);
    assert_eq!(outcome.json()["findings"][0]["packages"], json!(["llvmlite", "numba"]));
    assert_eq!(outcome.json()["stacks"][0]["platform"], "win-64");
}

#[test]
fn what_a_program_logged_and_survived_is_a_warning() {
    let text = "WARNING 01-02 Failed to import with ImportError('libcuda.so.1: cannot open shared object file')\n";
    assert_eq!(alarms(&doctor(text, "")), ["warning missing-library"]);
}

#[test]
fn a_piped_error_is_judged_with_the_active_environment() {
    let mut prefix = Prefix::new();
    prefix.pip("peft", "0.9.0", "", &[]);
    prefix.pip("transformers", "4.40.0", "", &[]);
    let project = &mut prefix.project;
    project.set_env("VIRTUAL_ENV", project.path("env"));
    let error = traceback("peft", "ImportError: cannot import name 'Gone' from 'transformers'");
    let file = std::fs::File::open(project.write("stderr.txt", error)).unwrap();
    let piped = project.finish(project.command("doctor --report -").stdin(file));
    piped.exits(1).stdout_has("has transformers 4.40.0 and peft 0.9.0");
    project.run("doctor --report stderr.txt").exits(1).never_says("4.40.0");
}

#[test]
fn the_projects_waivers_and_policy_files_apply() {
    let project = Project::new();
    project.write("report.txt", format!("in-house==1.0\ntorch==2.5.1\n{NEW_ABI_ERROR}"));
    project.write(
        "own.toml",
        "[[advisory]]\nid = 'ours'\nproject = 'in-house'\naction = 'warn'\nsummary = 'It is slow.'\n",
    );
    project.manifest("[policy]\nfiles = ['own.toml']\n[[policy.allow]]\nid = 'companion-mismatch'\nreason = 'unused'");
    assert_finds(
        &project.run("doctor --report report.txt --format json").success(),
        "warning ours",
    );
    project.write("gpuenv.toml", "[policy");
    project.run("doctor --report report.txt").exits(1).stderr_has("are left out");
}

#[test]
fn an_error_before_a_server_started_is_a_warning() {
    let error = traceback("insightface", "ModuleNotFoundError: No module named 'onnx'");
    assert_eq!(
        alarms(&doctor(format!("{error}Starting server\n"), "")),
        ["warning dependency-unsatisfied"]
    );
    doctor(format!("Starting server\n{error}"), "").exits(1);
}

#[test]
fn a_title_takes_the_traceback_below_it() {
    let text = format!("No module named 'vllm.gone'\n{}", traceback("vllm_omni", ""));
    assert_eq!(doctor(text, "").json()["findings"][0]["packages"], json!(["vllm", "vllm-omni"]));
}

#[test]
fn a_package_that_lacks_a_part_of_itself_is_to_be_reinstalled() {
    let text = traceback("torch", "AttributeError: module 'torch._C' has no attribute 'Gone'");
    doctor(text, "").stdout_has("files of two releases");
}

#[test]
fn an_error_from_windows_gets_its_commands() {
    doctor("RuntimeError: Library cublas64_12.dll is not found or cannot be loaded", "")
        .stdout_has("win-64")
        .stdout_has("where.exe *cublas64_12.dll*")
        .never_says("ldconfig")
        .never_says("grep");
    doctor("C:\\app\\a.py\nRuntimeError: CUDNN_STATUS_NOT_INITIALIZED", "")
        .stdout_has("take other CUDA folders off PATH");
}

#[test]
fn the_cause_further_along_a_line_outranks_the_report_at_its_start() {
    let line = "UserWarning: An issue occurred while importing 'torch-sparse'. Disabling its usage. \
        Stacktrace: /lib64/libm.so.6: version `GLIBC_2.29' not found";
    doctor(line, "").stdout_has("needs glibc 2.29").never_says("another torch");
}

#[test]
fn a_command_that_would_change_nothing_is_left_out() {
    let with =
        |numpy: &str| doctor(format!("AttributeError: _ARRAY_API not found\nnumpy=={numpy}\n"), "");
    with("2.1.0").stdout_has("numpy<2");
    with("1.26.4").stdout_has("upgrade the package").never_says("numpy<2");
}

#[test]
fn missing_kernels_get_the_cuda_releases_that_serve_the_reports_gpu() {
    let on = |gpu| doctor("CUDA error: no kernel image is available", &format!("--gpu {gpu}"));
    on("sm_120").stdout_has("needs a build for CUDA 12.8 or newer");
    on("P100").stdout_has("needs a build before CUDA 13");
    on("T4").never_says("needs a build");
}

#[test]
fn of_pips_many_demands_the_two_that_conflict_are_named() {
    let text = "The conflict is caused by:\n  peft 0.7.1 depends on torch>=1.13\n  \
                xformers 0.0.24 depends on torch<2.3 and >=2.2\n  zoo 1.0 depends on torch>=2.4; os_name == 'posix'\n";
    doctor(text, "")
        .stdout_has(": xformers 0.0.24 depends on torch<2.3,>=2.2, and zoo 1.0 depends");
}
