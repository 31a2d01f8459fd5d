//! What the configured channels and indexes offer.

mod archive;
mod conda;
mod config;
mod memo;
mod pypi;
mod source;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use archive::other_bytes;
pub use pypi::{IndexFile, Metadata, ProjectPage, dist_info};

use crate::cache::Cache;
use crate::diagnostic::Result;
use crate::fetch::Http;
use crate::model::SourceConfig;
use crate::progress::Progress;

/// Every call blocks, may be made from many threads, and fetches each thing at most once a run.
pub struct Registry {
    root: PathBuf,
    http: Http,
    cache: Cache,
    progress: Progress,
    sources: source::Sources,
    conda: conda::Loaded,
    pypi: pypi::Loaded,
}

impl Registry {
    pub fn new(
        root: &Path,
        sources: &BTreeMap<String, SourceConfig>,
        http: Http,
        cache: Cache,
        progress: Progress,
    ) -> Result<Self> {
        Ok(Self {
            root: root.to_owned(),
            sources: source::Sources::new(root, sources, http.clone()),
            http,
            cache,
            progress,
            conda: conda::Loaded::default(),
            pypi: pypi::Loaded::default(),
        })
    }

    /// Whether anything has had to be requested so far.
    pub fn uses_network(&self) -> bool {
        self.http.has_started()
    }

    /// The same sources, with nothing loaded yet.
    pub fn unloaded(&self) -> Result<Self> {
        let Self { root, sources, http, cache, progress, .. } = self;
        Self::new(root, &sources.declared, http.clone(), cache.clone(), progress.clone())
    }
}

/// The name by which a lock may know a channel or index that was given as a URL.
pub fn public_name(entry: &str) -> String {
    crate::fetch::without_secrets(entry)
}

/// Whether a name from a source may become one segment of a path or an address.
fn is_plain_name(name: &str) -> bool {
    !name.is_empty()
        && name != ".."
        && !name.contains(|c: char| "/\\".contains(c) || c.is_control())
}
