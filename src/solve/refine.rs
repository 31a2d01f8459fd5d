//! Preferences that a solution should meet if it can. Each is tried as one more limit, and dropped
//! if that leaves no solution.

use std::collections::BTreeSet;
use std::rc::Rc;

use resolvo::{NameId, SolvableId, VersionSetId};

use super::candidate::{Build, Kind, Name};
use super::project_candidates::YEAR;
use super::search::{Picked, Search};
use super::set::Test;
use crate::diagnostic::Result;
use crate::model::{Ecosystem, ProjectName, Version};

impl Search<'_> {
    pub fn best(&mut self) -> Result<Option<Picked>> {
        let mut kept = self.sparing_the_lock()?;
        let mut found = self.optimise(&kept)?;
        if found.is_none() && !kept.is_empty() {
            kept.clear();
            found = self.optimise(&kept)?;
        }
        let Some(mut picked) = found else { return Ok(None) };
        self.align_companions(&mut picked, &mut kept)?;
        self.avoid_defects(&mut picked, &mut kept)?;
        self.grant_wishes(&mut picked, &mut kept)?;
        self.freshen(&mut picked)?;
        Ok(Some(picked))
    }

    /// Holds every locked build, as long as no new direct dependency falls a year behind for it.
    fn sparing_the_lock(&self) -> Result<Vec<VersionSetId>> {
        let provider = self.provider();
        let mut limits = Vec::new();
        if !provider.problem.spare_locked || provider.problem.locked.is_empty() {
            return Ok(limits);
        }
        let goals = self.goals()?;
        let is_locked = |id: &SolvableId| provider.is_locked(&provider.candidate(*id).kind);
        let moving: Vec<_> =
            goals.iter().filter(|goal| !goal.options.iter().any(is_locked)).collect();
        for package in provider.problem.locked {
            let name = match &package.project {
                Some(project) if !package.is_conda() => Name::Project(project.clone()),
                _ => Name::Conda(package.name.clone()),
            };
            let name = provider.name_id(name);
            let held: Vec<_> = provider.slot(name)?.iter().copied().filter(is_locked).collect();
            if !held.is_empty() && !moving.iter().any(|goal| goal.name == name) {
                limits.push(provider.among(name, held, format!("{package} is locked")));
            }
        }
        limits.extend(
            moving
                .iter()
                .map(|goal| provider.among(goal.name, self.recent(&goal.options), String::new())),
        );
        Ok(limits)
    }

    /// The options that are at most a year older than the first.
    fn recent(&self, options: &[SolvableId]) -> Vec<SolvableId> {
        let made = |id: &SolvableId| self.provider().candidate(*id).kind.face()?.timestamp;
        let latest = options.first().and_then(made);
        let is_old = |id: &SolvableId| {
            latest.zip(made(id)).is_some_and(|(latest, made)| latest.duration_since(made) > YEAR)
        };
        options.iter().copied().filter(|id| !is_old(id)).collect()
    }

    /// The real builds of a solution, each with its slot.
    pub fn builds(&self, picked: &Picked) -> Vec<(NameId, Rc<Build>)> {
        let build = |(&name, &id)| match self.provider().candidate(id).kind.actual() {
            Kind::Build(build) => Some((name, build.clone())),
            _ => None,
        };
        picked.by_name.iter().filter_map(build).collect()
    }

    fn supplier(&self, picked: &Picked, project: &ProjectName) -> Option<Rc<Build>> {
        self.builds(picked)
            .into_iter()
            .map(|(_, build)| build)
            .find(|build| build.project.as_ref() == Some(project))
    }

    /// Conda and the wheels build frameworks with different compilers, so a pair should not be split.
    fn align_companions(
        &mut self,
        picked: &mut Picked,
        kept: &mut Vec<VersionSetId>,
    ) -> Result<()> {
        let rules = self.provider().problem.rules;
        let projects: BTreeSet<_> =
            self.builds(picked).iter().filter_map(|(_, build)| build.project.clone()).collect();
        for (companion, framework) in
            projects.iter().filter_map(|project| Some((project, rules.framework_of(project)?)))
        {
            let pair = |search: &Self, picked: &Picked| {
                search.supplier(picked, companion).zip(search.supplier(picked, &framework))
            };
            let Some((ours, theirs)) =
                pair(self, picked).filter(|(a, b)| a.ecosystem != b.ecosystem)
            else {
                continue;
            };
            if [&ours, &theirs].iter().all(|build| self.provider().locked_as(build).is_some()) {
                continue;
            }
            for ecosystem in [theirs.ecosystem, ours.ecosystem] {
                let from = |project: &ProjectName, ecosystem: Ecosystem| {
                    self.provider().link(Name::Project(project.clone()), Test::From(ecosystem))
                };
                let limits =
                    [&kept[..], &[from(companion, ecosystem), from(&framework, ecosystem)]]
                        .concat();
                if let Some(aligned) = self.optimise(&limits)?
                    && pair(self, &aligned).is_some_and(|(a, b)| {
                        a.ecosystem == b.ecosystem
                            && minor(b.version.as_ref()) >= minor(theirs.version.as_ref())
                    })
                {
                    (*picked, *kept) = (aligned, limits);
                    break;
                }
            }
        }
        Ok(())
    }

    /// Leaves a build that an `avoid` advisory names, if nothing must go back more than a minor release.
    fn avoid_defects(&mut self, picked: &mut Picked, kept: &mut Vec<VersionSetId>) -> Result<()> {
        let rules = self.provider().problem.rules;
        let mut tried = BTreeSet::new();
        loop {
            let provider = self.provider();
            let defective = self.builds(picked).into_iter().find(|(name, build)| {
                let package =
                    build.inspection.get().map_or(&***build, |inspection| &inspection.package);
                !rules.avoided(package).is_empty()
                    && provider.locked_as(build).is_none()
                    && tried.insert(*name)
            });
            let Some((name, build)) = defective else { return Ok(()) };
            let mut names = BTreeSet::from([name]);
            if let Some(project) = &build.project {
                names.insert(provider.name_id(Name::Project(project.clone())));
                names.extend(
                    crate::mapping::twins(project)
                        .into_iter()
                        .map(|twin| provider.name_id(Name::Conda(twin.conda))),
                );
            }
            let mut limits = kept.clone();
            for name in names {
                let mut sound = Vec::new();
                for id in self.within_a_minor(name, build.version.as_ref())? {
                    if self.is_sound(&provider.candidate(id).kind) {
                        sound.push(id);
                    }
                }
                limits.push(provider.among(name, sound, format!("{} has a known defect", **build)));
            }
            let sound_limits = limits.clone();
            for goal in self.goals()? {
                let chosen = picked.by_name.get(&goal.name).map(|&id| provider.candidate(id));
                let near = self.within_a_minor(
                    goal.name,
                    chosen.as_ref().and_then(|chosen| chosen.kind.version()),
                )?;
                limits.push(provider.among(goal.name, near, String::new()));
            }
            if let Some(sound) = self.optimise(&limits)? {
                (*picked, *kept) = (sound, sound_limits);
            }
        }
    }

    fn is_sound(&self, kind: &Kind) -> bool {
        let avoided = |build: &Rc<Build>| {
            let package =
                build.inspection.get().map_or(&***build, |inspection| &inspection.package);
            !self.provider().problem.rules.avoided(package).is_empty()
        };
        kind.builds().is_empty() || !kind.builds().iter().all(avoided)
    }

    /// A name's candidates from the minor release before `version` on.
    fn within_a_minor(&self, name: NameId, version: Option<&Version>) -> Result<Vec<SolvableId>> {
        let provider = self.provider();
        let slot = provider.slot(name)?;
        let minor_of = |id: &SolvableId| minor(provider.candidate(*id).kind.version());
        let current = minor(version);
        let previous = slot.iter().map(minor_of).filter(|other| *other < current).max().flatten();
        // The source may lack the releases in between, and a gap is more than one step.
        let floor = previous
            .zip(current)
            .filter(|(old, new)| old.0 != new.0 || old.1 + 1 == new.1)
            .map(|(old, _)| old)
            .or(current);
        Ok(slot.iter().copied().filter(|id| minor_of(id) >= floor).collect())
    }

    /// Meets the soft bounds of the picked builds, such as a kernel compiler to match the framework.
    fn grant_wishes(&mut self, picked: &mut Picked, kept: &mut Vec<VersionSetId>) -> Result<()> {
        for (name, id) in picked.by_name.clone() {
            for wish in self.provider().needs(id)?.iter().flat_map(|needs| &needs.wishes) {
                let provider = self.provider();
                let is_broken = |&set: &VersionSetId| {
                    picked
                        .by_name
                        .get(&provider.set(set).name)
                        .is_some_and(|&other| !provider.holds(set, other))
                };
                if picked.by_name.get(&name) != Some(&id) || !wish.iter().any(is_broken) {
                    continue;
                }
                let limits =
                    [&kept[..], wish, &[provider.among(name, vec![id], String::new())]].concat();
                if let Some(granted) = self.optimise(&limits)? {
                    (*picked, *kept) = (granted, limits);
                }
            }
        }
        Ok(())
    }

    /// Raises indirect dependencies that went years back only to spare some other indirect one.
    fn freshen(&mut self, picked: &mut Picked) -> Result<()> {
        let mut tried = BTreeSet::new();
        'again: loop {
            let edges = self.edges(picked, self.roots.iter())?;
            let goals = self.goals()?;
            for (name, id) in picked.by_name.clone() {
                let provider = self.provider();
                let is_indirect = matches!(provider.name(name), Name::Project(_))
                    && goals.iter().all(|goal| goal.name != name);
                if !is_indirect
                    || provider.candidate(id).tier == 0
                    || provider.is_locked(&provider.candidate(id).kind)
                {
                    continue;
                }
                let sets = edges.iter().filter(|(_, to)| *to == id).map(|(set, _)| *set);
                let allowed = sets.fold(provider.slot(name)?.to_vec(), |ids, set| {
                    provider.filter(&ids, set, false)
                });
                let recent = self.recent(&allowed);
                if recent.contains(&id) || !tried.insert(name) {
                    continue;
                }
                let limits =
                    [&picked.limits[..], &[provider.among(name, recent, String::new())]].concat();
                if let Some(fresher) = self.solve(&limits)? {
                    *picked = fresher;
                    continue 'again;
                }
            }
            return Ok(());
        }
    }
}

pub fn minor(version: Option<&Version>) -> Option<(u64, u64)> {
    let release = version?.release();
    Some((*release.first()?, release.get(1).copied().unwrap_or(0)))
}
