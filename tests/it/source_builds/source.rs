//! Source packages to test with.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::kit::{Files, IndexFile, Outcome, sdist};

const BACKEND: &str = include_str!("../../fixtures/source_builds/backend.py");

#[derive(Clone)]
pub struct Source {
    name: String,
    version: String,
    settings: Value,
    build_requires: Vec<String>,
    is_static: bool,
    files: BTreeMap<String, String>,
}

/// A project with one module, whose metadata only its backend knows.
pub fn source(name: &str, version: &str) -> Source {
    let module = format!("{}/__init__.py", name.replace('-', "_"));
    Source {
        name: name.to_owned(),
        version: version.to_owned(),
        settings: json!({ "name": name, "version": version, "requires": [] }),
        build_requires: Vec::new(),
        is_static: false,
        files: BTreeMap::from([(module, format!("VALUE = '{version}'\n"))]),
    }
}

impl Source {
    /// Any key of the backend's `build.json`.
    pub fn set(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.settings[key] = value.into();
        self
    }

    pub fn requires(self, lines: &[&str]) -> Self {
        self.set("requires", lines)
    }

    pub fn build_requires(mut self, lines: &[&str]) -> Self {
        self.build_requires = lines.iter().map(ToString::to_string).collect();
        self
    }

    /// States the metadata in a `[project]` table.
    pub fn stated(mut self) -> Self {
        self.is_static = true;
        self
    }

    /// Code that the backend runs, with `os` and `sys` at hand. The wheel keeps its `SEEN`.
    pub fn setup(self, code: &str) -> Self {
        self.file("setup.py", code)
    }

    pub fn file(mut self, path: &str, content: &str) -> Self {
        self.files.insert(path.to_owned(), content.to_owned());
        self
    }

    fn all_files(&self) -> BTreeMap<String, String> {
        let Self { name, version, settings, build_requires, .. } = self;
        let mut pyproject = format!(
            "[build-system]\nrequires = {build_requires:?}\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
        );
        if self.is_static {
            let requires = &settings["requires"];
            pyproject += &format!(
                "[project]\nname = '{name}'\nversion = '{version}'\ndependencies = {requires}\n"
            );
        }
        let mut files = BTreeMap::from([
            ("pyproject.toml".to_owned(), pyproject),
            ("backend.py".to_owned(), BACKEND.to_owned()),
            ("build.json".to_owned(), settings.to_string()),
        ]);
        files.extend(self.files.clone());
        files
    }

    pub fn sdist(&self) -> IndexFile {
        let files = self.all_files();
        sdist(&self.name, &self.version, files.iter().map(|(path, text)| (&**path, &**text)))
    }

    /// Its files within `folder`, for an archive.
    pub fn under(&self, folder: &str) -> Files {
        Files::of(
            self.all_files().into_iter().map(|(path, text)| (format!("{folder}/{path}"), text)),
        )
    }

    pub fn write(&self, folder: &Path) {
        for (path, text) in self.all_files() {
            let path = folder.join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
    }

    /// Writes and commits it, and returns the commit.
    pub fn commit(&self, repository: &Path) -> String {
        self.write(repository);
        commit_all(repository)
    }
}

#[track_caller]
pub fn git(repository: &Path, line: &str) -> String {
    let mut command = Command::new("git");
    command.current_dir(repository).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    command.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
    command.args(["-c", "protocol.file.allow=always"]).args(line.split(' '));
    Outcome::of(&mut command).success().stdout.trim().to_owned()
}

/// Commits a folder's files, making it a repository if need be, and returns the commit.
pub fn commit_all(repository: &Path) -> String {
    for line in ["init -q -b main", "add -A", "commit -q -m change"] {
        git(repository, line);
    }
    git(repository, "rev-parse HEAD")
}
