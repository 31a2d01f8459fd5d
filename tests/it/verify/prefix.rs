//! Environments as other tools leave them, written by hand.

use std::process::Command;

use base64::Engine;
use serde_json::{Value, json};
use sha2::Digest;

use crate::kit::{Outcome, Project, sha256};

pub const SITE_PACKAGES: &str = "lib/python3.12/site-packages";

/// The folder `env` of a project.
pub struct Prefix {
    pub project: Project,
}

impl Prefix {
    pub fn new() -> Self {
        let project = Project::new();
        std::fs::create_dir_all(project.path("env").join(SITE_PACKAGES)).unwrap();
        Self { project }
    }

    /// Installs as pip does. `metadata` is more lines for `METADATA`.
    pub fn pip(&self, name: &str, version: &str, metadata: &str, files: &[(&str, &[u8])]) {
        let info = format!("{}-{version}.dist-info", name.replace('-', "_"));
        let mut record = String::new();
        for (path, bytes) in files {
            self.write(path, bytes);
            let hash = base64::engine::general_purpose::URL_SAFE_NO_PAD
                .encode(sha2::Sha256::digest(bytes));
            record += &format!("{path},sha256={hash},{}\n", bytes.len());
        }
        self.write(
            &format!("{info}/METADATA"),
            format!("Name: {name}\nVersion: {version}\n{metadata}"),
        );
        self.write(&format!("{info}/INSTALLER"), "pip\n");
        self.write(&format!("{info}/RECORD"), record);
    }

    /// Installs as conda does, with files under site-packages.
    pub fn conda(&self, name: &str, version: &str, depends: &[&str], files: &[(&str, &[u8])]) {
        let entry = |(path, bytes): &(&str, &[u8])| {
            self.write(path, bytes);
            json!({"_path": format!("{SITE_PACKAGES}/{path}"), "sha256": sha256(bytes)})
        };
        let paths: Vec<Value> = files.iter().map(entry).collect();
        let record = json!({
            "name": name, "version": version, "build": "py312_0", "build_number": 0,
            "channel": "https://example.com/conda-forge/linux-64", "depends": depends,
            "files": paths.iter().map(|entry| &entry["_path"]).collect::<Vec<_>>(),
            "paths_data": {"paths": paths},
        });
        self.project
            .write(format!("env/conda-meta/{name}-{version}-py312_0.json"), record.to_string());
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        self.project.write(format!("env/{SITE_PACKAGES}/{path}"), content);
    }

    /// Compiles C into a library of this name, which later calls can link by that name.
    pub fn library(&self, name: &str, source: &str, flags: &str) -> Vec<u8> {
        let folder = self.project.write("cc/source.c", source).with_file_name("");
        let mut command = Command::new("cc");
        command.current_dir(&folder).args(["-shared", "-fPIC", "source.c", "-o", name]);
        command.args([&format!("-Wl,-soname,{name}"), "-Wl,--no-as-needed,--enable-new-dtags"]);
        Outcome::of(command.args(flags.split_whitespace())).success();
        std::fs::read(folder.join(name)).unwrap()
    }

    #[track_caller]
    pub fn doctor(&self, flags: &str) -> Outcome {
        self.project.run(&format!("doctor --prefix env --format json {flags}"))
    }
}

/// The errors and warnings, each as `SEVERITY CODE`, or with an advisory's id in place of the code.
#[track_caller]
pub fn alarms(outcome: &Outcome) -> Vec<String> {
    let mut all = described(outcome);
    all.retain(|finding| !finding.starts_with("note"));
    all
}

#[track_caller]
pub fn described(outcome: &Outcome) -> Vec<String> {
    let describe = |finding: &Value| {
        let name = if finding["code"] == "advisory" { "advisory" } else { "code" };
        format!("{} {}", finding["severity"].as_str().unwrap(), finding[name].as_str().unwrap())
    };
    let mut all: Vec<_> =
        outcome.json()["findings"].as_array().unwrap().iter().map(describe).collect();
    all.sort();
    all
}

#[track_caller]
pub fn assert_finds(outcome: &Outcome, finding: &str) {
    assert!(
        described(outcome).iter().any(|one| one.ends_with(finding)),
        "expected {finding}\n{outcome}"
    );
}

#[track_caller]
pub fn assert_healthy(outcome: &Outcome) {
    assert!(alarms(outcome).is_empty() && outcome.code == Some(0), "expected no alarm\n{outcome}");
}

/// One probe's entry in a JSON report.
#[track_caller]
pub fn probe(outcome: &Outcome, name: &str) -> Value {
    let found = outcome.json()["probes"]
        .as_array()
        .unwrap()
        .iter()
        .find(|probe| probe["name"] == name)
        .cloned();
    found.unwrap_or_else(|| panic!("no probe {name}\n{outcome}"))
}
