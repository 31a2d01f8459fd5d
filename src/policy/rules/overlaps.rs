//! Packages that must not share an environment: two CUDA majors, or two owners of one path.

use std::collections::BTreeMap;

use super::build::Build;
use super::{Bound, Rules, Subject};
use crate::diagnostic::{Code, Finding, Severity};
use crate::model::{Accelerator, Package};
use crate::policy::Tool;
use crate::policy::facts::OverlapGroup;
use crate::policy::text::listed;

impl OverlapGroup {
    fn code(&self) -> Code {
        self.rule.code.unwrap_or(Code::FileClobber)
    }

    fn rank(&self, build: &Build<'_>) -> Option<usize> {
        self.members.iter().position(|(project, versions)| {
            project.as_str() == build.project && build.release_in(versions)
        })
    }

    /// Its members in the stack, the one to keep first, if they overwrite each other.
    fn clash<'s, 'a>(&self, stack: &'s [Build<'a>]) -> Option<Vec<&'s Build<'a>>> {
        let ranked: BTreeMap<_, _> =
            stack.iter().filter_map(|it| Some((self.rank(it)?, it))).collect();
        // Among conda packages such names are metapackages of one another.
        let has_wheel = ranked.values().any(|build| !build.package.is_conda());
        (ranked.len() > 1 && has_wheel).then(|| ranked.into_values().collect())
    }
}

impl Rules {
    /// The CUDA majors of which this build ties its environment to one, the newest first.
    pub fn cuda_majors(&self, package: &Package) -> Vec<u64> {
        let build = self.read(package);
        let stated = self.tied_major(&build).filter(|_| !self.is_waived(Code::MixedRuntime));
        stated.map_or_else(|| self.measured_majors(&build), |major| vec![major])
    }

    fn groups(&self) -> impl Iterator<Item = &OverlapGroup> {
        self.facts().overlaps.iter().filter(|it| it.rule.platforms.allows(&self.target.platform))
    }

    /// Where CUDA is never started, only libraries that overwrite each other can do harm.
    pub(super) fn tied_major(&self, build: &Build<'_>) -> Option<u64> {
        let major = build.cuda_major()?;
        let collides =
            |it: &OverlapGroup| it.code() == Code::MixedRuntime && it.rank(build).is_some();
        (self.target.accelerator == Accelerator::Cuda || self.groups().any(collides))
            .then_some(major)
    }

    pub(super) fn mixed_runtime(&self, stack: &[Build<'_>]) -> Option<Finding> {
        let tied: Vec<_> = stack.iter().filter_map(|it| Some((self.tied_major(it)?, it))).collect();
        let &(kept, first) = tied.first()?;
        let strays: Vec<_> = tied.iter().filter(|(major, _)| *major != kept).collect();
        let &&(other, stray) = strays.first()?;
        let names = |major| {
            let all: Vec<_> =
                tied.iter().filter(|it| it.0 == major).map(|it| &it.1.package.name).collect();
            match all.as_slice() {
                [first, _, _, _, ..] => format!("{first} and {} more", all.len() - 1),
                few => listed(few),
            }
        };
        let mut message =
            format!("CUDA {kept} ({}) is mixed with CUDA {other} ({})", names(kept), names(other));
        let mut groups = self.groups().filter(|group| group.code() == Code::MixedRuntime);
        let clash = groups.find_map(|group| Some((group, group.clash(stack)?)));
        let mut commands = vec![self.tool.remove(stray.package)];
        if let Some((group, builds)) = &clash {
            let writers = listed(builds.iter().map(|build| build.package));
            message.push_str(&format!("; {writers} overwrite each other's {}", group.rule.path));
            let (keep, drop): (Vec<&&Build<'_>>, _) =
                builds.iter().partition(|it| it.cuda_major() == Some(kept));
            commands = drop.iter().map(|build| self.tool.remove(build.package)).collect();
            commands.extend(keep.iter().map(|build| self.tool.reinstall(build.package)));
        }
        // Libraries of two majors have different names, so a stray one alone may never be loaded.
        // A row may be the build of its release for another CUDA, from its makers' own index.
        let is_guess = stray.is_assumed || self.is_partial && first.is_assumed;
        let is_fatal = clash.is_some() || (stray.framework().is_some() && !is_guess);
        let fix = match self.tool {
            Tool::Gpuenv => "`gpuenv update` solves for one CUDA major".to_owned(),
            _ => format!(
                "keep CUDA {kept}, and remove the rest or take their CUDA {kept} builds: `{}`",
                commands.join(" && ")
            ),
        };
        let severity = if is_fatal { Severity::Error } else { Severity::Warning };
        let finding = Finding::new(Code::MixedRuntime, severity, message, fix);
        let involved = tied.first().into_iter().chain(strays);
        Some(involved.fold(finding, |finding, (_, build)| finding.about(&build.package.name)))
    }

    pub(super) fn overlap_bounds(&self, build: &Build<'_>) -> Vec<Bound> {
        let mut bounds = Vec::new();
        let groups = self.groups().filter(|it| it.rule.same_version && it.rank(build).is_some());
        for group in groups.filter(|_| !build.package.is_conda()) {
            let Ok(same) = format!("=={}", build.package.version).parse() else { continue };
            let others =
                group.members.iter().filter(|(project, _)| project.as_str() != build.project);
            bounds.extend(others.map(|(project, _)| Bound {
                on: Subject::Project(project.clone(), Clone::clone(&same)),
                reason: format!("(both write {})", group.rule.path),
                soft: true,
            }));
        }
        bounds
    }

    pub(super) fn overlap_findings(&self, stack: &[Build<'_>]) -> Vec<Finding> {
        let groups = self.groups().filter(|group| group.code() != Code::MixedRuntime);
        let clashes = groups.filter_map(|group| {
            let cause = format!("overwrite each other's files in {}", group.rule.path);
            self.keep_one(group.code(), &group.clash(stack)?, &cause)
        });
        let mut providers: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for build in stack.iter().filter(|build| build.package.project.is_some()) {
            providers.entry(build.project).or_default().push(build);
        }
        providers
            .retain(|_, builds| builds.len() > 1 && builds.iter().any(|it| !it.package.is_conda()));
        let duplicates = providers.into_iter().filter_map(|(project, mut builds)| {
            builds.sort_by_key(|build| build.package.ecosystem);
            let cause = format!("are both installed as {project}, so its files are a mix");
            self.keep_one(Code::DuplicateProvider, &builds, &cause)
        });
        clashes.chain(duplicates).collect()
    }

    fn keep_one(&self, code: Code, builds: &[&Build<'_>], cause: &str) -> Option<Finding> {
        let (kept, rest) = builds.split_first()?;
        let mut commands: Vec<_> =
            rest.iter().map(|build| self.tool.remove(build.package)).collect();
        if self.tool != Tool::Gpuenv {
            commands.push(self.tool.reinstall(kept.package));
        }
        let mut fix = format!("keep only {}: `{}`", kept.package.name, commands.join(" && "));
        if let (Tool::Gpuenv, Some(other)) = (self.tool, rest.first()) {
            fix.push_str(&format!(" (`gpuenv why {}` shows what needs it)", other.package.name));
        }
        let describe = |build: &&Build<'_>| match code {
            Code::DuplicateProvider => format!("{} ({})", build.package, build.package.ecosystem),
            _ => build.package.to_string(),
        };
        let message = format!("{} {cause}", listed(builds.iter().map(describe)));
        let finding = Finding::new(code, Severity::Warning, message, fix);
        Some(builds.iter().fold(finding, |finding, build| finding.about(&build.package.name)))
    }
}
