//! A package as the rules see it: its facts, its version and the backend that it was built for.

use std::borrow::Cow;
use std::cmp::Reverse;

use super::Rules;
use crate::model::{
    Accelerator, Dotted, Ecosystem, Package, ProjectName, Version, VersionSpecifiers,
    dependency_name, split_dependency,
};
use crate::native::facts::FACTS;
use crate::policy::advisory::Advisory;
use crate::policy::backend::Backend;
use crate::policy::facts::NameFacts;
use crate::policy::format::{Compiler, DefaultBuild, Framework, Role};
use crate::policy::text::{leading_version, normalised, within_one_major};

pub struct Build<'a> {
    pub package: &'a Package,
    /// Its Python project, or else its name.
    pub project: &'a str,
    pub facts: Option<&'a NameFacts>,
    /// What else the policies may call it: its family (`nccl` for `nvidia-nccl-cu12`), and its conda
    /// name (`pytorch`).
    aliases: [Option<Cow<'a, str>>; 2],
    alias_facts: [Option<&'a NameFacts>; 2],
    pub version: Option<Version>,
    pub backend: Option<Backend>,
    /// Whether the backend comes from the tables, and not from the package.
    pub is_assumed: bool,
}

impl<'a> Build<'a> {
    pub fn is(&self, project: &ProjectName) -> bool {
        self.project == project.as_str()
            || self.aliases.iter().flatten().any(|it| it == project.as_str())
    }

    pub fn all_facts(&self) -> impl Iterator<Item = &'a NameFacts> + use<'a> {
        self.facts.into_iter().chain(self.alias_facts.into_iter().flatten())
    }

    pub fn advisories(&self) -> impl Iterator<Item = &'a Advisory> + use<'a> {
        self.all_facts().flat_map(|facts| &facts.advisories)
    }

    pub fn framework(&self) -> Option<&'a Framework> {
        self.facts?.framework.as_ref()
    }

    /// Whether it is a framework that extensions link.
    pub fn is_linked_framework(&self) -> bool {
        FACTS.frameworks.iter().any(|it| self.is(&it.project))
    }

    pub fn companion_of(&self) -> Option<&'a ProjectName> {
        self.facts?.companion_of.as_ref()
    }

    pub fn compiler(&self) -> Option<&'a Compiler> {
        self.all_facts().find_map(|facts| facts.compiler.as_ref())
    }

    /// Whether its release is within `versions`. A nightly counts as the release that it leads to.
    pub fn release_in(&self, versions: &VersionSpecifiers) -> bool {
        self.version.as_ref().is_some_and(|version| versions.contains(&version.only_release()))
    }

    /// A nightly or a vendor's build is paired by date, which the tables do not know.
    pub fn is_prerelease(&self) -> bool {
        self.version.as_ref().is_none_or(Version::any_prerelease)
    }

    pub fn local(&self) -> String {
        local_version(self.package).unwrap_or_default().to_ascii_lowercase()
    }

    pub fn cuda_major(&self) -> Option<u64> {
        Some(self.backend.as_ref()?.cuda_version()?.major())
    }

    /// Whether it may be built for one of these CUDA majors.
    pub fn has_cuda_among(&self, majors: &[u64]) -> bool {
        self.backend.as_ref().is_none_or(|backend| backend.accelerator == Accelerator::Cuda)
            && self.cuda_major().is_none_or(|major| majors.contains(&major))
    }

    pub fn has_family(&self) -> bool {
        self.aliases[0].is_some()
    }

    pub fn is_marker(&self) -> bool {
        self.facts.is_some_and(|facts| facts.role == Some(Role::Marker))
    }

    pub fn uses_gpu(&self) -> bool {
        self.backend.as_ref().is_some_and(Backend::is_gpu)
    }
}

impl Rules {
    pub(super) fn read<'a>(&'a self, package: &'a Package) -> Build<'a> {
        let project = package.project.as_ref().map_or(package.name.as_str(), ProjectName::as_str);
        let family = self.family_of(&package.name, package.ecosystem).filter(|f| *f != project);
        let name =
            Some(normalised(&package.name)).filter(|it| it != project && Some(&**it) != family);
        let aliases = [family.map(Cow::Borrowed), name];
        let mut build = Build {
            package,
            project,
            facts: self.facts().of(project),
            alias_facts: aliases.each_ref().map(|alias| self.facts().of(alias.as_deref()?)),
            aliases,
            version: package.pep440(),
            backend: None,
            is_assumed: false,
        };
        build.backend = self.stated_backend(&build, &[]);
        if let Some(default) = self.default_backend(&build)
            && build.backend.as_ref().is_none_or(|stated| is_refined_by(stated, default))
        {
            build.is_assumed = build.backend.is_none();
            build.backend = Some(default.clone());
        }
        build
    }

    /// Frameworks first and then their companions, so that findings lead with what people ask for.
    pub(super) fn read_all<'a>(&'a self, packages: &'a [Package]) -> Vec<Build<'a>> {
        let mut stack: Vec<_> = packages.iter().map(|package| self.read(package)).collect();
        stack.sort_by_key(|build| (build.framework().is_none(), build.companion_of().is_none()));
        // A listing can hide where packages came from. If the framework is not the index's default
        // though its version reads so, neither are its companions.
        let is_disguised =
            |build: &Build<'_>| build.framework().is_some() && build.is_repackaged(self);
        if self.is_partial && stack.iter().any(is_disguised) {
            stack
                .iter_mut()
                .filter(|build| build.is_assumed)
                .for_each(|build| build.backend = None);
        }
        stack
    }

    /// Whether any fact or advisory is about this project, under any of its names.
    pub fn knows(&self, project: &ProjectName) -> bool {
        let is_named = |name: &str| self.facts().of(&normalised(name)).is_some();
        is_named(project.as_str())
            || crate::mapping::twins(project).iter().any(|twin| is_named(&twin.conda))
    }

    fn family_of(&self, name: &str, ecosystem: Ecosystem) -> Option<&str> {
        self.facts().of(name)?.member_of(ecosystem).map(ProjectName::as_str)
    }

    fn role(&self, name: &str) -> Option<Role> {
        self.facts().of(name)?.role
    }

    /// What the package itself reveals. The first statement counts, and later ones may refine it.
    pub(super) fn stated_backend(&self, build: &Build<'_>, optional: &[String]) -> Option<Backend> {
        let package = build.package;
        let role = self.role(&package.name);
        if matches!(role, Some(Role::Tool | Role::Bindings)) {
            return None;
        }
        // An index copies wheels that serve every backend into each backend's folder.
        let is_per_backend = build.framework().is_some() || build.companion_of().is_some();
        let folder = Some(&package.subdir).filter(|_| is_per_backend && !package.is_conda());
        let own_version = role.and_then(|_| leading_version(&package.version));
        let needed = package.depends.iter().chain(&package.requires).chain(optional);
        let statements = [
            package.built_for.as_ref().and_then(|text| text.parse().ok()),
            local_version(package).and_then(Backend::in_tag),
            folder.and_then(|folder| Backend::in_tag(folder)),
            Backend::in_name(&package.name),
            own_version.as_ref().and_then(Backend::cuda),
            Backend::in_tag(&package.build),
        ];
        let required = needed.filter_map(|dependency| self.required_cuda(dependency));
        let all = statements.into_iter().flatten().chain(required);
        all.reduce(|known, next| if is_refined_by(&known, &next) { next } else { known })
    }

    /// The CUDA that a dependency on the toolkit ties a package to.
    pub(super) fn required_cuda(&self, dependency: &str) -> Option<Backend> {
        let name = normalised(dependency_name(dependency));
        self.role(&name).filter(|role| matches!(role, Role::Toolkit | Role::Marker))?;
        within_one_major(&split_dependency(dependency).1)
            .as_ref()
            .and_then(Backend::cuda)
            .or_else(|| Backend::in_name(&name))
    }

    pub(super) fn default_backend<'a>(&'a self, build: &Build<'a>) -> Option<&'a Backend> {
        if build.package.is_conda() || local_version(build.package).is_some() {
            return None;
        }
        let row = self.default_builds(build).find(|row| build.release_in(&row.versions))?;
        Some(&row.backend)
    }

    pub(super) fn default_builds<'a>(
        &'a self,
        build: &Build<'a>,
    ) -> impl Iterator<Item = &'a DefaultBuild> + use<'a> {
        let tables = build.facts.into_iter().flat_map(|facts| &facts.defaults);
        tables
            .filter(|table| table.platforms.allows(&self.target.platform))
            .filter(|table| table.accelerators.allows(&self.target.accelerator))
            .flat_map(|table| &table.builds)
    }

    /// The versions of a project, under any of its names, that a build's own metadata asks for.
    pub(super) fn declared(
        &self,
        build: &Build<'_>,
        project: &ProjectName,
    ) -> Option<VersionSpecifiers> {
        build.package.requires.iter().find_map(|requirement| {
            let (name, clauses) = split_dependency(requirement);
            let name = normalised(name);
            let is_named = name == project.as_str()
                || self.family_of(&name, Ecosystem::Pypi) == Some(project.as_str());
            (is_named && !clauses.is_empty()).then(|| clauses.parse().ok())?
        })
    }

    /// The value for `Package::built_for`, given also the requirements of the wheel's unused extras.
    pub fn built_for(&self, package: &Package, optional_requires: &[String]) -> Option<String> {
        let build = self.read(package);
        // TensorFlow and ONNX Runtime name their CUDA only in an extra.
        let extras_count = build.framework().is_some_and(|it| it.gpu_project.is_none())
            && self.target.accelerator == Accelerator::Cuda;
        let mut optional = if extras_count { optional_requires.to_vec() } else { Vec::new() };
        // Old jaxlibs have an extra for each major. The newest that the target runs counts.
        optional.sort_by_cached_key(|line| {
            let cuda = self.required_cuda(line);
            Reverse(cuda.map(|it| (self.runs(&it), it.cuda_version().map(Dotted::major))))
        });
        self.stated_backend(&build, &optional).map(|backend| backend.to_string())
    }
}

fn is_refined_by(known: &Backend, next: &Backend) -> bool {
    known.includes(next) && known.precision() < next.precision()
}

/// Some wheels have a local version only in their file's name.
fn local_version(package: &Package) -> Option<&str> {
    let in_filename = || package.filename.split('-').nth(1)?.split_once('+');
    let (_, local) = package.version.split_once('+').or_else(in_filename)?;
    Some(local)
}
