//! `gpuenv diff`.

mod dependencies;
mod operand;
mod patch;
mod scope;

use std::path::{Path, PathBuf};

use serde::Serialize;

pub use self::dependencies::DependencyChange;
use self::scope::Scope;
use super::project::{Options, Project};
use super::upstream::builds::Offers;
use super::upstream::in_parallel;
use crate::content::{self, FileChange, Likeness};
use crate::diagnostic::{Error, Result};
use crate::model::{Dotted, Ecosystem, Package, Platform, Sha256};
use crate::session::Session;

pub struct Request {
    pub patch: bool,
    /// These choose among the builds that `SOURCE::NAME==VERSION` matches.
    pub python: Option<Dotted>,
    pub platform: Option<Platform>,
}

/// Its fields are the JSON output.
#[derive(Serialize)]
pub struct Comparison {
    pub verdict: Likeness,
    pub a: Side,
    pub b: Side,
    pub files: Vec<FileChange>,
    pub dependencies: Vec<DependencyChange>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<String>,
}

#[derive(Serialize)]
pub struct Side {
    pub name: String,
    pub version: String,
    pub build: String,
    pub ecosystem: Ecosystem,
    pub source: String,
    pub filename: String,
    pub sha256: Option<Sha256>,
    pub content_digest: Sha256,
}

/// Compares two files, URLs or `SOURCE::NAME==VERSION`s. Needs no project.
pub fn pair(options: &Options, operands: [&str; 2], request: &Request) -> Result<Comparison> {
    let scope = Scope::new(options, operands, request)?;
    let [a, b] = scope.choose(operands)?;
    compare(&scope.session, [a, b], request.patch, &[])
}

/// Compares a locked package with each other build of its release that suits the target.
pub fn against_lock(
    options: &Options,
    name: &str,
    patch: bool,
) -> Result<(Package, Vec<Comparison>)> {
    if !operand::is_name(name) {
        return Err(Error::input("diff needs a second artifact to compare this one with").hint(
            "give two of FILE, URL and SOURCE::NAME==VERSION, or one locked package's name",
        ));
    }
    let project = Project::open(options)?;
    let target = project.one_target()?;
    let locked = project.require_locked(&target)?;
    let named = locked.packages.iter().filter(|package| package.answers_to(name));
    let package = named.max_by_key(|package| package.project.is_some()).ok_or_else(|| {
        Error::input(format!("`{name}` is not in the lock of target `{}`", target.name))
            .suggest(name, locked.packages.iter().map(|package| package.name.as_str()))
    })?;
    let offers = Offers::new(&project.session, locked, project.rules(&target).index_backends())?;
    let mut others = offers.in_own_source(package)?;
    others.extend(offers.in_other_sources(package)?);
    if !others.is_empty() {
        // Once, before every comparison asks for it.
        content::payload(&project.session, package)?;
    }
    let installed_in = roots(&project.default_prefix(&target.name));
    let one = |other: &Package| {
        compare(&project.session, [package, other].map(Package::clone), patch, &installed_in)
    };
    Ok((package.clone(), in_parallel(&others, one)?))
}

/// The folders of an environment that payload paths start from.
fn roots(prefix: &Path) -> Vec<PathBuf> {
    let libraries = std::fs::read_dir(prefix.join("lib")).into_iter().flatten().flatten();
    let site_packages = libraries.map(|entry| entry.path().join("site-packages"));
    site_packages.filter(|folder| folder.is_dir()).chain([prefix.to_owned()]).collect()
}

fn compare(
    session: &Session,
    [mut a, mut b]: [Package; 2],
    patch: bool,
    installed_in: &[PathBuf],
) -> Result<Comparison> {
    let [old, new] = content::payloads(session, [&a, &b])?;
    let files = content::compare(&old, &new);
    let dependencies = dependencies::changes(session, &a, &b)?;
    // Only a download tells a copy from a repackaging, and only here does the verdict depend on it.
    let sizes_differ = a.size.zip(b.size).is_some_and(|(a, b)| a != b);
    if files.is_empty() && !sizes_differ && a.ecosystem == b.ecosystem {
        session.registry.complete(&mut a)?;
        session.registry.complete(&mut b)?;
    }
    let builds = [(&a, &old), (&b, &new)].map(|(package, payload)| patch::Build {
        package,
        payload,
        installed_in,
    });
    let is_same_archive = a.sha256.is_some() && a.sha256 == b.sha256;
    Ok(Comparison {
        verdict: if is_same_archive { Likeness::Identical } else { Likeness::of(&files) },
        patch: patch.then(|| patch::unified(session, builds, &files)).transpose()?,
        a: Side::new(a, old.digest()),
        b: Side::new(b, new.digest()),
        files,
        dependencies,
    })
}

impl Side {
    fn new(package: Package, content_digest: Sha256) -> Self {
        let Package { name, version, build, ecosystem, source, filename, sha256, .. } = package;
        Self { name, version, build, ecosystem, source, filename, sha256, content_digest }
    }
}
