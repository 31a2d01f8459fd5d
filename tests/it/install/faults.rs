//! Kills, full disks, odd filesystems, bad networks and other processes.
#![cfg(target_os = "linux")]

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use super::{ENV, archive_requests, depend_on, env, project_with, site, snapshot};
use crate::kit::{Fault, Outcome, Project, conda, conda_py, wheel};

/// gpuenv with `tests/fixtures/install/faults.c` in it, set up by these variables.
fn faulty(project: &Project, line: &str, settings: &[(&str, &dyn ToString)]) -> Outcome {
    static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
        let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("faults.so");
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/install/faults.c");
        Outcome::of(
            Command::new("cc").args(["-shared", "-fPIC", source, "-ldl", "-o"]).arg(&library),
        )
        .success();
        library
    });
    let settings =
        settings.iter().map(|(name, value)| (format!("FAULT_{name}"), value.to_string()));
    project.finish(project.command(line).env("LD_PRELOAD", &*LIBRARY).envs(settings))
}

/// Two locks that differ in every way: upgrades, a removal, an addition and a change of ecosystem.
struct Upgrade {
    project: Project,
    sides: Vec<Side>,
}

struct Side {
    manifest: String,
    lock: String,
    files: BTreeMap<PathBuf, String>,
}

impl Upgrade {
    fn new() -> Self {
        let project = project_with(&[], &[]);
        let lib = |version| conda("lib", version).text_with_prefix("etc/lib", "{prefix}");
        let app = |version| wheel("app", version).entry_point("app = app:main");
        let old = (
            [lib("1").file("lib/shape", "").symlink("lib/so", "shape"), conda_py("mover", "1")],
            [app("1"), wheel("gone", "1")],
        );
        let new = (
            [lib("2").file("lib/shape/inner", "").tar_bz2(), conda_py("added", "1")],
            [app("2"), wheel("mover", "2")],
        );
        let side = |(condas, wheels): ([_; 2], [_; 2])| {
            depend_on(
                &project,
                &condas,
                &wheels,
                "[targets.default]\naccelerator = 'cpu'\nplatform = 'linux-64'",
            );
            project.run("sync").success();
            let files = snapshot(&project.path(ENV));
            Side { manifest: project.read("gpuenv.toml"), lock: project.read("gpuenv.lock"), files }
        };
        let sides = [old, new].map(side).into();
        Self { project, sides }
    }

    fn ask_for(&self, side: usize) {
        self.project.write("gpuenv.toml", &self.sides[side].manifest);
        self.project.write("gpuenv.lock", &self.sides[side].lock);
    }

    /// The side that the environment is, to the byte.
    fn installed(&self) -> Option<usize> {
        let files = snapshot(&self.project.path(ENV));
        self.sides.iter().position(|side| side.files == files)
    }

    fn go_back(&self) {
        self.ask_for(0);
        self.project.run("sync").success();
        self.ask_for(1);
    }
}

#[test]
fn after_a_kill_anywhere_in_an_upgrade_the_next_command_recovers() {
    let upgrade = Upgrade::new();
    let project = &upgrade.project;
    let (mut kills, mut half_changed) = (0, 0);
    // Each round goes the other way, from where the last one ended.
    for (point, side) in (1..).step_by(2).zip([0, 1].into_iter().cycle()) {
        upgrade.ask_for(side);
        if faulty(project, "sync", &[("AT", &point)]).code.is_some() {
            break;
        }
        kills += 1;
        if upgrade.installed().is_none() {
            half_changed += 1;
            // The recovery is killed too.
            faulty(project, "sync", &[("AT", &(2 + point % 11))]);
            project.run("run --no-sync true").success();
            assert!(upgrade.installed().is_some(), "run started in a mix after a kill at {point}");
        }
        project.run("sync").success().never_says("Repaired");
        assert_eq!(upgrade.installed(), Some(side), "after a kill at {point}");
        assert_eq!(project.run("verify --format json").success().findings(), [""; 0]);
    }
    assert!(kills >= 50 && half_changed >= 10, "{kills} kills, {half_changed} in mid-change");
}

#[test]
fn after_a_kill_in_a_first_install_or_a_download_the_next_sync_finishes() {
    let upgrade = Upgrade::new();
    let project = &upgrade.project;
    let mut kills = 0;
    for point in (1..).step_by(13) {
        std::fs::remove_dir_all(project.path(ENV)).unwrap();
        std::fs::remove_dir_all(project.cache.join("packages-v1")).unwrap();
        if faulty(project, "sync", &[("AT", &point)]).code.is_some() {
            break;
        }
        kills += 1;
        project.run("sync").success();
        assert_eq!(upgrade.installed(), Some(1), "after a kill at {point}");
    }
    assert!(kills >= 10, "{kills} kills");
}

#[test]
fn a_full_disk_is_exit_3_and_loses_nothing() {
    let upgrade = Upgrade::new();
    let project = &upgrade.project;
    let mut failures = 0;
    for point in (1..).step_by(11).take(24) {
        upgrade.go_back();
        std::fs::remove_dir_all(project.cache.join("packages-v1")).unwrap();
        let outcome = faulty(project, "sync", &[("AT", &point), ("ERRNO", &libc::ENOSPC)]);
        if outcome.code == Some(0) {
            assert_eq!(upgrade.installed(), Some(1));
            continue;
        }
        failures += 1;
        let place = project.root.parent().unwrap().to_str().unwrap();
        outcome.exits(3).stderr_has("No space left").stderr_has(place);
        assert_eq!(upgrade.installed(), Some(0), "after a failure at {point}");
        assert_eq!(
            project.cache.join("packages-v1/unfinished").read_dir().into_iter().flatten().count(),
            0
        );
    }
    assert!(failures >= 10, "{failures} failures");
}

#[test]
fn files_are_copied_where_they_cannot_be_linked() {
    let project = project_with(&[conda("tool", "1.0").executable("bin/tool", "#!/bin/sh\n")], &[]);
    project.run("lock").success();
    for errno in [libc::EXDEV, libc::EMLINK, libc::EPERM] {
        let line = format!("sync --prefix {errno}");
        faulty(&project, &line, &[("CALL", &"linkat"), ("ERRNO", &errno)]).success();
        let copy = project.path(format!("{errno}/bin/tool")).metadata().unwrap();
        assert_eq!((copy.nlink(), copy.mtime(), copy.mode() & 0o100), (1, 1_700_000_000, 0o100));
        project.run(&line).success().stderr_has("up to date");
    }
    project.finish(project.command("sync").env("GPUENV_LINK_MODE", "copy")).success();
    assert_eq!(project.path(env("bin/tool")).metadata().unwrap().nlink(), 1);
}

#[test]
fn a_read_only_cache_is_read_and_what_it_lacks_is_downloaded() {
    let project = project_with(&[], &[wheel("old", "1.0")]);
    project.run("sync --download-only").success();
    let read_only: &[(&str, &dyn ToString)] =
        &[("UNDER", &project.cache.display()), ("ERRNO", &libc::EROFS)];
    faulty(&project, "sync --offline", read_only).success();

    depend_on(&project, &[], &[wheel("old", "1.0"), wheel("new", "1.0")], "");
    project.run("lock").success();
    faulty(&project, "sync --download-only", read_only).exits(3).says("Read-only");
    faulty(&project, "sync", read_only).success().stderr_has("read-only");
    assert!(project.exists(site("new/__init__.py")));

    let all: &[(&str, &dyn ToString)] = &[("ERRNO", &libc::EROFS)];
    faulty(&project, "sync", all).success().stderr_has("up to date").never_says("warning");
    faulty(&project, "run true", all).success();
}

#[test]
fn a_filesystem_without_locks_is_explained() {
    let project = project_with(&[conda("tool", "1.0").file("a", "")], &[]);
    for errno in [libc::ENOSYS, 524] {
        let outcome = faulty(
            &project,
            &format!("sync --prefix {errno}"),
            &[("CALL", &"flock"), ("ERRNO", &errno)],
        );
        outcome.success().stderr_has("may have no locks");
    }
}

#[test]
fn ten_jobs_at_once_download_and_install_once() {
    let project = project_with(&[conda_py("numpy", "2.0")], &[wheel("tqdm", "4.0")]);
    project.run("lock").success();
    project.server.take_requests();
    project.server.fail("numpy", 1, Fault::Delay(Duration::from_millis(300)));
    let start = |line: &str| {
        project.command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };
    let lines = ["sync", "run python -B -c 'import numpy, tqdm'"].repeat(5);
    let jobs: Vec<_> = lines.into_iter().chain(["sync --prefix other"]).map(start).collect();
    let outcomes =
        jobs.into_iter().map(|job| Outcome::from(job.wait_with_output().unwrap()).success());
    assert_eq!(outcomes.filter(|outcome| outcome.stderr.contains("Synced")).count(), 2);
    assert_eq!(archive_requests(&project), 3);
}

#[test]
fn network_faults_recover_or_leave_the_old_environment() {
    let upgrade = Upgrade::new();
    let project = &upgrade.project;
    let status = |code| Fault::Status(code, Vec::new());
    let cases = [
        (status(429), 1, 0),
        (status(503), 2, 0),
        (Fault::Cut(100), 1, 0),
        (status(503), 99, 3),
        (Fault::Cut(0), 99, 3),
        (Fault::Corrupt, 1, 1),
    ];
    for (fault, times, code) in cases {
        project.server.heal();
        upgrade.go_back();
        std::fs::remove_dir_all(project.cache.join("packages-v1")).unwrap();
        project.server.fail("added-1", times, fault.clone());
        project.server.fail("app-2-py3", times, fault);
        project.run("sync").exits(code).never_says("damaged");
        assert_eq!(upgrade.installed(), Some(usize::from(code == 0)));
    }
}
