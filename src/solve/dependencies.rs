//! What choosing a candidate requires, and what it limits.

use std::sync::Arc;

use resolvo::{Requirement, SolvableId, VersionSetId};
use uv_pep508::VersionOrUrl;

use super::candidate::{Build, Kind, Name, Replacement};
use super::catalog::{is_wheel, python_bounds};
use super::inspect::Rejection;
use super::provider::Provider;
use super::set::Test;
use crate::diagnostic::Result;
use crate::index::Metadata;
use crate::mapping;
use crate::model::{
    Ecosystem, ExtraName, Package, Pep508, ProjectName, VersionSpecifiers, conda_spec_name,
    release_of,
};
use crate::policy::Need;

#[derive(Default)]
pub struct Needs {
    pub requirements: Vec<Requirement>,
    /// Bind their names only if something else brings those in.
    pub limits: Vec<VersionSetId>,
    /// Limits that give way when nothing else works, each as the sets that make it up.
    pub wishes: Vec<Vec<VersionSetId>>,
    /// The choices that policy added, to tell afterwards which were taken.
    pub additions: Vec<Vec<(Need, VersionSetId)>>,
    /// For an extra: its requirements as the lock spells them.
    pub spelled: Vec<String>,
}

/// Either kind of failure, so that `?` serves both.
pub enum Stop {
    Rejected(Rejection),
    Failed(crate::diagnostic::Error),
}

impl From<crate::diagnostic::Error> for Stop {
    fn from(error: crate::diagnostic::Error) -> Self {
        Self::Failed(error)
    }
}

impl From<String> for Stop {
    fn from(reason: String) -> Self {
        Self::Rejected(Rejection::because(reason))
    }
}

impl Provider<'_> {
    pub fn load_needs(&self, id: SolvableId) -> Result<Result<Needs, Rejection>> {
        let mut needs = Needs::default();
        match self.fill(&mut needs, id) {
            Ok(()) => Ok(Ok(needs)),
            Err(Stop::Rejected(rejection)) => Ok(Err(rejection)),
            Err(Stop::Failed(error)) => Err(error),
        }
    }

    fn fill(&self, needs: &mut Needs, id: SolvableId) -> Result<(), Stop> {
        let candidate = self.candidate(id);
        // A conda version is not judged here: its builds are, one by one, as they are tried.
        if !matches!(candidate.kind, Kind::ViaConda(_))
            && let Some(rejection) = self.rejection_of(&candidate.kind)?
        {
            return Err(Stop::Rejected(rejection));
        }
        match (self.name(candidate.name), candidate.kind.actual()) {
            (_, Kind::Build(build)) => self.of_build(needs, build)?,
            (Name::Project(project), Kind::ViaConda(via)) => {
                let test = Test::Supplying(project, via.twin.clone(), via.version.clone());
                needs
                    .requirements
                    .push(self.link(Name::Conda(via.twin.conda.clone()), test).into());
            }
            (Name::Conda(not_from), Kind::StandIn(stand_in)) => {
                let original = stand_in.original.face();
                if let (Some(project), Some(version), Replacement::Elsewhere { wheels }) = (
                    original.and_then(|build| build.project.clone()),
                    stand_in.original.version(),
                    &stand_in.replacement,
                ) {
                    let test =
                        Test::Release { release: release_of(version), not_from, wheels: *wheels };
                    needs.requirements.push(self.link(Name::Project(project), test).into());
                }
            }
            (Name::Extra(project, extra), &Kind::ExtraOf(base)) => {
                let body = self.name_id(Name::ExtraNeeds(project, extra));
                let position = id.into_raw() - self.slot(candidate.name)?[0].into_raw();
                let links = [
                    (self.candidate(base).name, base),
                    (body, self.slot(body)?[position as usize]),
                ];
                needs.requirements.extend(links.map(|(name, id)| {
                    Requirement::from(self.among(name, vec![id], String::new()))
                }));
            }
            (Name::ExtraNeeds(project, extra), &Kind::ExtraOf(base)) => {
                if let Some(metadata) =
                    self.extras_metadata(&project, &self.candidate(base).kind)?
                {
                    let requirements = self.requirements(&metadata, Some(&extra))?;
                    needs.spelled =
                        requirements.iter().map(|requirement| self.spell(requirement)).collect();
                    self.require_all(needs, &requirements)?;
                }
            }
            (Name::Supplier(project), &Kind::Supplier(ecosystem)) => {
                needs.limits.push(self.link(Name::Project(project.clone()), Test::From(ecosystem)));
                if ecosystem == Ecosystem::Pypi {
                    needs.limits.extend(self.without_conda_copies(&project, None));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn of_build(&self, needs: &mut Needs, build: &Build) -> Result<(), Stop> {
        let inspection = self.inspect(build)?;
        let package = &inspection.package;
        let unreadable = |cause| format!("has the unreadable dependency {cause}");
        for spec in &package.depends {
            self.prefetcher.conda(conda_spec_name(spec));
            needs.requirements.push(self.conda_set(spec).map_err(unreadable)?.into());
        }
        for spec in &package.constrains {
            self.prefetcher.conda(conda_spec_name(spec));
            needs.limits.push(self.conda_set(spec).map_err(unreadable)?);
        }
        if let Some(metadata) = &inspection.metadata {
            self.require_all(needs, &self.requirements(metadata, None)?)?;
            self.limit_python(needs, package);
        }
        match &package.project {
            Some(project) if package.is_conda() => {
                needs.limits.extend(self.without_conda_copies(project, Some(&package.name)))
            }
            Some(project) => needs.requirements.push(self.any_supplier(project).into()),
            None => {}
        }
        self.apply_policy(needs, package)
    }

    fn limit_python(&self, needs: &mut Needs, package: &Package) {
        if let (Some(bounds), Some(python)) =
            (package.requires_python.as_deref().and_then(python_bounds), &self.catalog.python)
            && !python.versions.iter().all(|version| bounds.contains(version))
        {
            let text = format!("python{bounds}");
            needs.limits.push(self.keyed_set(Name::python(), text, || Test::Versions(bounds)));
        }
    }

    /// Keeps out the conda packages that hold a project's files: all of them beside a wheel, and
    /// beside the conda package `own` only its rivals.
    pub fn without_conda_copies(
        &self,
        project: &ProjectName,
        own: Option<&str>,
    ) -> Vec<VersionSetId> {
        let twins = mapping::twins(project)
            .into_iter()
            .filter(|twin| own.is_none_or(|own| own != twin.conda && !twin.bundled));
        let parts = mapping::parts(project).into_iter().filter(|_| own.is_none());
        let copies = twins
            .map(|twin| (twin.conda.clone(), Some(twin)))
            .chain(parts.map(|part| (part, None)));
        let set = |(name, twin): (String, _)| {
            let text =
                format!("cannot be installed beside conda's {name}, which holds {project} too");
            self.keyed_set(Name::Conda(name), text, || Test::Without(project.clone(), twin))
        };
        copies.map(set).collect()
    }

    fn require_all(&self, needs: &mut Needs, requirements: &[Arc<Pep508>]) -> Result<(), String> {
        for requirement in requirements {
            self.prefetcher.requirement(requirement);
            needs
                .requirements
                .extend(self.requirement_sets(requirement)?.into_iter().map(Requirement::from));
            needs.requirements.push(self.any_supplier(&requirement.name).into());
        }
        Ok(())
    }

    pub fn requirement_sets(&self, requirement: &Pep508) -> Result<Vec<VersionSetId>, String> {
        let name = &requirement.name;
        let any = VersionSpecifiers::empty();
        let specifiers = match (self.override_of(name), &requirement.version_or_url) {
            (Some(replacement), _) => &replacement.specifiers,
            (None, Some(VersionOrUrl::VersionSpecifier(specifiers))) => specifiers,
            (None, Some(VersionOrUrl::Url(_))) if !self.direct.contains_key(name) => {
                return Err(format!(
                    "takes {name} from a URL: declare that URL under [pypi-dependencies] to allow it"
                ));
            }
            (None, _) => &any,
        };
        Ok(self.python_sets(name, specifiers, &requirement.extras))
    }

    /// The project's own set, then one for each extra.
    pub fn python_sets(
        &self,
        project: &ProjectName,
        specifiers: &VersionSpecifiers,
        extras: &[ExtraName],
    ) -> Vec<VersionSetId> {
        let range = specifiers.to_string().replace(' ', "");
        let names = std::iter::once(Name::Project(project.clone()))
            .chain(extras.iter().map(|extra| Name::Extra(project.clone(), extra.clone())));
        let set = |name: Name| {
            let text = format!("{name}{range}");
            self.keyed_set(name, text, || Test::Versions(specifiers.clone()))
        };
        names.map(set).collect()
    }

    /// Conda records do not know extras, so those are read from the same release on the index,
    /// or failing that from the nearest older one.
    pub fn extras_metadata(
        &self,
        project: &ProjectName,
        base: &Kind,
    ) -> Result<Option<Arc<Metadata>>> {
        let via = match base.actual() {
            Kind::Build(build) => return Ok(self.inspect(build)?.metadata.clone()),
            Kind::ViaConda(via) if !via.twin.bundled => via,
            _ => return Ok(None),
        };
        let Some(offer) = self.catalog.offer(project)? else { return Ok(None) };
        let page = &offer.page;
        let same = offer.files().find(|file| is_wheel(file) && file.version == via.version);
        let nearest = || {
            let older = page.files.iter().filter(|file| {
                is_wheel(file) && release_of(&file.version) <= release_of(&via.version)
            });
            older.max_by_key(|file| (&file.version, &file.filename))
        };
        match same.or_else(nearest) {
            Some(file) => {
                Ok(self.catalog.registry.wheel_metadata(&page.package(project, file))?.ok())
            }
            None => Ok(None),
        }
    }
}
