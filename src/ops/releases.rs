//! Reads what releases declare from an index, for `doctor --online` and for the shipped copy.

use std::collections::BTreeMap;
use std::path::Path;

use rayon::prelude::*;
use serde::Deserialize;

use super::measure::{MeasureReport, open_list};
use super::project::Options;
use crate::diagnose::releases::{self, Release};
use crate::diagnostic::Result;
use crate::files;
use crate::manifest::DEFAULT_INDEX;
use crate::model::{Package, Platform, ProjectName, Version, parse_pep508, split_dependency};
use crate::native::facts::FACTS;
use crate::native::shipped::SHIPPED;
use crate::session::Session;
use crate::upstream::builds::wheels;

const LIST: &str = "releases.toml";
const OUTPUT: &str = "releases.zst";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Group {
    /// How many of each project's newest releases to read.
    releases: usize,
    names: Vec<ProjectName>,
}

/// Regenerates the shipped file. Metadata is cached, so a second run is quick.
pub fn regenerate(options: &Options, folder: &Path) -> Result<MeasureReport> {
    let (groups, session) = &open_list::<Group>(options, &folder.join(LIST))?;
    let (mut report, mut projects) = (MeasureReport::default(), BTreeMap::new());
    for group in groups {
        for name in &group.names {
            match newest(session, name, group.releases) {
                Ok(releases) if releases.is_empty() => {
                    report.failures.push(format!("{name} has no wheel"));
                }
                Ok(releases) => {
                    session.progress.status(format_args!("{name}: {}", releases.len()));
                    projects.insert(name.clone(), releases);
                }
                Err(error) => report.failures.push(error.context(name).message),
            }
        }
    }
    let bytes = releases::pack(&projects)?;
    files::write_atomic(&folder.join(OUTPUT), &bytes)?;
    let measured = projects.values().map(Vec::len).sum();
    Ok(MeasureReport { measured, archives: measured, bytes: bytes.len(), ..report })
}

fn newest(session: &Session, project: &ProjectName, count: usize) -> Result<Vec<Release>> {
    let mut by_version = BTreeMap::<_, Vec<Package>>::new();
    for wheel in wheels(session, DEFAULT_INDEX, &[], project, &Version::is_stable)? {
        by_version.entry(wheel.pep440()).or_default().push(wheel);
    }
    let newest: Vec<_> = by_version.into_values().rev().take(count).collect();
    let read = newest.par_iter().with_max_len(1).map(|it| read(session, it, Platform::Linux64));
    read.filter_map(Result::transpose).collect()
}

/// One release, from the first of `indexes` that has a wheel of it.
pub fn fetch(
    session: &Session,
    indexes: &[String],
    (project, version): (&ProjectName, &Version),
    platform: Platform,
) -> Result<Option<Release>> {
    for index in indexes {
        let found = wheels(session, index, &[], project, &|it| it == version)?;
        if let Some(release) = read(session, &found, platform)? {
            return Ok(Some(release));
        }
    }
    Ok(None)
}

fn read(session: &Session, wheels: &[Package], platform: Platform) -> Result<Option<Release>> {
    let usable = wheels.iter().filter(|it| installs_on(it, platform));
    let Some(wheel) = usable.max_by_key(|it| (serves(it, platform), &it.filename)) else {
        return Ok(None);
    };
    let (Ok(metadata), Some(version)) = (session.registry.wheel_metadata(wheel)?, wheel.pep440())
    else {
        return Ok(None);
    };
    // A list may be filtered, so a requirement without a range says nothing, unless on a framework.
    let is_telling = |line: &&String| {
        let (name, clauses) = split_dependency(line);
        (!clauses.is_empty() || FACTS.framework_called(name).is_some())
            && parse_pep508(line).is_ok_and(|it| it.marker.top_level_extra().is_none())
    };
    let measured = [Platform::Linux64, Platform::LinuxAarch64].into_iter().filter_map(|platform| {
        let mut hashes =
            wheels.iter().filter(|it| installs_on(it, platform)).filter_map(|it| it.sha256);
        Some((platform, hashes.find(|hash| SHIPPED.has_archive(hash))?))
    });
    let requires = metadata.requires_dist.iter().filter(is_telling).cloned().collect();
    Ok(Some(Release { version, requires, measured: measured.collect() }))
}

fn installs_on(wheel: &Package, platform: Platform) -> bool {
    serves(wheel, platform) || wheel.filename.contains("-any.")
}

fn serves(wheel: &Package, platform: Platform) -> bool {
    let (system, machine) = match platform {
        Platform::Linux64 => ("linux", "x86_64"),
        Platform::LinuxAarch64 => ("linux", "aarch64"),
        Platform::Osx64 => ("macosx", "x86_64"),
        Platform::OsxArm64 => ("macosx", "arm64"),
        Platform::Win64 => ("win", "amd64"),
    };
    let tags = wheel.filename.rsplit('-').next().unwrap_or_default();
    tags.contains(system) && tags.contains(machine) && !tags.contains("musllinux")
}
