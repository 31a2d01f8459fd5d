//! What the policies add to a build's own requirements and limits.

use resolvo::{Requirement, VersionSetId};

use super::candidate::Name;
use super::dependencies::{Needs, Stop};
use super::provider::Provider;
use super::set::Test;
use crate::diagnostic::Result;
use crate::mapping;
use crate::model::Package;
use crate::policy::{BackendBound, Need, Subject};

impl Provider<'_> {
    /// Keeps a framework, whoever supplies it, to the builds that a companion can load into.
    fn backend_limits(&self, bound: &BackendBound) -> Result<Vec<VersionSetId>> {
        let twins =
            mapping::twins(&bound.framework).into_iter().map(|twin| Name::Conda(twin.conda));
        let mut limits = Vec::new();
        for name in twins.chain([Name::Project(bound.framework.clone())]) {
            let slot = self.slot(self.name_id(name.clone()))?;
            let admitted = || {
                let admits = |id: &_| {
                    let candidate = self.candidate(*id);
                    let builds = candidate.kind.builds();
                    builds.is_empty()
                        || builds.iter().any(|build| self.problem.rules.admits(bound, build))
                };
                Test::Among(slot.iter().copied().filter(admits).collect())
            };
            limits.push(self.keyed_set(
                name,
                format!("{} {}", bound.framework, bound.reason),
                admitted,
            ));
        }
        Ok(limits)
    }

    pub fn apply_policy(&self, needs: &mut Needs, package: &Package) -> Result<(), Stop> {
        let rules = self.problem.rules;
        if let Some(major) = rules.cuda_major(package) {
            let text = format!("CUDA {major} (and no other major)");
            needs
                .requirements
                .push(self.keyed_set(Name::CudaMajor, text, || Test::CudaMajor(major)).into());
        }
        for bound in rules.bounds(package) {
            let sets = match &bound.on {
                Subject::Project(project, specifiers) => {
                    let text = format!(
                        "{project}{} {}",
                        specifiers.to_string().replace(' ', ""),
                        bound.reason
                    );
                    self.project_limits(project, specifiers, &text)
                }
                Subject::Conda(spec) => {
                    vec![self.exact_conda_set(spec, format!("{spec} {}", bound.reason))?]
                }
            };
            if bound.soft { needs.wishes.push(sets) } else { needs.limits.extend(sets) }
        }
        if let Some(bound) = rules.backend_bound(package) {
            needs.limits.extend(self.backend_limits(&bound)?);
        }
        for addition in rules.additions(package) {
            let mut choices = Vec::new();
            let is_only_choice = addition.choices.len() == 1;
            for need in addition.choices {
                let set = match &need {
                    Need::Conda(spec) => {
                        Some(self.exact_conda_set(spec, format!("{spec} {}", addition.reason))?)
                    }
                    Need::Python(line) => {
                        // An extra's set brings the project's along. A choice can hold one set only.
                        let mut sets = self.requirement_sets(&*self.catalog.requirement(line)?)?;
                        let last = sets.pop();
                        if is_only_choice && sets.len() > 1 {
                            needs.requirements.extend(sets.into_iter().map(Requirement::from));
                        }
                        last
                    }
                };
                if let Some(set) = set
                    && !(addition.optional && self.members(set)?.is_empty())
                {
                    choices.push((need, set));
                }
            }
            if !choices.is_empty() {
                needs.requirements.push(self.any_of(choices.iter().map(|(_, set)| *set).collect()));
                needs.additions.push(choices);
            }
        }
        Ok(())
    }
}
