//! The native check, on libraries compiled for each test.

use super::prefix::{Prefix, alarms, assert_finds, assert_healthy, described};

const HELPER: &str = "int helper(void) { return 1; }";
const MODULE: &str = "int helper(void); void *PyModule_Create2(void);
    void *PyInit_fast(void) { helper(); return PyModule_Create2(); }";

/// A wheel whose module finds `libhelper.so` through its RUNPATH. `shipped` is that library's source.
fn wheel_with(shipped: Option<&str>) -> Prefix {
    let env = Prefix::new();
    env.library("libhelper.so", HELPER, "");
    let module = env.library("fast.so", MODULE, "libhelper.so -Wl,-rpath,$ORIGIN/../demo.libs");
    let helper = shipped.map(|source| env.library("libhelper.so", source, ""));
    let mut files = vec![("demo/fast.so", &module[..])];
    files.extend(helper.as_deref().map(|bytes| ("demo.libs/libhelper.so", bytes)));
    env.pip("demo", "1.0", "", &files);
    env
}

#[test]
fn libraries_and_symbols_are_resolved_through_the_run_path() {
    assert_healthy(&wheel_with(Some(HELPER)).doctor(""));
    let no_library = wheel_with(None).doctor("").exits(1).stdout_has("needs libhelper.so");
    assert_eq!(alarms(&no_library), ["error missing-library"]);
    let no_symbol = wheel_with(Some("int other;")).doctor("").exits(1).stdout_has("symbol helper");
    assert_eq!(alarms(&no_symbol), ["error missing-symbol"]);
}

#[test]
fn the_library_path_shadows_a_run_path_and_may_supply_what_is_absent() {
    let mut env = wheel_with(Some(HELPER));
    env.project.set_env("LD_LIBRARY_PATH", env.project.path("cc"));
    assert_eq!(
        alarms(&env.doctor("").success().stdout_has("libhelper.so")),
        ["warning shadowed-library"]
    );
    env.library("libhelper.so", "int other;", "");
    assert_eq!(alarms(&env.doctor("")), ["error missing-symbol", "warning shadowed-library"]);

    let mut env = wheel_with(None);
    env.project.set_env("LD_LIBRARY_PATH", env.project.path("cc"));
    assert_healthy(&env.doctor(""));
}

#[test]
fn an_rpath_wins_over_the_library_path_and_serves_indirect_needs() {
    let mut env = Prefix::new();
    let inner = env.library("libinner.so", "int inner;", "");
    let helper = env.library("libhelper.so", HELPER, "libinner.so");
    let flags = "libhelper.so -Wl,--disable-new-dtags,-rpath,$ORIGIN/../other";
    let module = env.library("fast.so", MODULE, flags);
    env.pip("demo", "1.0", "", &[("demo/fast.so", &module)]);
    env.write("other/libhelper.so", helper);
    env.write("other/libinner.so", inner);
    assert_healthy(&env.doctor(""));
    env.library("libhelper.so", "int other;", "");
    env.project.set_env("LD_LIBRARY_PATH", env.project.path("cc"));
    assert_healthy(&env.doctor(""));
}

#[test]
fn a_symbol_version_that_the_library_lacks_is_named() {
    let env = Prefix::new();
    let versioned = |version: &str| {
        env.project.write("cc/versions", format!("{version} {{ global: helper; }};"));
        env.library("libhelper.so", HELPER, "-Wl,--version-script,versions")
    };
    versioned("HELPER_2");
    let module = env.library("fast.so", MODULE, "libhelper.so -Wl,-rpath,$ORIGIN");
    env.pip(
        "demo",
        "1.0",
        "",
        &[("demo/fast.so", &module), ("demo/libhelper.so", &versioned("HELPER_1"))],
    );
    assert_eq!(alarms(&env.doctor("").stdout_has("HELPER_2")), ["error missing-symbol"]);
}

/// An extension that needs torch's library without saying where it is, and calls this mangled name.
fn torch_with_extension(calls: &str) -> Prefix {
    let env = Prefix::new();
    let c10 = env.library("libc10.so", "void _ZN3c104failEl(void) {}", "");
    let core = env.library("_C.so", "void PyInit__C(void) {}", "libc10.so -Wl,-rpath,$ORIGIN/lib");
    env.pip("torch", "2.13.0+cpu", "", &[("torch/_C.so", &core), ("torch/lib/libc10.so", &c10)]);
    let source =
        format!("void {calls}(void); void cuInit(void); void op(void) {{ {calls}(); cuInit(); }}");
    env.library("libcuda.so.1", "void cuInit(void) {}", "");
    let extension = env.library("ops.so", &source, "libc10.so libcuda.so.1");
    env.pip("extension", "1.0", "", &[("extension/ops.so", &extension)]);
    env
}

#[test]
fn torch_and_the_driver_are_loaded_before_an_extension() {
    assert_healthy(&torch_with_extension("_ZN3c104failEl").doctor(""));
}

#[test]
fn another_abi_is_named_with_the_symbol_and_both_packages() {
    let outcome = torch_with_extension("_ZN3c104failEi").doctor("").exits(1);
    let outcome = outcome.stdout_has("c10::fail (_ZN3c104failEi)").stdout_has("another signature");
    assert_eq!(
        outcome.json()["findings"][0]["packages"],
        serde_json::json!(["extension", "torch"])
    );
}

#[test]
fn an_optional_module_is_a_note_until_the_package_imports_it() {
    let env = Prefix::new();
    env.library("libhelper.so", HELPER, "");
    let optional = env.library("fast.so", MODULE, "libhelper.so");
    let sound = env.library("core.so", "void PyInit_core(void) {}", "");
    let files =
        [("demo/fast.so", &optional[..]), ("demo/core.so", &sound), ("demo/more/core.so", &sound)];
    env.pip("demo", "1.0", "", &files);
    env.pip("numba", "0.60.0", "", &[("numba/np/ufunc/tbbpool.so", &optional)]);
    assert_eq!(described(&env.doctor("").success()), ["note missing-library"]);
    env.write("demo/__init__.py", "from . import core, fast\n");
    assert_eq!(described(&env.doctor("").exits(1)), ["error missing-library"]);
}

#[test]
fn glibc_decides_symbol_versions_and_executable_stacks() {
    let env = Prefix::new();
    let source = "long getrandom(void *, unsigned long, unsigned); void PyInit_fast(void) { getrandom(0, 0, 0); }";
    env.pip("demo", "1.0", "", &[("demo/fast.so", &env.library("fast.so", source, ""))]);
    assert_healthy(&env.doctor("--glibc 2.41"));
    assert_eq!(
        alarms(&env.doctor("--glibc 2.17").stdout_has("needs glibc 2.25")),
        ["error glibc-too-old"]
    );
    env.write("demo/fast.so", env.library("fast.so", source, "-z execstack"));
    assert_eq!(alarms(&env.doctor("--glibc 2.41")), ["error execstack-wheels"]);
}

fn sample(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/fixtures/verify/fatbin/{name}.so", env!("CARGO_MANIFEST_DIR")))
        .unwrap()
}

#[test]
fn kernels_for_one_generation_are_an_extra_beside_a_library_that_fits() {
    let env = Prefix::new();
    env.pip(
        "kernels",
        "1.0",
        "",
        &[("kernels/fa2.so", &sample("sm80_sm86")), ("kernels/fa3.so", &sample("sm90a"))],
    );
    assert_finds(&env.doctor("--gpu A100").never_says("fa2.so holds"), "note gpu-arch-unsupported");
}

#[test]
fn fat_binaries_decide_whether_a_gpu_is_supported() {
    for (name, runs) in [
        ("sm75_ptx75", true),
        ("sm80_sm86", false),
        ("sm90a", true),
        ("sm100f", false),
        ("sm90_sm120_compressed", true),
    ] {
        let env = Prefix::new();
        let library = sample(name);
        env.pip("kernels", "1.0", "", &[("kernels/kernels.so", &library)]);
        let outcome = env.doctor("--gpu H200 --driver 580.178.04");
        assert_eq!(!outcome.stdout.contains("gpu-arch-unsupported"), runs, "{name}\n{outcome}");
        assert_finds(&env.doctor("--gpu V100"), "error gpu-arch-unsupported");
    }
}
