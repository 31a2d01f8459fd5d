//! `gpuenv cache`.

use super::{ENV, depend_on, project_with};
use crate::kit::{Project, conda, wheel};

fn cached(project: &Project) -> u64 {
    project.run("cache info --format json").success().json()["packages"].as_u64().unwrap()
}

#[test]
fn prune_keeps_what_environments_and_downloaded_locks_use() {
    let project = project_with(&[conda("tool", "1").file("a", "1")], &[]);
    project.run("cache dir").stdout_is(project.cache.to_str().unwrap());
    project.run("sync").success();
    depend_on(&project, &[conda("tool", "2").file("a", "2")], &[], "");
    project.run("sync").success();
    assert_eq!(cached(&project), 2);
    project.run("cache prune").success().stdout_has("Removed 1 package;");
    project.run("sync --offline --reinstall tool").success();

    project.run("sync --download-only").success();
    std::fs::remove_dir_all(project.path(ENV)).unwrap();
    project.run("cache prune").success().stdout_has("Removed 0 packages");
    std::fs::remove_file(project.path("gpuenv.lock")).unwrap();
    project.run("cache prune").success();
    assert_eq!(cached(&project), 0);
}

#[test]
fn clean_deletes_only_what_gpuenv_cached_and_environments_go_on_working() {
    let project = project_with(&[], &[wheel("tool", "1.0")]);
    project.run("sync").success();
    let mine = project.write(project.cache.join("model-v1/weights"), "mine");
    project.run("cache").success().stdout_has("2 packages").never_says("model-v1");
    assert_eq!(project.run("cache clean --format json").success().json()["packages"], 2);
    assert!(mine.exists() && !project.cache.join("repodata-v1").exists());
    project.python("import tool").success();
    project.run("sync --offline").success();
}

#[test]
fn a_damaged_listing_is_fetched_again() {
    let tool = conda("tool", "1").file("a", "1");
    let project = project_with(std::slice::from_ref(&tool), &[]);
    project.run("sync --download-only").success();
    let entry = project.cache.join("packages-v1").join(crate::kit::sha256(tool.bytes()));
    project.write(entry.join("listing"), "cut short");
    project.run("sync").success().stderr_has("Downloaded 1 package");
    project.run("sync --offline --prefix second").success();
}
