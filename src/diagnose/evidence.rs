//! What a report shows of a stack at work, which outranks what the rules infer from its versions.

use std::sync::Arc;

use super::{Stack, declared};
use crate::diagnostic::{Code, Finding, Severity};
use crate::model::{Dotted, Package, ProjectName};
use crate::native::facts::FACTS;
use crate::policy::Policy;

#[derive(Clone, Default)]
pub struct Evidence {
    /// The framework that found the GPU.
    pub on_gpu: Option<&'static str>,
    /// Whether that was with the stack's driver, and not another than a flag names.
    pub driver_worked: bool,
    /// Whether torch was imported.
    pub is_imported: bool,
    /// Whether torch said that CUDA is not available.
    pub misses_gpu: bool,
    /// Whether the log has results of training, sampling or serving.
    pub has_computed: bool,
    /// Whether the program was seen at work, or the text only mentions versions and shows no failure.
    pub may_run: bool,
    /// Whether the text has a tool's list or report, and not just single versions.
    pub has_list: bool,
    /// Whether the text has an error of any kind.
    pub has_failed: bool,
    /// The packages whose versions are from prose, which may speak of another environment.
    pub mentioned: Vec<String>,
    /// The same of its GPU.
    pub is_gpu_mentioned: bool,
    /// The system's CUDA compiler.
    pub nvcc: Option<Dotted>,
    pub library_path: Vec<String>,
}

impl Evidence {
    pub fn set_library_path(&mut self, value: &str) {
        let folders = value.split(':').filter(|it| it.starts_with('/'));
        self.library_path = folders.map(str::to_owned).collect();
    }
}

impl Stack {
    /// The findings of a report. Forgets a driver that the report shows not to be the one in use.
    pub fn judge_report(&mut self, policy: &Arc<Policy>) -> Vec<Finding> {
        let mut findings = self.inferred(policy);
        let is_refuted = |it: &&Finding| it.code == Code::DriverTooOld && self.is_about_running(it);
        if let Some(refuted) =
            findings.iter().find(is_refuted).filter(|_| self.evidence.driver_worked)
        {
            let note = Finding {
                severity: Severity::Note,
                message: format!(
                    "{}; but it found the GPU, so newer driver libraries are in use, such as cuda-compat's",
                    refuted.message
                ),
                fix: String::new(),
                ..refuted.clone()
            };
            self.driver = None;
            findings = self.inferred(policy);
            findings.push(note);
        }
        // A report may not list the plugin with which a framework found the GPU, and prose seldom does.
        findings.retain(|it| {
            let is_tagged =
                |row: &Package| it.packages.contains(&row.name) && row.version.ends_with("+cpu");
            let is_guessed = self.is_hearsay(it) && !self.packages.iter().any(is_tagged);
            it.code != Code::CpuBuildOnGpu || !self.is_about_running(it) && !is_guessed
        });
        findings.retain(|it| !(self.is_hearsay(it) && self.guesses_the_build(it)));
        for finding in findings.iter_mut().filter(|it| it.is_error()) {
            if self.runs_despite(finding, policy) {
                finding.severity = Severity::Warning;
            }
        }
        findings
    }

    fn inferred(&self, policy: &Arc<Policy>) -> Vec<Finding> {
        let rules = self.rules(policy, &self.target(policy));
        let Evidence { nvcc, library_path, is_imported, has_failed, .. } = &self.evidence;
        // An import that worked has found the right libraries.
        let folders = if *is_imported { &[][..] } else { library_path };
        let mut findings = rules.findings(&self.packages);
        for mut finding in rules.reported_findings(&self.packages, nvcc.as_ref(), folders) {
            // Most machines have some nvcc, and most programs never run it.
            if finding.code == Code::CompilerMismatch && !has_failed {
                finding.severity = Severity::Note;
            }
            findings.push(finding);
        }
        let unmet = declared::unmet(self, &rules, &findings);
        findings.extend(unmet);
        policy.unwaived(findings)
    }

    /// Whether its subject is the framework that found the GPU.
    fn is_about_running(&self, finding: &Finding) -> bool {
        let subject = self.packages.iter().find(|it| finding.packages.first() == Some(&it.name));
        self.evidence.on_gpu.zip(subject).is_some_and(|(framework, package)| {
            package.answers_to(framework) || package.name.starts_with(&format!("{framework}-cuda"))
        })
    }

    fn runs_despite(&self, finding: &Finding, policy: &Arc<Policy>) -> bool {
        let Evidence {
            on_gpu,
            is_imported,
            misses_gpu,
            driver_worked,
            has_computed,
            may_run,
            has_list,
            ..
        } = self.evidence;
        let has_gpu = self.driver.is_some() || !self.gpus.is_empty();
        let runs = on_gpu.is_some() || may_run || is_imported && !(misses_gpu && has_gpu);
        let is_companion = on_gpu.is_some() && !self.is_about_running(finding);
        match finding.code {
            _ if self.is_hearsay(finding) => true,
            _ if (on_gpu.is_some() || !has_list) && self.guesses_the_build(finding) => true,
            Code::CpuBuildOnGpu => is_imported || runs,
            Code::DriverTooOld | Code::GpuArchUnsupported if has_computed => true,
            Code::DriverTooOld | Code::GpuArchUnsupported if self.is_aside(finding, policy) => true,
            Code::DriverTooOld => is_companion && driver_worked,
            Code::GpuArchUnsupported => is_companion || self.serves_another_gpu(finding, policy),
            _ => runs && !self.rules(policy, &self.target(policy)).forbids(&self.packages, finding),
        }
    }

    /// Whether it rests on the guess that a bare version of torch is PyPI's wheel. Conda's builds for
    /// every CUDA give one, and people leave the tag out.
    fn guesses_the_build(&self, finding: &Finding) -> bool {
        let is_bare = |it: &Package| {
            it.name == "torch" && !it.version.contains('+') && it.built_for.is_none()
        };
        matches!(finding.code, Code::DriverTooOld | Code::GpuArchUnsupported | Code::CpuBuildOnGpu)
            && finding.packages.first().is_some_and(|it| it == "torch")
            && self.packages.iter().any(is_bare)
            && !self.packages.iter().any(|it| FACTS.vendor_projects.matches(&it.name))
    }

    /// Whether it is about a library that the listed framework does not use, and nothing has failed.
    /// Hosted notebooks install cuDF whatever their GPU.
    fn is_aside(&self, finding: &Finding, policy: &Arc<Policy>) -> bool {
        if self.evidence.has_failed {
            return false;
        }
        let rules = self.rules(policy, &self.target(policy));
        let subject = finding.packages.first().and_then(|name| name.parse::<ProjectName>().ok());
        let is_independent = |it: ProjectName| {
            !rules.is_core(&it)
                && rules.framework_of(&it).is_none()
                && !FACTS.vendor_projects.matches(it.as_str())
                && self.packages.iter().any(|row| row.project.as_ref() == Some(&it))
        };
        let mut projects = self.packages.iter().filter_map(|it| it.project.as_ref());
        subject.is_some_and(is_independent) && projects.any(|it| rules.is_framework(it))
    }

    fn is_hearsay(&self, finding: &Finding) -> bool {
        let is_of_gpu = matches!(finding.code, Code::GpuArchUnsupported | Code::CpuBuildOnGpu);
        is_of_gpu && self.evidence.is_gpu_mentioned
            || finding.packages.iter().any(|it| self.evidence.mentioned.contains(it))
    }

    /// A machine may have a card for its display that nothing computes on.
    fn serves_another_gpu(&self, finding: &Finding, policy: &Arc<Policy>) -> bool {
        let target = self.target(policy);
        let mut known = target.gpus.iter().filter(|gpu| gpu.arch.is_some());
        known.any(|gpu| {
            let alone = crate::model::Target { gpus: vec![gpu.clone()], ..target.clone() };
            let is_same = |it: &Finding| it.code == finding.code && it.packages == finding.packages;
            self.evidence.on_gpu.is_some()
                && !self.rules(policy, &alone).findings(&self.packages).iter().any(is_same)
        })
    }
}
