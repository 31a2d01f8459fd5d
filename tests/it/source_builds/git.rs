//! Git sources: repositories on disk, and served as plain files on loopback.

use std::path::{Path, PathBuf};

use super::source::git;
use super::*;

const VALUE: &str = "import demo; print(demo.VALUE)";

fn repository(project: &Project, name: &str) -> PathBuf {
    project.home.join(name)
}

fn depend_on(project: &Project, address: &str, more: &str) {
    project.manifest(format!("[pypi-dependencies]\ndemo = {{ git = '{address}'{more} }}"));
}

#[track_caller]
fn locked_commit(project: &Project) -> String {
    project.package("demo git").rest["direct"]["commit"].as_str().unwrap().to_owned()
}

/// Serves a repository at `{server}/NAME.git`.
fn serve(project: &Project, repository: &Path) {
    git(repository, "update-server-info");
    let (name, top) = (repository.file_name().unwrap().display(), repository.join(".git"));
    for file in walkdir::WalkDir::new(&top).into_iter().flatten().filter(|e| e.path().is_file()) {
        let path = file.path().strip_prefix(&top).unwrap().display();
        project.server.put(&format!("/{name}.git/{path}"), std::fs::read(file.path()).unwrap());
    }
}

#[test]
fn a_branch_is_locked_to_its_commit_until_update() {
    let project = project();
    let origin = repository(&project, "demo");
    let first = source("demo", "1.0").commit(&origin);
    depend_on(&project, &format!("file://{}", origin.display()), ", branch = 'main'");
    project.run("lock").success();
    assert_eq!(locked_commit(&project), first);

    let second = source("demo", "2.0").commit(&origin);
    project.clear_cache();
    project.run("update python").success();
    project.python(VALUE).stdout_is("1.0");
    let origin = direct_url(&project, "demo");
    assert_eq!(origin["vcs_info"]["commit_id"], first);
    assert_eq!(origin["vcs_info"]["requested_revision"], "main");

    project.run("update demo").success();
    assert_eq!(locked_commit(&project), second);
    project.python(VALUE).stdout_is("2.0");
}

#[test]
fn every_kind_of_revision_resolves() {
    let project = project();
    let origin = repository(&project, "demo");
    let old = source("demo", "1.0").stated().commit(&origin);
    git(&origin, "tag -a v1 -m v1");
    let pulled = source("demo", "1.5").stated().commit(&origin);
    git(&origin, "update-ref refs/pull/1/head HEAD");
    git(&origin, "reset -q --hard v1");
    let head = source("demo", "2.0").stated().commit(&origin);
    let cases = [("", &head), ("@v1", &old), ("@refs/pull/1/head", &pulled)];
    let (full, short) = (format!("@{old}"), format!("@{}", &head[..8]));
    for (rev, commit) in cases.into_iter().chain([(&*full, &old), (&*short, &head)]) {
        project.clear_cache();
        std::fs::create_dir(&project.cache).unwrap();
        depend_on(&project, &format!("git+file://{}{rev}", origin.display()), "");
        project.run("lock").success();
        assert_eq!(locked_commit(&project), *commit, "{rev}");
    }
    depend_on(&project, "../home/demo", ", rev = 'nope'");
    project.run("lock").exits(1).stderr_has("has no branch, tag or commit `nope`");
    depend_on(&project, "../home/absent", "");
    project.run("lock").exits(3).stderr_has("cannot fetch");
}

#[test]
fn a_build_sees_its_subdirectory_its_submodules_and_its_tags() {
    let project = project();
    let [origin, inner] = ["demo", "inner"].map(|name| repository(&project, name));
    project.write(inner.join("kernel.h"), "vendored");
    commit_all(&inner);
    let look = "import subprocess\ntag = subprocess.getoutput('git describe --tags')\n\
                SEEN = open('../third/inner/kernel.h').read() + ' ' + tag";
    source("demo", "1.0").stated().setup(look).write(&origin.join("python"));
    commit_all(&origin);
    git(&origin, "submodule -q add ../inner third/inner");
    commit_all(&origin);
    git(&origin, "tag v7");
    project.write(inner.join("kernel.h"), "newer than the recorded commit");
    commit_all(&inner);
    depend_on(&project, origin.to_str().unwrap(), ", subdirectory = 'python'");
    assert_eq!(seen(&project, "demo"), "vendored v7");
}

#[test]
fn offline_uses_what_was_fetched_and_makes_no_request() {
    let project = project();
    let origin = repository(&project, "demo");
    source("demo", "1.0").stated().commit(&origin);
    serve(&project, &origin);
    depend_on(&project, "{server}/demo.git", "");
    project.run("sync --download-only").success();
    project.server.take_requests();
    std::fs::remove_file(project.path("gpuenv.lock")).unwrap();
    project.run("sync --offline --reinstall demo").success();
    depend_on(&project, "{server}/demo.git", ", tag = 'v2'");
    project.run("lock --offline").exits(3).stderr_has("is not in the cache");
    assert_eq!(project.server.requests().len(), 0);
}

#[test]
fn credentials_stay_with_git() {
    let project = project();
    let origin = repository(&project, "demo");
    source("demo", "1.0").stated().commit(&origin);
    serve(&project, &origin);
    project.server.require_login("demo.git", "me", "hunter2");
    depend_on(&project, "{server}/demo.git", "");
    project.run("lock").exits(3).stderr_has("credential helper");

    let plain = project.server.url("");
    let with_password = |password: &str| {
        let signed = plain.replace("://", &format!("://me:{password}@"));
        project.write(
            project.home.join(".gitconfig"),
            format!("[url \"{signed}\"]\ninsteadOf = {plain}\n"),
        );
    };
    with_password("hunter1");
    project.run("lock -v").exits(3).never_says("hunter1");
    with_password("hunter2");
    project.run("sync -v").success().never_says("hunter2");
    assert!(!project.read("gpuenv.lock").contains("hunter2"));
    assert!(!direct_url(&project, "demo").to_string().contains("hunter2"));
}

#[test]
fn a_remote_repository_cannot_name_a_local_submodule() {
    let project = project();
    let [origin, private] = ["demo", "private"].map(|name| repository(&project, name));
    source("private", "1.0").commit(&private);
    source("demo", "1.0").stated().commit(&origin);
    git(&origin, &format!("submodule -q add {} private", private.display()));
    commit_all(&origin);
    serve(&project, &origin);
    depend_on(&project, "{server}/demo.git", "");
    project.run("sync").stderr_has("submodule `private`").stderr_has("not allowed");
    assert_no_calls(&project);
}

#[test]
fn a_locked_commit_that_is_gone_names_the_way_out() {
    let project = project();
    let origin = repository(&project, "demo");
    source("demo", "1.0").stated().commit(&origin);
    depend_on(&project, origin.to_str().unwrap(), "");
    project.run("lock").success();
    std::fs::remove_dir_all(&origin).unwrap();
    source("demo", "1.1").stated().commit(&origin);
    project.clear_cache();
    project.run("sync").exits(1).stderr_has("has no commit").stderr_has("gpuenv update");
}
