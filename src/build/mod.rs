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

/// Reads source packages for the solver.
pub struct Sources {}

impl Sources {
    pub fn new(_session: &Session, _target: &Target, _request: &Request) -> Self {
        Self {}
    }
}

impl crate::solve::SourceReader for Sources {
    fn direct(
        &self,
        _name: &crate::model::ProjectName,
        _source: &crate::model::DirectSource,
        _locked: Option<&Package>,
        _python: crate::solve::PythonAbi,
    ) -> Result<(Package, crate::index::Metadata)> {
        todo!()
    }

    fn sdist(
        &self,
        _sdist: &Package,
        _python: crate::solve::PythonAbi,
    ) -> Result<Result<crate::index::Metadata, String>> {
        Ok(Err("source packages are not read yet".to_owned()))
    }
}

/// How a locked local project or archive has changed in a way that needs a new solve, if it has.
pub fn local_change(_root: &std::path::Path, _package: &Package) -> Option<String> {
    None
}
