//! Builds against the CUDA runtime, the framework and the glibc that their libraries were measured
//! to need. The driver and the GPUs are in `hardware`.

use super::advisories::{advisory_finding, as_reason};
use super::build::Build;
use super::companions::{FrameworkBound, Wanted};
use super::{Addition, Need, Rules, name_in};
use crate::diagnostic::{Code, Finding, Severity};
use crate::model::{Accelerator, Binaries, Dotted, Linkage, ProjectName};
use crate::native::facts::FACTS;
use crate::policy::Tool;
use crate::policy::advisory::{Advisory, Precision};
use crate::policy::text::listed;

impl Rules {
    /// What rules a build out, whatever is installed beside it.
    pub(super) fn binary_faults(&self, build: &Build<'_>) -> Vec<Finding> {
        let Some(binaries) = self.binaries(build) else { return Vec::new() };
        let old_glibc = binaries
            .glibc
            .as_ref()
            .zip(self.target.glibc.as_ref())
            .filter(|(needed, present)| needed > present);
        let old_glibc = old_glibc.map(|(needed, present)| {
            let message =
                format!("has libraries that need glibc {needed}, and {} has {present}", self.place);
            let fix =
                format!("take a release that is built for glibc {present}, or use a newer system");
            Finding::new(Code::GlibcTooOld, Severity::Error, message, fix)
        });
        let stated = build.cuda_major().filter(|_| !build.is_assumed);
        let mislabelled =
            linked_major(&binaries).zip(stated).filter(|(linked, stated)| linked != stated);
        let mislabelled = mislabelled.map(|(linked, stated)| {
            let message =
                format!("is packaged for CUDA {stated}, and links the libraries of CUDA {linked}");
            Finding::new(
                Code::MissingLibrary,
                Severity::Error,
                message,
                format!("take another release of {}", build.project),
            )
        });
        old_glibc.into_iter().chain(mislabelled).collect()
    }

    /// The CUDA majors whose libraries it can load with, the newest first; none if it needs none.
    pub(super) fn measured_majors(&self, build: &Build<'_>) -> Vec<u64> {
        let binaries = self.binaries(build).filter(|_| !self.is_waived(Code::MissingLibrary));
        let Some(binaries) = binaries else { return Vec::new() };
        match self.cuda_of_framework(build, &binaries) {
            Some((_, majors)) => majors.into_iter().rev().collect(),
            None => Vec::from_iter(linked_major(&binaries)),
        }
    }

    pub(super) fn cuda_bound(&self, build: &Build<'_>) -> Option<FrameworkBound> {
        let binaries = self.binaries(build).filter(|_| !self.is_waived(Code::MissingLibrary))?;
        let (framework, majors) = self.cuda_of_framework(build, &binaries)?;
        let reason = format!("built for CUDA {}", either(&majors));
        Some(FrameworkBound { framework, reason, wanted: Wanted::CudaMajor(majors) })
    }

    /// For a build that opens the library of its framework's very CUDA release, and no near one.
    pub(super) fn release_rule<'a>(
        &'a self,
        build: &'a Build<'_>,
    ) -> Option<(FrameworkBound, &'a Advisory)> {
        let is_exact = |it: &&Advisory| matches!(it.same_cuda, Some(Precision::Minor));
        let advisory = self.covering(build).find(is_exact)?;
        let binaries = self.binaries(build).filter(|it| !it.cuda_releases.is_empty())?;
        let (framework, _) = self.cuda_of_framework(build, &binaries)?;
        let releases = binaries.cuda_releases.clone();
        let reason = format!("built for CUDA {} {}", either(&releases), as_reason(advisory));
        Some((
            FrameworkBound { framework, reason, wanted: Wanted::CudaRelease(releases) },
            advisory,
        ))
    }

    fn other_cuda_release(&self, build: &Build<'_>, stack: &[Build<'_>]) -> Option<Finding> {
        let (bound, advisory) = self.release_rule(build)?;
        let other = stack.iter().find(|it| it.is(&bound.framework) && !self.allows(&bound, it))?;
        let cuda = other.backend.as_ref()?.label();
        let lead = format!("has no library for {cuda}, which {} is built for;", other.package);
        let fault = advisory_finding(advisory, &lead, self.advice(build, advisory));
        Some(fault.about(&other.package.name))
    }

    /// The framework whose CUDA a build uses, and the majors that will do.
    fn cuda_of_framework(
        &self,
        build: &Build<'_>,
        binaries: &Binaries,
    ) -> Option<(ProjectName, Vec<u64>)> {
        if let Some(major) = linked_major(binaries) {
            let brings_its_own =
                build.package.requires.iter().any(|it| self.required_cuda(it).is_some());
            return Some((binaries.extends.clone().filter(|_| !brings_its_own)?, vec![major]));
        }
        let mut majors: Vec<_> = binaries.cuda_releases.iter().map(Dotted::major).collect();
        majors.dedup();
        (!majors.is_empty() && self.target.accelerator == Accelerator::Cuda).then_some(())?;
        let mut frameworks = FACTS.frameworks.iter().map(|framework| &framework.project);
        let is_needed = |framework: &&ProjectName| {
            self.requires(build, framework.as_str())
                || self.covering(build).flat_map(|it| &it.needs).any(|it| it.project == **framework)
        };
        Some((frameworks.find(is_needed)?.clone(), majors))
    }

    /// The framework that an extension does not declare. One with several names is left to the user.
    fn undeclared_framework(&self, build: &Build<'_>) -> Option<ProjectName> {
        let framework = self.binaries(build)?.extends.clone()?;
        let has_one_name = self.facts().of(framework.as_str()).is_none_or(|it| it.family.is_none());
        (has_one_name && !build.package.is_conda() && !self.requires(build, framework.as_str()))
            .then_some(framework)
    }

    pub(super) fn binary_additions(&self, build: &Build<'_>) -> Option<Addition> {
        let framework =
            self.undeclared_framework(build).filter(|_| !self.is_waived(Code::MissingLibrary))?;
        Some(Addition {
            choices: vec![Need::Python(framework.to_string())],
            optional: true,
            reason: format!("its libraries link {framework}'s"),
        })
    }

    pub(super) fn binary_findings(&self, stack: &[Build<'_>]) -> Vec<Finding> {
        let mut findings = Vec::new();
        for build in stack {
            let Some(binaries) = self.binaries(build) else { continue };
            let pair = self
                .absent_framework(build, stack)
                .or_else(|| self.other_cuda(build, &binaries, stack))
                .or_else(|| self.other_cuda_release(build, stack))
                .or_else(|| self.unmet_symbols(build, &binaries, stack));
            let faults = self.binary_faults(build).into_iter().chain(pair);
            findings.extend(faults.map(|fault| name_in(fault, build.package)));
        }
        findings
    }

    fn absent_framework(&self, build: &Build<'_>, stack: &[Build<'_>]) -> Option<Finding> {
        let framework = self.undeclared_framework(build)?;
        let is_absent = !self.is_partial && !stack.iter().any(|it| it.is(&framework));
        let message = format!("links the libraries of {framework}, which is missing");
        let fix = format!("`{}`", self.tool.add(framework.as_str()));
        is_absent.then(|| Finding::new(Code::MissingLibrary, Severity::Error, message, fix))
    }

    fn other_cuda(
        &self,
        build: &Build<'_>,
        binaries: &Binaries,
        stack: &[Build<'_>],
    ) -> Option<Finding> {
        let framework = self.cuda_of_framework(build, binaries).and_then(|(framework, majors)| {
            Some((stack.iter().find(|it| it.is(&framework) && it.backend.is_some())?, majors))
        });
        let (other, majors) = match framework {
            Some((framework, majors)) if framework.has_cuda_among(&majors) => return None,
            Some(mismatch) => mismatch,
            // A stack without any CUDA leaves it to the host.
            None => {
                let major = linked_major(binaries).filter(|it| build.cuda_major() != Some(*it))?;
                let mut tied = stack
                    .iter()
                    .filter(|it| it.project != build.project && self.tied_major(it).is_some());
                let first = tied.clone().next()?;
                (tied.all(|it| it.cuda_major() != Some(major)).then_some(first)?, vec![major])
            }
        };
        let (own, its) = (either(&majors), other.backend.as_ref()?.label());
        let lead = match binaries.linkage {
            Some(Linkage::PerRelease) => format!("has libraries only for CUDA {own}"),
            _ => format!("links the libraries of CUDA {own}"),
        };
        let message = format!("{lead}, and {} is built for {its}", other.package);
        let fix = format!(
            "take a {its} build of {}, or a CUDA {own} build of {}",
            build.project, other.project
        );
        // On a machine that gpuenv did not set up, a system toolkit may supply them.
        let severity = if self.tool == Tool::Gpuenv { Severity::Error } else { Severity::Warning };
        Some(Finding::new(Code::MissingLibrary, severity, message, fix).about(&other.package.name))
    }
}

fn linked_major(binaries: &Binaries) -> Option<u64> {
    Some(binaries.cuda.as_ref()?.major()).filter(|_| binaries.linkage == Some(Linkage::Dynamic))
}

fn either(versions: &[impl std::fmt::Display]) -> String {
    listed(versions).replace(" and ", " or ")
}
