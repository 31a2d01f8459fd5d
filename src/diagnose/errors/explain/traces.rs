//! What a signature's `trace` adds to its finding.

use std::ops::Bound;

use super::{Case, contradictions};
use crate::diagnose::errors::Fitting;
use crate::diagnose::errors::signatures::Trace;
use crate::diagnostic::Finding;
use crate::model::Package;

impl Case<'_> {
    pub(super) fn trace(&self, finding: &mut Finding) {
        match self.error.signature.trace {
            Some(Trace::Symbol) => self.trace_symbol(finding),
            Some(Trace::CudaMajor) => self.trace_cuda(finding),
            Some(Trace::Gpu) => {
                finding.message.extend(self.rules.cuda_for_gpus().map(|it| format!("; {it}")));
            }
            Some(Trace::Conflict) => {
                let pair = self.error.value("demands").and_then(contradictions::in_pips_words);
                finding.message.extend(pair.map(|it| format!(": {it}")));
            }
            Some(Trace::Import) if self.error.lacks_whole_package() => self.trace_absence(finding),
            Some(Trace::Import) if self.error.is_within_one_package() => half_replaced(finding),
            _ if self.error.fitting.is_none() && self.error.is_refused_callback() => {
                finding.message = self.text(
                    "{module} calls `{defined}` of a subclass, a patch or a model's code that is written for another release, so this {module} is most likely too new",
                );
                finding.fix =
                    self.text("upgrade that code, or take the {module} that it was written for");
            }
            _ if self.error.has_guessed_owner() && self.error.fitting.is_none() => {
                finding.message.push_str("; only the name points at that project");
            }
            _ => self.trace_releases(finding),
        }
    }

    fn trace_releases(&self, finding: &mut Finding) {
        let Some((fitting, command)) = self.error.fitting.as_ref().zip(self.command()) else {
            return;
        };
        let Fitting { project, from, to, is_ahead } = fitting;
        let name = self.name(project);
        if let (true, Bound::Excluded(since)) = (is_ahead, to) {
            let change = match self.error.value("name") {
                Some(member) => format!("has had `{member}` since {since}"),
                None => format!("changed the arguments of {} in {since}", self.text("`{defined}`")),
            };
            finding.message = format!(
                "{name} {change}, and the code or saved model around it is for an older release"
            );
        } else {
            let holds = if self.error.value("surplus").is_some() { "fits" } else { "is in" };
            finding.message.push_str(&format!("; it {holds} {name}{}", fitting.range()));
        }
        let listed = self.listed(project).and_then(Package::pep440);
        let age = match (from, to, listed) {
            (None, ..) => "too new",
            (Some(_), Bound::Unbounded, _) => "too old",
            (Some(first), _, Some(listed)) if listed < *first => "too old",
            (.., Some(_)) => "too new",
            // An installer takes the latest release.
            (.., None) => "most likely too new",
        };
        finding.message.push_str(&format!(", so this {name} is {age}"));
        finding.fix = format!("{command}; or use code that is written for this {name}");
    }

    fn trace_absence(&self, finding: &mut Finding) {
        let is_listed = self.project("{module}").is_some_and(|it| self.listed(&it).is_some());
        if is_listed && !self.error.is_within_one_package() {
            finding.message = self.text(
                "{caller} finds no {module}, though it is listed: another Python ran the program, or the install lacks that module",
            );
            finding.fix = self.text(
                "start the program with this environment's `python -m`; else install {module} again",
            );
        }
    }

    fn trace_symbol(&self, finding: &mut Finding) {
        let symbol = self.error.value("symbol");
        let origin = symbol.and_then(|it| self.rules.symbol_origin(it));
        finding.message.extend(origin.map(|origin| format!("; {origin}")));
    }

    /// Where the framework is for another CUDA, names the packages that may be for the missing one.
    fn trace_cuda(&self, finding: &mut Finding) {
        let Some(major) = self.error.value("major").and_then(|it| it.parse().ok()) else {
            return;
        };
        let packages = &self.stack.packages;
        let Some((framework, backend)) = self.rules.framework_without_cuda(packages, major) else {
            return;
        };
        if finding.packages.is_empty() {
            let suspects = self.rules.may_need_cuda(packages, major);
            finding.packages = suspects.iter().map(|it| it.name.clone()).collect();
        }
        finding.packages.retain(|name| *name != framework.name);
        let culprit = match finding.packages.as_slice() {
            [] => "the package that loads it".to_owned(),
            names => names.join(" or "),
        };
        finding.message =
            format!("{culprit} is built for CUDA {major}, and {} for {backend}", framework.name);
        finding.fix = format!(
            "take a {backend} build of {culprit}, or a CUDA {major} build of {}",
            framework.name
        );
        finding.packages.push(framework.name.clone());
    }
}

fn half_replaced(finding: &mut Finding) {
    finding.packages.truncate(1);
    let Some(name) = finding.packages.first() else { return };
    finding.message = format!(
        "{name} lacks a part of itself: its folder holds files of two releases, or a file of the program hides it"
    );
    finding.fix = format!("remove {name} and its folder, and install it again");
}
