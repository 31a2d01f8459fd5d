//! A temporary project, and gpuenv run inside it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use serde::Deserialize;

use super::{Artifact, Outcome, Server, strings};

/// The table of a linux-64 target named `gpu`.
pub fn cuda_target(driver: &str, gpu: &str) -> String {
    format!(
        "[targets.gpu]\nplatform = 'linux-64'\naccelerator = 'cuda'\ndriver = '{driver}'\ngpus = ['{gpu}']\n"
    )
}

/// The table of a linux-64 target named `cpu`.
pub fn cpu_target() -> String {
    "[targets.cpu]\nplatform = 'linux-64'\naccelerator = 'cpu'\n".to_owned()
}

pub struct Project {
    pub server: Arc<Server>,
    /// The folder with the manifest, in which commands run.
    pub root: PathBuf,
    pub home: PathBuf,
    pub cache: PathBuf,
    variables: BTreeMap<OsString, OsString>,
    is_live: bool,
    _folder: tempfile::TempDir,
}

/// A package in the lock.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Locked {
    pub name: String,
    pub version: String,
    pub build: String,
    pub ecosystem: String,
    pub source: String,
    pub filename: String,
    pub sha256: String,
    /// Every other key.
    #[serde(flatten)]
    pub rest: toml::Table,
}

impl Locked {
    /// `NAME`, then any of its version, build, ecosystem and source: `torch 2.5.1 pypi`.
    pub fn matches(&self, pattern: &str) -> bool {
        let mut words = pattern.split_whitespace();
        let facts = [&self.version, &self.build, &self.ecosystem, &self.source];
        words.next() == Some(&self.name) && words.all(|word| facts.iter().any(|fact| *fact == word))
    }
}

impl Project {
    pub fn new() -> Self {
        Self::on(Arc::new(Server::start()))
    }

    /// Another project, with its own cache and home, on the same server.
    pub fn on(server: Arc<Server>) -> Self {
        let mut project = Self::bare(server);
        // The server is also the proxy for every other host, and refuses to be one.
        let proxy = project.server.url("");
        project.set_env("HTTP_PROXY", &proxy);
        project.set_env("HTTPS_PROXY", &proxy);
        project.set_env("NO_PROXY", "127.0.0.1,localhost");
        project.set_env("GPUENV_HTTP_BACKOFF", "0.01");
        project.set_env("GPUENV_NVIDIA_SMI", "false");
        project
    }

    /// On the real sources, with this process's environment, and its `GPUENV_CACHE_DIR` if set.
    pub fn live() -> Self {
        let mut project = Self::bare(Arc::new(Server::start()));
        project.is_live = true;
        project.variables.extend(std::env::vars_os().filter(|(name, _)| name != "GPUENV_TARGET"));
        project.cache = PathBuf::from(&project.variables[OsStr::new("GPUENV_CACHE_DIR")]);
        project
    }

    fn bare(server: Arc<Server>) -> Self {
        let folder = tempfile::Builder::new().prefix("gpuenv-test-").tempdir().unwrap();
        let [root, home, cache] = ["project", "home", "cache"].map(|name| {
            let path = folder.path().canonicalize().unwrap().join(name);
            fs::create_dir(&path).unwrap();
            path
        });
        let variables = [
            ("PATH", std::env::var_os("PATH").unwrap_or_default()),
            ("HOME", home.clone().into()),
            ("GPUENV_CACHE_DIR", cache.clone().into()),
            ("NO_COLOR", "1".into()),
        ];
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value)).collect();
        Self { server, root, home, cache, variables, is_live: false, _folder: folder }
    }

    /// Sets a variable for every later command.
    pub fn set_env(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.variables.insert(name.into(), value.as_ref().to_owned());
    }

    /// Gives the host an NVIDIA GPU, as `nvidia-smi` lists it: `NVIDIA A100, 535.104.05, 8.0`.
    pub fn set_gpu(&mut self, row: &str) {
        let script = self.write(self.home.join("nvidia-smi"), format!("#!/bin/sh\necho '{row}'\n"));
        fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
        self.set_env("GPUENV_NVIDIA_SMI", script);
    }

    pub fn unset_env(&mut self, name: &str) {
        self.variables.remove(OsStr::new(name));
    }

    /// Adds conda packages to `conda-forge`, or wheels and sdists to `pypi`.
    pub fn publish<A: Artifact>(&self, artifacts: impl IntoIterator<Item = A>) {
        self.server.publish(A::DEFAULT_SOURCE, artifacts);
    }

    /// Writes `gpuenv.toml`, in which `{server}` stands for the server's address. Each source of
    /// the server that the text does not declare gets a `[sources]` table at the end.
    pub fn manifest(&self, text: impl AsRef<str>) {
        let mut text = text.as_ref().replace("{server}", self.server.url("").trim_end_matches('/'));
        let written: toml::Table = text.parse().unwrap_or_default();
        for name in self.server.sources().into_iter().filter(|_| !self.is_live) {
            if written.get("sources").and_then(|sources| sources.get(&name)).is_none() {
                text += &format!("\n[sources.\"{name}\"]\nurl = \"{}\"\n", self.server.url(&name));
            }
        }
        self.write("gpuenv.toml", text);
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.join(relative)
    }

    /// A target's environment; the implied target is `default`.
    pub fn prefix(&self, target: &str) -> PathBuf {
        self.root.join(".gpuenv").join(target)
    }

    pub fn write(&self, relative: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, relative: impl AsRef<Path>) -> String {
        fs_err::read_to_string(self.path(relative)).unwrap()
    }

    pub fn exists(&self, relative: impl AsRef<Path>) -> bool {
        self.path(relative).symlink_metadata().is_ok()
    }

    pub fn clear_cache(&self) {
        assert!(self.cache.starts_with(self.home.parent().unwrap()), "the cache is shared");
        fs::remove_dir_all(&self.cache).unwrap();
    }

    /// Any program, in the project's folder and environment.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root).env_clear().envs(&self.variables).stdin(Stdio::null());
        command
    }

    /// gpuenv with arguments split as a shell would, to adjust or to spawn.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_gpuenv"));
        command.args(shlex::split(line).expect("balanced quotes"));
        command
    }

    /// Runs gpuenv with arguments split as a shell would: `add 'torch>=2'`.
    #[track_caller]
    pub fn run(&self, line: &str) -> Outcome {
        self.finish(&mut self.command(line))
    }

    /// Runs Python code through `gpuenv run`.
    #[track_caller]
    pub fn python(&self, code: &str) -> Outcome {
        self.finish(self.command("run python -c").arg(code))
    }

    /// Runs a command to its end. A panic or a request for an outside host fails the test.
    #[track_caller]
    pub fn finish(&self, command: &mut Command) -> Outcome {
        let outcome = Outcome::of(command).never_says("panicked at");
        let outside =
            self.server.requests().into_iter().find(|request| !request.path.starts_with('/'));
        assert!(outside.is_none(), "a request was meant for another host: {outside:?}\n{outcome}");
        outcome
    }

    /// The packages of the lock's only target.
    #[track_caller]
    pub fn locked(&self) -> Vec<Locked> {
        let mut targets = self.lock();
        assert_eq!(targets.len(), 1, "the lock has several targets: use `locked_for`");
        targets.pop_first().unwrap().1
    }

    #[track_caller]
    pub fn locked_for(&self, target: &str) -> Vec<Locked> {
        self.lock().remove(target).expect("the target is locked")
    }

    #[track_caller]
    fn lock(&self) -> BTreeMap<String, Vec<Locked>> {
        let lock: toml::Table = self.read("gpuenv.lock").parse().unwrap();
        let packages = |(name, target): (&String, &toml::Value)| {
            (
                name.clone(),
                target.get("packages").map_or(Vec::new(), |list| list.clone().try_into().unwrap()),
            )
        };
        lock["targets"].as_table().unwrap().iter().map(packages).collect()
    }

    /// The locked package that [matches](Locked::matches) the pattern.
    #[track_caller]
    pub fn package(&self, pattern: &str) -> Locked {
        let locked = self.locked();
        match locked.iter().find(|package| package.matches(pattern)) {
            Some(package) => package.clone(),
            None => panic!("`{pattern}` is not locked; these are:\n{}", summary(&locked)),
        }
    }

    /// Each pattern [matches](Locked::matches) a locked package. Others may be locked too.
    #[track_caller]
    pub fn assert_locked(&self, patterns: impl IntoIterator<Item = impl ToString>) {
        for pattern in strings(patterns) {
            self.package(&pattern);
        }
    }

    #[track_caller]
    pub fn assert_not_locked(&self, pattern: &str) {
        let locked = self.locked();
        let found = locked.iter().any(|package| package.matches(pattern));
        assert!(!found, "`{pattern}` is locked:\n{}", summary(&locked));
    }
}

fn summary(locked: &[Locked]) -> String {
    let line = |p: &Locked| {
        format!("  {} {} {} {} {}\n", p.name, p.version, p.build, p.ecosystem, p.source)
    };
    locked.iter().map(line).collect()
}
