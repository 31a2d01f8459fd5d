//! Advisories that concern one build alone.

use super::build::Build;
use super::frameworks::excused;
use super::{Rules, name_in};
use crate::diagnostic::{Finding, Severity};
use crate::model::{Package, Verdict, Version, release_of};
use crate::policy::advisory::{Action, Advisory};
use crate::policy::{ContentRule, Tool};

/// A measurement that shows whether an installed package has an advisory's defect.
pub struct Probe {
    pub advisory: String,
    /// Its name in `policies/probes/probes.toml`.
    pub probe: String,
    pub package: String,
    pub severity: Severity,
    pub summary: String,
    pub fix: String,
}

impl Rules {
    /// The content rules whose verdict on this build is neither recorded nor known by its hash.
    pub fn undecided(&self, package: &Package) -> Vec<ContentRule> {
        let build = self.read(package);
        let open = self.covering(&build).filter(|advisory| advisory.verdict(package).is_none());
        open.filter_map(ContentRule::of).collect()
    }

    /// The blocking advisory that covers this build's release and is decided build by build, and
    /// whether a build from the other ecosystem may stand in. Needs no metadata.
    pub fn replaceable(&self, package: &Package) -> Option<(String, bool)> {
        // A native package's other builds have its name and version, and need no stand-in.
        package.project.as_ref()?;
        let build = self.read(package);
        let version = build.version.as_ref()?;
        let advisory = build.advisories().find(|advisory| {
            advisory.action == Action::Block
                && !advisory.is_about_pairs()
                && [version, &release_of(version)].iter().any(|it| advisory.versions.contains(it))
                && (advisory.cross_ecosystem
                    || advisory.ecosystem.is_none_or(|it| it == package.ecosystem))
                && self.fits_target(advisory)
                && self.is_in_force(advisory)
        })?;
        Some((advisory.id.clone(), advisory.cross_ecosystem))
    }

    /// The ids of the `avoid` advisories that affect this build.
    pub fn avoided(&self, package: &Package) -> Vec<String> {
        let build = self.read(package);
        self.affecting(&build, Action::Avoid).map(|advisory| advisory.id.clone()).collect()
    }

    /// The ids of the advisories on single builds of this package's project, apart from malware.
    pub fn defects_of(&self, package: &Package) -> Vec<String> {
        let is_defect =
            |it: &&Advisory| !it.is_about_pairs() && it.kind.as_deref() != Some("malware");
        self.read(package).advisories().filter(is_defect).map(|it| it.id.clone()).collect()
    }

    /// Every advisory with a probe whose project is here, at whatever version.
    pub fn probes(&self, packages: &[Package]) -> Vec<Probe> {
        let mut probes = Vec::new();
        for build in &self.read_all(packages) {
            for advisory in build.advisories().filter(|advisory| self.fits_target(advisory)) {
                probes.extend(advisory.probe.iter().map(|probe| Probe {
                    advisory: advisory.id.clone(),
                    probe: probe.clone(),
                    package: build.package.name.clone(),
                    severity: advisory.action.severity(),
                    summary: advisory.summary.clone(),
                    fix: self.advice(build, advisory),
                }));
            }
        }
        probes
    }

    /// The blocking advisories on what a source package is built with.
    pub fn build_findings(&self, package: &Package) -> Vec<Finding> {
        let blocked = |needed: &Package| {
            let build = self.read(needed);
            let advisory = self.affecting(&build, Action::Block).next()?;
            let lead = format!("is built with {needed}, which is blocked by");
            let fix = format!(
                "run `gpuenv update {}`; if that keeps {needed}, exclude it with `requires` under [build.{0}]",
                package.name
            );
            Some(name_in(advisory_finding(advisory, &lead, fix), package))
        };
        package.build_packages().unwrap_or_default().iter().filter_map(blocked).collect()
    }

    pub(super) fn block(&self, build: &Build<'_>) -> Option<Finding> {
        let advisory = self.affecting(build, Action::Block).next()?;
        Some(advisory_finding(advisory, "is blocked by", self.advice(build, advisory)))
    }

    pub(super) fn advisory_findings(&self, stack: &[Build<'_>]) -> Vec<Finding> {
        let mut findings = Vec::new();
        for build in stack {
            let package = build.package;
            for advisory in self.covering(build).filter(|advisory| !advisory.is_about_pairs()) {
                let fault = |verb| advisory_finding(advisory, verb, self.advice(build, advisory));
                let fault = match advisory.verdict(package).or(advisory.verdict_by_name(package)) {
                    Some(Verdict::Unaffected) => continue,
                    Some(Verdict::Affected) => fault("is affected by"),
                    None => self.doubtful(fault("may be affected by")),
                };
                findings.push(name_in(excused(fault, stack), package));
            }
        }
        findings
    }

    /// The advisories whose conditions the build and the target meet, waived or not.
    pub(super) fn covering<'a>(
        &'a self,
        build: &'a Build<'_>,
    ) -> impl Iterator<Item = &'a Advisory> {
        build.advisories().filter(move |advisory| {
            let is_within = |version| advisory.versions.contains(version);
            (advisory.versions.is_empty() || build.version.as_ref().is_some_and(is_within))
                && self.fits_target(advisory)
                && fits_package(advisory, build.package)
        })
    }

    pub(super) fn is_in_force(&self, advisory: &Advisory) -> bool {
        !self.policy.waivers.cover(advisory.code(), Some(&advisory.id))
    }

    fn affecting<'a>(
        &'a self,
        build: &'a Build<'_>,
        action: Action,
    ) -> impl Iterator<Item = &'a Advisory> {
        self.covering(build).filter(move |advisory| {
            advisory.action == action
                && !advisory.is_about_pairs()
                && advisory.verdict(build.package) == Some(Verdict::Affected)
                && self.is_in_force(advisory)
        })
    }

    fn fits_target(&self, advisory: &Advisory) -> bool {
        let target = &self.target;
        let has_glibc = |least| target.glibc.as_ref().is_some_and(|glibc| glibc >= least);
        advisory.accelerators.allows(&target.accelerator)
            && advisory.platforms.allows(&target.platform)
            && advisory.min_glibc.as_ref().is_none_or(has_glibc)
    }

    fn doubtful(&self, mut fault: Finding) -> Finding {
        let command = match self.tool {
            Tool::Gpuenv => "gpuenv check` without `--offline",
            _ => "gpuenv doctor --prefix DIR",
        };
        fault.fix = format!("only its files can tell: run `{command}`. If affected, {}", fault.fix);
        fault.severity = fault.severity.max(Severity::Warning);
        fault
    }

    pub(super) fn advice(&self, build: &Build<'_>, advisory: &Advisory) -> String {
        let mut ways = Vec::new();
        if advisory.is_decided_by_build() {
            ways.push(self.fixed_build(build, advisory));
        }
        if let Some(version) = self.sound_release(build, advisory) {
            ways.push(format!("`{}`", self.move_to(build, &format!(">={version}"))));
        }
        let mut advice = match (ways.join("; or "), &advisory.fix) {
            (ways, None) if ways.is_empty() => format!("take another release of {}", build.project),
            (ways, None) => ways,
            (ways, Some(fix)) if ways.is_empty() => fix.clone(),
            (ways, Some(fix)) => format!("{ways}; {fix}"),
        };
        let is_malware = advisory.kind.as_deref() == Some("malware");
        if self.tool == Tool::Gpuenv && advisory.action == Action::Block && !is_malware {
            let id = &advisory.id;
            advice.push_str(&format!(". To accept it, add [[policy.allow]] with id = \"{id}\""));
        }
        advice
    }

    /// The command that moves a package. Frameworks pin the wheels of CUDA libraries exactly.
    pub(super) fn move_to(&self, build: &Build<'_>, specifiers: &str) -> String {
        let package = build.package;
        let is_pinned = !package.is_conda() && build.has_family() && build.cuda_major().is_some();
        if self.tool == Tool::Gpuenv && is_pinned && build.framework().is_none() {
            return format!("gpuenv add --override \"{}{specifiers}\"", package.name);
        }
        self.tool.require(package, specifiers)
    }

    fn fixed_build(&self, build: &Build<'_>, advisory: &Advisory) -> String {
        let package = build.package;
        if self.tool == Tool::Gpuenv {
            return "`gpuenv lock` takes a fixed build of this release if a source has one"
                .to_owned();
        }
        let command = match &build.version {
            Some(version) if package.is_conda() && advisory.cross_ecosystem => {
                let wheel = format!("{}=={}", advisory.project, version.only_release());
                format!("{} && {}", self.tool.remove(package), self.tool.add(&wheel))
            }
            _ => self.tool.reinstall(package),
        };
        format!("take a fixed build of this release: `{command}`")
    }

    /// The first release past this advisory and all others of its weight, so that the advice of
    /// several agrees and none leads into the next defect.
    fn sound_release<'a>(&self, build: &Build<'a>, advisory: &'a Advisory) -> Option<&'a Version> {
        let mut version = advisory.fixed_in.as_ref()?;
        let counts = |other: &&Advisory| {
            (other.action != Action::Note || advisory.action == Action::Note)
                && self.fits_target(other)
                && fits_package(other, build.package)
                && self.is_in_force(other)
        };
        while let Some(later) = build.advisories().filter(counts).find_map(|other| {
            other
                .fixed_in
                .as_ref()
                .filter(|fixed| *fixed > version && other.versions.contains(version))
        }) {
            version = later;
        }
        Some(version)
    }
}

fn fits_package(advisory: &Advisory, package: &Package) -> bool {
    let built = package.timestamp.map(|time| jiff::tz::Offset::UTC.to_datetime(time).date());
    advisory.ecosystem.is_none_or(|only| only == package.ecosystem)
        && advisory.sources.allows(&package.source)
        && advisory.build.as_ref().is_none_or(|glob| glob.matches(&package.build))
        && advisory.built_before.as_ref().is_none_or(|day| built.is_some_and(|built| built < day.0))
}

/// `lead` is what stands before the word "advisory".
pub(super) fn advisory_finding(advisory: &Advisory, lead: &str, fix: String) -> Finding {
    let mut message = format!("{lead} advisory {}: {}", advisory.id, advisory.summary);
    message.extend(advisory.fixed_in.iter().map(|version| format!(" Fixed in {version}.")));
    message.extend(advisory.url.iter().map(|url| format!(" See {url}")));
    let finding = Finding::new(advisory.code(), advisory.action.severity(), message, fix);
    Finding { advisory: Some(advisory.id.clone()), ..finding }
}

/// The advisory as the reason of a bound.
pub(super) fn as_reason(advisory: &Advisory) -> String {
    format!("(advisory {}: {})", advisory.id, advisory.summary.trim_end_matches('.'))
}
