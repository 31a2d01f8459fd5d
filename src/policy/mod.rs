//! The facts in `policies/`, and the one rule engine that applies them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use crate::diagnostic::{Finding, Result};
use crate::model::{Gpu, Package, ProjectName, Target, Verdict, VersionSpecifiers};

/// A `[[policy.allow]]` table.
#[derive(Clone, Debug)]
pub struct Waiver {
    /// An advisory id or a finding code.
    pub id: String,
    pub reason: String,
    pub until: Option<jiff::civil::Date>,
}

/// The built-in facts, with a project's own files and waivers.
pub struct Policy {}

impl Policy {
    pub fn load(_files: &[PathBuf], _waivers: &[Waiver]) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {}))
    }

    /// A GPU by the name that a person or a driver gives it, or by `sm_90` or `gfx942`.
    pub fn gpu(&self, name: &str) -> Result<Gpu> {
        Ok(Gpu { name: name.to_owned(), arch: name.parse().ok() })
    }

    /// `kernel_compiler` is whether the environment is meant to hold triton's C compiler.
    pub fn rules(self: &Arc<Self>, _target: &Target, _kernel_compiler: bool) -> Rules {
        Rules {}
    }

    /// Drops the findings that a waiver covers, and adds a note for each waiver that covers nothing.
    pub fn waive(&self, findings: Vec<Finding>) -> Vec<Finding> {
        findings
    }
}

/// A limit that one build puts on another package, if that one is present.
#[derive(Clone, Debug)]
pub struct Bound {
    pub on: Subject,
    /// Completes "torch 2.2.2 needs numpy<2 ...": `(advisory torch-numpy2: NumPy conversions fail)`.
    pub reason: String,
}

#[derive(Clone, Debug)]
pub enum Subject {
    /// Whichever ecosystem supplies the project.
    Project(ProjectName, VersionSpecifiers),
    /// A conda match spec.
    Conda(String),
}

/// Something that a build needs in order to work, and does not declare.
#[derive(Clone, Debug)]
pub struct Addition {
    /// Any one will do; best first.
    pub choices: Vec<Need>,
    /// If the sources offer none of them, go on without: a finding says what is missing.
    pub optional: bool,
    pub reason: String,
}

#[derive(Clone, Debug)]
pub enum Need {
    /// A conda match spec.
    Conda(String),
    /// A PEP 508 requirement without a marker.
    Python(String),
}

/// An advisory's test of one file.
pub struct ContentRule {
    pub advisory: String,
    /// Relative to site-packages.
    pub file: String,
}

impl ContentRule {
    /// `None` is a build without the file.
    pub fn judge(&self, _content: Option<&[u8]>) -> Verdict {
        todo!()
    }
}

/// A policy applied to one target. Every answer honours the waivers.
pub struct Rules {}

impl Rules {
    /// The target's GPU as conda's virtual packages (`__cuda`, `__cuda_arch`): name and version.
    pub fn virtual_packages(&self) -> Vec<(String, String)> {
        Vec::new()
    }

    /// The folders of a per-backend index that can serve the target, best first.
    pub fn index_backends(&self) -> Vec<String> {
        Vec::new()
    }

    /// The value for `Package::built_for`, given also the requirements of the wheel's unused extras.
    pub fn built_for(&self, _package: &Package, _optional_requires: &[String]) -> Option<String> {
        None
    }

    /// The content rules whose verdict on this build is neither recorded nor known by its hash.
    pub fn undecided(&self, _package: &Package) -> Vec<ContentRule> {
        Vec::new()
    }

    /// Why this build must not be installed on the target, whatever else is.
    pub fn exclusion(&self, _package: &Package) -> Option<Finding> {
        None
    }

    /// The blocking advisory that covers this build's release and is decided build by build, and
    /// whether a build from the other ecosystem may stand in. Needs no metadata.
    pub fn replaceable(&self, _package: &Package) -> Option<(String, bool)> {
        None
    }

    /// Whether to take this build only if no other will do, as a CUDA build on a CPU target.
    /// Needs no metadata.
    pub fn is_last_resort(&self, _package: &Package) -> bool {
        false
    }

    /// The ids of the `avoid` advisories that affect this build.
    pub fn avoided(&self, _package: &Package) -> Vec<String> {
        Vec::new()
    }

    /// The CUDA major that this build ties its environment to.
    pub fn cuda_major(&self, _package: &Package) -> Option<u64> {
        None
    }

    pub fn bounds(&self, _package: &Package) -> Vec<Bound> {
        Vec::new()
    }

    pub fn additions(&self, _package: &Package) -> Vec<Addition> {
        Vec::new()
    }

    /// The framework that a compiled companion or kernel compiler should share an ecosystem with.
    pub fn framework_of(&self, _project: &ProjectName) -> Option<ProjectName> {
        None
    }

    /// Whether the policies name this project as a framework or a kernel compiler.
    pub fn is_core(&self, _project: &ProjectName) -> bool {
        false
    }

    /// Variables that activation must set for these packages to work, such as `CC`.
    /// `${CONDA_PREFIX}` in a value stands for the environment.
    pub fn variables(&self, _packages: &[Package]) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    /// All that is wrong with a finished set of packages.
    pub fn findings(&self, _packages: &[Package]) -> Vec<Finding> {
        Vec::new()
    }
}
