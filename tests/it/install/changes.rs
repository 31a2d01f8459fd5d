//! From one lock to another.

use super::{
    ENV, archive_requests, assert_as_if_fresh, depend_on, env, project_with, site, snapshot,
};
use crate::kit::{Conda, Project, Wheel, conda, conda_py, python, wheel};

#[test]
fn a_second_sync_changes_nothing_and_asks_for_nothing() {
    let project = project_with(&[conda_py("numpy", "2.0")], &[wheel("tqdm", "4.0")]);
    project.run("sync").success();
    let state = || project.path(env(".gpuenv-state/state")).metadata().unwrap().modified().unwrap();
    let before = (snapshot(&project.root), state());
    project.clear_cache();
    project.server.take_requests();
    assert_eq!(project.run("sync --format json").success().json()["changed"], false);
    assert_eq!((snapshot(&project.root), state()), before);
    assert_eq!(project.server.requests().len(), 0);
}

#[test]
fn a_clone_installs_from_the_lock_and_then_from_the_cache_alone() {
    let project = project_with(&[conda_py("numpy", "2.0")], &[wheel("tqdm", "4.0")]);
    project.run("lock").success();
    let clone = Project::on(project.server.clone());
    for name in ["gpuenv.toml", "gpuenv.lock"] {
        clone.write(name, project.read(name));
    }
    project.server.take_requests();
    clone.run("sync").success().never_says("Locked");
    assert!(
        project.server.take_requests().iter().all(|request| !request.path.contains("repodata"))
    );
    clone.run("sync --prefix second").success();
    assert_eq!(project.server.requests().len(), 0);
}

#[test]
fn a_removed_package_takes_its_bytecode_and_folders_but_not_a_namespace() {
    let part =
        |name: &str| wheel(name, "1.0").empty().file(&format!("space/{name}/__init__.py"), "");
    let project = project_with(&[], &[part("a").entry_point("a = space.a:main"), part("b")]);
    project.python("import space.a").success();
    assert!(project.exists(site("space/a/__pycache__")));
    depend_on(&project, &[], &[part("b")], "");
    let report = project.run("sync --format json").success().json();
    assert_eq!(report["changes"][0]["change"], "removed");
    assert!(!project.exists(site("space/a")) && !project.exists(env("bin/a")));
    assert_as_if_fresh(&project);
}

#[test]
fn an_upgrade_leaves_no_stale_bytecode_and_keeps_a_users_files() {
    let project = project_with(&[], &[wheel("tool", "1.0")]);
    project.python("import tool; print(tool.__version__)").stdout_is("1.0");
    project.write(site("tool/notes.txt"), "mine");
    depend_on(&project, &[], &[wheel("tool", "2.0")], "");
    project.run("sync").success();
    assert!(!project.exists(site("tool/__pycache__")));
    assert_eq!(project.read(site("tool/notes.txt")), "mine");
}

#[test]
fn other_bytes_under_the_same_version_are_installed() {
    let project = project_with(&[], &[wheel("tool", "1.0").file("tool/fix", "no")]);
    project.run("sync").success();
    project.publish([wheel("tool", "1.0").file("tool/fix", "yes")]);
    project.run("update tool").success();
    project.run("sync").success().stderr_has("same file name, other bytes");
    assert_eq!(project.read(site("tool/fix")), "yes");
}

#[test]
fn a_new_python_minor_relinks_wheels_from_the_cache() {
    let tool = [wheel("tool", "1.0").entry_point("tool = tool:main")];
    let project = project_with(&[python("3.12.4")], &tool);
    project.run("sync").success();
    depend_on(&project, &[python("3.13.0")], &tool, "");
    project.run("lock").success();
    project.server.take_requests();
    project.run("sync").success();
    assert_eq!(archive_requests(&project), 1);
    assert_as_if_fresh(&project);
    project.run("run tool").stdout_is("tool 1.0");
}

#[test]
fn a_clash_is_reported_and_removing_one_owner_leaves_the_other_whole() {
    let owner =
        |name: &str| wheel(name, "1.0").file("shared/lib.so", name).file("shared/same", "x");
    let project = project_with(&[], &[owner("cu13")]);
    project.run("sync").success();
    depend_on(&project, &[], &[owner("cu12"), owner("cu13")], "");
    let outcome = project
        .run("sync --format json")
        .success()
        .stdout_has("shared/lib.so")
        .never_says("shared/same");
    assert_eq!(outcome.findings(), ["warning file-clobber"]);
    assert_eq!(project.read(site("shared/lib.so")), "cu13");
    project.run("sync").success().stderr_has("up to date");

    depend_on(&project, &[], &[owner("cu12")], "");
    project.run("sync").success().never_says("file-clobber");
    assert_eq!(project.read(site("shared/lib.so")), "cu12");
    assert_as_if_fresh(&project);
}

#[test]
fn a_file_in_one_package_and_a_folder_in_another_is_refused() {
    let project =
        project_with(&[conda("a", "1").file("x", ""), conda("b", "1").file("x/y", "")], &[]);
    project.run("sync").exits(1).says("file-clobber").says("`x` is a file in a");
    assert!(!project.exists(ENV));
}

#[test]
fn a_moved_project_is_relinked() {
    let tool = conda("tool", "1.0").text_with_prefix("etc/where", "{prefix}");
    let mut project = project_with(&[tool], &[wheel("app", "1.0").entry_point("app = app:main")]);
    project.run("run app").stdout_is("app 1.0");
    let moved = project.root.with_file_name("moved");
    std::fs::rename(&project.root, &moved).unwrap();
    project.root = moved;
    project.run("run --no-sync true").success().stderr_has("was moved");
    project.run("run app").stdout_is("app 1.0").stderr_has("moved from");
    assert_eq!(project.read(env("etc/where")), project.path(ENV).display().to_string());

    // Another name for the same folder is no move.
    std::os::unix::fs::symlink(project.path(ENV), project.path("alias")).unwrap();
    project.run("sync --prefix alias").success().stderr_has("up to date");
}

/// Packages whose files, folders and links collide in every way that can be installed.
fn colliding(choice: u64) -> (Vec<Conda>, Vec<Wheel>) {
    let pick = |place: u32| choice / 3_u64.pow(place) % 3;
    let shared = |text: &str| format!("lib/python3.12/site-packages/shared/{text}");
    let condas = [
        [
            conda("a", "1").file("lib64/a", "1").file("shape", "file"),
            conda("a", "2").file("shape/inner", "2").file("lib64/a", "2"),
        ],
        [
            conda("b", "1").symlink("lib64", "lib").file("lib/b", ""),
            conda("b", "2").file(&shared("one"), "b").file("lib/a", "b"),
        ],
        [
            conda("c", "1").file(&shared("same"), "x").file("lib64/c", ""),
            conda("c", "2").symlink("lib/a", "b").file(&shared("one"), "c"),
        ],
    ];
    let wheels = [
        [
            wheel("d", "1").file("shared/one", "d").file("shared/same", "x"),
            wheel("d", "2").entry_point("go = d:main"),
        ],
        [
            wheel("e", "1").file("shared/one", "d").entry_point("go = e:main"),
            wheel("e", "2").file("shared/same", "x"),
        ],
    ];
    (
        (0..)
            .zip(condas)
            .filter_map(|(place, both)| both.get(pick(place) as usize).cloned())
            .collect(),
        (3..)
            .zip(wheels)
            .filter_map(|(place, both)| both.get(pick(place) as usize).cloned())
            .collect(),
    )
}

#[test]
fn the_result_never_depends_on_what_was_installed_before() {
    let project = project_with(&[], &[]);
    let mut seed = 2026_u64;
    for _ in 0..24 {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let (condas, wheels) = colliding(seed >> 33);
        depend_on(&project, &condas, &wheels, "[dependencies]\npython = '*'");
        project.run("sync").success().never_says("Repaired");
        assert_as_if_fresh(&project);
    }
    project.run("sync --rehash").success().stderr_has("up to date");
}
