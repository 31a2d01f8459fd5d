//! `gpuenv.toml`. `docs/manifest.md` is the format's reference.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::diagnostic::Result;
use crate::model::{Request, SourceConfig, Target};
use crate::policy::{Policy, Waiver};

pub const FILE_NAME: &str = "gpuenv.toml";

pub struct Manifest {
    pub name: String,
    pub sources: BTreeMap<String, SourceConfig>,
    /// Resolved against the manifest's folder.
    pub policy_files: Vec<PathBuf>,
    pub waivers: Vec<Waiver>,
    /// `[variables]`, set by activation.
    pub variables: BTreeMap<String, String>,
    pub run_link_scripts: bool,
    pub compile_bytecode: bool,
}

impl Manifest {
    pub fn read(_path: &Path) -> Result<Self> {
        todo!()
    }

    pub fn parse(_path: &Path, _text: &str) -> Result<Self> {
        todo!()
    }

    /// The declared targets, sorted by name; none if the host is to be detected.
    pub fn targets(&self, _policy: &Policy) -> Result<Vec<Target>> {
        todo!()
    }

    /// The shared tables, with the target's own entries in place of those of the same name.
    pub fn request(&self, _target: &str) -> Request {
        todo!()
    }
}
