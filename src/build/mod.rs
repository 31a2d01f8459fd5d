//! Turns source packages into wheels, through PEP 517.

use std::path::PathBuf;

use crate::diagnostic::Result;
use crate::model::{Package, Request, Target};
use crate::session::Session;

/// The wheel to install for a locked package that [`Package::needs_build`], built unless cached.
pub fn wheel(
    _session: &Session,
    _target: &Target,
    _request: &Request,
    _locked: &[Package],
    _package: &Package,
) -> Result<PathBuf> {
    todo!()
}
