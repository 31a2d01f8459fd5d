//! Fixes as commands for the tool that a person uses.

use crate::model::Package;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Gpuenv,
    Pip,
    /// In a project of uv.
    Uv,
    /// In a plain virtualenv.
    UvPip,
    Conda,
    Pixi,
}

impl Tool {
    /// Moves a package within `specifiers`.
    pub fn require(self, package: &Package, specifiers: &str) -> String {
        let name = &package.name;
        match (self, &package.project) {
            _ if !package.is_conda() => self.add(&format!("{name}{specifiers}")),
            (Self::Gpuenv, Some(project)) => self.add(&format!("{project}{specifiers}")),
            (Self::Gpuenv, None) => format!("gpuenv add --conda \"{name}{specifiers}\""),
            (Self::Pixi, _) => format!("pixi add \"{name}{specifiers}\""),
            _ => format!("conda install \"{name}{specifiers}\""),
        }
    }

    /// Adds a PEP 508 requirement.
    pub fn add(self, requirement: &str) -> String {
        let command = match self {
            Self::Gpuenv => "gpuenv add",
            Self::Pip | Self::Conda => "pip install",
            Self::Uv => "uv add",
            Self::UvPip => "uv pip install",
            Self::Pixi => "pixi add --pypi",
        };
        format!("{command} \"{requirement}\"")
    }

    pub fn remove(self, package: &Package) -> String {
        let command = match (self, package.is_conda()) {
            (Self::Gpuenv, _) => "gpuenv remove",
            (Self::Pixi, true) => "pixi remove",
            (Self::Pixi, false) => "pixi remove --pypi",
            (_, true) => "conda remove --force",
            (Self::Uv, false) => "uv remove",
            (Self::UvPip, false) => "uv pip uninstall",
            (Self::Pip | Self::Conda, false) => "pip uninstall -y",
        };
        format!("{command} {}", package.name)
    }

    /// Puts back a package's files.
    pub fn reinstall(self, package: &Package) -> String {
        let Package { name, version, .. } = package;
        match (self, package.is_conda()) {
            (Self::Gpuenv, _) => "gpuenv sync".to_owned(),
            (Self::Pixi, _) => format!("pixi reinstall {name}"),
            (_, true) => format!("conda install --force-reinstall \"{name}=={version}\""),
            (Self::Uv, false) => format!("uv sync --reinstall-package {name}"),
            (Self::UvPip, false) => {
                format!("uv pip install --reinstall --no-deps \"{name}=={version}\"")
            }
            (Self::Pip | Self::Conda, false) => {
                format!("pip install --force-reinstall --no-deps \"{name}=={version}\"")
            }
        }
    }
}
