//! Pins source packages and reads their metadata, for the solver.

use std::cell::RefCell;
use std::collections::HashMap;

use uv_distribution_filename::WheelFilename;

use super::metadata::{Reading, other_project};
use super::tree::Tree;
use super::{Context, archive, git, local};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::fetch;
use crate::index::Metadata;
use crate::manifest::address;
use crate::model::{
    DirectSource, Ecosystem, Package, Pinned, ProjectName, Request, Target, Version,
};
use crate::session::Session;
use crate::solve::{Python, PythonAbi, SourceReader};

/// The solver asks again for each Python that it tries, and must get the same pin each time.
pub struct Sources {
    context: Context,
    pins: RefCell<HashMap<(ProjectName, DirectSource), Package>>,
    /// Why an sdist has no metadata, by file name and Python.
    failures: RefCell<HashMap<(String, PythonAbi), String>>,
}

impl Sources {
    pub fn new(session: &Session, target: &Target, request: &Request) -> Self {
        Self::within(Context::new(session, target, request))
    }

    pub(super) fn within(context: Context) -> Self {
        Self { context, pins: RefCell::default(), failures: RefCell::default() }
    }

    fn read_direct(
        &self,
        name: &ProjectName,
        source: &DirectSource,
        locked: Option<&Package>,
        python: PythonAbi,
    ) -> Result<(Package, Metadata)> {
        let (context, session) = (&self.context, &self.context.session);
        let key = (name.clone(), source.clone());
        let known = self.pins.borrow().get(&key).cloned();
        let is_known = known.is_some();
        let mut package = known.map_or_else(|| pin(session, name, source, locked), Ok)?;
        self.pins.borrow_mut().insert(key, package.clone());
        if !package.needs_build() {
            return read_wheel(context, name, package, python);
        }
        let same =
            locked.filter(|old| (&old.direct, old.sha256) == (&package.direct, package.sha256));
        // A folder's version may come from any of its files, so `update` asks again.
        let may_reuse =
            is_known || same.is_some() || local::folder(&session.root, &package).is_none();
        let reading = Reading { context, name, package: &package, python };
        let metadata = match may_reuse.then(|| reading.cached()).flatten() {
            Some(metadata) => metadata,
            None => reading.read(Tree::open(session, &package)?)?,
        };
        // A version that is computed from the date or from new commits would churn the lock.
        package.version = same.map_or(&metadata.version, |old| &old.version).clone();
        Ok((package, metadata))
    }

    fn read_sdist(&self, sdist: &Package, python: PythonAbi) -> Result<Result<Metadata, String>> {
        let (context, session) = (&self.context, &self.context.session);
        let name = &sdist.name.parse().map_err(Error::input)?;
        let mut package = sdist.clone();
        session.registry.complete(&mut package)?;
        let reading = Reading { context, name, package: &package, python };
        let read = match reading.cached() {
            Some(metadata) => Ok(metadata),
            None => Tree::unpacked(archive::open(session, &package)?, &package)
                .and_then(|tree| reading.read(tree)),
        };
        let public = |version: &str| version.parse().ok().map(Version::without_local);
        match read {
            Ok(metadata) if public(&metadata.version) != public(&sdist.version) => {
                Ok(Err(format!("its metadata says that it is version {}", metadata.version)))
            }
            Ok(metadata) => Ok(Ok(metadata)),
            Err(error) if error.kind == ErrorKind::Io => Err(error.context(sdist)),
            // The advice of an input error is about the manifest, which has no part in this.
            Err(error) if error.kind == ErrorKind::Input => Ok(Err(error.message)),
            Err(error) => {
                let hints = error.hints.iter().map(|hint| format!("\n  {hint}"));
                Ok(Err(std::iter::once(error.message.clone()).chain(hints).collect()))
            }
        }
    }
}

impl SourceReader for Sources {
    fn direct(
        &self,
        name: &ProjectName,
        source: &DirectSource,
        locked: Option<&Package>,
        python: PythonAbi,
    ) -> Result<(Package, Metadata)> {
        let shown = address::masked(&source.to_string());
        self.read_direct(name, source, locked, python)
            .map_err(|error| error.context(format_args!("cannot read {name} from {shown}")))
    }

    fn sdist(&self, sdist: &Package, python: PythonAbi) -> Result<Result<Metadata, String>> {
        let key = (sdist.filename.clone(), python);
        if let Some(cause) = self.failures.borrow().get(&key) {
            return Ok(Err(cause.clone()));
        }
        let read = self.read_sdist(sdist, python)?;
        self.failures.borrow_mut().extend(read.as_ref().err().map(|cause| (key, cause.clone())));
        Ok(read)
    }
}

/// What a source is now, or was when it was `locked`. The version is still to be read.
fn pin(
    session: &Session,
    name: &ProjectName,
    source: &DirectSource,
    locked: Option<&Package>,
) -> Result<Package> {
    let mut pinned = Pinned { source: source.clone(), commit: None, metadata_sha256: None };
    let mut package = Package {
        name: name.to_string(),
        project: Some(name.clone()),
        ecosystem: Ecosystem::Pypi,
        ..Package::default()
    };
    let kind = match source {
        DirectSource::Git { git, rev, .. } => {
            let earlier = locked.and_then(|old| old.direct.as_ref()?.commit.clone());
            pinned.commit =
                Some(earlier.map_or_else(|| git::resolve(session, git, rev.as_deref()), Ok)?);
            "git"
        }
        DirectSource::Url { url, .. } => {
            let name = fetch::file_name(&url.parse().map_err(Error::input)?);
            package.filename = if name.is_empty() { "archive".to_owned() } else { name };
            let stated = address::fragment_value(url, "sha256").map(str::parse).transpose();
            package.sha256 = stated.map_err(Error::input)?.or(locked.and_then(|old| old.sha256));
            package.size = locked.and_then(|old| old.size);
            "url"
        }
        DirectSource::Path { path, editable } => {
            let place = local::resolve(&session.root, path);
            if place.is_dir() {
                pinned.metadata_sha256 = Some(local::metadata_digest(&place)?);
            } else if !place.is_file() {
                return Err(Error::input(format!("{} does not exist", place.display())));
            } else if *editable {
                return Err(Error::input("only a folder can be editable").hint("remove `editable`"));
            } else {
                let (sha256, size) = local::measure(&session.cache, &place)?;
                package.filename = path.rsplit('/').next().unwrap_or_default().to_owned();
                (package.sha256, package.size) = (Some(sha256), Some(size));
            }
            "path"
        }
    };
    (package.source, package.direct) = (kind.to_owned(), Some(pinned));
    session.registry.complete(&mut package)?;
    Ok(package)
}

fn read_wheel(
    context: &Context,
    name: &ProjectName,
    mut wheel: Package,
    python: PythonAbi,
) -> Result<(Package, Metadata)> {
    let file: WheelFilename = wheel.filename.parse().map_err(Error::input)?;
    if file.name != *name {
        return Err(other_project(file.name.as_str(), name));
    }
    wheel.version = file.version.to_string();
    wheel.build = file.build_tag().map(ToString::to_string).unwrap_or_default();
    let other_pythons = other_pythons(&file, &context.target, python)?;
    let metadata = context.session.registry.wheel_metadata(&wheel)?.map_err(Error::refused)?;
    let mut metadata = Metadata::clone(&metadata);
    metadata.requires_python = other_pythons.or(metadata.requires_python);
    Ok((wheel, metadata))
}

/// The Pythons that a wheel is for, unless `python` is one. The solver then moves on to them.
fn other_pythons(
    file: &WheelFilename,
    target: &Target,
    python: PythonAbi,
) -> Result<Option<String>> {
    const MINORS: std::ops::Range<u8> = 0..40;
    let fits = |minor: &u8| {
        let other = Python::new(target, PythonAbi { minor: *minor, ..python }, Vec::new());
        other.is_ok_and(|other| file.is_compatible(&other.tags))
    };
    if fits(&python.minor) {
        return Ok(None);
    }
    let (Some(first), Some(last)) = (MINORS.into_iter().find(fits), MINORS.rev().find(fits)) else {
        let Target { name, platform, .. } = target;
        let threads = if python.free_threaded { " with a free-threaded Python" } else { "" };
        return Err(Error::refused(format!("the wheel does not run on target `{name}` ({platform}){threads}"))
            .hint("name a wheel for each target under [targets.NAME.pypi-dependencies], or raise the target's `glibc` or `macos`"));
    };
    let major = python.major;
    Ok(Some(match first == last {
        true => format!("=={major}.{first}.*"),
        false => format!(">={major}.{first}"),
    }))
}
