//! Which conda package is which PyPI project. The facts are in `channels/names.toml`.

use crate::model::ProjectName;

/// A conda package that may supply a project.
#[derive(Clone, Debug)]
pub struct Twin {
    pub conda: String,
    /// It holds the project besides its own, as `jaxlib` holds `jax-cuda12-plugin`.
    pub bundled: bool,
    /// Only builds whose build string matches this supply it.
    pub build: Option<glob::Pattern>,
}

/// The project that a conda package supplies. An unlisted name is its PyPI namesake if it `uses_python`.
pub fn project_of(conda_name: &str, uses_python: bool) -> Option<ProjectName> {
    (uses_python && conda_name != "python_abi").then(|| conda_name.parse().ok()).flatten()
}

/// The conda names to look for, best first. One that is not `bundled` counts only for
/// records whose [`project_of`] is this project.
pub fn twins(project: &ProjectName) -> Vec<Twin> {
    vec![Twin { conda: project.to_string(), bundled: false, build: None }]
}

/// Conda packages that hold some of a project's files without being its provider, as
/// `pyarrow-core` does. None of them may be installed beside the project's wheel.
pub fn parts(_project: &ProjectName) -> Vec<String> {
    Vec::new()
}
