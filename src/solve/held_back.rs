//! Why a package is not at its newest release.

use resolvo::{NameId, SolvableId};

use super::candidate::{Kind, Name};
use super::refine::minor;
use super::search::{Picked, Search};
use crate::diagnostic::Result;
use crate::model::{Origin, Package, Version};

const MOST_REASONS: usize = 3;

impl Search<'_> {
    /// A note for each direct dependency that is a minor release or more behind what the manifest allows.
    pub fn held_back_notes(&mut self, picked: &Picked) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        for goal in self.goals()? {
            let provider = self.provider();
            let Some(chosen) = picked.by_name.get(&goal.name).map(|&id| provider.candidate(id))
            else {
                continue;
            };
            let name = provider.name(goal.name);
            let Some(version) = chosen
                .kind
                .version()
                .filter(|_| !provider.is_locked(&chosen.kind) && name.to_string() != "python")
            else {
                continue;
            };
            let ranges: Vec<_> = self
                .roots
                .iter()
                .flat_map(|root| &root.sets)
                .chain(&self.constraints)
                .map(|&set| provider.set(set))
                .filter(|set| set.name == goal.name)
                .collect();
            let allowed = |kind: &Kind| ranges.iter().all(|set| set.test.accepts(kind));
            if let Some(newest) = self
                .newest_release(&name, &allowed)?
                .filter(|newest| minor(Some(newest)) > minor(Some(version)))
            {
                let why = self.obstacle(picked, goal.name, &newest)?;
                notes.push(format!("{name} is held at {version}, behind {newest}: {why}"));
            }
        }
        Ok(notes)
    }

    pub fn why_not_newest(&mut self, picked: &Picked, package: &Package) -> Result<Option<String>> {
        let provider = self.provider();
        let as_project = package.project.clone().map(Name::Project);
        let is_direct = |name: &Name| {
            self.roots
                .iter()
                .flat_map(|root| &root.sets)
                .any(|&set| provider.name(provider.set(set).name) == *name)
        };
        let name = as_project
            .filter(|name| !package.is_conda() || is_direct(name))
            .unwrap_or_else(|| Name::Conda(package.name.clone()));
        let newest = self
            .newest_release(&name, &|_| true)?
            .filter(|newest| package.pep440().is_some_and(|own| *newest > own));
        let Some(newest) = newest else { return Ok(None) };
        let name = provider.name_id(name);
        let free = Picked { limits: Vec::new(), ..picked.clone() };
        Ok(Some(format!("{newest}: {}", self.obstacle(&free, name, &newest)?)))
    }

    /// The newest final release in the sources, whether or not it has a build for this Python.
    fn newest_release(
        &self,
        name: &Name,
        allowed: &dyn Fn(&Kind) -> bool,
    ) -> Result<Option<Version>> {
        let provider = self.provider();
        let catalog = &provider.catalog;
        let mut releases: Vec<(Version, Option<jiff::Timestamp>)> = Vec::new();
        match name {
            Name::Conda(conda) => releases.extend(
                catalog
                    .records(conda)?
                    .iter()
                    .filter_map(|record| Some((record.pep440()?, record.timestamp))),
            ),
            Name::Project(project) if !matches!(catalog.origin(project), Origin::Direct(_)) => {
                let page = catalog.page(project)?;
                let files =
                    page.iter().flat_map(|page| &page.files).filter(|file| file.yanked.is_none());
                releases.extend(
                    files.map(|file| (file.version.clone().without_local(), file.uploaded)),
                );
            }
            _ => {}
        }
        let cutoff = provider.problem.request.exclude_newer;
        releases.retain(|(version, made)| {
            version.is_stable() && cutoff.zip(*made).is_none_or(|(cutoff, made)| made <= cutoff)
        });
        let mut versions: Vec<_> = releases.into_iter().map(|(version, _)| version).collect();
        versions.sort_unstable();
        versions.dedup();
        Ok(versions.into_iter().rfind(|version| {
            let record: std::sync::Arc<[_]> =
                [Package { version: version.to_string(), ..Package::default() }].into();
            allowed(&Kind::Build(super::candidate::Build::conda(&record, 0).into()))
        }))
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
            return Ok(format!("it has no build for {}", provider.python_and_platform()));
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
        let Err(conflict) = self.solve(&limits)? else {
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
