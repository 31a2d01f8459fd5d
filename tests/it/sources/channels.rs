//! What real channels serve.

use std::io::Write;

use serde_json::{Value, json};

use super::{DEMO_CONDA, project_with, relock, statuses};
use crate::kit::{Conda, Fault, Project, conda, python, sha256};

/// A project whose channel has `demo` in noarch, with no repodata that lists it yet.
fn with_unlisted(demo: &Conda) -> Project {
    let project = project_with(DEMO_CONDA);
    project.server.put(&format!("conda-forge/noarch/{}", demo.filename()), demo.bytes());
    project
}

fn demo(version: &str) -> Conda {
    conda("demo", version).subdir("noarch").set("noarch", "generic").file("share/demo", version)
}

fn record(package: &Conda) -> Value {
    package.record(&package.bytes())
}

fn repodata(package: &Conda) -> Value {
    json!({ "packages.conda": { package.filename(): record(package) } })
}

fn zstd(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::bulk::compress(bytes.as_ref(), 1).unwrap()
}

#[test]
fn each_compressed_form_is_preferred_and_may_go_away() {
    let project = with_unlisted(&demo("1"));
    let listing = |version| repodata(&demo(version)).to_string();
    let mut bzip2 = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    bzip2.write_all(listing("2").as_bytes()).unwrap();
    project.server.put("conda-forge/noarch/repodata.json", listing("1"));
    project.server.put("conda-forge/noarch/repodata.json.bz2", bzip2.finish().unwrap());
    project.server.put("conda-forge/noarch/repodata.json.zst", zstd(listing("3")));
    for (version, gone) in [("3", ".json.zst"), ("2", ".json.bz2"), ("1", "noarch/repodata.json")] {
        relock(&project, "").success();
        project.assert_locked([format!("demo {version}")]);
        project
            .server
            .intercept(move |request| request.path.ends_with(gone).then(|| Fault::status(404)));
    }
    project.server.heal();
    project.server.intercept(|request| {
        request.path.ends_with("noarch/repodata.json").then(|| Fault::status(404))
    });
    relock(&project, "").success();
    project.assert_locked(["demo 3"]);
}

/// Serves `demo` through shards, with its archive in another folder.
fn sharded(demo: &Conda) -> Project {
    #[derive(serde::Serialize)]
    struct Index<'a> {
        info: Value,
        shards: std::collections::BTreeMap<&'a str, serde_bytes::ByteBuf>,
    }
    let project = project_with(DEMO_CONDA);
    let shard = zstd(rmp_serde::to_vec_named(&repodata(demo)).unwrap());
    let hash = sha256(&shard);
    let index = Index {
        info: json!({ "base_url": "../../store", "shards_base_url": "./pieces/" }),
        shards: [("demo", hex::decode(&hash).unwrap().into()), ("unused", vec![0; 32].into())]
            .into(),
    };
    let index = zstd(rmp_serde::to_vec_named(&index).unwrap());
    project.server.put("conda-forge/noarch/repodata_shards.msgpack.zst", index);
    project.server.put(&format!("conda-forge/noarch/pieces/{hash}.msgpack.zst"), shard);
    project.server.put(&format!("store/{}", demo.filename()), demo.bytes());
    project
}

#[test]
fn shards_are_fetched_by_hash_once() {
    let project = sharded(&demo("1"));
    project.run("sync").success();
    relock(&project, "").success();
    let requests = project.server.requests();
    assert_eq!(requests.iter().filter(|request| request.path.contains("/pieces/")).count(), 1);
    assert!(!requests.iter().any(|request| request.path.contains("noarch/repodata.json")));
    assert_eq!(project.read(".gpuenv/default/share/demo"), "1");
}

#[test]
fn a_shard_with_other_bytes_is_a_failure_and_not_a_missing_package() {
    let project = sharded(&demo("1"));
    project.server.fail("/pieces/", 9, Fault::Corrupt);
    project.run("lock").exits(3).stderr_has("hash");
}

#[test]
fn a_shard_index_that_is_none_falls_back() {
    let project = project_with(DEMO_CONDA);
    project.publish([demo("1")]);
    project.server.fail("noarch/repodata_shards", 9, Fault::Body(b"<html>Welcome</html>".into()));
    project.server.fail("linux-64/repodata_shards", 9, Fault::status(403));
    project.run("lock").success();
}

#[test]
fn noarch_makes_a_channel_and_may_be_an_empty_file() {
    let project = project_with("[project]\nchannels = ['nvidia', 'conda-forge']");
    project.server.put("nvidia/noarch/repodata.json", "");
    project.run("lock").success();
    assert_eq!(statuses(&project, "/nvidia/linux-64/repodata.json"), [404]);

    project.server.fail("/nvidia/", 99, Fault::status(404));
    relock(&project, "").exits(2).stderr_has("there is no channel `nvidia`");
}

#[test]
fn broken_repodata_is_named() {
    let project = project_with("");
    project.server.put("conda-forge/noarch/repodata.json", r#"{"packages": {"a-1-0.tar.bz2": {"#);
    project
        .run("lock")
        .exits(3)
        .stderr_has("noarch/repodata.json")
        .stderr_has("not valid repodata");
}

#[test]
fn base_url_moves_downloads_and_v3_records_count() {
    let demo = demo("1");
    let project = project_with(DEMO_CONDA);
    project.server.put(&format!("store/{}", demo.filename()), demo.bytes());
    let listing = json!({
        "v3": { "conda": { "demo-1-h0_0": record(&demo) }, "whl": { "other-1-0": {} } },
        "info": { "base_url": project.server.url("store/") },
    });
    project.server.put("conda-forge/noarch/repodata.json", format!("{listing:#}"));
    project.run("lock").success();
    project.clear_cache();
    project.run("sync --locked").success();
    assert_eq!(project.read(".gpuenv/default/share/demo"), "1");
}

#[test]
fn a_build_in_both_formats_is_locked_as_conda() {
    let project = project_with(DEMO_CONDA);
    project.publish([demo("1").tar_bz2(), demo("1")]);
    project.run("lock").success();
    assert_eq!(project.package("demo").sha256, sha256(demo("1").bytes()));
}

#[test]
fn a_record_without_a_sha256_is_checked_by_its_md5() {
    let project = project_with(DEMO_CONDA);
    project.publish([demo("1").no_hash()]);
    project.server.fail("demo-1", 1, Fault::Corrupt);
    project.run("lock").exits(1).stderr_has("md5");
    project.run("lock").success();
    assert_eq!(project.package("demo").sha256, sha256(demo("1").bytes()));
}

#[test]
fn timestamps_are_seconds_or_milliseconds() {
    for timestamp in [1_700_000_000_u64, 1_700_000_000_000] {
        let project = project_with(DEMO_CONDA);
        project.publish([demo("1").patch("timestamp", timestamp)]);
        project.run("lock").success();
        assert_eq!(
            project.package("demo").rest["timestamp"].as_str(),
            Some("2023-11-14T22:13:20Z")
        );
    }
}

#[test]
fn patched_dependencies_are_locked_and_constraints_install_nothing() {
    let project = project_with(DEMO_CONDA);
    let patched = demo("1").depends(["gone"]).patch("depends", json!(["zlib"]));
    project.publish([patched.constrains(["zlib <2", "idle <2"])]);
    project.publish([conda("zlib", "1"), conda("zlib", "2"), conda("idle", "1")]);
    project.run("lock").success();
    project.assert_locked(["zlib 1"]);
    project.assert_not_locked("idle");
}

#[test]
fn a_removed_file_is_not_solved_for_and_still_installs_from_a_lock() {
    let project = with_unlisted(&demo("1"));
    let mut listing = repodata(&demo("1"));
    project.server.put("conda-forge/noarch/repodata.json", listing.to_string());
    project.run("lock").success();
    listing["removed"] = json!([demo("1").filename()]);
    project.server.put("conda-forge/noarch/repodata.json", listing.to_string());
    project.run("sync --locked").success();
    relock(&project, "").exits(1);
}

#[test]
fn one_odd_record_does_not_spoil_the_others() {
    let project = with_unlisted(&demo("1"));
    let mut listing =
        repodata(&demo("1").patch("license", json!(["MIT", "BSD"])).patch("noarch", true));
    listing["packages.conda"]["demo-2-0.conda"] = json!({ "name": "demo", "version": 2 });
    listing["packages.conda"]["demo-3-0.conda"] =
        json!({ "name": "demo", "version": "3", "build": "../0" });
    listing["packages"] = Value::Null;
    project.server.put("conda-forge/noarch/repodata.json", listing.to_string());
    project.run("lock").success();
    project.assert_locked(["demo 1"]);
}

#[test]
fn a_folder_is_a_channel_even_offline_and_its_changes_are_seen() {
    let project = Project::new();
    project.manifest(format!("[project]\nchannels = ['./local']\nindexes = []\n{DEMO_CONDA}"));
    let python = python("3.12.4");
    project.write("local/linux-64/repodata.json", repodata(&python).to_string());
    project.write(format!("local/linux-64/{}", python.filename()), python.bytes());
    for version in ["1", "2"] {
        project.write("local/noarch/repodata.json", repodata(&demo(version)).to_string());
        project.write(format!("local/noarch/{}", demo(version).filename()), demo(version).bytes());
        relock(&project, "--offline").success();
        project.run("sync --offline").success();
        assert_eq!(project.read(".gpuenv/default/share/demo"), version);
    }
    assert!(project.server.requests().is_empty());
}
