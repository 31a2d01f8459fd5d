//! Why a package is not at its newest release.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use resolvo::{NameId, SolvableId, VersionSetId};

use super::candidate::{Build, Kind, Name};
use super::refine::minor;
use super::search::{Picked, Search};
use crate::diagnostic::Result;
use crate::model::{Package, Version};

const MOST_REASONS: usize = 3;

impl Search<'_> {
    /// A note for each direct dependency that is a minor release or more behind what the manifest allows.
    pub fn held_back_notes(&mut self, picked: &Picked) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        for goal in self.goals()? {
            let provider = self.provider();
            let name = provider.name(goal.name);
            let chosen = picked.by_name.get(&goal.name).map(|&id| provider.candidate(id));
            let chosen =
                chosen.filter(|chosen| !provider.is_locked(&chosen.kind) && name != Name::python());
            let Some(version) = chosen.as_ref().and_then(|chosen| chosen.kind.version()) else {
                continue;
            };
            let ranges =
                self.roots.iter().flat_map(|root| &root.sets).chain(&self.constraints).copied();
            let ranges: Vec<_> =
                ranges.filter(|&set| provider.set(set).name == goal.name).collect();
            let ahead = self
                .releases(goal.name, &ranges, &|other| minor(Some(other)) > minor(Some(version)))?;
            if let Some(why) = self.obstacles(picked, goal.name, &ahead)? {
                notes.push(format!("{name} is held at {version}, behind {why}"));
            }
        }
        Ok(notes)
    }

    pub fn why_not_newest(&mut self, picked: &Picked, package: &Package) -> Result<Option<String>> {
        let provider = self.provider();
        let is_direct = |name: &NameId| {
            self.roots
                .iter()
                .flat_map(|root| &root.sets)
                .any(|&set| provider.set(set).name == *name)
        };
        let as_project =
            package.project.clone().map(|project| provider.name_id(Name::Project(project)));
        let name = as_project.filter(|name| !package.is_conda() || is_direct(name));
        let name = name.unwrap_or_else(|| provider.name_id(Name::Conda(package.name.clone())));
        let Some(own) = package.pep440() else { return Ok(None) };
        let ahead = self.releases(name, &[], &|other| *other > own)?;
        self.obstacles(&Picked { limits: Vec::new(), ..picked.clone() }, name, &ahead)
    }

    /// What stops the newest of `releases`, and what stops the next one up if that is something else.
    fn obstacles(
        &mut self,
        picked: &Picked,
        name: NameId,
        releases: &BTreeSet<Version>,
    ) -> Result<Option<String>> {
        let (Some(next), Some(newest)) = (releases.first(), releases.last()) else {
            return Ok(None);
        };
        let why = self.obstacle(picked, name, newest)?;
        let nearer = if next == newest { why.clone() } else { self.obstacle(picked, name, next)? };
        let gist = |text: &str| text.replace(|c: char| !c.is_alphabetic(), "");
        Ok(Some(match gist(&why) == gist(&nearer) {
            true => format!("{newest}: {why}"),
            false => format!("{newest}: {why}\n  and {next}: {nearer}"),
        }))
    }

    /// The final releases within `ranges` that are `ahead`. Where some have a build for this Python,
    /// they end with the newest of those, whose obstacle is the more telling.
    fn releases(
        &self,
        name: NameId,
        ranges: &[VersionSetId],
        ahead: &dyn Fn(&Version) -> bool,
    ) -> Result<BTreeSet<Version>> {
        let provider = self.provider();
        let catalog = &provider.catalog;
        let cutoff = provider.problem.request.exclude_newer;
        let release = |version: Option<&Version>, yanked: bool, made: Option<jiff::Timestamp>| {
            let counts = !yanked && cutoff.zip(made).is_none_or(|(cutoff, made)| made <= cutoff);
            Some(version?.clone().without_local())
                .filter(|version| counts && version.is_stable() && ahead(version))
        };
        let allowed = |kind: &Kind| ranges.iter().all(|&set| provider.set(set).test.accepts(kind));
        let of_kind = |kind: &Kind| {
            let build = kind.face()?;
            release(build.version.as_ref(), build.is_yanked, build.timestamp)
                .filter(|_| allowed(kind))
        };
        let fitting: BTreeSet<_> = provider
            .slot(name)?
            .iter()
            .filter_map(|&id| of_kind(&provider.candidate(id).kind))
            .collect();
        if !fitting.is_empty() && provider.name(name).project().is_none() {
            return Ok(fitting);
        }
        let mut releases: BTreeSet<_> = match provider.name(name) {
            Name::Conda(conda) => catalog
                .records(&conda)?
                .iter()
                .filter_map(|record| release(record.pep440().as_ref(), false, record.timestamp))
                .collect(),
            Name::Project(project) => {
                let offer = catalog.offer(&project)?;
                let files = offer.iter().flat_map(|offer| &offer.page.files);
                files
                    .filter_map(|file| {
                        release(Some(&file.version), file.yanked.is_some(), file.uploaded)
                    })
                    .collect()
            }
            _ => BTreeSet::new(),
        };
        releases.retain(|version| {
            let record: Arc<[_]> =
                [Package { version: version.to_string(), ..Package::default() }].into();
            allowed(&Kind::Build(Rc::new(Build::listed(&record, 0))))
        });
        releases.retain(|version| fitting.last().is_none_or(|newest| version < newest));
        releases.extend(fitting);
        Ok(releases)
    }

    /// What stands between a solution and a release of one name.
    fn obstacle(&mut self, picked: &Picked, name: NameId, release: &Version) -> Result<String> {
        let provider = self.provider();
        let is_release = |id: &SolvableId| {
            provider
                .candidate(*id)
                .kind
                .version()
                .is_some_and(|v| v.clone().without_local() == *release)
        };
        let builds: Vec<_> = provider.slot(name)?.iter().copied().filter(is_release).collect();
        let Some(&first) = builds.first() else {
            let wheels = provider
                .name(name)
                .project()
                .map(|project| provider.unfit_wheels(project, Some(release)))
                .transpose()?;
            return Ok(format!(
                "it has no build for {}{}",
                provider.python_and_platform(),
                wheels.flatten().unwrap_or_default()
            ));
        };
        let kinds: Vec<_> = builds.iter().map(|&id| provider.candidate(id)).collect();
        let rules = provider.problem.rules;
        let mut rejections = Vec::new();
        for candidate in &kinds {
            rejections.extend(provider.rejection_of(&candidate.kind)?);
        }
        if let Some(rejection) = rejections.first().filter(|_| rejections.len() == kinds.len()) {
            return Ok(format!("it {}", rejection.reason));
        }
        let every_build = || kinds.iter().flat_map(|candidate| candidate.kind.builds());
        if every_build().all(|build| rules.is_last_resort(build)) {
            return Ok("it has only GPU builds, and the target has no GPU".to_owned());
        }
        if let Some(advisory) =
            provider.candidate(first).kind.face().and_then(|build| rules.avoided(build).pop())
        {
            return Ok(format!("it has the known defect {advisory}"));
        }
        let mut limits: Vec<_> = picked
            .limits
            .iter()
            .copied()
            .filter(|&limit| provider.set(limit).name != name)
            .collect();
        limits.push(provider.among(name, builds, String::new()));
        let Err(conflict) = self.solve_or_explain(&limits)? else {
            return Ok(match self.provider().problem.locked {
                [] => "its framework or companions come from the other ecosystem".to_owned(),
                _ => format!(
                    "the lock keeps what it has; `gpuenv update {}` moves it",
                    self.provider().name(name)
                ),
            });
        };
        let provider = self.provider();
        let explanation = provider.explain(&conflict)?;
        let own_ranges = explanation
            .asked
            .iter()
            .map(|&set| provider.set(set))
            .filter(|set| set.name == name && !kinds.iter().any(|c| set.test.accepts(&c.kind)));
        let mut lines: Vec<_> =
            own_ranges.map(|set| format!("the manifest asks for {}", set.text)).collect();
        lines.extend(explanation.lines);
        if lines.len() > MOST_REASONS {
            lines.splice(1..lines.len() + 1 - MOST_REASONS, ["...".to_owned()]);
        }
        Ok(lines.join("; "))
    }

    pub fn unknown_extras(&self, picked: &Picked) -> Result<Vec<String>> {
        let provider = self.provider();
        let mut notes = Vec::new();
        for set in self.roots.iter().flat_map(|root| &root.sets) {
            let name = provider.set(*set).name;
            if let (Name::Extra(project, extra), Some(&id)) =
                (provider.name(name), picked.by_name.get(&name))
                && let Kind::ExtraOf(base) = provider.candidate(id).kind
            {
                let base = provider.candidate(base);
                let bundled = matches!(&base.kind, Kind::ViaConda(via) if via.twin.bundled);
                match provider.extras_metadata(&project, &base.kind)? {
                    None if bundled => {}
                    None => notes.push(format!("the extra `{extra}` of {project} is left out: no index has the release to say what it needs")),
                    Some(metadata) => {
                        let declared = metadata.provides_extra.iter().any(|name| name.parse().ok().as_ref() == Some(&extra));
                        if !declared && provider.requirements(&metadata, Some(&extra)).is_ok_and(|found| found.is_empty()) {
                            notes.push(format!("{project} {} has no extra `{extra}`", metadata.version));
                        }
                    }
                }
            }
        }
        Ok(notes)
    }
}
