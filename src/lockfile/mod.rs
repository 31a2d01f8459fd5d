//! `gpuenv.lock`. `docs/lock-format.md` is the format's reference.

mod changes;
mod graph;
mod inputs;

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

pub use changes::{Change, changes};
pub use graph::Graph;
pub use inputs::Inputs;

use crate::diagnostic::{Error, Result};
use crate::files;
use crate::model::{Accelerator, Dotted, Gpu, Package, Platform, Target};

pub const FILE_NAME: &str = "gpuenv.lock";
const VERSION: u32 = 1;
const SIZE_LIMIT: u64 = 64 << 20;
const HEADER: &str =
    "# Written by gpuenv. Commit this file; change it with `gpuenv lock` or `gpuenv update`.\n";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lock {
    pub targets: BTreeMap<String, LockedTarget>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LockedTarget {
    pub target: Target,
    /// What it was solved for.
    pub inputs: Inputs,
    /// Sorted by name, then ecosystem.
    pub packages: Vec<Package>,
}

impl LockedTarget {
    /// The main packages and those of `groups`.
    pub fn selected(&self, groups: &[String]) -> Vec<Package> {
        let wanted = |package: &&Package| {
            package.groups.is_empty() || package.groups.iter().any(|group| groups.contains(group))
        };
        self.packages.iter().filter(wanted).cloned().collect()
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct LockDocument {
    version: u32,
    #[serde(default)]
    targets: BTreeMap<String, TargetTable>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct TargetTable {
    platform: Platform,
    accelerator: Accelerator,
    driver: Option<Dotted>,
    glibc: Option<Dotted>,
    macos: Option<Dotted>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    gpus: Vec<Gpu>,
    inputs: Inputs,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    packages: Vec<Package>,
}

impl Lock {
    /// `None` when there is no such file.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        if !path.exists() {
            return Ok(None);
        }
        Self::parse(path, &files::read_text(path, SIZE_LIMIT)?).map(Some)
    }

    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        // The version comes first, so that a newer format is named as such and not as a bad key.
        if let Some(version) = declared_version(text).filter(|version| *version > VERSION) {
            return Err(Error::input(format!(
                "{} has format version {version}, and this gpuenv reads up to {VERSION}",
                path.display()
            ))
            .hint("upgrade gpuenv"));
        }
        let document: LockDocument = toml::from_str(text).map_err(|error| {
            Error::toml(path, text, &error).hint(if text.contains("\n<<<<<<< ") {
                "the lock has merge conflicts: take either side, then run `gpuenv lock`"
            } else {
                "restore the lock from version control, or delete it and run `gpuenv lock`"
            })
        })?;
        let mut targets = BTreeMap::new();
        for (name, table) in document.targets {
            for package in &table.packages {
                validate(package).map_err(|cause| {
                    Error::input(format!("{}: target `{name}`: {package} {cause}", path.display()))
                        .hint("restore the lock from version control, or delete it and run `gpuenv lock`")
                })?;
            }
            let TargetTable { platform, accelerator, driver, glibc, macos, gpus, inputs, packages } =
                table;
            let target =
                Target { name: name.clone(), platform, accelerator, driver, gpus, glibc, macos };
            targets.insert(name, LockedTarget { target, inputs, packages });
        }
        Ok(Self { targets })
    }

    pub fn render(&self) -> Result<String> {
        let table = |locked: &LockedTarget| {
            let LockedTarget { target, inputs, packages } = locked.clone();
            let Target { platform, accelerator, driver, gpus, glibc, macos, name } = target;
            (
                name,
                TargetTable { platform, accelerator, driver, glibc, macos, gpus, inputs, packages },
            )
        };
        let document =
            LockDocument { version: VERSION, targets: self.targets.values().map(table).collect() };
        let body = toml::to_string_pretty(&document).map_err(Error::input)?;
        Ok(format!("{HEADER}{body}"))
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        files::write_atomic(path, self.render()?.as_bytes())
    }
}

fn declared_version(text: &str) -> Option<u32> {
    text.lines().take_while(|line| !line.starts_with('[')).find_map(|line| {
        let value = line.trim().strip_prefix("version")?.trim_start().strip_prefix('=')?;
        value.split('#').next()?.trim().parse().ok()
    })
}

/// These fields become parts of paths and URLs, and the hash is what makes an install verified.
fn validate(package: &Package) -> Result<(), &'static str> {
    let parts =
        [&package.name, &package.version, &package.build, &package.subdir, &package.filename];
    if parts.iter().any(|part| part.contains(['/', '\\']) || *part == "..") {
        return Err("has a path separator in its name, version, build, subdir or filename");
    }
    if package.filename.is_empty() && package.direct.is_none() {
        return Err("has no filename");
    }
    if !package.filename.is_empty() && package.sha256.is_none() {
        return Err("has no sha256");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use proptest::prelude::*;

    use super::Lock;
    use crate::manifest::Manifest;
    use crate::policy::Policy;

    const V1: &str = include_str!("../../tests/fixtures/lock/v1.lock");

    fn parse(text: &str) -> crate::diagnostic::Result<Lock> {
        Lock::parse(Path::new("gpuenv.lock"), text)
    }

    #[test]
    fn version_1_is_read_whole_and_is_current_for_its_manifest() {
        let lock = parse(V1).unwrap();
        assert_eq!(lock.render().unwrap(), V1);
        let text = include_str!("../../tests/fixtures/lock/v1.toml");
        let manifest = Manifest::parse(Path::new("gpuenv.toml"), text).unwrap();
        let targets = manifest.targets(&Policy::load(&[], &[]).unwrap()).unwrap();
        let (locked, request) = (&lock.targets["cluster"], manifest.request("cluster"));
        assert_eq!(locked.differences(&targets[0], &request), [""; 0]);
        assert_eq!(locked.gaps(&request), [""; 0]);
    }

    proptest! {
        #![proptest_config(crate::model::seeded(128))]

        #[test]
        fn any_text_from_a_source_survives_a_round_trip(text in "(?s).{0,30}") {
            let mut lock = parse(V1).unwrap();
            let package = &mut lock.targets.get_mut("cluster").unwrap().packages[0];
            (package.license, package.yanked) = (Some(text.clone()), Some(text.clone()));
            package.depends.push(text);
            prop_assert_eq!(parse(&lock.render().unwrap()).unwrap(), lock);
        }

        #[test]
        fn a_damaged_lock_is_read_or_is_refused_by_name(cut in 0..V1.len() - 40, length in 1..40_usize) {
            if let Err(error) = parse(&[&V1[..cut], &V1[cut + length..]].concat()) {
                prop_assert!(error.message.starts_with("gpuenv.lock"), "{error}");
            }
        }
    }
}
