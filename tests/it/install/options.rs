//! The flags of `sync`, and the machines that it refuses.

use super::{ENV, archive_requests, depend_on, env, project_with, site, snapshot};
use crate::kit::{Project, conda, conda_py, cuda_target, wheel};

#[test]
fn a_dry_run_gives_the_download_size_and_writes_nothing() {
    let (lib, tool) = (conda("lib", "1.0").file("a", ""), conda("tool", "1.0").file("b", ""));
    let project = project_with(std::slice::from_ref(&lib), &[]);
    let before = snapshot(&project.root);
    project
        .run("sync --dry-run")
        .success()
        .stdout_has("+ lib 1.0")
        .stdout_has("Would download 1 package (");
    assert_eq!((snapshot(&project.root), archive_requests(&project)), (before, 0));

    project.run("sync --download-only").success();
    depend_on(&project, &[lib, tool.clone()], &[], "");
    let report = project.run("sync --dry-run --format json").success().json();
    assert_eq!(report["download"]["bytes"], tool.bytes().len());
    assert_eq!(report["changes"].as_array().unwrap().len(), 2);
}

#[test]
fn a_login_node_downloads_and_a_compute_node_installs_offline() {
    let project = project_with(&[conda_py("numpy", "2.0")], &[wheel("tqdm", "4.0")]);
    project.run("lock").success();
    project.run("sync --offline").exits(3).says("--download-only");
    project.run("sync --download-only").success();
    assert!(!project.exists(ENV));
    project.server.take_requests();
    project.run("run --offline --locked python -c 'import numpy, tqdm'").success();
    assert_eq!(project.server.requests().len(), 0);
}

#[test]
fn locked_refuses_a_stale_lock_and_no_solution_touches_nothing() {
    let project = project_with(&[], &[wheel("tool", "1.0")]);
    project.run("sync --locked").exits(1).says("gpuenv lock");
    project.run("sync").success();
    let before = (project.read("gpuenv.lock"), snapshot(&project.path(ENV)));
    project.manifest("[pypi-dependencies]\ntool = '>=2'");
    project.run("sync --locked").exits(1).says("lock-stale");
    project.run("sync").exits(1);
    assert_eq!((project.read("gpuenv.lock"), snapshot(&project.path(ENV))), before);
}

#[test]
fn groups_are_installed_on_request_and_run_keeps_them() {
    let project = project_with(&[], &[]);
    project.publish([wheel("main", "1"), wheel("lint", "1"), wheel("docs", "1")]);
    let groups = "[groups.dev.dependencies]\nlint = '*'\n[groups.site.dependencies]\ndocs = '*'\n";
    project.manifest(groups);
    let installed = || ["main", "lint", "docs"].map(|name| project.exists(site(name)));
    project.run("sync --group dev").success();
    assert_eq!(installed(), [false, true, false]);
    project.manifest(format!("{groups}[dependencies]\nmain = '*'"));
    project.run("run true").success();
    assert_eq!(installed(), [true, true, false]);
    project.run("run --group site true").success();
    assert_eq!(installed(), [true, true, true]);
    project.run("sync").success();
    assert_eq!(installed(), [true, false, false]);
    project.run("sync --all-groups").success();
    assert_eq!(installed(), [true, true, true]);
    project.run("sync --group devv").exits(2).says("did you mean `dev`");
}

#[test]
fn a_folder_that_gpuenv_did_not_create_is_refused() {
    let project = project_with(&[conda("tool", "1.0").file("a", "")], &[]);
    project.write("data/a", "mine");
    project.write(env("conda-meta/history"), "another tool's");
    for line in
        ["sync --prefix data", "sync --prefix data/a", "sync --prefix .", "sync", "run true"]
    {
        project.run(line).exits(2).says("gpuenv did not create it");
    }
    assert_eq!(
        (project.read("data/a"), project.path("data").read_dir().unwrap().count()),
        ("mine".to_owned(), 1)
    );
    std::fs::create_dir(project.path("empty")).unwrap();
    project.run("sync --prefix data/../empty").success();
    assert!(project.exists("empty/a"));
}

#[test]
fn a_frozen_environment_is_not_changed() {
    let project = project_with(&[conda("tool", "1.0")], &[]);
    project.run("sync").success();
    project.write(env("conda-meta/frozen"), "");
    project.run("sync").success();
    project.run("sync --reinstall tool").exits(1).says("is frozen");
    std::fs::remove_file(project.path(env("conda-meta/frozen"))).unwrap();
    project.run("sync --reinstall tool").success().stderr_has("Synced");
    project.run("sync --reinstall tol").exits(2).says("did you mean `tool`");
}

#[test]
fn another_platform_can_be_downloaded_and_not_installed() {
    let project = project_with(&[], &[]);
    let tool = conda("tool", "1.0").subdir("win-64");
    depend_on(&project, &[tool], &[], "[targets.desk]\nplatform = 'win-64'\naccelerator = 'cpu'");
    project.run("sync").exits(1).says("is for win-64");
    project.run("sync --download-only").success().stderr_has("Downloaded 1 package");
}

fn cuda_project() -> Project {
    let project = project_with(&[], &[]);
    project.publish([conda("cuda-version", "13.0")]);
    let torch = conda_py("pytorch", "2.9.0")
        .provides("torch")
        .build("cuda130_0")
        .depends(["__cuda", "cuda-version >=13.0,<14"]);
    depend_on(
        &project,
        &[torch],
        &[],
        &format!("[project]\nkernel-compiler = false\n{}", cuda_target("580.65", "H100")),
    );
    project
}

#[test]
fn a_host_without_a_gpu_warns_and_installs() {
    cuda_project().run("sync").success().stderr_has("warning").stderr_has("Synced");
}

#[test]
fn a_host_whose_driver_is_too_old_refuses_unless_told_not_to_check() {
    let mut project = cuda_project();
    project.set_gpu("NVIDIA H100, 535.104.05, 9.0");
    project.run("sync").exits(1).says("driver-too-old").says("--no-host-check");
    project.run("run true").exits(1).says("driver-too-old");
    assert!(!project.exists(".gpuenv/gpu"));
    project.run("sync --download-only").success();
    project.run("sync --no-host-check").success();
    project.set_gpu("NVIDIA H100, 580.82.07, 9.0");
    project.run("sync").success().never_says("driver-too-old");
}

#[test]
fn the_fixed_triton_stands_in_and_every_sync_that_installs_it_says_so() {
    let leak = "PyObject_Call(ptr, empty_tuple, NULL);";
    let project = project_with(&[], &[]);
    project.publish([conda_py("torchtriton", "2.0.0")
        .provides("triton")
        .module("triton/compiler.py", leak)]);
    project.publish([
        wheel("triton", "2.0.0").file("triton/compiler.py", leak),
        wheel("triton", "2.0.0.post1")
            .file("triton/compiler.py", format!("{leak} Py_DECREF(ret);")),
    ]);
    let torch =
        conda_py("pytorch", "2.0.0").provides("torch").build("cuda118_0").depends(["torchtriton"]);
    depend_on(
        &project,
        &[torch],
        &[],
        &format!("[project]\nkernel-compiler = false\n{}", cuda_target("535", "A100")),
    );
    project.run("sync").success().stderr_has("triton-launcher-leak");
    project
        .run("sync --prefix clone")
        .success()
        .stderr_has("stands in for torchtriton")
        .stderr_has("triton-launcher-leak");
    project
        .python("import torch, triton; print(torch.ORIGIN, triton.__version__)")
        .stdout_is("conda 2.0.0.post1");
    assert!(!project.exists(".gpuenv/gpu/conda-meta/torchtriton-2.0.0-pyh0_0.json"));
}
