//! Wheels and source archives named by URL or path, and archives that are not what they should be.

use super::*;
use crate::kit::{Files, sha256, tar_gz, wheel, zip};

fn by_url(project: &Project, file: &str, bytes: impl AsRef<[u8]>) {
    project.server.put(&format!("/files/{file}"), bytes);
    project.manifest(format!("[pypi-dependencies]\ndemo = {{ url = '{{server}}/files/{file}' }}"));
}

#[test]
fn a_wheel_by_url_keeps_its_locked_hash_until_update() {
    let (project, first) = (project(), wheel("demo", "1.0"));
    by_url(&project, &first.filename(), first.bytes());
    project.python("import demo").success();
    let locked = project.package("demo 1.0 url");
    assert_eq!((locked.filename, locked.sha256), (first.filename(), sha256(first.bytes())));
    assert_eq!(
        direct_url(&project, "demo")["archive_info"]["hashes"]["sha256"],
        sha256(first.bytes())
    );

    let second = first.clone().file("demo/more.py", "");
    by_url(&project, &second.filename(), second.bytes());
    project.run("update python").success();
    assert_eq!(project.package("demo").sha256, sha256(first.bytes()));
    project.run("update demo").success();
    assert_eq!(project.package("demo").sha256, sha256(second.bytes()));
}

#[test]
fn a_wheel_by_url_decides_the_python_and_must_fit_the_platform() {
    let project = project();
    project.publish([python("3.11.9")]);
    let older = wheel("demo", "1.0").tag("cp311-cp311-linux_x86_64");
    by_url(&project, &older.filename(), older.bytes());
    project.run("lock").success();
    project.assert_locked(["python 3.11.9"]);

    let foreign = wheel("demo", "1.0").tag("cp312-cp312-win_amd64");
    by_url(&project, &foreign.filename(), foreign.bytes());
    project.run("lock").exits(1).stderr_has("does not run on target `default`");
}

#[test]
fn an_archive_needs_no_extension_and_may_have_a_subdirectory() {
    let project = project();
    let bytes = tar_gz(&source("demo", "1.0").under("repo-main/python"));
    project.server.put("/tarball/main", &bytes);
    let manifest = |fragment: &str| {
        project.manifest(format!(
            "[pypi-dependencies]\ndemo = {{ url = '{{server}}/tarball/main{fragment}' }}"
        ));
    };
    manifest("");
    project.run("lock").exits(2).stderr_has("no pyproject.toml").stderr_has("`subdirectory`");
    manifest(&format!("#subdirectory=python&sha256={}", sha256("other")));
    project.run("lock").exits(1).stderr_has("expected sha256");
    manifest(&format!("#subdirectory=python&sha256={}", sha256(&bytes)));
    project.python("import demo; print(demo.VALUE)").stdout_is("1.0");
    assert_eq!(direct_url(&project, "demo")["subdirectory"], "python");
}

#[test]
fn a_source_must_hold_the_project_that_was_asked_for() {
    let (project, other) = (project(), wheel("other", "1.0"));
    by_url(&project, &other.filename(), other.bytes());
    project.run("lock").exits(2).stderr_has("holds the project `other`, not `demo`");
    by_url(&project, "demo.zip", zip(&source("other", "1.0").stated().under("top"), true));
    project.run("lock").exits(2).stderr_has("holds the project `other`, not `demo`");
}

#[test]
fn a_changed_local_archive_makes_the_lock_stale() {
    let project = project();
    let save = |value: &str| {
        let demo = source("demo", "1.0").stated().file("demo/__init__.py", value);
        project.write("vendor/demo.zip", zip(&demo.under("demo"), false));
    };
    save("VALUE = 1");
    project.manifest("[pypi-dependencies]\ndemo = { path = 'vendor/demo.zip' }");
    project.python("import demo; print(demo.VALUE)").stdout_is("1");
    save("VALUE = 1");
    project.run("sync --locked").success();
    save("VALUE = 2");
    project.run("sync --locked").exits(1).stderr_has("`vendor/demo.zip` changed");
    project.python("import demo; print(demo.VALUE)").stdout_is("2");
}

#[test]
fn a_local_wheel_installs() {
    let (project, demo) = (project(), wheel("demo", "1.0").build_tag("2"));
    project.write(demo.filename(), demo.bytes());
    project.manifest(format!("[pypi-dependencies]\ndemo = {{ path = '{}' }}", demo.filename()));
    project.python("import demo").success();
    project.assert_locked(["demo 1.0 2 path"]);
}

/// A plain tar of a sound project and these further entries: kind, path and link target.
fn tar_with(entries: &[(tar::EntryType, &str, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    let folder = tempfile::tempdir().unwrap();
    source("demo", "1.0").stated().write(folder.path());
    archive.append_dir_all("top", folder.path()).unwrap();
    for (kind, path, target) in entries {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_link_name_literal(target).unwrap();
        header.set_entry_type(*kind);
        header.set_size(0);
        header.set_cksum();
        archive.append(&header, std::io::empty()).unwrap();
    }
    archive.into_inner().unwrap()
}

#[test]
fn paths_and_links_that_lead_outside_are_refused() {
    use tar::EntryType::{Link, Regular, Symlink};
    let project = project();
    project.manifest("[pypi-dependencies]\ndemo = { path = 'demo.tar' }");
    for entries in [
        &[(Regular, "top/../../escaped", "")][..],
        &[(Symlink, "top/out", "../../outside")],
        &[(Symlink, "top/out", "/absolute")],
        &[(Symlink, "top/up", ".."), (Symlink, "top/out", "up/..")],
        &[(Link, "top/out", "../outside")],
    ] {
        project.write("demo.tar", tar_with(entries));
        project.run("lock").exits(1).stderr_has("leads outside the archive");
    }
    project.write("demo.tar", zip(&Files::of([("../escaped", "")]), false));
    project.run("lock").exits(1).stderr_has("leads outside the archive");

    let inward = [
        (Symlink, "top/demo/soft.py", "__init__.py"),
        (Link, "top/demo/hard.py", "top/demo/__init__.py"),
        (Regular, "top/twice", ""),
        (Regular, "top/twice", ""),
    ];
    project.write("demo.tar", tar_with(&inward));
    project
        .python("from demo import soft, hard; print(soft.VALUE, hard.VALUE)")
        .stdout_is("1.0 1.0");
}

#[test]
fn a_broken_or_oversized_archive_is_refused_with_the_cause() {
    let project = project();
    let sound = tar_gz(&source("demo", "1.0").under("top"));
    let mut huge = tar::Header::new_gnu();
    huge.set_path("top/huge").unwrap();
    huge.set_size(2 << 30);
    huge.set_cksum();
    for (bytes, cause) in [
        (&b"<html>"[..], "is not a .zip, .tar"),
        (&sound[..sound.len() / 2], "damaged"),
        (huge.as_bytes(), "more than the limit"),
    ] {
        project.write("demo.tar.gz", bytes);
        project.manifest("[pypi-dependencies]\ndemo = { path = 'demo.tar.gz' }");
        project.run("lock").exits(1).stderr_has("cannot unpack demo.tar.gz").stderr_has(cause);
    }
}
