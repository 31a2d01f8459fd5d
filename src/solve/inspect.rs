//! Reads a build's metadata and content, and asks the policy whether the target can have it.

use std::sync::Arc;

use uv_pep508::{MarkerTree, VersionOrUrl};

use super::candidate::{Build, Kind, Name, Replacement};
use super::catalog::python_bounds;
use super::provider::Provider;
use crate::content;
use crate::diagnostic::{Finding, Result};
use crate::index::Metadata;
use crate::model::{ExtraName, Package, Pep508};
use crate::policy::Rules;
use crate::session::Session;

/// Each sdist may cost a build, so a conflict is not chased through all of them.
const MOST_SDISTS: usize = 5;
const LARGEST_BATCH: usize = 128;

pub struct Inspection {
    /// With its requirements and verdicts filled in.
    pub package: Package,
    pub metadata: Option<Arc<Metadata>>,
    pub rejection: Option<Rejection>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rejection {
    /// Follows the build's name.
    pub reason: String,
    pub fix: Option<String>,
    pub advisory: Option<String>,
}

impl Rejection {
    pub fn because(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), fix: None, advisory: None }
    }
}

impl From<Finding> for Rejection {
    fn from(finding: Finding) -> Self {
        let label = finding.advisory.as_deref().unwrap_or(finding.code.as_str());
        let reason = match finding.message.contains(label) {
            true => finding.message,
            false => format!("{} [{label}]", finding.message),
        };
        Self {
            reason,
            fix: Some(finding.fix).filter(|fix| !fix.is_empty()),
            advisory: finding.advisory,
        }
    }
}

impl Provider<'_> {
    /// What rules a build out before anything is fetched.
    pub fn plain_rejection(&self, build: &Build) -> Option<Rejection> {
        if let (Some(cutoff), Some(made)) = (self.problem.request.exclude_newer, build.timestamp)
            && made > cutoff
        {
            return Some(Rejection::because("is newer than `exclude-newer`"));
        }
        // Judging the rest can wait until one is chosen; of a framework, dozens may be ruled out.
        let is_judged_early = build.is_conda()
            && build.project.as_ref().is_some_and(|project| self.problem.rules.is_core(project));
        is_judged_early.then(|| self.problem.rules.exclusion(build)).flatten().map(Rejection::from)
    }

    pub fn inspect<'b>(&self, build: &'b Build) -> Result<&'b Inspection> {
        if let Some(inspection) = build.inspection.get() {
            return Ok(inspection);
        }
        let inspection = match self.plain_rejection(build) {
            Some(rejection) => Inspection {
                package: Package::clone(build),
                metadata: None,
                rejection: Some(rejection),
            },
            None if build.is_conda() => self.judge(Package::clone(build), None)?,
            None => match self.read_metadata(build)? {
                Ok(metadata) => self.judge(Package::clone(build), Some(metadata))?,
                Err(reason) => Inspection {
                    package: Package::clone(build),
                    metadata: None,
                    rejection: Some(Rejection::because(reason)),
                },
            },
        };
        Ok(build.inspection.get_or_init(|| Box::new(inspection)))
    }

    fn read_metadata(&self, build: &Build) -> Result<Result<Arc<Metadata>, String>> {
        let (Some(project), Some(python)) = (&build.project, &self.catalog.python) else {
            return Ok(Err("needs a Python".to_owned()));
        };
        let earlier = {
            let mut counts = self.files_read.borrow_mut();
            let count = counts.entry(project.clone()).or_default();
            std::mem::replace(count, *count + 1)
        };
        if build.needs_build() {
            if earlier >= MOST_SDISTS && self.locked_as(build).is_none() {
                return Ok(Err(
                    "is one source release too many to try: pin the release that you want"
                        .to_owned(),
                ));
            }
            let read = self.problem.sources.sdist(build, python.abi)?;
            let wheels = self.unfit_wheels(project, build.version.as_ref())?;
            let wheels = wheels
                .map(|others| {
                    format!("has no wheel for {}{others}, and ", self.python_and_platform())
                })
                .unwrap_or_default();
            return Ok(read
                .map(Arc::new)
                .map_err(|cause| format!("{wheels}cannot be built: {cause}")));
        }
        if earlier.is_power_of_two() || earlier > 0 && earlier.is_multiple_of(LARGEST_BATCH / 4) {
            self.prefetch_after(build, (earlier * 4).min(LARGEST_BATCH))?;
        }
        let read = self.catalog.registry.wheel_metadata(build)?;
        Ok(read.map_err(|cause| format!("has unusable metadata: {cause}")))
    }

    /// A project that has been backtracked over once tends to be again.
    fn prefetch_after(&self, build: &Build, count: usize) -> Result<()> {
        let Some(project) = build.project.clone() else { return Ok(()) };
        let slot = self.slot(self.name_id(Name::Project(project)))?;
        let candidates = self.candidates.borrow();
        let builds = slot.iter().filter_map(|id| match &candidates[id.into_raw() as usize].kind {
            Kind::Build(build) => Some(build),
            _ => None,
        });
        let later = builds.skip_while(|other| !std::ptr::eq(&***other, build)).skip(1).take(count);
        later
            .filter(|wheel| !wheel.needs_build() && wheel.inspection.get().is_none())
            .for_each(|wheel| self.prefetcher.metadata(wheel));
        Ok(())
    }

    pub fn judge(
        &self,
        mut package: Package,
        metadata: Option<Arc<Metadata>>,
    ) -> Result<Inspection> {
        let rules = self.problem.rules;
        if let Some(locked) = self.locked_as(&package).filter(|_| package.direct.is_none()) {
            // Replaced bytes are accepted only by `update`.
            (package.sha256, package.size, package.timestamp) =
                (locked.sha256, locked.size, locked.timestamp);
            package.verdicts = locked.verdicts.clone();
        }
        if let Some(metadata) = &metadata
            && let Err(reason) = self.describe(&mut package, metadata)
        {
            return Ok(Inspection {
                package,
                metadata: None,
                rejection: Some(Rejection::because(reason)),
            });
        }
        let mut finding = rules.exclusion(&package);
        if finding.is_none() && record_verdicts(self.problem.session, rules, &mut package)? {
            finding = rules.exclusion(&package);
        }
        Ok(Inspection { package, metadata, rejection: finding.map(Rejection::from) })
    }

    fn describe(&self, package: &mut Package, metadata: &Metadata) -> Result<(), String> {
        let bounds = metadata
            .requires_python
            .as_deref()
            .or(package.requires_python.as_deref())
            .and_then(python_bounds);
        if let (Some(bounds), Some(python)) = (&bounds, &self.catalog.python)
            && !python.versions.iter().any(|version| bounds.contains(version))
        {
            return Err(format!("needs Python {bounds}"));
        }
        package.requires_python = bounds
            .filter(|bounds| !bounds.is_empty())
            .map(|bounds| bounds.to_string().replace(' ', ""));
        package.license = metadata.license.clone();
        package.requires = self
            .requirements(metadata, None)?
            .iter()
            .map(|requirement| self.spell(requirement))
            .collect();
        let optional: Vec<_> =
            metadata.requires_dist.iter().filter(|line| is_optional(line)).cloned().collect();
        package.built_for = self.problem.rules.built_for(package, &optional);
        Ok(())
    }

    /// What applies on the target: always, or with `extra` only because of it.
    pub fn requirements(
        &self,
        metadata: &Metadata,
        extra: Option<&ExtraName>,
    ) -> Result<Vec<Arc<Pep508>>, String> {
        let Some(python) = &self.catalog.python else { return Ok(Vec::new()) };
        let applies = |marker: MarkerTree| match extra {
            None => marker.evaluate(&python.markers, &[]),
            Some(extra) => {
                marker.evaluate(&python.markers, std::slice::from_ref(extra))
                    && !marker.evaluate(&python.markers, &[])
            }
        };
        let mut found = Vec::new();
        for line in
            metadata.requires_dist.iter().filter(|line| extra.is_some() || !is_optional(line))
        {
            match self.catalog.requirement(line) {
                Ok(requirement) if applies(requirement.marker) => found.push(requirement),
                Ok(_) => {}
                // A slip in an extra that nobody asked for does no harm.
                Err(_)
                    if is_optional(line)
                        && extra.is_none_or(|extra| !line.contains(extra.as_str())) => {}
                Err(cause) => return Err(format!("has the invalid requirement `{line}`: {cause}")),
            }
        }
        Ok(found)
    }

    /// A requirement as the lock holds it: without marker or URL, and after the manifest's overrides.
    pub fn spell(&self, requirement: &Pep508) -> String {
        let extras: Vec<_> = requirement.extras.iter().map(ExtraName::as_str).collect();
        let extras =
            if extras.is_empty() { String::new() } else { format!("[{}]", extras.join(",")) };
        let range = match (self.override_of(&requirement.name), &requirement.version_or_url) {
            (Some(replacement), _) => replacement.specifiers.to_string(),
            (None, Some(VersionOrUrl::VersionSpecifier(specifiers))) => specifiers.to_string(),
            (None, _) => String::new(),
        };
        format!("{}{extras}{}", requirement.name, range.replace(' ', ""))
    }

    /// Why a candidate cannot be chosen whatever else is, if so.
    pub fn rejection_of(&self, kind: &Kind) -> Result<Option<Rejection>> {
        if let Kind::StandIn(stand_in) = kind {
            let ruled_out = self.rejection_of(&stand_in.original)?.and_then(|why| why.advisory);
            return match &stand_in.replacement {
                _ if ruled_out.as_ref() != Some(&stand_in.advisory) => {
                    Ok(Some(Rejection::because("")))
                }
                Replacement::Sibling(sibling) => self.rejection_of(sibling),
                Replacement::Elsewhere { .. } => Ok(None),
            };
        }
        let mut first = None;
        for build in kind.builds() {
            match &self.inspect(build)?.rejection {
                None => return Ok(None),
                Some(rejection) => first = first.or(Some(rejection)),
            }
        }
        Ok(first.cloned())
    }
}

/// Reads the files that content advisories ask about. Returns whether there were any.
pub fn record_verdicts(session: &Session, rules: &Rules, package: &mut Package) -> Result<bool> {
    let undecided = if package.needs_build() { Vec::new() } else { rules.undecided(package) };
    for rule in &undecided {
        let file = content::read_file(session, package, &rule.file)?;
        package.verdicts.insert(rule.advisory.clone(), rule.judge(file.as_deref()));
    }
    Ok(!undecided.is_empty())
}

/// Whether a line can apply only with an extra. It spares parsing the hundreds that some wheels have.
fn is_optional(line: &str) -> bool {
    line.rsplit_once(';')
        .is_some_and(|(_, marker)| marker.contains("extra ==") && !marker.contains(" or "))
}
