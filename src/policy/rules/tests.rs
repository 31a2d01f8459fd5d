use std::sync::LazyLock;

use proptest::prelude::*;

use super::*;
use crate::model::{Accelerator, Ecosystem, Platform, Sha256, Verdict};
use crate::policy::Waiver;

/// `NAME VERSION` is a wheel, and `NAME VERSION BUILD` a conda package. Dependencies follow `;`.
pub(super) fn package(text: &str) -> Package {
    let mut parts = text.split(';').map(str::trim);
    let words: Vec<_> = parts.next().unwrap().split(' ').collect();
    let (name, dependencies) = (words[0], parts.map(str::to_owned).collect());
    let plain = Package { name: name.into(), version: words[1].into(), ..Package::default() };
    match words.get(2) {
        Some(build) => Package {
            build: (*build).into(),
            project: crate::mapping::project_of(name, build.contains("py")),
            depends: dependencies,
            ..plain
        },
        None => Package {
            ecosystem: Ecosystem::Pypi,
            project: name.parse().ok(),
            requires: dependencies,
            ..plain
        },
    }
}

/// An accelerator, or an NVIDIA driver and GPUs: `535,A100,V100`.
fn rules_with(machine: &str, waivers: &[Waiver]) -> Rules {
    static PLAIN: LazyLock<Arc<Policy>> = LazyLock::new(|| Policy::load(&[], &[]).unwrap());
    let policy = match waivers {
        [] => Arc::clone(&PLAIN),
        _ => Policy::load(&[], waivers).unwrap(),
    };
    let mut words = machine.split(',');
    let first = words.next().unwrap();
    let accelerator = serde_json::from_value(first.into()).unwrap_or(Accelerator::Cuda);
    let target = Target {
        name: "t".into(),
        platform: if first == "mps" { Platform::OsxArm64 } else { Platform::Linux64 },
        accelerator,
        driver: first.parse().ok(),
        gpus: words.map(|name| policy.gpu(name).unwrap()).collect(),
        glibc: "2.28".parse().ok(),
        macos: None,
        linux: None,
        cpu: None,
    };
    policy.rules(&target, false)
}

pub(super) fn rules(machine: &str) -> Rules {
    rules_with(machine, &[])
}

fn findings(rules: &Rules, packages: &[&str]) -> Vec<Finding> {
    rules.findings(&packages.iter().map(|text| package(text)).collect::<Vec<_>>())
}

/// Errors and warnings as `error driver-too-old`, by advisory id where there is one.
pub(super) fn problems(rules: &Rules, packages: &[&str]) -> Vec<String> {
    let found = findings(rules, packages).into_iter();
    let describe = |it: Finding| {
        format!("{:?} {}", it.severity, it.advisory.unwrap_or(it.code.to_string())).to_lowercase()
    };
    found.filter(|it| it.severity != crate::diagnostic::Severity::Note).map(describe).collect()
}

#[test]
fn builds_are_excluded_for_the_right_reason() {
    let (driver, arch, cpu) = ("driver-too-old", "gpu-arch-unsupported", "cpu-build-on-gpu");
    for (machine, build, reason) in [
        ("535.104.05,A100", "torch 2.16.0", driver),
        ("535.104.05,A100", "torch 2.10.0", ""),
        ("525,A100", "torch 2.10.0", ""),
        ("525.60.12,A100", "torch 2.10.0", driver),
        ("440.33,T4", "torch 1.12.1", ""),
        ("418.39,T4", "torch 1.12.1", driver),
        ("580,V100", "torch 2.11.0", arch),
        ("580,V100", "torch 2.11.0+cu126", ""),
        ("550,A100,GTX 1080 Ti", "torch 2.8.0", arch),
        ("570,RTX 5090", "torch 2.6.0", arch),
        ("570,RTX 5090", "torch 2.7.1+cu128", ""),
        // Metadata outranks the tables, and decides alone for a release that they lack.
        ("535,A100", "torch 2.16.0; nvidia-cuda-runtime-cu12==12.6.77", ""),
        ("535,A100", "torch 3.0.0; cuda-toolkit[cudart]==13.4.0", driver),
        ("580,sm_130", "torch 3.0.0; cuda-toolkit[cudart]==13.4.0", ""),
        ("535,A100", "torch 3.0.0", ""),
        ("580,H100", "torch 3.0.0+cu140", driver),
        ("700,H100", "torch 3.0.0+cu140", ""),
        ("cuda", "torch 2.16.0", ""),
        // PTX needs a driver as new as its toolkit.
        ("570,RTX 5090", "pytorch 2.6.0 cuda126_mkl_py312_h0_300", ""),
        ("515,H100", "pytorch 2.1.2 cuda118_py311h0_300", driver),
        ("550,A100", "pytorch 2.14.1 cpu_mkl_py313_h0_100", cpu),
        ("550,A100", "nccl 2.30.7.1 h0_0; cuda-version >=13,<14.0a0", driver),
        ("550,A100", "cuda-pathfinder 1.4.3 pyh0_0; cuda-version >=12.0,<14", ""),
        ("550,A100", "kernels 1.0 h0_0; __cuda >=12.8", driver),
        ("550,T4", "kernels 1.0 h0_0; __cuda_arch >=8.0", arch),
        ("550,A100", "onnxruntime 1.30.0", ""),
        ("550,A100", "onnxruntime-gpu 1.27.0", driver),
        ("550,A100", "cupy-cuda13x 14.0.0", driver),
        ("550,GTX 750", "jax-cuda12-plugin 0.6.0", arch),
        ("550,V100", "nvidia-cudnn-cu12 9.10.2.21", ""),
        ("550,V100", "nvidia-cudnn-cu12 9.11.0.98", arch),
        ("550,V100", "libcudnn 9.13.1.26 h0_0", arch),
        ("550,T4", "nvidia-cudnn-cu12 9.11.0.98", ""),
        ("cpu", "nvidia-cudnn-cu12 9.11.0.98", ""),
        ("550,V100", "tensorrt-cu12 10.5.0", arch),
        ("550,P100", "cudf-cu12 24.4.0", arch),
        ("550,T4", "flash-attn 2.6.3", ""),
        ("470,T4", "tensorflow 2.18.0", driver),
        ("rocm,MI300X", "torch 2.9.1", cpu),
        ("rocm,MI300X", "torch 2.2.2+rocm5.7", arch),
        ("rocm,MI355X", "torch 2.8.0+rocm6.4", ""),
        ("xpu", "torch 2.7.0+cpu", cpu),
        ("mps", "pytorch 2.13.0 cpu_generic_py312_h0_0", ""),
        ("cpu", "torch 2.16.0", ""),
        ("cpu", "torchtriton 3.0.0", "advisory"),
        ("cpu", "torchtriton 3.0.0 py310", ""),
    ] {
        let found = rules(machine).exclusion(&package(build));
        assert_eq!(found.map_or("", |it| it.code.as_str()), reason, "{build} on {machine}");
    }
}

#[test]
fn stacks_get_exactly_their_problems() {
    let cases: &[(&str, &[&str], &[&str])] = &[
        (
            "550,A100",
            &["torch 2.10.0", "torchvision 0.25.0", "triton 3.6.0", "onnxruntime 1.30.0"],
            &[],
        ),
        ("550,A100", &["pytorch 2.10.0 cuda129_mkl_py313_h0_303", "torchvision 0.25.0"], &[]),
        ("550,A100", &["torch 2.10.0", "cuda-version 13.4 h0_0"], &[]),
        ("580,H100", &["torch 2.14.0", "nvidia-cutlass-dsl-libs-cu12 4.7.0"], &[]),
        ("550,A100", &["onnxruntime 1.30.0"], &["warning cpu-build-on-gpu"]),
        ("550,A100", &["jax 0.7.0", "jaxlib 0.7.0"], &["warning cpu-build-on-gpu"]),
        ("550,A100", &["jaxlib 0.7.0", "jax-cuda12-plugin 0.6.2"], &["error jax-plugin"]),
        ("550,A100", &["jaxlib 0.4.34", "jax-cuda12-plugin 0.4.35"], &[]),
        (
            "550,T4",
            &["jax 0.4.35", "nvidia-cuda-nvcc-cu12 12.9.86"],
            &["warning jax-nvcc-namespace"],
        ),
        ("cpu", &["jax 0.4.29", "jaxlib 0.4.21"], &["warning jax-old-jaxlib"]),
        ("550,T4", &["torch 2.6.0", "triton-windows 3.4.0"], &["warning compiler-mismatch"]),
        (
            "550,T4",
            &["openmm 8.2.0 py310h0_2", "cuda-nvrtc 12.8.93 h0_0"],
            &["warning driver-too-old"],
        ),
        ("550,T4", &["openmm 8.2.0", "nvidia-cuda-nvrtc-cu12 12.8.93"], &[]),
        ("550,T4", &["torch 2.8.0", "flash-attn 2.8.3"], &["warning gpu-arch-unsupported"]),
        ("550,T4", &["torch 2.8.0", "torchvision 0.23.0+cpu"], &["warning cpu-build-on-gpu"]),
        ("550,T4", &["torch 2.8.0", "torch-scatter 2.1.2+pt28cpu"], &["warning cpu-build-on-gpu"]),
        ("550,T4", &["torch 2.8.0", "torchcodec 0.7.0+cpu", "ffmpeg 7.1 h0_0"], &[]),
        ("cpu", &["torch 2.8.0", "torchvision 0.23.0+cpu"], &[]),
        ("550,T4", &["spconv-cu118 2.3.6", "spconv 2.3.6"], &["warning file-clobber"]),
        ("535,A100", &["torch 2.16.0", "nvidia-nccl-cu13 2.32.3"], &["error driver-too-old"]),
        ("550,A100", &["torch 2.2.2", "numpy 2.0.0"], &["error torch-numpy2"]),
        ("550,A100", &["torch 2.8.0", "torchvision 0.22.0"], &["error torchvision-abi"]),
        ("550,A100", &["torch 2.8.0", "torchvision 0.22.0; torch>=2.7"], &[]),
        ("550,A100", &["torch 2.8.0.dev20250430", "torchvision 0.22.0.dev20250430"], &[]),
        ("550,A100", &["torch 2.8.0+cu126", "torchaudio 2.8.0+cu128"], &["error torchaudio-cuda"]),
        ("550,A100", &["torch 2.8.0", "vllm 0.9.0; torch==2.7.0"], &["error vllm-abi"]),
        (
            "550,A100",
            &["torch 2.8.0", "flash-attn 2.8.3+cu12torch2.7cxx11abiTRUE"],
            &["error flash-attn-abi"],
        ),
        ("550,A100", &["torch 2.8.0", "flash-attn 2.8.3+cu12torch2.8cxx11abiTRUE"], &[]),
        (
            "550,A100",
            &["pytorch 2.5.1 cuda120_py311h0_303", "torchvision 0.20.1"],
            &["warning companion-mismatch"],
        ),
        ("cpu", &["torch 2.7.0+cpu", "torchvision 0.22.0+cu126"], &["error companion-mismatch"]),
        ("cpu", &["torch 2.16.0", "tensorflow 2.21.0"], &[]),
        ("cpu", &["pytorch 2.0.0 py3.10_cpu_0", "mkl 2024.1.0 h0_0"], &["error pytorch-mkl-ijit"]),
        (
            "550,A100",
            &["ctranslate2 4.4.0", "nvidia-cudnn-cu12 9.1.0.70"],
            &["error ctranslate2-cudnn", "warning missing-library"],
        ),
        (
            "550,A100",
            &[
                "ctranslate2 4.4.0",
                "nvidia-cudnn-cu12 9.1.0.70",
                "cudnn 8.9.7.29 h0_0",
                "libcublas 12.4.5 h0_0",
            ],
            &[],
        ),
        (
            "580,H100",
            &["torch 2.12.0", "nvidia-nccl-cu12 2.29.3", "nvidia-nccl-cu13 2.29.7"],
            &["error mixed-runtime"],
        ),
        ("580,H100", &["torch 2.12.0", "nvidia-cublas-cu12 12.8.4.1"], &["warning mixed-runtime"]),
        ("550,A100", &["torch 2.10.0", "triton 3.4.0"], &["warning compiler-mismatch"]),
        ("550,H100", &["triton 3.9.0"], &["warning compiler-mismatch"]),
        ("550,H100", &["triton 3.9.0", "nvidia-cuda-nvcc-cu12 12.9.86"], &[]),
        ("550,A100", &["triton 3.9.0"], &[]),
        ("550,GTX 1080", &["torch 2.7.1", "triton 3.3.1"], &["warning gpu-arch-unsupported"]),
        ("580,GB10", &["triton 3.5.0"], &["warning gpu-arch-unsupported"]),
        ("rocm,MI355X", &["torch 2.8.0+rocm6.4"], &["warning gpu-arch-unsupported"]),
        ("cpu", &["triton 3.6.0", "pytorch-triton 3.6.0"], &["warning duplicate-provider"]),
        ("cpu", &["numpy 2.1.0", "numpy 2.2.0 py312h0_0"], &["warning duplicate-provider"]),
        ("cpu", &["pynvml 11.5.0", "nvidia-ml-py 12.0"], &["warning file-clobber"]),
        ("cpu", &["pynvml 12.0.0", "nvidia-ml-py 12.0"], &[]),
        ("cpu", &["zlib 1.3 h0_0; __glibc >=2.34,<3.0.a0"], &["error glibc-too-old"]),
        ("cpu", &["onnxruntime 1.16.3"], &[]),
    ];
    for (machine, packages, expected) in cases {
        assert_eq!(problems(&rules(machine), packages), *expected, "{packages:?} on {machine}");
    }
}

#[test]
fn a_newer_glibc_brings_its_own_advisory() {
    let mut rules = rules("cpu");
    rules.target.glibc = "2.41".parse().ok();
    assert_eq!(problems(&rules, &["onnxruntime 1.16.3"]), ["error execstack-wheels"]);
}

#[test]
fn several_advisories_give_one_piece_of_advice() {
    for version in ["2.6.0", "2.9.1"] {
        let found = findings(&rules("mps"), &[&format!("torch {version}")]);
        let upgrades: Vec<_> = found.iter().filter(|it| it.fix.contains("gpuenv add")).collect();
        assert!(upgrades.len() > 1);
        assert!(upgrades.iter().all(|it| it.fix == "`gpuenv add \"torch>=2.13\"`"), "{found:#?}");
    }
}

#[test]
fn a_pinned_library_is_moved_by_an_override_and_a_companion_to_its_framework() {
    let fix = |packages: &[&str]| findings(&rules("550,A100"), packages).remove(0).fix;
    let nccl = fix(&["nvidia-nccl-cu12 2.18.1"]);
    assert!(nccl.starts_with("`gpuenv add --override \"nvidia-nccl-cu12>=2.18.3\"`"), "{nccl}");
    assert_eq!(fix(&["torch 2.8.0", "torchvision 0.22.0"]), "`gpuenv add \"torchvision==0.23.*\"`");
}

#[test]
fn a_library_that_has_dropped_the_gpu_goes_back_to_before_that() {
    let fix = findings(&rules("550,V100"), &["nvidia-cudnn-cu12 9.17.1.4"]).remove(0).fix;
    assert_eq!(fix, "take an older release: `gpuenv add \"nvidia-cudnn-cu12<9.11\"`");
}

#[test]
fn an_older_tensorflow_gets_its_cuda_unless_another_framework_has_the_gpu() {
    let filename = "tensorflow-2.12.0-cp310-cp310-manylinux2014_x86_64.whl".to_owned();
    let mut stack = vec![
        Package { filename, ..package("tensorflow 2.12.0") },
        package("python 3.10.14 h0_0"),
        package("nvidia-cuda-nvcc-cu11 11.8.89"),
    ];
    let wants = |stack: &[Package]| {
        let rules = rules("550,T4");
        (rules.want_libraries(stack), rules.variables(stack).remove("XLA_FLAGS"))
    };
    let flag =
        "--xla_gpu_cuda_data_dir=${CONDA_PREFIX}/lib/python3.10/site-packages/nvidia/cuda_nvcc";
    assert_eq!(wants(&stack), (true, Some(flag.to_owned())));
    stack.push(package("jax-cuda12-plugin 0.4.30"));
    assert_eq!(wants(&stack), (false, None));
}

#[test]
fn of_the_extras_for_several_cuda_majors_the_newest_that_runs_counts() {
    let extras = ["nvidia-cuda-runtime-cu11>=11.8", "nvidia-cuda-runtime-cu12"].map(String::from);
    let on = |machine| rules(machine).built_for(&package("jaxlib 0.4.23"), &extras).unwrap();
    assert_eq!([on("550,A100"), on("470,A100")], ["cuda 12", "cuda 11"]);
}

#[test]
fn the_command_for_missing_libraries_keeps_to_one_cuda_major() {
    let filename = "tensorflow-2.10.1-cp310-cp310-manylinux2014_x86_64.whl".to_owned();
    for (build, other) in [
        (Package { filename, ..package("tensorflow 2.10.1") }, "cu12"),
        (package("cupy-cuda13x 13.6.0"), "cu1"),
    ] {
        let fix = rules("580,T4").findings(&[build]).remove(0).fix;
        assert!(fix.contains("nvidia-curand") && !fix.contains(other), "{fix}");
    }
}

#[test]
fn content_decides_the_launcher_leak() {
    let rules = rules("cpu").partial();
    let mut triton = package("triton 2.0.0");
    assert!(rules.exclusion(&triton).is_none());
    assert!(rules.findings(std::slice::from_ref(&triton))[0].message.contains("may be affected"));

    let rule = rules.undecided(&triton).remove(0);
    assert_eq!(rule.judge(Some(b"PyObject_Call(ptr, x); Py_DECREF(ret);")), Verdict::Unaffected);
    assert_eq!(rule.judge(None), Verdict::Unaffected);
    triton.verdicts.insert(rule.advisory.clone(), rule.judge(Some(b"PyObject_Call(ptr, x);")));
    assert_eq!(rules.exclusion(&triton).unwrap().advisory.unwrap(), "triton-launcher-leak");

    let listed = Package { source: "pytorch".into(), ..package("torchtriton 2.0.0 py310") };
    assert!(rules.findings(&[listed])[0].is_error());
    let fixed: Sha256 =
        "9d4978298b74fcf59a75fe71e535c092b023088933b2f1df933ec32615e4beef".parse().unwrap();
    assert!(
        rules.undecided(&Package { sha256: Some(fixed), ..package("triton 2.0.0") }).is_empty()
    );
}

#[test]
fn a_companion_admits_only_frameworks_of_its_backend() {
    let rules = rules("550,A100");
    let admitted = |companion, framework| {
        rules.admits(&rules.framework_bounds(&package(companion))[0], &package(framework))
    };
    let conda_cuda = "pytorch 2.10.0 cuda129_mkl_py313_h0_303";
    assert!(admitted("torchvision 0.25.0", conda_cuda));
    assert!(!admitted("torchvision 0.25.0", "pytorch 2.10.0 cpu_mkl_py313_h0_103"));
    assert!(!admitted("torchaudio 2.10.0", conda_cuda));
    assert!(admitted("torchaudio 2.10.0", "torch 2.10.0"));
    assert!(rules.framework_bounds(&package("torchvision 0.25.0+cpu")).is_empty());
}

#[test]
fn index_folders_and_virtual_packages_follow_the_target() {
    assert_eq!(rules("550,A100").index_backends()[..3], ["cu124", "cu121", "cu126"]);
    assert_eq!(rules("580,H100").index_backends()[..3], ["cu130", "cu132", "cu134"]);
    assert_eq!(rules("580,V100").index_backends()[0], "cu129");
    assert_eq!(rules("rocm").index_backends()[..2], ["rocm10.0", "rocm7.14"]);
    assert_eq!(rules("mps").index_backends(), ["cpu"]);
    let pair = |name: &str, version: &str| (name.to_owned(), version.to_owned());
    let expected = [pair("__cuda", "12.8"), pair("__cuda_arch", "7.5")];
    assert_eq!(rules("573.76,A100,T4").virtual_packages(), expected);
    assert_eq!(rules("cpu").virtual_packages(), []);
}

#[test]
fn a_waiver_lifts_a_rule_for_the_solver_too() {
    let waived = |id: &str| {
        rules_with("535,A100", &[Waiver { id: id.into(), reason: "tested".into(), until: None }])
    };
    assert!(waived("driver-too-old").exclusion(&package("torch 2.16.0")).is_none());
    assert_eq!(waived("driver-too-old").virtual_packages()[0].1, "13.5");
    let limits_numpy = |rules: Rules| {
        let bounds = rules.bounds(&package("torch 2.2.2"), |_| false);
        bounds
            .iter()
            .any(|it| matches!(&it.on, Subject::Project(name, _) if name.as_str() == "numpy"))
    };
    assert!(limits_numpy(waived("other")) && !limits_numpy(waived("torch-numpy2")));
}

#[test]
fn foreign_fixes_use_the_persons_tool() {
    let stack = ["torch 2.2.2", "numpy 2.0.0"];
    for (tool, fix) in [(Tool::Pip, "pip install"), (Tool::Pixi, "pixi add --pypi")] {
        let found = findings(&rules("470,T4").foreign(tool), &stack);
        assert!(found.iter().any(|it| it.fix == format!("`{fix} \"numpy<2\"`")), "{found:#?}");
        assert!(
            found.iter().all(|it| !it.fix.contains("gpuenv") && !it.message.contains("target"))
        );
    }
}

fn any_package() -> impl Strategy<Value = String> {
    let name = prop::sample::select(vec![
        "torch",
        "pytorch",
        "torchvision",
        "torchaudio",
        "triton",
        "numpy",
        "jaxlib",
        "tensorflow",
        "onnxruntime-gpu",
        "nvidia-nccl-cu12",
        "nvidia-nccl-cu13",
        "cupy-cuda11x",
        "flash-attn",
    ]);
    let version = "[0-3]\\.[12]?[0-9]\\.[01]";
    let variant = "(|\\+cpu|\\+cu1(02|18|26|30|40)|\\+rocm6\\.1| cuda1(18|29|30)_py_0| cpu_py_0)";
    (name, version, variant)
        .prop_map(|(name, version, variant)| format!("{name} {version}{variant}"))
}

fn any_gpu() -> impl Strategy<Value = &'static str> {
    prop::sample::select(vec!["K80", "P100", "V100", "T4", "A100", "H100", "B200", "RTX 5090"])
}

proptest! {
    #![proptest_config(crate::model::seeded(512))]

    #[test]
    fn the_solver_and_the_findings_refuse_the_same_builds(
        text in any_package(), driver in 380..700u32, gpu in any_gpu(),
    ) {
        let rules = rules(&format!("{driver},{gpu}"));
        let has_error = findings(&rules, &[&text]).iter().any(Finding::is_error);
        prop_assert_eq!(rules.exclusion(&package(&text)).is_some(), has_error);
    }

    #[test]
    fn a_newer_driver_or_fewer_gpus_exclude_nothing_more(
        text in any_package(), driver in 380..700u32, step in 0..90u32, gpus in [any_gpu(), any_gpu()],
    ) {
        let is_excluded = |machine: String| rules(&machine).exclusion(&package(&text)).is_some();
        let on_easier = is_excluded(format!("{},{}", driver + step, gpus[0]));
        let on_harder = is_excluded(format!("{driver},{}", gpus.join(",")));
        prop_assert!(!on_easier || on_harder);
    }

    #[test]
    fn any_text_is_judged_and_every_finding_has_a_fix(
        known in prop::collection::vec(any_package(), 0..6),
        noise in prop::collection::vec("(cuda|cu|rocm|__cuda |cuda-version )?[0-9.+<>=,|é\\[\\]a-]{0,24}", 4),
    ) {
        let mut packages: Vec<_> = known.iter().map(|text| package(text)).collect();
        for name in ["torch", "flash-attn", "cuda-toolkit"] {
            packages.push(Package {
                version: noise[0].clone(),
                build: noise[1].clone(),
                depends: noise.clone(),
                requires: noise.clone(),
                filename: noise.join("-") + ".whl",
                ..package(&format!("{name} 1"))
            });
        }
        for finding in rules("470,T4,H100").findings(&packages) {
            prop_assert!(!finding.fix.is_empty() && !finding.packages.is_empty(), "{finding:?}");
        }
    }
}
