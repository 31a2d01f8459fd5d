//! The folder that all projects share. Each module keeps its entries in a bucket of its own.

use std::path::{Path, PathBuf};

use crate::diagnostic::{Error, Result};
use crate::files::write_atomic;

#[derive(Clone, Debug)]
pub struct Cache {
    root: PathBuf,
}

impl Cache {
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// `GPUENV_CACHE_DIR`, else `gpuenv` in the user's cache folder.
    pub fn from_env() -> Result<Self> {
        let folder = |name| std::env::var_os(name).filter(|v| !v.is_empty()).map(PathBuf::from);
        let root = folder("GPUENV_CACHE_DIR")
            .or_else(|| Some(folder("XDG_CACHE_HOME")?.join("gpuenv")))
            .or_else(|| Some(std::env::home_dir()?.join(".cache/gpuenv")))
            .ok_or_else(|| {
                Error::input("there is no home folder for the cache").hint("set GPUENV_CACHE_DIR")
            })?;
        Ok(Self::at(std::path::absolute(root)?))
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A bucket's name ends in its layout's version (`wheel-metadata-v1`), so releases can share a cache.
    pub fn bucket(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn read(&self, bucket: &str, key: &str) -> Option<Vec<u8>> {
        std::fs::read(self.bucket(bucket).join(key)).ok()
    }

    /// Keeps what could be fetched again, so a read-only cache is no failure.
    pub fn remember(&self, bucket: &str, key: &str, bytes: &[u8]) {
        let _ = write_atomic(&self.bucket(bucket).join(key), bytes);
    }
}
