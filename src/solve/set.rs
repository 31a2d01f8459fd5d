//! Sets of one name's candidates: what requirements and constraints are made of.

use rattler_conda_types::{MatchSpec, ParseStrictness};
use resolvo::{NameId, SolvableId, VersionSetId};
use uv_pep440::Operator;

use super::candidate::{Kind, Name};
use super::provider::Provider;
use crate::diagnostic::Error;
use crate::mapping::{self, Twin};
use crate::model::{
    Ecosystem, ProjectName, Version, VersionSpecifiers, conda_spec_name, release_of,
};

pub struct Set {
    pub name: NameId,
    pub test: Test,
    /// How explanations word it; empty for the links between gpuenv's own slots.
    pub text: String,
}

pub enum Test {
    Any,
    Conda(Box<MatchSpec>),
    Versions(VersionSpecifiers),
    /// Conda builds: those of the project must be in the range, and a namesake is left alone.
    TwinVersions(ProjectName, VersionSpecifiers),
    /// Conda builds that hold none of the project's files. No twin means that all hold some.
    Without(ProjectName, Option<Twin>),
    /// Conda builds that supply the project at this version.
    Supplying(ProjectName, Twin, Version),
    From(Ecosystem),
    /// A release from anywhere but one conda name.
    Release {
        release: Version,
        not_from: String,
        wheels: bool,
    },
    CudaMajor(u64),
    /// Sorted.
    Among(Vec<SolvableId>),
}

impl Test {
    /// The PEP 440 range, if it is one.
    pub fn specifiers(&self) -> Option<&VersionSpecifiers> {
        match self {
            Self::Versions(specifiers) => Some(specifiers),
            _ => None,
        }
    }

    pub fn pins_exactly(&self) -> bool {
        let exact =
            |operator: &Operator| matches!(operator, Operator::Equal | Operator::ExactEqual);
        self.specifiers().is_some_and(|all| all.iter().any(|specifier| exact(specifier.operator())))
    }

    pub fn accepts(&self, kind: &Kind) -> bool {
        if let (
            Kind::StandIn(stand_in),
            Self::Conda(_) | Self::Versions(_) | Self::TwinVersions(..),
        ) = (kind, self)
            && self.accepts(&stand_in.original)
        {
            return true;
        }
        let build = kind.builds().first();
        match self {
            Self::Any => true,
            Self::Conda(spec) => kind.face().is_some_and(|build| {
                let version = |wanted: &rattler_conda_types::VersionSpec| {
                    build.conda_version.as_ref().is_some_and(|version| wanted.matches(version))
                };
                spec.version.as_ref().is_none_or(version)
                    && spec.build.as_ref().is_none_or(|wanted| wanted.matches(&build.build))
                    && spec
                        .build_number
                        .as_ref()
                        .is_none_or(|wanted| wanted.matches(&build.build_number))
                    && spec.sha256.is_none_or(|wanted| {
                        build.sha256.is_some_and(|hash| hash.0[..] == wanted[..])
                    })
            }),
            Self::Versions(specifiers) => {
                kind.version().is_some_and(|version| specifiers.contains(version))
            }
            Self::TwinVersions(project, specifiers) => {
                build.is_some_and(|build| build.project.as_ref().is_some_and(|own| own != project))
                    || kind.version().is_none_or(|version| specifiers.contains(version))
            }
            Self::Without(project, twin) => build.is_none_or(|build| {
                twin.as_ref().is_some_and(|twin| !build.supplies(project, twin))
            }),
            Self::Supplying(project, twin, version) => build.is_some_and(|build| {
                build.version.as_ref() == Some(version) && build.supplies(project, twin)
            }),
            Self::From(ecosystem) => kind.ecosystem() == Some(*ecosystem),
            Self::Release { release, not_from, wheels } => {
                kind.version().is_some_and(|version| release_of(version) == *release)
                    && build.is_some_and(|build| {
                        if build.is_conda() { build.name != *not_from } else { *wheels }
                    })
            }
            Self::CudaMajor(wanted) => matches!(kind, Kind::CudaMajor(major) if major == wanted),
            Self::Among(_) => false,
        }
    }
}

impl Provider<'_> {
    /// The candidates that a set holds, or with `inverse` those that it does not.
    pub fn filter(&self, ids: &[SolvableId], set: VersionSetId, inverse: bool) -> Vec<SolvableId> {
        let set = self.set(set);
        let candidates = self.candidates.borrow();
        let holds = |id: SolvableId| match (&set.test, &candidates[id.into_raw() as usize].kind) {
            (Test::Among(ids), _) => ids.binary_search(&id).is_ok(),
            (test, Kind::ExtraOf(base)) => test.accepts(&candidates[base.into_raw() as usize].kind),
            (test, kind) => test.accepts(kind),
        };
        ids.iter().copied().filter(|id| holds(*id) != inverse).collect()
    }

    /// A set's slot, less the releases that its bounds plainly rule out. It spares testing each of
    /// a thousand ranges against each of a thousand releases.
    pub fn likely_members(&self, set: VersionSetId) -> Result<Vec<SolvableId>, Error> {
        const WORTH_SORTING: usize = 200;
        let set = self.set(set);
        let slot = self.slot(set.name)?;
        let Some(specifiers) = set.test.specifiers().filter(|_| slot.len() >= WORTH_SORTING) else {
            return Ok(slot.to_vec());
        };
        let mut by_release = self.by_release.borrow_mut();
        let sorted = by_release.entry(set.name).or_insert_with(|| {
            let release = |&id| {
                Some((
                    self.candidate(id).kind.version().filter(|v| v.epoch() == 0)?.only_release(),
                    id,
                ))
            };
            let mut sorted: Vec<_> = slot.iter().filter_map(release).collect();
            sorted.sort_unstable();
            sorted
        });
        if sorted.len() < slot.len() {
            return Ok(slot.to_vec());
        }
        let mut within = &sorted[..];
        for specifier in specifiers.iter().filter(|specifier| specifier.version().epoch() == 0) {
            let (operator, bound) = (specifier.operator(), specifier.version().only_release());
            if matches!(
                operator,
                Operator::Equal
                    | Operator::GreaterThan
                    | Operator::GreaterThanEqual
                    | Operator::TildeEqual
            ) {
                within = &within[within.partition_point(|(release, _)| *release < bound)..];
            }
            if matches!(operator, Operator::Equal | Operator::LessThan | Operator::LessThanEqual) {
                within = &within[..within.partition_point(|(release, _)| *release <= bound)];
            }
        }
        let mut ids: Vec<_> = within.iter().map(|(_, id)| *id).collect();
        ids.sort_unstable();
        Ok(ids)
    }

    pub fn holds(&self, set: VersionSetId, id: SolvableId) -> bool {
        !self.filter(&[id], set, false).is_empty()
    }

    pub fn among(&self, name: NameId, mut ids: Vec<SolvableId>, text: String) -> VersionSetId {
        ids.sort_unstable();
        self.add_set(Set { name, test: Test::Among(ids), text })
    }

    /// A repodata dependency or constraint, after the manifest's overrides.
    pub fn conda_set(&self, spec: &str) -> Result<VersionSetId, String> {
        if let Some(id) = self.conda_sets.borrow().get(spec) {
            return Ok(*id);
        }
        let name = conda_spec_name(spec);
        let replaced =
            mapping::project_of(name, true).and_then(|project| self.override_of(&project));
        let id = match replaced {
            Some(replacement) => {
                let test =
                    Test::TwinVersions(replacement.name.clone(), replacement.specifiers.clone());
                self.keyed_set(
                    Name::Conda(name.to_owned()),
                    format!("{replacement} (overridden)"),
                    || test,
                )
            }
            None => self.exact_conda_set(spec, spec.to_owned())?,
        };
        self.conda_sets.borrow_mut().insert(spec.to_owned(), id);
        Ok(id)
    }

    pub fn exact_conda_set(&self, spec: &str, text: String) -> Result<VersionSetId, String> {
        let parsed = MatchSpec::from_str(spec, ParseStrictness::Lenient)
            .map_err(|error| format!("`{spec}`: {error}"))?;
        let name = Name::Conda(conda_spec_name(spec).to_lowercase());
        Ok(self.keyed_set(name, text, || Test::Conda(Box::new(parsed))))
    }

    /// The sets that keep a project in a range if it is present, whoever supplies it.
    pub fn project_limits(
        &self,
        project: &ProjectName,
        specifiers: &VersionSpecifiers,
        text: &str,
    ) -> Vec<VersionSetId> {
        let own = self.keyed_set(Name::Project(project.clone()), text.to_owned(), || {
            Test::Versions(specifiers.clone())
        });
        let twins = mapping::twins(project).into_iter().filter(|twin| {
            !twin.bundled && mapping::project_of(&twin.conda, true).as_ref() == Some(project)
        });
        let twins = twins.map(|twin| {
            self.keyed_set(Name::Conda(twin.conda), text.to_owned(), || {
                Test::TwinVersions(project.clone(), specifiers.clone())
            })
        });
        std::iter::once(own).chain(twins).collect()
    }
}
