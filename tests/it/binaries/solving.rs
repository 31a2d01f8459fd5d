//! What `lock` reads of the libraries, and how that steers it.

use super::*;
use crate::kit::{conda_py, cuda_target};

const BOTH: &str = "[dependencies]\ntorch = '*'\nkernels = '*'\n";

#[test]
fn the_framework_moves_back_to_the_release_that_has_the_symbol() {
    let project = with_torch();
    project.publish([extension(&project, "1.0", &[OLD, ALWAYS])]);
    project.manifest(format!("{BOTH}{}", cpu_target()));
    project.run("lock").success().says("symbols").says("kernels 1.0");
    project.assert_locked(["torch 3.0", "kernels 1.0"]);
    let lock = project.read("gpuenv.lock");
    assert!(lock.contains("extends = \"torch\"") && lock.contains("compared-with = \"torch-3.0-"));
    project.clear_cache();
    project.run("check --offline").success().never_says("missing-symbol");
    project.run("why torch").success().stdout_has("symbols");
}

#[test]
fn a_symbol_outside_the_namespaces_counts_where_nothing_else_could_define_it() {
    let project = project();
    project.publish([torch(&project, "3.0", &["old_api"]), torch(&project, "3.1", &["new_api"])]);
    project.publish([extension(&project, "1.0", &["old_api"])]);
    project.manifest(format!("{BOTH}{}", cpu_target()));
    project.run("lock").success();
    project.assert_locked(["torch 3.0"]);
}

#[test]
fn the_extension_moves_back_under_a_pinned_framework_or_is_refused() {
    let project = with_torch();
    let releases = [("1.0", OLD), ("1.1", NEW), ("1.2", NEW)];
    project.publish(releases.map(|(version, symbol)| extension(&project, version, &[symbol])));
    let pinned = |kernels: &str| {
        format!("[dependencies]\ntorch = '==3.0'\nkernels = '{kernels}'\n{}", cpu_target())
    };
    project.manifest(pinned("*"));
    project.run("lock").success();
    project.assert_locked(["kernels 1.0"]);
    project.manifest(pinned("==1.2"));
    project.run("lock").exits(1).says("kernels 1.2 needs symbols that torch 3.0 lacks");

    project.manifest(format!(
        "{}[[policy.allow]]\nid = 'missing-symbol'\nreason = 'unused'\n",
        pinned("==1.2")
    ));
    project.run("lock").success();
    project.clear_cache();
    project.run("check --offline").success().never_says("stale-waiver");
    // The lock alone shows the fault once the waiver is gone.
    project.manifest(pinned("==1.2"));
    project
        .run("check --offline")
        .exits(1)
        .says("missing-symbol")
        .says("kernels/ops.so imports c10::now");
}

#[test]
fn a_conda_framework_is_read_with_the_package_that_holds_its_libraries() {
    let project = project();
    for (version, symbol) in [("3.0", OLD), ("3.1", NEW)] {
        let c10 = library(&project, "libc10.so", &definitions(&[symbol]), &[]);
        let bindings = library(&project, "libtorch_python.so", "", &["libc10.so"]);
        project.publish([
            crate::kit::conda("libtorch", version).file("lib/libc10.so", c10),
            conda_py("pytorch", version)
                .depends([format!("libtorch =={version}")])
                .file("lib/libtorch_python.so", bindings),
        ]);
    }
    project.publish([extension(&project, "1.0", &[OLD])]);
    project.manifest(format!("{BOTH}{}", cpu_target()));
    project.run("lock").success();
    project.assert_locked(["pytorch 3.0", "kernels 1.0"]);
}

#[test]
fn a_plugin_that_cannot_load_is_a_note_and_holds_nothing_back() {
    let project = with_torch();
    let plugin = library(
        &project,
        "libplugin.so",
        &format!("void {OLD}(void); void run(void) {{ {OLD}(); }}"),
        &["libc10.so"],
    );
    project.publish([extension(&project, "1.0", &[ALWAYS]).file("kernels/libplugin.so", plugin)]);
    project.manifest(format!("{BOTH}{}", cpu_target()));
    project.run("lock").success();
    project.assert_locked(["torch 3.2"]);
    project.run("check").success().says("note").says("libplugin.so");
}

#[test]
fn only_the_start_of_a_large_library_is_transferred_and_the_cache_changes_no_lock() {
    let project = with_torch();
    let module = library(&project, "ops.so", &module_calling(&[OLD]), &["libc10.so"]);
    let large = wheel("kernels", "1.0").tag(TAG).requires(["torch"]);
    project.publish([large.file("kernels/ops.so", [module, noise(6 << 20)].concat())]);
    project.manifest(format!("{BOTH}{}", cpu_target()));
    project.run("lock").success();
    project.assert_locked(["torch 3.0"]);
    let sent: usize = project.server.take_requests().iter().map(|request| request.sent).sum();
    assert!(sent < 2 << 20, "{sent}");

    let cold = project.read("gpuenv.lock");
    project.run("check --deep").success();
    std::fs::remove_file(project.path("gpuenv.lock")).unwrap();
    project.server.take_requests();
    project.run("lock").success();
    assert_eq!(project.read("gpuenv.lock"), cold);
    assert!(project.server.requests_for(".whl").is_empty());
}

#[test]
fn a_wheel_that_has_nothing_to_do_with_gpus_is_not_read() {
    let project = project();
    project.server.configure(|settings| settings.metadata_files = true);
    project.publish([wheel("plain", "1.0").tag(TAG).file("plain/ops.so", sample("sm90a"))]);
    project.manifest(format!("[dependencies]\nplain = '*'\n{}", cpu_target()));
    project.run("lock").success();
    assert!(project.server.requests_for(".whl").is_empty());
}

fn cuda_torch(project: &Project, version: &str, major: u32) -> Wheel {
    project.publish([wheel("cuda-toolkit", &format!("{major}.0"))]);
    torch(project, version, &[ALWAYS]).requires([format!("cuda-toolkit=={major}.0")])
}

#[test]
fn linked_cuda_libraries_need_their_driver_and_their_framework() {
    let project = project();
    project.publish([cuda_torch(&project, "3.0", 12), cuda_torch(&project, "3.1", 13)]);
    let linking = |version, runtime| {
        let module =
            library(&project, "ops.so", &module_calling(&[ALWAYS]), &["libc10.so", runtime]);
        wheel("kernels", version).tag(TAG).requires(["torch"]).file("kernels/ops.so", module)
    };
    project.publish([linking("1.0", "libcudart.so.12"), linking("1.1", "libcudart.so.13")]);
    project.manifest(format!("{BOTH}{}", cuda_target("535.161.08", "A100")));
    project.run("lock").success().says("needs driver 580");
    project.assert_locked(["torch 3.0", "kernels 1.0"]);
    project.manifest(format!(
        "[dependencies]\ntorch = '*'\nkernels = '==1.0'\n{}",
        cuda_target("580.65.06", "A100")
    ));
    project.run("update").success().says("CUDA 12");
    project.assert_locked(["torch 3.0"]);
}

#[test]
fn a_wheel_that_links_another_cuda_than_its_name_says_is_passed_over() {
    let project = project();
    let linking = |version, runtime| {
        let core = library(&project, "libengine.so", "", &[runtime]);
        wheel("engine-cu12", version).tag(TAG).file("engine/libengine.so", core)
    };
    project.publish([linking("1.0", "libcublas.so.12"), linking("1.1", "libcublas.so.13")]);
    project.manifest(format!(
        "[dependencies]\nengine-cu12 = '*'\n{}",
        cuda_target("580.65.06", "A100")
    ));
    project
        .run("lock")
        .success()
        .says("is packaged for CUDA 12, and links the libraries of CUDA 13");
    project.assert_locked(["engine-cu12 1.0"]);
}

#[test]
fn one_library_for_each_cuda_release_needs_a_framework_for_one_of_them() {
    let project = project();
    project.publish([cuda_torch(&project, "3.0", 12), cuda_torch(&project, "3.1", 13)]);
    let mut kernels = wheel("kernels", "1.0").tag(TAG).requires(["torch"]);
    for (release, runtime) in [(118, "libcudart.so.11.0"), (126, "libcudart.so.12")] {
        let name = format!("libkernels_cuda{release}.so");
        kernels =
            kernels.file(&format!("kernels/{name}"), library(&project, &name, "", &[runtime]));
    }
    project.publish([kernels]);
    project.manifest(format!("{BOTH}{}", cuda_target("580.65.06", "A100")));
    project.run("lock").success().says("CUDA 12");
    project.assert_locked(["torch 3.0", "kernels 1.0"]);

    // An advisory says that it opens the library of torch's very release, which here is 12.0.
    let advisory = "[[advisory]]\nid = 'exact'\nproject = 'kernels'\naction = 'bound'\n\
                    summary = 'No fallback.'\nsame-cuda = 'minor'\n";
    let defaults = "[[defaults]]\nsource = 'Here'\nproject = 'torch'\n\
                    builds = [{ versions = '==3.0', backend = 'cuda 12.0' }]\n";
    project.write("site.toml", format!("{advisory}{defaults}"));
    let target = cuda_target("580.65.06", "A100");
    project.manifest(format!("{BOTH}{target}\n[policy]\nfiles = ['site.toml']\n"));
    project.run("check").success().stdout_has("has no library for CUDA 12.0");
    let older = torch(&project, "2.99", &[ALWAYS]).requires(["cuda-toolkit==12.6"]);
    project.publish([wheel("cuda-toolkit", "12.6"), older]);
    project.clear_cache();
    project.run("update").success().never_says("has no library");
    project.assert_locked(["torch 2.99", "kernels 1.0"]);
}

#[test]
fn gpu_code_and_glibc_rule_a_build_out() {
    let project = project();
    let holding = |version, bytes| {
        wheel("kernels-cu13", version).tag(TAG).file("kernels/libkernels.so", bytes)
    };
    project.publish([holding("1.0", sample("sm80_sm86")), holding("1.1", sample("sm90a"))]);
    let target = cuda_target("580.65.06", "A100");
    project.manifest(format!("[dependencies]\nkernels-cu13 = '*'\n{target}"));
    project.run("lock").success().says("it is built for sm_90a");
    project.assert_locked(["kernels-cu13 1.0"]);

    // glibc has had this function since 2.25, whatever the wheel's tag says.
    let source = "int getentropy(void *, long); int seed(void) { return getentropy(0, 0); }";
    project.publish([holding("1.2", library(&project, "libkernels.so", source, &[]))]);
    project.manifest(format!("[dependencies]\nkernels-cu13 = '>1.1'\n{target}glibc = '2.17'\n"));
    project.run("update").exits(1).says("need glibc 2.25");
}
