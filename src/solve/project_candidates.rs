//! A Python project's candidates from both ecosystems, in order of preference.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use indexmap::IndexSet;
use jiff::{SignedDuration, Timestamp};
use resolvo::VersionSetId;

use super::candidate::{Build, Kind, Name, ViaConda};
use super::provider::Provider;
use super::set::Test;
use crate::diagnostic::Result;
use crate::mapping;
use crate::model::{
    Ecosystem, Origin, ProjectName, PythonRequirement, Requirement, Version, release_of,
};

pub const YEAR: SignedDuration = SignedDuration::from_hours(365 * 24);

impl Provider<'_> {
    pub fn project_candidates(&self, project: &ProjectName) -> Result<Vec<(Kind, u32)>> {
        if let Some(build) = self.direct.get(project) {
            return Ok(vec![(Kind::Build(build.clone()), 0)]);
        }
        self.python_mattered.set(true);
        let mut kinds = self.conda_versions(project)?;
        if !self.only_conda_can_supply(project, &kinds)
            && let Some(offer) = self.catalog.offer(project)?
        {
            let build = |&index| Kind::Build(Rc::new(Build::file(project, &offer.page, index)));
            kinds.extend(offer.usable.iter().map(build));
        }
        let bound = self.framework_ecosystem(project);
        let preferred = bound.unwrap_or(self.catalog.prefer);
        let by_version = bound.is_none()
            && (self.asked(project).next().is_some() || is_abandoned(&kinds, preferred));
        let locked =
            self.problem.locked.iter().find(|package| package.project.as_ref() == Some(project));
        let locked_release = locked.and_then(|package| package.pep440()).as_ref().map(release_of);
        let wants_prereleases = self.wants_prereleases(project);
        // Wheels that policy does not know differ in backend only by their local version.
        let is_known = self.problem.rules.knows(project);
        let is_marked = |build: &Build| {
            build.is_conda() || build.version.as_ref().is_none_or(Version::is_local)
        };
        let class = |kind: &Kind| {
            let other_ecosystem = kind.ecosystem() != Some(preferred);
            let class = (
                !self.is_locked(kind),
                locked_release.is_none() || kind.version().map(release_of) != locked_release,
                kind.builds().iter().all(|build| build.is_yanked),
                !wants_prereleases && kind.version().is_some_and(Version::any_prerelease),
                kind.builds()
                    .iter()
                    .all(|build| (is_known || is_marked(build)) && self.is_last_resort(build)),
                other_ecosystem && !by_version,
                Reverse(kind.version().cloned().map(Version::without_local)),
            );
            (class, other_ecosystem)
        };
        let mut ranked: Vec<_> = kinds.into_iter().map(|kind| (class(&kind), kind)).collect();
        // Stable, so that wheels of one version keep their order by backend and build tag.
        ranked.sort_by(|a, b| a.0.cmp(&b.0));
        let tiers = (0..).zip(ranked.chunk_by(|a, b| a.0.0 == b.0.0));
        let candidates = tiers
            .flat_map(|(tier, equals)| equals.iter().map(move |(_, kind)| (kind.clone(), tier)));
        Ok(if is_known {
            self.with_stand_ins(candidates.collect(), false)
        } else {
            candidates.collect()
        })
    }

    /// The ecosystems that have the project, that of its best candidate first.
    pub fn suppliers(&self, project: &ProjectName) -> Result<Vec<Kind>> {
        let slot = self.slot(self.name_id(Name::Project(project.clone())))?;
        let ecosystems: IndexSet<_> =
            slot.iter().filter_map(|&id| self.candidate(id).kind.ecosystem()).collect();
        // An empty slot would hide why the project itself has no candidate.
        let ecosystems = if ecosystems.is_empty() { [Ecosystem::Conda].into() } else { ecosystems };
        Ok(ecosystems.into_iter().map(Kind::Supplier).collect())
    }

    /// Whoever requires a project requires this too. Were it left to each wheel, the solver would
    /// have to read them one by one to learn that conda's copy rules them all out.
    pub fn any_supplier(&self, project: &ProjectName) -> VersionSetId {
        self.keyed_set(Name::Supplier(project.clone()), String::new(), || Test::Any)
    }

    pub fn is_last_resort(&self, build: &Build) -> bool {
        *build.is_last_resort.get_or_init(|| self.problem.rules.is_last_resort(build))
    }

    fn conda_versions(&self, project: &ProjectName) -> Result<Vec<Kind>> {
        let mut kinds = Vec::new();
        if *self.catalog.origin(project) != Origin::Any {
            return Ok(kinds);
        }
        for twin in mapping::twins(project) {
            let mut by_version: BTreeMap<Version, Vec<Rc<Build>>> = BTreeMap::new();
            for &id in self.slot(self.name_id(Name::Conda(twin.conda.clone())))?.iter() {
                if let Kind::Build(build) = &self.candidate(id).kind
                    && let Some(version) =
                        build.version.as_ref().filter(|_| build.supplies(project, &twin))
                {
                    by_version.entry(version.clone()).or_default().push(build.clone());
                }
            }
            let via = |(version, builds)| {
                Kind::ViaConda(Rc::new(ViaConda { version, twin: twin.clone(), builds }))
            };
            kinds.extend(by_version.into_iter().map(via));
        }
        Ok(kinds)
    }

    /// When the manifest asks conda for the project, its index page need not be fetched.
    fn only_conda_can_supply(&self, project: &ProjectName, conda_versions: &[Kind]) -> bool {
        let builds = || conda_versions.iter().filter_map(Kind::face);
        self.asked_of_conda(project)
            && !conda_versions.is_empty()
            && builds().all(|build| self.problem.rules.replaceable(build).is_none())
    }

    pub fn asked_of_conda(&self, project: &ProjectName) -> bool {
        let twins = mapping::twins(project);
        self.problem.request.all_requirements().any(|requirement| {
            matches!(requirement, Requirement::Conda(conda) if twins.iter().any(|twin| !twin.bundled && twin.conda == conda.name))
        })
    }

    /// The manifest's requirements on a project.
    fn asked<'s>(
        &'s self,
        project: &'s ProjectName,
    ) -> impl Iterator<Item = &'s PythonRequirement> {
        self.problem.request.all_requirements().filter_map(move |requirement| match requirement {
            Requirement::Python(python) if python.name == *project => Some(python),
            _ => None,
        })
    }

    pub fn wants_prereleases(&self, project: &ProjectName) -> bool {
        let request = self.problem.request;
        let limits = request
            .constraints
            .iter()
            .chain(&request.overrides)
            .filter(|limit| limit.name == *project);
        self.asked(project)
            .chain(limits)
            .any(|wanted| wanted.specifiers.iter().any(|specifier| specifier.any_prerelease()))
    }

    /// The ecosystem that the manifest ties a companion's framework to.
    fn framework_ecosystem(&self, project: &ProjectName) -> Option<Ecosystem> {
        let framework = self.problem.rules.framework_of(project)?;
        if *self.catalog.origin(&framework) != Origin::Any {
            return Some(Ecosystem::Pypi);
        }
        self.asked_of_conda(&framework).then_some(Ecosystem::Conda)
    }
}

/// Whether the preferred ecosystem stopped following the project over two years ago.
fn is_abandoned(kinds: &[Kind], preferred: Ecosystem) -> bool {
    let newest = |wanted: bool| -> Option<(&Version, Timestamp)> {
        let side = kinds.iter().filter(|kind| (kind.ecosystem() == Some(preferred)) == wanted);
        side.filter_map(|kind| {
            Some((kind.version().filter(|v| v.is_stable())?, kind.face()?.timestamp?))
        })
        .max()
    };
    newest(true).zip(newest(false)).is_some_and(|(ours, theirs)| {
        ours.0 < theirs.0 && theirs.1.duration_since(ours.1) > YEAR * 2
    })
}
