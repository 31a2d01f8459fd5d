//! What the configured channels and indexes offer.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use url::Url;

use crate::cache::Cache;
use crate::diagnostic::Result;
use crate::fetch::Http;
use crate::model::{Package, Platform, ProjectName, Sha256, SourceConfig, Version};
use crate::progress::Progress;

/// Every call blocks, may be made from many threads, and fetches each thing at most once a run.
pub struct Registry {}

/// A project's page on the index that supplies it.
pub struct ProjectPage {
    pub source: String,
    /// In no particular order. Files whose names do not parse are left out.
    pub files: Vec<IndexFile>,
}

/// A wheel or an sdist.
pub struct IndexFile {
    pub filename: String,
    pub version: Version,
    /// The backend folder of a per-backend index; else empty.
    pub subdir: String,
    pub sha256: Option<Sha256>,
    pub size: Option<u64>,
    pub uploaded: Option<jiff::Timestamp>,
    pub requires_python: Option<Arc<str>>,
    /// The reason, possibly empty.
    pub yanked: Option<String>,
}

/// The fields of core metadata that solving needs, unparsed.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Metadata {
    pub name: String,
    pub version: String,
    pub requires_python: Option<String>,
    pub requires_dist: Vec<String>,
    pub provides_extra: Vec<String>,
    pub license: Option<String>,
    /// Whether an sdist's dependencies can be trusted without building it (PEP 643).
    pub is_static: bool,
}

impl Metadata {
    /// Reads a `METADATA` or `PKG-INFO` file.
    pub fn parse(_bytes: &[u8]) -> Result<Self, String> {
        todo!()
    }
}

impl ProjectPage {
    /// A file as a package, without its dependencies.
    pub fn package(&self, _project: &ProjectName, _file: &IndexFile) -> Package {
        todo!()
    }
}

impl Registry {
    pub fn new(
        _root: &Path,
        _sources: &BTreeMap<String, SourceConfig>,
        _http: Http,
        _cache: Cache,
        _progress: Progress,
    ) -> Result<Self> {
        Ok(Self {})
    }

    /// Starts loading a channel's repodata in the background.
    pub fn warm_channel(self: &Arc<Self>, _channel: &str, _platform: Platform) {}

    /// A name's builds in one channel, for the platform and noarch, with `project` set.
    /// A build that exists in both archive formats appears once, as `.conda`.
    pub fn conda_records(
        &self,
        _channel: &str,
        _platform: Platform,
        _name: &str,
    ) -> Result<Arc<[Package]>> {
        todo!()
    }

    /// The project's page on the first of `indexes` that has it. A per-backend index gives the
    /// files of all of `backends` (`cu128`, `cpu`) that it has.
    pub fn project_page(
        &self,
        _indexes: &[String],
        _backends: &[String],
        _project: &ProjectName,
    ) -> Result<Option<Arc<ProjectPage>>> {
        todo!()
    }

    /// A wheel's metadata, or why the wheel is unusable. The outer error is a failed transfer.
    pub fn wheel_metadata(&self, _wheel: &Package) -> Result<Result<Arc<Metadata>, String>> {
        todo!()
    }

    /// Fills in the hash and size of a package whose source publishes none.
    pub fn complete(&self, _package: &mut Package) -> Result<()> {
        todo!()
    }

    /// Where a locked archive is now, without credentials.
    pub fn locate(&self, _package: &Package) -> Result<Url> {
        todo!()
    }

    /// A locked archive's bytes, not yet checked against its hash.
    pub fn open_archive(&self, _package: &Package) -> Result<Box<dyn Read + Send>> {
        todo!()
    }
}
