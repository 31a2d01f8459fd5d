//! Which measurement speaks for a build, and which builds are worth measuring.

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::Rules;
use super::build::Build;
use crate::model::{Binaries, Package, dependency_name};
use crate::native::Measurement;
use crate::native::facts::FACTS;
use crate::native::shipped::SHIPPED;
use crate::policy::format::Role;
use crate::policy::text::normalised;
use crate::threads;

/// Measurements made by this command. The key is not the hash, which some indexes do not publish.
#[derive(Default)]
pub struct Measurements(Mutex<FxHashMap<[String; 3], Arc<Measurement>>>);

impl Measurements {
    fn key(package: &Package) -> [String; 3] {
        [&package.source, &package.subdir, &package.filename].map(String::clone)
    }

    pub fn get(&self, package: &Package) -> Option<Arc<Measurement>> {
        let all = threads::lock(&self.0);
        (!all.is_empty()).then(|| all.get(&Self::key(package)).cloned())?
    }

    pub fn is_empty(&self) -> bool {
        threads::lock(&self.0).is_empty()
    }

    pub fn insert(&self, package: &Package, measurement: Measurement) {
        let mut all = threads::lock(&self.0);
        all.insert(Self::key(package), Arc::new(measurement));
    }
}

impl Rules {
    /// The builds of a solution that are worth reading a part of, and have no measurement yet.
    /// A framework is among them only once an extension is known to need its symbols.
    pub fn to_sample<'a>(&self, packages: &'a [Package]) -> Vec<&'a Package> {
        let wheels = packages.iter().filter(|package| self.is_worth_sampling(package));
        wheels.chain(self.unmeasured_frameworks(packages)).collect()
    }

    fn is_worth_sampling(&self, package: &Package) -> bool {
        if !self.is_native(package)
            || package.is_conda()
            || self.lock_measurement(package).is_some()
        {
            return false;
        }
        let build = self.read(package);
        let frameworks = || FACTS.frameworks.iter().map(|framework| &framework.project);
        // `torchvision 0.25.0+cu128` says all that its files would.
        let pins = |project| {
            self.declared(&build, project).is_some_and(|it| it.to_string().starts_with("=="))
        };
        let is_described =
            !build.local().is_empty() && build.backend.is_some() && frameworks().any(pins);
        let is_for_gpus = build.uses_gpu()
            || ["gpu", "cuda", "torch"].iter().any(|word| build.project.contains(word))
            || SHIPPED.has_project(build.project)
            || frameworks().any(|project| self.requires(&build, project.as_str()));
        is_for_gpus && !is_described && !build.is_linked_framework()
    }

    /// The builds of a finished stack whose files are worth reading whole, once they are at hand.
    pub fn to_measure_whole<'a>(&self, packages: &'a [Package]) -> Vec<&'a Package> {
        let is_worthy = |package: &&Package| match package.is_conda() {
            // Conda's own metadata pins what its packages link, so only wheels can disagree with it.
            true => FACTS.frameworks.iter().any(|it| package.project.as_ref() == Some(&it.project)),
            false => self.is_native(package),
        };
        packages.iter().filter(|_| self.target.platform.is_linux()).filter(is_worthy).collect()
    }

    fn unmeasured_frameworks<'a>(&self, packages: &'a [Package]) -> Vec<&'a Package> {
        let measured: Vec<_> = packages.iter().filter_map(|it| self.lock_measurement(it)).collect();
        let linked = FACTS
            .frameworks
            .iter()
            .filter(|framework| measured.iter().any(|it| it.links(framework)));
        let builds = linked.filter_map(|framework| {
            packages.iter().find(|it| it.project.as_ref() == Some(&framework.project))
        });
        builds.filter(|it| !it.needs_build() && self.lock_measurement(it).is_none()).collect()
    }

    /// Keeps what ranges showed of a build, for as long as these rules last.
    pub fn add_sample(&self, package: &Package, measurement: Measurement) {
        self.sampled.insert(package, measurement);
    }

    /// Keeps the measurement of a build's real files, for all the rules of this policy.
    pub fn add_downloaded(&self, package: &Package, measurement: Measurement) {
        self.policy.downloaded.insert(package, measurement);
    }

    pub(super) fn is_sampled(&self, package: &Package) -> bool {
        self.sampled.get(package).is_some()
    }

    pub fn has_downloaded(&self, package: &Package) -> bool {
        self.policy.downloaded.get(package).is_some()
    }

    /// Fills in each package's `binaries`, for the lock.
    pub fn record_binaries(&self, packages: &mut [Package]) {
        let stack: Vec<_> = packages.iter().map(|package| self.read(package)).collect();
        let record = |build: &Build<'_>| {
            let measurement = self.lock_measurement(build.package)?;
            let mut binaries = measurement.needs().clone();
            let compare = |other: &Build<'_>| {
                Some((
                    other.package.filename.clone(),
                    self.compare(&measurement, other, Self::lock_measurement)?,
                ))
            };
            if let Some((archive, unmet)) = stack.iter().find_map(compare) {
                (binaries.compared_with, binaries.unmet) = (Some(archive), unmet);
            }
            (binaries != Binaries::default()).then(|| Arc::new(binaries))
        };
        let records: Vec<_> = stack.iter().map(record).collect();
        packages.iter_mut().zip(records).for_each(|(package, record)| package.binaries = record);
    }

    /// What a lock may rest on: the same for everyone, whatever has been downloaded.
    pub(super) fn lock_measurement(&self, package: &Package) -> Option<Arc<Measurement>> {
        self.sampled.get(package).or_else(|| SHIPPED.of_archive(package.sha256.as_ref()?))
    }

    pub(super) fn measurement(&self, package: &Package) -> Option<Arc<Measurement>> {
        self.policy.downloaded.get(package).or_else(|| self.lock_measurement(package))
    }

    /// The lock's record spares a command that only reads the lock all other work.
    pub(super) fn binaries(&self, build: &Build<'_>) -> Option<Arc<Binaries>> {
        let package = build.package;
        if build.facts.is_some_and(|facts| facts.role == Some(Role::Tool)) {
            return None;
        }
        match &package.binaries {
            Some(recorded) if !self.has_downloaded(package) => Some(Arc::clone(recorded)),
            _ => Some(Arc::new(self.measurement(package)?.needs().clone())),
        }
    }

    /// Whether its own metadata asks for a project.
    pub(super) fn requires(&self, build: &Build<'_>, project: &str) -> bool {
        build.package.requires.iter().any(|it| normalised(dependency_name(it)) == project)
    }

    /// A Linux wheel that is not NVIDIA's runtime itself.
    fn is_native(&self, package: &Package) -> bool {
        let platforms = package.filename.strip_suffix(".whl").and_then(|it| it.rsplit('-').next());
        platforms.is_some_and(|it| it.contains("linux"))
            && !FACTS.vendor_projects.matches(&package.name)
    }
}
