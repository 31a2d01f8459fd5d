use crate::kit::{Outcome, Project};
use crate::verify::prefix::{alarms, assert_finds};

fn fixture(name: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/fixtures/doctor/{name}", env!("CARGO_MANIFEST_DIR")))
        .unwrap()
}

#[track_caller]
fn doctor(text: &str, flags: &str) -> Outcome {
    let project = Project::new();
    project.write("the.lock", text);
    project.run(&format!("doctor --lock the.lock --format json {flags}"))
}

fn field(outcome: &Outcome, list: &str, key: &str) -> Vec<String> {
    let json = outcome.json();
    let entries = json[list].as_array().unwrap().iter().filter(|entry| entry["severity"] != "note");
    let mut values: Vec<_> = entries.map(|entry| entry[key].as_str().unwrap().to_owned()).collect();
    values.dedup();
    values
}

#[test]
fn cuda_13_needs_a_newer_driver_than_535_in_every_format() {
    for name in [
        "pixi-v5.yml",
        "pixi-v6.yml",
        "conda-lock.yml",
        "uv.toml",
        "pylock.toml",
        "pinned.txt",
        "explicit.txt",
    ] {
        assert_finds(&doctor(&fixture(name), "--driver 535").exits(1), "error driver-too-old");
        let fitting = doctor(&fixture(name), "--driver 580 --gpu A100").success();
        assert!(alarms(&fitting).is_empty(), "{name}\n{fitting}");
        doctor(&fixture(name), "").success();
    }
}

#[test]
fn a_universal_lock_is_split_by_python_and_conflicting_extra() {
    let outcome = doctor(&fixture("uv.toml"), "--driver 535");
    let new_gpu = "linux-64 with gpu, Python 3.10 to 3.15";
    assert_eq!(
        field(&outcome, "stacks", "name"),
        ["linux-64 with cpu", "linux-64 with gpu, Python 3.9", new_gpu]
    );
    assert_eq!(field(&outcome, "findings", "target"), [new_gpu]);
    assert_eq!(outcome.json()["stacks"][2]["packages"], 2);
    let mac = doctor(&fixture("pylock.toml"), "--platform osx-arm64");
    assert_eq!(mac.json()["stacks"][0]["components"][0]["version"], "2.2.2");
}

#[test]
fn pixi_7_names_its_platforms() {
    let platforms = "version: 7\nplatforms:\n- name: cluster\n  subdir: linux-64";
    let text =
        fixture("pixi-v6.yml").replace("version: 6", platforms).replace("linux-64:", "cluster:");
    let outcome = doctor(&text, "--gpu V100").stdout_has("pixi ");
    assert_eq!(field(&outcome, "stacks", "name"), ["default/cluster", "lint/cluster"]);
    assert_eq!(field(&outcome, "findings", "target"), ["default/cluster"]);
}

#[test]
fn requirements_follow_their_index_and_name_what_is_not_pinned() {
    doctor(&fixture("pinned.txt"), "").stderr_has("not pinned, so not checked: tqdm");
    let pins = "torch==2.11.0\ntorchvision==0.26.0\n";
    doctor(pins, "--driver 535").exits(1);
    doctor(&format!("--index-url https://example.com/whl/cu126\n{pins}"), "--driver 535").success();
}

#[test]
fn a_file_that_cannot_be_read_is_refused_with_the_cause() {
    let pixi = fixture("pixi-v6.yml");
    for (text, cause) in [
        ("", "locks no package"),
        ("torch>=2\n", "no requirement is pinned"),
        ("It does not work!\n", "the.lock:1"),
        (&pixi.replace("version: 6", "version: 99"), "upgrade gpuenv"),
        (&pixi[..pixi.rfind("- pypi").unwrap()], "not under `packages`"),
        (&pixi.replace("  name: torch", " name: torch"), "the.lock:"),
        (&fixture("uv.toml").replace("revision = 3", "<<<<<<< HEAD"), "merge conflicts"),
        (&fixture("uv.toml").replace("\"2.28.9\"", "\"new\""), "not a valid project and version"),
        ("[[package]]\nname = 'a'\n[metadata]\ncontent-hash = 'x'\n", "Poetry"),
    ] {
        doctor(text, "").exits(2).stderr_has(cause);
    }
}
