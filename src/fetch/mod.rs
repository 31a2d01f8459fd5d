//! HTTP and `file:` transfers, with retries, resumption, credentials and a cache.

use std::io::Read;

use url::Url;

use crate::cache::Cache;
use crate::diagnostic::Result;
use crate::progress::Progress;

/// Blocking, shared between threads, and idle until its first request.
#[derive(Clone)]
pub struct Http {}

impl Http {
    pub fn new(_cache: Cache, _offline: bool, _progress: Progress) -> Self {
        Self {}
    }

    pub fn is_offline(&self) -> bool {
        todo!()
    }

    /// A file's bytes from the start, resumed after a cut or a stall. `None` if it does not exist.
    pub fn open(&self, _url: &Url) -> Result<Option<Box<dyn Read + Send>>> {
        todo!()
    }
}
