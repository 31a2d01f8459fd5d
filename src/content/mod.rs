//! What is inside a build, read without downloading it where the server allows.

use crate::diagnostic::Result;
use crate::model::Package;
use crate::session::Session;

/// One file of an archive, by its path relative to site-packages (else to the prefix).
/// Kept by the archive's hash, so it is fetched once.
pub fn read_file(_session: &Session, _package: &Package, _path: &str) -> Result<Option<Vec<u8>>> {
    todo!()
}
