//! The shape of a policy file. `docs/policy-format.md` is its reference.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::Deserialize;
use toml::Spanned;

use super::advisory::Advisory;
use super::backend::Backend;
use super::rules::{Jit, JitLibrary, NeedsNvcc, Nvcc};
use super::text::{Glob, Ranged, Template};
use crate::diagnostic::Code;
use crate::model::{
    Accelerator, CodeList, Dotted, Ecosystem, GpuArch, Platform, ProjectName, VersionSpecifiers,
};

pub const VERSION: u32 = 1;

/// Declares structs that read kebab-case keys and refuse unknown ones.
macro_rules! tables {
    ($($(#[$meta:meta])* pub struct $name:ident { $($fields:tt)* })*) => {
        $(
            #[derive(Deserialize)]
            #[serde(rename_all = "kebab-case", deny_unknown_fields)]
            $(#[$meta])*
            pub struct $name { $($fields)* }
        )*
    };
}
pub(super) use tables;

tables! {
    #[derive(Default)]
    #[serde(default)]
    pub struct Document {
        /// Read before the rest, to name a newer format as such.
        #[serde(rename = "version")]
        _version: Option<u32>,
        pub advisory: Vec<Spanned<Advisory>>,
        pub cuda: Vec<Cuda>,
        pub runtime: Vec<Runtime>,
        pub gpus: Vec<Gpus>,
        pub family: Vec<Family>,
        pub framework: Vec<Framework>,
        pub index_backends: Vec<Spanned<IndexBackends>>,
        pub defaults: Vec<Defaults>,
        pub kernels: Vec<Spanned<Kernels>>,
        pub companions: Vec<Companions>,
        pub addition: Vec<Spanned<AdditionRule>>,
        pub compiler: Vec<Compiler>,
        pub ptxas: Vec<Ptxas>,
        pub toolchain: Vec<Toolchain>,
        pub jit_library: Vec<JitLibrary>,
        pub jit: Vec<Spanned<Jit>>,
        pub nvcc: Vec<Nvcc>,
        pub needs_nvcc: Vec<NeedsNvcc>,
        pub overlap: Vec<Spanned<Overlap>>,
pub libraries: Vec<Spanned<Libraries>>,
pub opens: Vec<Spanned<Opens>>,
pub variants: Vec<Variants>,
    }

    pub struct Cuda {
        #[serde(rename = "source")]
        _source: Citation,
        pub releases: Vec<CudaRelease>,
    }

    pub struct CudaRelease {
        pub version: Dotted,
        pub driver: Dotted,
        pub minimum_driver: Option<Dotted>,
        pub lowest: Option<Sm>,
        #[serde(default)]
        pub adds: Vec<Sm>,
    }

    pub struct Runtime {
        #[serde(rename = "source")]
        _source: Citation,
        pub role: Role,
        pub names: Vec<String>,
    }

    pub struct Gpus {
        #[serde(rename = "source")]
        _source: Citation,
        pub models: Vec<GpuModel>,
    }

    pub struct GpuModel {
        /// Whether a machine with it counts as an AMD GPU machine; true by default.
        pub detected: Option<bool>,
        pub arch: Option<GpuArch>,
        pub names: Vec<String>,
        /// Starts of `vendor:device` ids, for GPUs that no driver interface names.
        #[serde(default)]
        pub pci: Vec<String>,
    }

    /// The names that an advisory's `project` covers.
    pub struct Family {
        #[serde(rename = "source")]
        _source: Citation,
        pub project: ProjectName,
        #[serde(default)]
        pub pypi: Vec<ProjectName>,
        #[serde(default)]
        pub conda: Vec<String>,
    }

    pub struct Framework {
        #[serde(rename = "source")]
        _source: Citation,
        pub project: ProjectName,
        /// With `platforms`, where GPU builds exist.
        pub accelerators: Vec<Accelerator>,
        #[serde(default)]
        pub platforms: Among<Platform>,
        /// The per-backend index that has its other builds.
        pub index: Option<String>,
        /// Set on a CPU-only project whose GPU builds have another name.
        pub gpu_project: Option<ProjectName>,
        pub other_abi: Option<OtherAbi>,
        #[serde(default)]
        pub own_kernels: Vec<OwnKernels>,
    }

    /// An integrated GPU, which the code for the others of its generation does not serve.
    pub struct OwnKernels {
        pub gpu: Sm,
        /// The CUDA release from which it does.
        pub before: Option<Dotted>,
    }

    /// The conda builds that the default wheels of a framework's companions cannot load into.
    pub struct OtherAbi {
        pub versions: VersionSpecifiers,
        pub build: Glob,
    }

    pub struct IndexBackends {
        #[serde(rename = "source")]
        _source: Citation,
        pub folders: Vec<String>,
    }

    /// What a wheel is built for when it does not say.
    pub struct Defaults {
        #[serde(rename = "source")]
        _source: Citation,
        pub project: ProjectName,
        #[serde(default)]
        pub platforms: Among<Platform>,
        #[serde(default)]
        pub accelerators: Among<Accelerator>,
        pub builds: Vec<DefaultBuild>,
    }

    pub struct DefaultBuild {
        #[serde(default)]
        pub versions: VersionSpecifiers,
        pub backend: Backend,
    }

    pub struct Kernels {
        #[serde(rename = "source")]
        _source: Citation,
        pub project: ProjectName,
        pub ecosystem: Option<Ecosystem>,
        #[serde(default)]
        pub platforms: Among<Platform>,
        pub build: Option<Glob>,
        pub builds: Vec<KernelRow>,
    }

    pub struct KernelRow {
        #[serde(default)]
        pub versions: VersionSpecifiers,
        #[serde(default)]
        pub backends: Vec<Backend>,
        pub code: Option<CodeList>,
        pub lowest: Option<Sm>,
        /// False for builds that have no PTX, whatever their `code`.
        #[serde(default = "yes")]
        pub ptx: bool,
        /// An unconfirmed row gives warnings only.
        #[serde(default = "yes")]
        pub confirmed: bool,
    }

    pub struct Companions {
        #[serde(rename = "source")]
        _source: Citation,
        pub framework: ProjectName,
        pub projects: Vec<ProjectName>,
        #[serde(default)]
        pub of_use_on_cpu: bool,
    }

    /// What a wheel needs in order to use the GPU, and does not declare.
    pub struct AdditionRule {
        #[serde(rename = "source")]
        _source: Citation,
        pub project: ProjectName,
        #[serde(default)]
        pub versions: VersionSpecifiers,
        #[serde(default)]
        pub accelerators: Among<Accelerator>,
        #[serde(default)]
        pub platforms: Among<Platform>,
        pub choices: Vec<Template>,
        pub reason: String,
        /// Whether nothing on the host can make up for it, so that its absence is a finding.
        #[serde(default)]
        pub essential: bool,
        /// What activation sets once a choice is installed.
        #[serde(default)]
        pub variables: std::collections::BTreeMap<String, String>,
    }

    pub struct Compiler {
        #[serde(rename = "source")]
        _source: Citation,
        pub project: ProjectName,
        pub framework: ProjectName,
        pub lowest: Option<Sm>,
        pub releases: Vec<CompilerRelease>,
    }

    pub struct CompilerRelease {
        pub versions: VersionSpecifiers,
        /// The framework releases that use it.
        pub framework: VersionSpecifiers,
        /// The CUDA of the ptxas in its wheel.
        pub ptxas: Option<Dotted>,
        pub second_ptxas: Option<SecondPtxas>,
    }

    pub struct SecondPtxas {
        pub cuda: Dotted,
        /// The oldest GPU that it is used for.
        pub from: Sm,
    }

    /// A wheel with a ptxas of one CUDA major.
    pub struct Ptxas {
        #[serde(rename = "source")]
        _source: Citation,
        pub cuda: u64,
        pub project: ProjectName,
        /// Relative to site-packages.
        pub path: String,
        pub variables: Vec<String>,
    }

    /// A conda package that a kernel compiler calls at run time.
    pub struct Toolchain {
        #[serde(rename = "source")]
        _source: Citation,
        pub accelerators: Among<Accelerator>,
        pub platforms: Among<Platform>,
        pub package: String,
        pub variable: String,
        /// Relative to the prefix.
        pub program: String,
    }

    pub struct Libraries {
        #[serde(rename = "source")]
        _source: Citation,
        #[serde(default)]
        pub accelerators: Among<Accelerator>,
        #[serde(default)]
        pub platforms: Among<Platform>,
        pub provided: Vec<Library>,
    }

    /// A shared library, and the packages that have it, best first.
    pub struct Library {
        pub name: String,
        /// The names that the dynamic loader knows it by.
        #[serde(default)]
        pub files: Vec<String>,
        #[serde(default)]
        pub conda: Vec<Ranged>,
        #[serde(default)]
        pub pypi: Vec<Ranged>,
    }

    /// The libraries that a project's wheels open by name.
    pub struct Opens {
        #[serde(rename = "source")]
        _source: Citation,
        pub project: ProjectName,
        pub builds: Vec<OpensRow>,
    }

    pub struct OpensRow {
        #[serde(default)]
        pub versions: VersionSpecifiers,
        /// The wheel's file name.
        pub file: Option<Glob>,
        pub libraries: Vec<Ranged>,
    }

    pub struct Variants {
        #[serde(rename = "source")]
        _source: Citation,
        pub projects: Vec<Variant>,
    }

    /// A project whose GPU builds have other names.
    pub struct Variant {
        pub project: ProjectName,
        #[serde(default)]
        pub plain: Plain,
        pub names: Vec<ProjectName>,
    }

    pub struct Overlap {
        #[serde(rename = "source")]
        _source: Citation,
        pub path: String,
        /// Names, each with optional specifiers; the one to keep comes first.
        pub projects: Vec<String>,
        #[serde(default)]
        pub platforms: Among<Platform>,
        pub code: Option<Code>,
        #[serde(default)]
        pub same_version: bool,
    }
}

fn yes() -> bool {
    true
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// Its version is the CUDA release.
    Toolkit,
    /// The same, for a package without files, which cannot itself fail to load.
    Marker,
    /// Its CUDA need not be the environment's: it runs apart, or is loaded only if it fits.
    Tool,
    /// Its major is that of the CUDA which it calls. Much of it works without.
    Bindings,
}

/// What an index has under a project's plain name.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Plain {
    /// A placeholder, or a package that requires one of the variants.
    #[default]
    Other,
    Cpu,
    /// Only sdists, which need a GPU toolkit to tell even their metadata.
    Source,
}

/// A condition on a value. An empty list allows all.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Among<T>(Vec<T>);

impl<T> Default for Among<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: PartialEq> Among<T> {
    pub fn allows(&self, value: &T) -> bool {
        self.0.is_empty() || self.0.contains(value)
    }
}

/// Where a fact comes from. It is there for readers of the file, and must not be empty.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Citation;

impl TryFrom<String> for Citation {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.trim().is_empty() {
            Err("`source` must say where the fact is from")
        } else {
            Ok(Self)
        }
    }
}

/// An NVIDIA compute capability.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sm(pub u32);

impl Sm {
    pub fn of(arch: &GpuArch) -> Option<Self> {
        match arch {
            GpuArch::Sm(number) => Some(Self(*number)),
            GpuArch::Gfx(_) => None,
        }
    }
}

impl FromStr for Sm {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let sm = text.parse().ok().as_ref().and_then(Self::of);
        sm.ok_or_else(|| format!("`{text}` is not an architecture like sm_90"))
    }
}

impl Display for Sm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        GpuArch::Sm(self.0).fmt(f)
    }
}

crate::model::serde_as_text!(Sm);
