//! A compiled companion must be built for its framework's backend.

use super::advisories::{advisory_finding, as_reason};
use super::build::Build;
use super::{Rules, name_in};
use crate::diagnostic::{Code, Finding, Severity};
use crate::model::{Dotted, Package, ProjectName};
use crate::policy::advisory::{Action, Advisory, Precision};
use crate::policy::backend::Backend;

/// The builds of a framework that another build can load into.
#[derive(Clone, Debug)]
pub struct FrameworkBound {
    pub framework: ProjectName,
    /// Completes "torchaudio 2.9.1 needs torch ...". One reason always stands for the same builds.
    pub reason: String,
    pub(super) wanted: Wanted,
}

#[derive(Clone, Debug)]
pub(super) enum Wanted {
    /// With how many parts of its version must agree.
    Backend(Backend, usize),
    CudaMajor(Vec<u64>),
    CudaRelease(Vec<Dotted>),
}

impl Rules {
    pub fn framework_bounds(&self, package: &Package) -> Vec<FrameworkBound> {
        let build = self.read(package);
        let is_binding = |(_, advisory): &(_, Option<&Advisory>)| match advisory {
            Some(advisory) => {
                matches!(advisory.action, Action::Block | Action::Bound)
                    && self.is_in_force(advisory)
            }
            None => !self.is_waived(Code::CompanionMismatch),
        };
        let release = self.release_rule(&build).map(|(bound, advisory)| (bound, Some(advisory)));
        let [backend, release] =
            [self.backend_rule(&build), release].map(|it| it.filter(is_binding).map(|it| it.0));
        [backend, self.cuda_bound(&build), release].into_iter().flatten().collect()
    }

    /// Whether a build of the bound's framework will do. Needs no metadata.
    pub fn admits(&self, bound: &FrameworkBound, framework: &Package) -> bool {
        self.allows(bound, &self.read(framework))
    }

    pub(super) fn allows(&self, bound: &FrameworkBound, framework: &Build<'_>) -> bool {
        match &bound.wanted {
            Wanted::Backend(backend, parts) => {
                framework.backend.as_ref().is_none_or(|it| it.agrees_with(backend, *parts))
            }
            Wanted::CudaMajor(majors) => framework.has_cuda_among(majors),
            Wanted::CudaRelease(releases) => {
                let cuda = framework.backend.as_ref().and_then(Backend::cuda_version);
                cuda.is_none_or(|it| it.parts().len() < 2 || releases.contains(it))
            }
        }
    }

    /// A companion without GPU code loads into any build. One with it needs the same major,
    /// unless an advisory says otherwise.
    fn backend_rule<'a>(
        &'a self,
        build: &'a Build<'_>,
    ) -> Option<(FrameworkBound, Option<&'a Advisory>)> {
        let framework = build.companion_of()?.clone();
        let backend = build.backend.clone().filter(Backend::is_gpu)?;
        let advisory = self.covering(build).find(|advisory| advisory.same_cuda.is_some());
        let is_cuda = backend.cuda_version().is_some();
        let precision = advisory.and_then(|it| it.same_cuda).filter(|_| is_cuda);
        let parts = precision.unwrap_or(Precision::Major) as usize;
        let label = backend.label().split('.').take(parts).collect::<Vec<_>>().join(".");
        let mut reason = format!("built for {label}");
        reason.extend(advisory.map(|advisory| format!(" {}", as_reason(advisory))));
        Some((
            FrameworkBound { framework, reason, wanted: Wanted::Backend(backend, parts) },
            advisory,
        ))
    }

    pub(super) fn companion_findings(&self, stack: &[Build<'_>]) -> Vec<Finding> {
        let mismatch = |it| {
            (self.backend_mismatch(it, stack))
                .or_else(|| self.abi_mismatch(it, stack))
                .or_else(|| self.cpu_companion(it, stack))
        };
        stack.iter().filter_map(mismatch).collect()
    }

    /// It imports, and fails at the first operator that gets a tensor on the GPU.
    fn cpu_companion(&self, build: &Build<'_>, stack: &[Build<'_>]) -> Option<Finding> {
        let project = build.companion_of().filter(|_| !build.is_assumed)?;
        build.backend.as_ref().filter(|it| !it.is_gpu())?;
        build.facts.filter(|it| !it.is_of_use_on_cpu)?;
        let framework = stack.iter().find(|it| it.is(project) && it.uses_gpu())?;
        let wanted =
            framework.backend.as_ref().filter(|it| it.accelerator == self.target.accelerator)?;
        let (other, wanted) = (framework.package, wanted.label());
        let message = format!(
            "is built for CPU, and {other} for {wanted}, so its operators refuse tensors on the GPU"
        );
        let fix =
            format!("take a {wanted} build of {} from the source of {project}", build.project);
        let fault = Finding::new(Code::CpuBuildOnGpu, Severity::Warning, message, fix);
        Some(name_in(fault.about(&other.name), build.package))
    }

    /// A warning, as the wheel may have been rebuilt. The symbols themselves have the last word.
    fn abi_mismatch(&self, build: &Build<'_>, stack: &[Build<'_>]) -> Option<Finding> {
        let local = build.local();
        let is_for_wheel = self.default_backend(build).is_some()
            || Backend::in_tag(&local).is_some() && !local.contains("cxx11abitrue");
        let project = build.companion_of().filter(|_| is_for_wheel)?;
        let framework = stack.iter().find(|it| it.is(project) && it.package.is_conda())?;
        let abi = framework.framework()?.other_abi.as_ref()?;
        let is_measured = self.binaries(build).is_some_and(|it| it.compared_with.is_some());
        if is_measured
            || !framework.release_in(&abi.versions)
            || !abi.build.matches(&framework.package.build)
        {
            return None;
        }
        let message = format!(
            "is a wheel with another C++ ABI than conda's {}, so its extension does not load",
            framework.package
        );
        let fix =
            format!("take {} and {project} both from conda, or both as wheels", build.project);
        let fault = Finding::new(Code::CompanionMismatch, Severity::Warning, message, fix);
        Some(name_in(fault.about(&framework.package.name), build.package))
    }

    fn backend_mismatch(&self, build: &Build<'_>, stack: &[Build<'_>]) -> Option<Finding> {
        let (bound, advisory) = self.backend_rule(build)?;
        let framework =
            stack.iter().find(|it| it.is(&bound.framework) && !self.allows(&bound, it))?;
        let (own, wanted) = (build.backend.as_ref()?.label(), framework.backend.as_ref()?.label());
        let lead = format!("is built for {own}, and {} for {wanted}", framework.package);
        let fix = format!(
            "take both from one source and one backend: a {wanted} build of {}, or a {own} build of {}",
            build.project, framework.project
        );
        let fault = match advisory {
            Some(advisory) => advisory_finding(advisory, &format!("{lead};"), fix),
            None => Finding::new(Code::CompanionMismatch, Severity::Error, lead, fix),
        };
        Some(name_in(fault.about(&framework.package.name), build.package))
    }
}
