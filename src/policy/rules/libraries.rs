//! Shared libraries that a wheel opens or links by name, and neither holds nor declares.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use super::build::Build;
use super::frameworks::is_helper;
use super::pairs::conda_clauses;
use super::{Addition, Need, Rules, name_in};
use crate::diagnostic::{Code, Finding, Severity};
use crate::model::{Ecosystem, Package, VersionSpecifiers, dependency_name};
use crate::policy::Tool;
use crate::policy::backend::Backend;
use crate::policy::format::Library;
use crate::policy::text::{Ranged, compact, listed};
use crate::threads;

/// For each project and library that a solution lacked, the ecosystem to take the library from;
/// none once that has proved impossible.
#[derive(Default)]
pub struct Lacked(Mutex<BTreeMap<(String, String), Option<Ecosystem>>>);

/// A library, at the versions that one build can use.
struct Wanted<'a> {
    library: &'a Library,
    versions: VersionSpecifiers,
}

impl Wanted<'_> {
    fn key(&self, build: &Build<'_>) -> (String, String) {
        (build.project.to_owned(), self.library.name.clone())
    }

    fn providers(&self, ecosystem: Ecosystem) -> &[Ranged] {
        if ecosystem == Ecosystem::Conda { &self.library.conda } else { &self.library.pypi }
    }

    fn range(&self, provider: &Ranged) -> VersionSpecifiers {
        provider.versions.iter().chain(self.versions.iter()).cloned().collect()
    }

    /// The supplier must be installed whenever the build is.
    fn is_supplied(&self, build: &Build<'_>, stack: &[Build<'_>]) -> bool {
        stack.iter().any(|other| {
            let (groups, needed_in) = (&other.package.groups, &build.package.groups);
            let is_provider = |provider: &Ranged| {
                provider.name == other.package.name
                    && (other.version.is_none() || other.release_in(&self.range(provider)))
            };
            self.providers(other.package.ecosystem).iter().any(is_provider)
                && (groups.is_empty()
                    || !needed_in.is_empty() && needed_in.iter().all(|it| groups.contains(it)))
        })
    }

    /// With one provider there is no need to see a solution first.
    fn only_ecosystem(&self) -> Option<Ecosystem> {
        (self.library.conda.len() == 1 && self.library.pypi.is_empty()).then_some(Ecosystem::Conda)
    }

    /// That ecosystem's providers, then the other's.
    fn choices(&self, first: Ecosystem) -> Vec<Need> {
        let of = |ecosystem| {
            self.providers(ecosystem).iter().map(move |it| match (ecosystem, self.range(it)) {
                (Ecosystem::Pypi, range) => Need::Python(format!("{}{}", it.name, compact(&range))),
                (_, range) if range.is_empty() => Need::Conda(it.name.clone()),
                (_, range) => Need::Conda(format!("{} {}", it.name, conda_clauses(&range))),
            })
        };
        of(first).chain(of(first.other())).collect()
    }
}

impl Rules {
    /// Notes each library that a solution lacks. Returns whether that calls for another solve.
    pub fn want_libraries(&self, packages: &[Package]) -> bool {
        let stack = self.read_all(packages);
        let first = cuda_ecosystem(&stack);
        let mut has_learnt = false;
        let lacks = |build| self.unsupplied(build, &stack).into_iter().map(move |it| (build, it));
        for (build, wanted) in stack.iter().flat_map(lacks) {
            let is_asked_for = wanted.only_ecosystem().is_some() && !self.is_sampled(build.package);
            if !is_asked_for {
                threads::lock(&self.lacked.0).entry(wanted.key(build)).or_insert_with(|| {
                    has_learnt = true;
                    Some(first)
                });
            }
        }
        has_learnt
    }

    /// For when no solution has them. Returns whether any was still wanted.
    pub fn forgo_libraries(&self) -> bool {
        threads::lock(&self.lacked.0).values_mut().filter_map(Option::take).count() > 0
    }

    /// Fills in each package's `opens`, for the lock.
    pub fn record_libraries(&self, packages: &mut [Package]) {
        for package in packages {
            let wanted = self.wanted_by(&self.read(package));
            package.opens = wanted.iter().flat_map(|it| it.library.files.clone()).collect();
        }
    }

    /// The command that adds the conda packages with these files, if the tables know them all.
    /// Which CUDA library fits depends on the rest, so those have none.
    pub fn command_to_supply(&self, files: &[&str]) -> Option<String> {
        let package = |file: &&str| {
            let library = self.libraries().find(|it| it.files.iter().any(|it| it == file))?;
            Some(library.conda.first().filter(|_| library.pypi.is_empty())?.name.as_str())
        };
        let packages = Vec::from_iter(files.iter().map(package).collect::<Option<BTreeSet<_>>>()?);
        (self.tool == Tool::Gpuenv).then(|| format!("`gpuenv add --conda {}`", packages.join(" ")))
    }

    pub(super) fn library_additions(&self, build: &Build<'_>) -> Vec<Addition> {
        let addition = |wanted: Wanted<'_>| {
            let lacked = threads::lock(&self.lacked.0).get(&wanted.key(build)).copied();
            Some(Addition {
                choices: wanted.choices(lacked.unwrap_or(wanted.only_ecosystem())?),
                optional: true,
                reason: format!("(it loads {})", wanted.library.name),
            })
        };
        self.wanted_by(build).into_iter().filter_map(addition).collect()
    }

    pub(super) fn library_findings(&self, stack: &[Build<'_>]) -> Vec<Finding> {
        // Where gpuenv did not make the environment, the host is expected to supply them.
        if self.tool != Tool::Gpuenv {
            return Vec::new();
        }
        stack.iter().filter_map(|build| self.missing_libraries(build, stack)).collect()
    }

    fn missing_libraries(&self, build: &Build<'_>, stack: &[Build<'_>]) -> Option<Finding> {
        let missing = self.unsupplied(build, stack);
        missing.first()?;
        let names =
            missing.iter().map(|it| format!("{}{}", it.library.name, compact(&it.versions)));
        let message = format!(
            "loads {}, which no locked package has, so it depends on the host's",
            listed(names)
        );
        let (mut specs, mut lines) = (Vec::new(), Vec::new());
        let choices = Vec::from_iter(missing.iter().map(|it| it.choices(cuda_ecosystem(stack))));
        // Some libraries have a wheel for each CUDA major. The build or its first library tells which.
        let major = build.cuda_major().or_else(|| named_major(choices[0].first()?));
        let best = |choices: Vec<Need>| {
            choices.into_iter().min_by_key(|it| {
                major.is_some() && named_major(it).is_some_and(|it| Some(it) != major)
            })
        };
        for need in choices.into_iter().filter_map(best) {
            match need {
                Need::Conda(spec) => specs.push(format!("\"{spec}\"")),
                Need::Python(line) => lines.push(format!("\"{line}\"")),
            }
        }
        let commands = [("gpuenv add --conda", specs), ("gpuenv add", lines)]
            .into_iter()
            .filter(|(_, names)| !names.is_empty())
            .map(|(command, names)| format!("{command} {}", names.join(" ")));
        let fix = format!("`{}`", Vec::from_iter(commands).join(" && "));
        Some(name_in(
            Finding::new(Code::MissingLibrary, Severity::Warning, message, fix),
            build.package,
        ))
    }

    fn unsupplied(&self, build: &Build<'_>, stack: &[Build<'_>]) -> Vec<Wanted<'_>> {
        // A helper must not choose the stack's CUDA.
        if build.is_linked_framework() && is_helper(build, stack) {
            return Vec::new();
        }
        let mut wanted = self.wanted_by(build);
        wanted.retain(|it| !it.is_supplied(build, stack));
        wanted
    }

    /// In the order of the table, which is one in which they load.
    fn wanted_by(&self, build: &Build<'_>) -> Vec<Wanted<'_>> {
        let package = build.package;
        // Conda's metadata declares libraries.
        if package.is_conda() {
            return Vec::new();
        }
        let row = build.facts.into_iter().flat_map(|facts| &facts.opens).find(|row| {
            build.release_in(&row.versions)
                && row.file.as_ref().is_none_or(|glob| glob.matches(&package.filename))
        });
        let opened = row.map_or(&[][..], |row| &row.libraries);
        // A lock has the result already.
        let is_recorded = package.binaries.is_some() || !package.opens.is_empty();
        // A framework finds what it links by itself.
        let is_read = !is_recorded && !build.is_linked_framework();
        let measurement = is_read.then(|| self.lock_measurement(package)).flatten();
        if opened.is_empty() && measurement.is_none() && package.opens.is_empty()
            || self.is_waived(Code::MissingLibrary)
        {
            return Vec::new();
        }
        // An extension finds the CUDA libraries that its framework has loaded.
        let is_extension = measurement.as_ref().is_some_and(|it| it.needs().extends.is_some());
        let linked = measurement.as_ref().map_or(&package.opens[..], |it| it.links_outside());
        let wanted = |library: &'_ Library| {
            let is_linked = library.files.iter().any(|file| linked.contains(file))
                && (!is_extension || library.pypi.is_empty());
            let named = opened.iter().find(|it| it.name == library.name);
            named.map(|it| it.versions.clone()).or(is_linked.then(VersionSpecifiers::empty))
        };
        self.libraries()
            .filter_map(|library| Some(Wanted { library, versions: wanted(library)? }))
            .collect()
    }

    fn libraries(&self) -> impl Iterator<Item = &Library> {
        let tables = self.facts().libraries.iter().filter(|table| {
            table.accelerators.allows(&self.target.accelerator)
                && table.platforms.allows(&self.target.platform)
        });
        tables.flat_map(|table| &table.provided)
    }
}

fn named_major(need: &Need) -> Option<u64> {
    let Need::Python(line) = need else { return None };
    Some(Backend::in_name(dependency_name(line))?.cuda_version()?.major())
}

/// Where the stack's CUDA libraries come from, so that a process does not meet two copies of one.
fn cuda_ecosystem(stack: &[Build<'_>]) -> Ecosystem {
    let has_conda_cuda =
        stack.iter().any(|it| it.package.is_conda() && it.framework().is_some() && it.uses_gpu());
    if has_conda_cuda { Ecosystem::Conda } else { Ecosystem::Pypi }
}
