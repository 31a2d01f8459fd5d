//! `gpuenv measure`: regenerates the shipped measurements.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rayon::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::project::Options;
use crate::content::{self, Depth};
use crate::diagnostic::{Error, Result};
use crate::files;
use crate::model::{
    Package, Platform, ProjectName, Version, VersionSpecifiers, conda_spec_name, split_dependency,
};
use crate::native::Measurement;
use crate::native::facts::FACTS;
use crate::native::shipped::{self, Entry, SHIPPED};
use crate::session::Session;
use crate::upstream::builds::wheels;

const LIST: &str = "projects.toml";
const OUTPUT: &str = "builds.bin";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct List<G> {
    group: Vec<G>,
}

#[derive(Deserialize)]
struct Group {
    #[serde(flatten)]
    source: Source,
    platforms: Vec<Platform>,
    /// How many of each project's newest releases to measure.
    releases: usize,
    /// Each may have PEP 440 specifiers, as in `vllm<0.20`.
    names: Vec<String>,
    /// Whether their wheels hold Linux libraries, though they are tagged for any platform.
    #[serde(default)]
    mistagged: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Source {
    Index(String),
    Channel(String),
}

#[derive(Default, serde::Serialize)]
pub struct MeasureReport {
    pub measured: usize,
    /// How many archives the measurements stand for.
    pub archives: usize,
    pub bytes: usize,
    /// What could not be read, and is left out.
    pub failures: Vec<String>,
}

/// Builds that differ in their Python alone.
type Variant = Vec<Package>;

/// Each measurement is cached as it is made, so a second run goes on where the first one stopped.
/// Unless `afresh`, those that this binary ships are kept.
pub fn measure(options: &Options, folder: &Path, afresh: bool) -> Result<MeasureReport> {
    let (groups, session) = &open_list::<Group>(options, &folder.join(LIST))?;
    let (mut report, mut entries) = (MeasureReport::default(), Vec::new());
    for group in groups {
        for (name, platform) in
            group.names.iter().flat_map(|name| group.platforms.iter().map(move |it| (name, *it)))
        {
            let results = match variants(session, group, name, platform) {
                Ok(variants) => variants
                    .par_iter()
                    .with_max_len(1)
                    .map(|it| entry(session, it, platform, afresh))
                    .collect(),
                Err(error) => vec![Err(error.context(name))],
            };
            session.progress.status(format_args!("{name} for {platform}: {}", results.len()));
            for result in results {
                match result {
                    Ok(entry) => entries.push(entry),
                    Err(error) => report.failures.push(error.message),
                }
            }
        }
    }
    let bytes = shipped::pack(&entries)?;
    files::write_atomic(&folder.join(OUTPUT), &bytes)?;
    let archives = entries.iter().map(|entry| entry.archives.len()).sum();
    Ok(MeasureReport { measured: entries.len(), archives, bytes: bytes.len(), ..report })
}

/// The groups of a list of projects, and a session for reading their builds.
pub(super) fn open_list<G: DeserializeOwned>(
    options: &Options,
    path: &Path,
) -> Result<(Vec<G>, Session)> {
    let text = files::read_text(path, 1 << 20)?;
    let list: List<G> = toml::from_str(&text).map_err(|error| Error::toml(path, &text, &error))?;
    let Options { directory, offline, progress, .. } = options;
    Ok((list.group, Session::new(directory, &BTreeMap::new(), *offline, progress.clone())?))
}

fn variants(
    session: &Session,
    group: &Group,
    name: &str,
    platform: Platform,
) -> Result<Vec<Variant>> {
    let (name, versions) = split_dependency(name);
    let versions: VersionSpecifiers = versions.parse().map_err(Error::input)?;
    let mut builds = match &group.source {
        Source::Channel(channel) => {
            session.registry.conda_records(channel, platform, name)?.to_vec()
        }
        Source::Index(index) => {
            let project: ProjectName = name.parse().map_err(Error::input)?;
            wheels(session, index, &[], &project, &Version::is_stable)?
        }
    };
    let machine = if platform == Platform::LinuxAarch64 { "_aarch64.whl" } else { "_x86_64.whl" };
    builds.retain(|Package { filename, subdir, sha256, yanked, .. }| {
        let is_wheel = filename.ends_with(machine)
            && filename.contains("linux")
            && !filename.contains("musllinux")
            || group.mistagged && filename.ends_with("-any.whl");
        (is_wheel || subdir == platform.as_str()) && sha256.is_some() && yanked.is_none()
    });
    builds.retain(|build| build.pep440().is_some_and(|version| versions.contains(&version)));
    let releases = BTreeSet::from_iter(builds.iter().map(Package::pep440));
    let releases: Vec<_> = releases.into_iter().rev().take(group.releases).collect();
    let mut variants = BTreeMap::<_, Variant>::new();
    for build in builds.into_iter().filter(|build| releases.contains(&build.pep440())) {
        // Only a variant's last rebuild is chosen. Its measurement speaks for the earlier ones' symbols.
        let variant = variants.entry((build.pep440(), variant_of(&build))).or_default();
        variant.retain(|known| known.build_number >= build.build_number);
        if variant.iter().all(|known| known.build_number == build.build_number) {
            variant.push(build);
        }
    }
    Ok(variants.into_values().rev().collect())
}

/// What tells the builds of one release apart, besides their Python and build number.
fn variant_of(build: &Package) -> String {
    if !build.is_conda() {
        return format!(
            "{} {}",
            build.build,
            build.filename.rsplit('-').next().unwrap_or_default()
        );
    }
    // `cuda129_mkl` of `cuda129_mkl_py313_h623d66f_303` and of `cuda129_mkl_hd6d2a1f_303`.
    let stem =
        build.build.split("py").next().unwrap_or_default().split("_h").next().unwrap_or_default();
    stem.trim_end_matches('_').to_owned()
}

fn entry(session: &Session, variant: &Variant, platform: Platform, afresh: bool) -> Result<Entry> {
    let is_usual = |build: &&Package| {
        ["-cp312-cp312-", "py312"].iter().any(|tag| build.filename.contains(tag))
    };
    let build = variant.iter().min_by_key(|build| (!is_usual(build), &build.filename));
    let build = build.ok_or_else(|| Error::input("a variant has no build"))?;
    let known = build.sha256.and_then(|it| SHIPPED.of_archive(&it));
    let measurement = match known.filter(|it| !afresh && it.filename == build.filename) {
        Some(known) => Measurement::clone(&known),
        None => read_with_parts(session, build, platform)?,
    };
    Ok(Entry {
        project: build.project.as_ref().map_or(build.name.clone(), ToString::to_string),
        version: build.version.clone(),
        archives: variant.iter().filter_map(|build| build.sha256).collect(),
        measurement,
    })
}

fn read_with_parts(session: &Session, build: &Package, platform: Platform) -> Result<Measurement> {
    let read = |build: &Package| {
        content::measure(session, build, Depth::Whole)
            .map_err(|error| error.context(&build.filename))
    };
    let mut measurement = read(build)?;
    for name in FACTS
        .parts_of(build)
        .filter(|name| build.depends.iter().any(|spec| conda_spec_name(spec) == *name))
    {
        let records = session.registry.conda_records(&build.source, platform, name)?;
        let is_its = |part: &&Package| {
            (&part.version, part.build_number) == (&build.version, build.build_number)
                && variant_of(part) == variant_of(build)
        };
        let part = records.iter().find(is_its);
        let part = part.ok_or_else(|| {
            Error::refused(format!("`{}` has no {name} for {build}", build.source))
        })?;
        measurement = measurement.joined(read(part)?);
    }
    let needs = serde_json::to_string(measurement.needs()).map_err(Error::io)?;
    session.progress.detail(format_args!("{}: {needs}", build.filename));
    Ok(measurement)
}
