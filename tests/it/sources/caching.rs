//! When a cached document is used, and `--offline`.

use super::{DEMO_WHEEL, project_with, relock, statuses};
use crate::kit::{Fault, Project, wheel};

fn published() -> Project {
    let project = project_with(DEMO_WHEEL);
    project.publish([wheel("demo", "1.0")]);
    project
}

#[test]
fn a_fresh_document_needs_no_request_until_update_asks() {
    let project = published();
    project.server.intercept(|_| Some(Fault::Header("Cache-Control".into(), "max-age=600".into())));
    project.run("lock").success();
    project.publish([wheel("demo", "2.0")]);
    project.server.take_requests();
    relock(&project, "").success();
    assert!(project.server.requests().is_empty(), "{:?}", project.server.requests());
    project.assert_locked(["demo 1.0"]);
    project.run("update").success();
    project.assert_locked(["demo 2.0"]);
}

#[test]
fn a_stale_document_is_revalidated_and_metadata_is_fetched_once() {
    let project = published();
    project.run("lock").success();
    relock(&project, "").success();
    assert_eq!(statuses(&project, "/pypi/demo/"), [200, 304]);
    assert_eq!(statuses(&project, "linux-64/repodata.json"), [200, 304]);
    assert_eq!(statuses(&project, "linux-64/repodata.json.zst"), [404]);
    assert_eq!(statuses(&project, ".metadata"), [200]);
}

#[test]
fn without_cache_headers_every_run_sees_what_is_new() {
    let project = published();
    project.server.configure(|settings| settings.etags = false);
    project.run("lock").success();
    let cold = project.read("gpuenv.lock");
    relock(&project, "").success();
    assert_eq!(project.read("gpuenv.lock"), cold);
    project.publish([wheel("demo", "2.0")]);
    relock(&project, "").success();
    project.assert_locked(["demo 2.0"]);
}

#[test]
fn offline_uses_the_cache_and_names_what_it_lacks() {
    let project = published();
    project.run("lock --offline").exits(3).stderr_has("repodata").stderr_has("--offline");
    project.run("lock").success();
    let online = project.read("gpuenv.lock");
    project.server.take_requests();
    relock(&project, "--offline").success();
    assert_eq!(project.read("gpuenv.lock"), online);
    project.manifest("[pypi-dependencies]\nunseen = '*'");
    project.run("lock --offline").exits(3).stderr_has("/pypi/unseen/");
    assert!(project.server.requests().is_empty());
}

#[test]
fn a_cut_cache_entry_is_fetched_again() {
    let project = published();
    project.run("lock").success();
    let sound = project.read("gpuenv.lock");
    let entries = walkdir::WalkDir::new(&project.cache).into_iter().flatten();
    for entry in entries.filter(|entry| entry.file_type().is_file()) {
        let bytes = std::fs::read(entry.path()).unwrap();
        std::fs::write(entry.path(), &bytes[..bytes.len() / 2]).unwrap();
    }
    relock(&project, "").success();
    assert_eq!(project.read("gpuenv.lock"), sound);
}

#[test]
fn a_cache_that_cannot_be_written_does_not_stop_a_lock() {
    let mut project = published();
    let file = project.write("not-a-folder", "");
    project.set_env("GPUENV_CACHE_DIR", file.join("cache"));
    project.run("lock").success();
}

#[test]
fn a_lock_that_is_newer_than_the_cached_page_installs_and_checks() {
    let project = published();
    project.server.intercept(|_| Some(Fault::Header("Cache-Control".into(), "max-age=600".into())));
    project.run("lock").success();
    project.publish([wheel("demo", "2.0")]);
    let colleague = Project::on(project.server.clone());
    colleague.manifest(DEMO_WHEEL);
    colleague.run("lock").success();
    project.write("gpuenv.lock", colleague.read("gpuenv.lock"));
    assert!(project.run("check --format json").success().findings().is_empty());
    project.run("sync --locked").success();
}
