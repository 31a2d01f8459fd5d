//! Why a requirement has no candidate at all.

use std::collections::BTreeSet;
use std::rc::Rc;

use resolvo::VersionSetId;
use resolvo::conflict::{ConflictEdge, ConflictGraph};

use super::candidate::{Build, Kind, Name};
use super::catalog::{is_wheel, split_wheel_name};
use super::provider::Provider;
use super::set::Test;
use crate::diagnostic::{Result, near_miss};
use crate::index::IndexFile;
use crate::mapping;
use crate::model::{Origin, ProjectName, Version};

impl Provider<'_> {
    /// Completes "X needs Y, but ...".
    pub fn why_missing(&self, set: VersionSetId) -> Result<String> {
        let set = self.set(set);
        match self.name(set.name) {
            Name::Conda(name) if name.starts_with("__") => {
                Ok(match self.virtual_packages().iter().find(|fact| fact.name == name) {
                    Some(fact) => format!("the target has {name} {}", fact.version),
                    None => format!("the target ({}) has no {name}", self.problem.target),
                })
            }
            Name::Conda(name) => self.why_no_record(&name, &set.test),
            name => match name.project() {
                Some(project) => self.why_no_file(project, &set.test),
                None => Ok("there is none".to_owned()),
            },
        }
    }

    pub fn python_and_platform(&self) -> String {
        let platform = self.catalog.platform;
        self.catalog.python.as_ref().map_or_else(
            || platform.to_string(),
            |python| format!("Python {} on {platform}", python.abi),
        )
    }

    fn why_no_record(&self, name: &str, test: &Test) -> Result<String> {
        let catalog = &self.catalog;
        let records = catalog.records(name)?;
        let Some(channel) = records.first().map(|record| &record.source) else {
            return Ok(match &catalog.channels[..] {
                [] if name == "python" => {
                    "Python comes from conda, and `channels` is empty".to_owned()
                }
                [] => "`channels` is empty".to_owned(),
                channels => format!(
                    "{} has no package {name} for {}{}",
                    channels.join(" or "),
                    catalog.platform,
                    self.did_you_mean(name)
                ),
            });
        };
        let builds = |records: &std::sync::Arc<[_]>| -> Vec<_> {
            (0..records.len()).map(|index| Rc::new(Build::listed(records, index))).collect()
        };
        let accepted = |build: &Rc<Build>| test.accepts(&Kind::Build(build.clone()));
        let mut all = builds(&records);
        if all.iter().any(accepted) {
            return Ok(match (name, &catalog.python) {
                ("python" | "python_abi", Some(python)) => format!("Python is {}", python.abi),
                _ => format!("{channel} has no such build for {}", self.python_and_platform()),
            });
        }
        for hidden in catalog.channels.iter().filter(|other| *other != channel) {
            if builds(&catalog.registry.conda_records(hidden, catalog.platform, name)?)
                .iter()
                .any(accepted)
            {
                return Ok(format!(
                    "{channel} comes first and hides the {name} of {hidden}: reorder `channels`, or give {name} `channel = \"{hidden}\"`"
                ));
            }
        }
        all.sort_by(|a, b| a.conda_version.cmp(&b.conda_version));
        Ok(format!(
            "{channel} has no such build (it has {})",
            span(all.iter().map(|build| build.version_text().to_owned()))
        ))
    }

    fn why_no_file(&self, project: &ProjectName, test: &Test) -> Result<String> {
        if let Some(build) = self.direct.get(project) {
            return Ok(format!("its source has version {}", build.version_text()));
        }
        let wanted =
            |version: &Version| test.specifiers().is_none_or(|range| range.contains(version));
        let mut places = Vec::new();
        if *self.catalog.origin(project) == Origin::Any {
            for twin in mapping::twins(project) {
                let records = self.catalog.records(&twin.conda)?;
                if records.iter().any(|record| record.project.as_ref() == Some(project)) {
                    places.push(self.why_no_record(&twin.conda, test)?);
                }
            }
        }
        match self.catalog.page(project)? {
            _ if self.asked_of_conda(project) && !places.is_empty() => {
                places.push(format!("[conda-dependencies] takes {project} from conda"))
            }
            Some(page) if page.files.is_empty() => {
                places.push(format!("index {} lists no files for it", page.source))
            }
            Some(page) => {
                let matching: Vec<_> =
                    page.files.iter().filter(|file| wanted(&file.version)).collect();
                let versions: BTreeSet<_> = page.files.iter().map(|file| &file.version).collect();
                places.push(match matching.iter().map(|file| &file.version).max() {
                    Some(newest) => format!(
                        "{} has no such wheel for {}{}",
                        page.source,
                        self.python_and_platform(),
                        self.what_it_needs(&matching, newest)
                    ),
                    None => format!(
                        "{} has no such release (it has {})",
                        page.source,
                        span(versions.into_iter().map(ToString::to_string))
                    ),
                });
            }
            None if !places.is_empty() => {}
            None => {
                let sources = match self.catalog.origin(project) {
                    Origin::Pypi { index: Some(index) } => vec![index.clone()],
                    Origin::Any => [&self.catalog.channels[..], &self.catalog.indexes].concat(),
                    _ => self.catalog.indexes.clone(),
                };
                places.push(match &sources[..] {
                    [] => "`indexes` is empty".to_owned(),
                    _ => format!(
                        "there is no project {project} on {}{}",
                        sources.join(" or "),
                        self.did_you_mean(project.as_str())
                    ),
                });
            }
        }
        Ok(places.join(", and "))
    }

    /// What a release's wheels were built for, if it has any.
    pub fn unfit_wheels(
        &self,
        project: &ProjectName,
        version: Option<&Version>,
    ) -> Result<Option<String>> {
        let page = self.catalog.page(project)?;
        let files = page.iter().flat_map(|page| &page.files);
        let wheels: Vec<_> =
            files.filter(|file| is_wheel(file) && Some(&file.version) == version).collect();
        Ok(wheels.first().map(|first| self.what_it_needs(&wheels, &first.version)))
    }

    fn did_you_mean(&self, typed: &str) -> String {
        let catalog = &self.catalog;
        let twins = typed.parse().map(|project| mapping::twins(&project)).unwrap_or_default();
        let listed = catalog
            .channels
            .iter()
            .filter_map(|channel| catalog.registry.conda_names(channel, catalog.platform).ok());
        let names: Vec<String> = listed.flatten().collect();
        let twin = twins
            .iter()
            .map(|twin| twin.conda.as_str())
            .find(|twin| names.iter().any(|name| name == twin));
        let slips = names
            .iter()
            .map(String::as_str)
            .filter(|name| strsim::damerau_levenshtein(typed, name) <= 1 + typed.len() / 8);
        match twin.or_else(|| near_miss(typed, slips)) {
            Some(name) if name == typed => {
                format!(" (for conda's {name}, use [conda-dependencies])")
            }
            Some(name) => format!(" (did you mean {name}?)"),
            None => String::new(),
        }
    }

    /// What the newest matching release was built for.
    fn what_it_needs(&self, files: &[&IndexFile], version: &Version) -> String {
        let files = || files.iter().filter(|file| file.version == *version);
        let glibc = self.problem.target.glibc_floor();
        let ours = self
            .catalog
            .python
            .as_ref()
            .map(|python| format!("cp{}{}", python.abi.major, python.abi.minor));
        let tags =
            || files().filter_map(|file| split_wheel_name(&file.filename)?.1.split_once('-'));
        let platforms: BTreeSet<_> = tags()
            .filter(|(python, rest)| {
                Some(*python) == ours.as_deref()
                    || rest.starts_with("abi3")
                    || rest.starts_with("none")
            })
            .filter_map(|(_, rest)| rest.rsplit(['-', '.']).next())
            .collect();
        let pythons: BTreeSet<_> = tags()
            .map(|(python, _)| (python.len(), python))
            .filter(|(_, python)| python.starts_with("cp"))
            .collect();
        if !platforms.is_empty() {
            let newer_glibc = self.catalog.platform.is_linux()
                && platforms.iter().any(|tag| tag.starts_with("manylinux_"));
            let advice = if newer_glibc {
                format!("; the target's `glibc` is {glibc}")
            } else {
                String::new()
            };
            format!(" ({version} has {}{advice})", Vec::from_iter(platforms).join(", "))
        } else if !pythons.is_empty() {
            format!(
                " ({version} has {})",
                pythons.iter().map(|(_, python)| *python).collect::<Vec<_>>().join(", ")
            )
        } else {
            files()
                .find_map(|file| file.requires_python.as_deref())
                .map(|range| format!(" ({version} needs Python {range})"))
                .unwrap_or_default()
        }
    }

    /// For each requirement in a conflict that no wheel meets, the newest sdist that would.
    pub fn sdists_for_missing_wheels(
        &self,
        conflict: &ConflictGraph,
    ) -> Result<Vec<(ProjectName, Version)>> {
        let mut sdists = Vec::new();
        for edge in conflict
            .graph
            .raw_edges()
            .iter()
            .filter(|edge| Some(edge.target()) == conflict.unresolved_node)
        {
            let ConflictEdge::Requires(requirement) = edge.weight else { continue };
            for set in self.sets_of(requirement).into_iter().map(|set| self.set(set)) {
                if let (Name::Project(project), Some(range)) =
                    (self.name(set.name), set.test.specifiers())
                    && let Some(page) = self.catalog.page(&project)?
                {
                    let sources = page
                        .files
                        .iter()
                        .filter(|file| !is_wheel(file) && range.contains(&file.version));
                    let best = sources.max_by_key(|file| {
                        (file.yanked.is_none(), file.version.is_stable(), &file.version)
                    });
                    sdists.extend(best.map(|file| (project, file.version.clone())));
                }
            }
        }
        Ok(sdists)
    }
}

/// `1.0`, `1.0 and 1.1`, or `1.0 to 2.3`, from versions in rising order.
pub fn span(versions: impl Iterator<Item = String>) -> String {
    let mut versions: Vec<_> = versions.collect();
    versions.dedup();
    match &versions[..] {
        [] => String::new(),
        [only] => only.clone(),
        [first, second] => format!("{first} and {second}"),
        [first, .., last] => format!("{first} to {last}"),
    }
}
