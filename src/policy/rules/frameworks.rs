//! Whether each framework's build uses the target's accelerator.

use super::build::Build;
use super::{Addition, Need, Rules, name_in};
use crate::diagnostic::{Code, Finding, Severity};
use crate::model::{Accelerator, Package, ProjectName, dependency_name};
use crate::policy::Tool;
use crate::policy::backend::Backend;
use crate::policy::format::{AdditionRule, Framework};

/// A framework or kernel compiler in a stack.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Component {
    /// `framework` or `kernel compiler`.
    pub role: &'static str,
    pub name: String,
    pub version: String,
    /// `CUDA 12.8`, `ROCm 6.4`, `XPU` or `CPU`.
    pub backend: Option<String>,
}

impl Rules {
    /// The stack as the rules understand it.
    pub fn summary(&self, packages: &[Package]) -> Vec<Component> {
        let component = |build: &Build<'_>| {
            let compiler = || build.compiler().map(|_| "kernel compiler");
            Some(Component {
                role: build.framework().map(|_| "framework").or_else(compiler)?,
                name: build.package.name.clone(),
                version: build.package.version.clone(),
                backend: build.backend.as_ref().map(Backend::label),
            })
        };
        self.read_all(packages).iter().filter_map(component).collect()
    }

    /// The framework that a compiled companion or kernel compiler should share an ecosystem with.
    pub fn framework_of(&self, project: &ProjectName) -> Option<ProjectName> {
        let facts = self.facts().of(project.as_str())?;
        facts.companion_of.clone().or_else(|| Some(facts.compiler.as_ref()?.framework.clone()))
    }

    pub fn is_framework(&self, project: &ProjectName) -> bool {
        self.facts().of(project.as_str()).is_some_and(|facts| facts.framework.is_some())
    }

    /// Whether the policies name this project as a framework or a kernel compiler.
    pub fn is_core(&self, project: &ProjectName) -> bool {
        let facts = self.facts().of(project.as_str());
        facts.is_some_and(|facts| facts.framework.is_some() || facts.compiler.is_some())
    }

    /// Whether to take this build only if no other will do, as a CUDA build on a CPU target.
    /// Needs no metadata.
    pub fn is_last_resort(&self, package: &Package) -> bool {
        let build = self.read(package);
        let Some(backend) = &build.backend else { return self.unusable_bindings(&build).is_some() };
        if backend.is_gpu() {
            return backend.accelerator != self.target.accelerator;
        }
        let own = build.framework();
        let framework =
            own.or_else(|| self.facts().of(build.companion_of()?.as_str())?.framework.as_ref());
        framework.is_some_and(|framework| self.has_gpu_builds(framework))
    }

    fn has_gpu_builds(&self, framework: &Framework) -> bool {
        framework.accelerators.contains(&self.target.accelerator)
            && framework.platforms.allows(&self.target.platform)
    }

    pub(super) fn wrong_accelerator(&self, build: &Build<'_>) -> Option<Finding> {
        let framework = build.framework().filter(|framework| self.has_gpu_builds(framework))?;
        let backend = build.backend.as_ref()?;
        if backend.accelerator == self.target.accelerator {
            return None;
        }
        let wanted = Backend::plain(self.target.accelerator).label();
        let kind = Backend { version: None, ..backend.clone() }.label();
        let message =
            format!("is built for {kind}, and cannot use the {wanted} GPU of {}", self.place);
        let (severity, mut fix) = match (&framework.gpu_project, &framework.index) {
            (Some(other), _) => {
                let (remove, add) =
                    (self.tool.remove(build.package), self.tool.add(other.as_str()));
                (Severity::Warning, format!("to run it on the GPU: `{remove} && {add}`"))
            }
            (None, Some(index)) if !build.package.is_conda() || wanted != "CUDA" => {
                (Severity::Error, format!("take its {wanted} build {}", self.at_index(index)))
            }
            (None, _) => (Severity::Error, format!("take a {wanted} build of {}", build.project)),
        };
        if self.tool == Tool::Gpuenv && severity == Severity::Error {
            fix.push_str("; or set `accelerator = \"cpu\"` on the target");
        }
        Some(Finding::new(Code::CpuBuildOnGpu, severity, message, fix))
    }

    pub(super) fn accelerator_findings(&self, stack: &[Build<'_>]) -> Vec<Finding> {
        let mut findings = Vec::new();
        for build in stack {
            let fault = self
                .wrong_accelerator(build)
                .or_else(|| self.lacks_plugin(build, stack))
                .or_else(|| self.cpu_variant(build, stack));
            findings.extend(fault.map(|fault| name_in(excused(fault, stack), build.package)));
        }
        findings
    }

    pub(super) fn gpu_additions(&self, build: &Build<'_>) -> Vec<Addition> {
        let addition = |rule: &AdditionRule| Addition {
            choices: choices(rule, build).into_iter().map(Need::Python).collect(),
            optional: true,
            reason: rule.reason.clone(),
        };
        let rules = self.addition_rules(build).filter(|_| !self.is_waived(Code::CpuBuildOnGpu));
        rules.map(addition).collect()
    }

    /// A helper's variables would also steer the framework that uses the GPU.
    pub(super) fn addition_variables(
        &self,
        stack: &[Build<'_>],
        site_packages: &str,
    ) -> Vec<(String, String)> {
        let folder = format!("${{CONDA_PREFIX}}/{site_packages}");
        let mut variables = Vec::new();
        for build in stack.iter().filter(|it| !is_helper(it, stack)) {
            let met = self.addition_rules(build).filter(|rule| has_choice(rule, build, stack));
            variables
                .extend(met.flat_map(|rule| &rule.variables).map(|(name, value)| {
                    (name.clone(), value.replace("{site-packages}", &folder))
                }));
        }
        variables
    }

    /// The projects of which a framework's build needs one, at its own version, to use the GPU.
    pub fn plugins(&self, package: &Package) -> Vec<ProjectName> {
        let build = self.read(package);
        let rules = self
            .addition_rules(&build)
            .filter(|rule| rule.essential && !self.is_waived(Code::CpuBuildOnGpu));
        let choices = rules.flat_map(|rule| choices(rule, &build));
        choices.filter_map(|choice| dependency_name(&choice).parse().ok()).collect()
    }

    fn addition_rules<'a>(
        &'a self,
        build: &'a Build<'_>,
    ) -> impl Iterator<Item = &'a AdditionRule> {
        // A conda build declares all that it needs, and so does a wheel with a backend of its own.
        let is_plain_wheel =
            || !build.package.is_conda() && Backend::in_tag(&build.local()).is_none();
        build.facts.into_iter().flat_map(|facts| &facts.additions).filter(move |rule| {
            self.target.accelerator != Accelerator::Cpu
                && rule.accelerators.allows(&self.target.accelerator)
                && rule.platforms.allows(&self.target.platform)
                && build.release_in(&rule.versions)
                && is_plain_wheel()
        })
    }

    fn lacks_plugin(&self, build: &Build<'_>, stack: &[Build<'_>]) -> Option<Finding> {
        let rule = self.addition_rules(build).find(|rule| rule.essential)?;
        if has_choice(rule, build, stack) {
            return None;
        }
        let choices = choices(rule, build);
        let is_usable = |choice: &&String| {
            let cuda =
                Backend::in_name(dependency_name(choice)).and_then(|backend| backend.version);
            cuda.zip(self.driver_cuda()).is_none_or(|(built, usable)| built <= usable)
        };
        let choice = choices.iter().find(is_usable).or(choices.last())?;
        let message = format!("cannot use the GPU of {}: {}", self.place, rule.reason);
        let fix = format!("`{}`", self.tool.add(choice));
        Some(Finding::new(Code::CpuBuildOnGpu, Severity::Warning, message, fix))
    }
}

/// Beside a framework that does use the GPU, a package that stays on the CPU is usually a helper.
pub(super) fn excused(mut fault: Finding, stack: &[Build<'_>]) -> Finding {
    let is_gpu_used = || stack.iter().any(|build| build.framework().is_some() && build.uses_gpu());
    if fault.code == Code::CpuBuildOnGpu && !fault.is_error() && is_gpu_used() {
        fault.severity = Severity::Note;
    }
    fault
}

/// Whether it is a framework beside another that uses the GPU, as TensorFlow is for its data sets.
pub(super) fn is_helper(build: &Build<'_>, stack: &[Build<'_>]) -> bool {
    let is_rival = |it: &Build<'_>| {
        it.project != build.project
            && it.uses_gpu()
            && (it.framework().is_some() || it.companion_of().is_some_and(|it| !build.is(it)))
    };
    build.framework().is_some() && stack.iter().any(is_rival)
}

fn has_choice(rule: &AdditionRule, build: &Build<'_>, stack: &[Build<'_>]) -> bool {
    let is_there = |choice: &String| stack.iter().any(|it| it.project == dependency_name(choice));
    choices(rule, build).iter().any(is_there)
}

fn choices(rule: &AdditionRule, build: &Build<'_>) -> Vec<String> {
    let local = build.local();
    rule.choices.iter().filter_map(|choice| choice.fill(build.version.as_ref()?, &local)).collect()
}
