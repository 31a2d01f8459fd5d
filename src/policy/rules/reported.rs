//! Rules and look-ups for what only a bug report shows: the system's CUDA toolkit, the tags in a
//! wheel's version, and the symbol or library that an error names.

use std::collections::BTreeMap;

use super::build::Build;
use super::{Rules, name_in};
use crate::diagnostic::{Code, Finding, Severity};
use crate::model::{CxxAbi, Dotted, Package, Platform, ProjectName, Version, split_dependency};
use crate::native::Measurement;
use crate::native::facts::FACTS;
use crate::native::shipped::SHIPPED;
use crate::policy::backend::Backend;
use crate::policy::text::{leading_version, listed};

const MOST_SUSPECTS: usize = 3;

impl Rules {
    /// `nvcc` is the system's, and `library_path` holds the folders of `LD_LIBRARY_PATH`.
    pub fn reported_findings(
        &self,
        packages: &[Package],
        nvcc: Option<&Dotted>,
        library_path: &[String],
    ) -> Vec<Finding> {
        let stack = self.read_all(packages);
        let extended = stack.iter().find(|it| it.project == "torch");
        let Some(torch) = extended else { return Vec::new() };
        let faults = [
            nvcc.and_then(|nvcc| other_nvcc(torch, nvcc)),
            library_path.iter().find_map(|folder| older_toolkit(torch, folder)),
        ];
        let faults = faults.into_iter().flatten().map(|it| name_in(it, torch.package));
        faults.chain(stack.iter().filter_map(|it| self.newer_abi(it, torch))).collect()
    }

    /// A wheel tagged `cxx11abiTRUE`, beside a framework wheel that was measured to have the old ABI.
    fn newer_abi(&self, build: &Build<'_>, framework: &Build<'_>) -> Option<Finding> {
        let release =
            framework.version.clone().filter(|_| build.local().contains("cxx11abitrue"))?;
        let builds = SHIPPED.of_release(framework.project, &release.without_local().to_string());
        let wheel = builds.iter().find(|it| self.is_wheel_here(it))?.needs();
        // The builds for newer CUDA releases changed first.
        let is_alike = !framework.package.is_conda()
            && !framework.is_repackaged(self)
            && framework.backend.as_ref()?.cuda_version()
                <= self.plain_backend(framework)?.cuda_version();
        (is_alike && wheel.cxx_abi == Some(CxxAbi::PreCxx11)).then_some(())?;
        let message =
            format!("has the C++11 ABI, and the wheel of {} the older one", framework.package);
        let fix = format!("take the cxx11abiFALSE wheel of {}", build.project);
        let fault = Finding::new(Code::CompanionMismatch, Severity::Warning, message, fix);
        Some(name_in(fault.about(&framework.package.name), build.package))
    }

    /// The backend of the release's wheel without a local version.
    pub(super) fn plain_backend<'a>(&'a self, build: &Build<'a>) -> Option<&'a Backend> {
        Some(&self.default_builds(build).find(|row| build.release_in(&row.versions))?.backend)
    }

    /// Whether it may be the wheel that PyPI has. That of torch 2.6.0 calls itself `2.6.0+cu124`.
    pub fn is_default_wheel(&self, package: &Package) -> bool {
        let build = self.read(package);
        match self.plain_backend(&build).zip(build.backend.as_ref()) {
            _ if package.is_conda() || build.has_vendor_tag() => false,
            Some((plain, own)) => plain.agrees_with(own, 2),
            None => build.local().is_empty(),
        }
    }

    /// Whether the policies know a package by this name, as they do nvidia-nccl-cu12 by `nccl`.
    pub fn is_called(&self, package: &Package, name: &ProjectName) -> bool {
        self.read(package).is(name)
    }

    /// Whether a finding is about a defect that stays one in a stack that runs, such as malware.
    pub fn forbids(&self, packages: &[Package], finding: &Finding) -> bool {
        self.read_all(packages).iter().flat_map(Build::advisories).any(|advisory| {
            finding.advisory.as_ref() == Some(&advisory.id)
                && !advisory.is_about_pairs()
                && advisory.kind.as_deref() != Some("abi")
        })
    }

    /// Which CUDA releases serve the first GPU that not all of them do, as a clause.
    pub fn cuda_for_gpus(&self) -> Option<String> {
        let table = &self.facts().cuda;
        self.nvidia_gpus().find_map(|(gpu, sm)| {
            let releases = match table.first_without(sm) {
                Some(cuda) => format!("before CUDA {} that has kept its code", cuda.major()),
                None => format!("for CUDA {} or newer", table.first_serving(sm)?),
            };
            Some(format!("{} needs a build {releases}", self.gpu_here(gpu)))
        })
    }

    /// The framework and its backend, if no framework of the stack may be built for this CUDA.
    pub fn framework_without_cuda<'a>(
        &self,
        packages: &'a [Package],
        major: u64,
    ) -> Option<(&'a Package, String)> {
        let builds = packages.iter().map(|package| (package, self.read(package)));
        let frameworks: Vec<_> =
            builds.filter(|(_, it)| it.framework().is_some() && it.backend.is_some()).collect();
        let (package, build) = frameworks.first()?;
        let is_absent = frameworks.iter().all(|(_, it)| !it.has_cuda_among(&[major]));
        is_absent.then_some((package, build.backend.as_ref()?.label()))
    }

    /// The compiled packages that are likeliest to need the libraries of a CUDA major.
    pub fn may_need_cuda<'a>(&self, packages: &'a [Package], major: u64) -> Vec<&'a Package> {
        let doubt = |package: &Package| {
            let build = self.read(package);
            let is_native = build.companion_of().is_some() || SHIPPED.has_project(build.project);
            if build.framework().is_some() || FACTS.vendor_projects.matches(&package.name) {
                None
            } else if self.cuda_majors(package) == [major]
                || self.pinned_major(&build) == Some(major)
            {
                Some(0)
            } else if !is_native || !build.local().is_empty() || build.is_assumed {
                None
            } else {
                // A wheel may link another CUDA than its name says.
                Some(if build.backend.is_none() { 1 } else { 2 })
            }
        };
        let least = packages.iter().filter_map(doubt).min();
        let likeliest = packages.iter().filter(|it| least.is_some() && doubt(it) == least);
        likeliest.take(MOST_SUSPECTS).collect()
    }

    /// A wheel on PyPI is built against the default wheel of the framework that it pins.
    fn pinned_major(&self, build: &Build<'_>) -> Option<u64> {
        let mut requires = build.package.requires.iter().filter(|_| build.local().is_empty());
        requires.find_map(|line| {
            let (name, clauses) = split_dependency(line);
            let version = clauses.strip_prefix("==")?.to_owned();
            let (name, ecosystem) = (name.to_owned(), build.package.ecosystem);
            let pinned = Package { name, version, ecosystem, ..Package::default() };
            let pinned = self.read(&pinned);
            pinned.framework().and(pinned.cuda_major())
        })
    }

    /// Which measured releases of its framework export a symbol, as a clause.
    pub fn symbol_origin(&self, symbol: &str) -> Option<String> {
        let framework = FACTS.frameworks.iter().find(|it| it.owns(symbol.as_bytes()))?;
        let project = framework.project.as_str();
        let (mut wheels, mut conda) = (BTreeMap::new(), BTreeMap::new());
        for version in SHIPPED.versions_of(project) {
            for build in SHIPPED.of_release(project, version) {
                let releases = match build.filename.ends_with(".whl") {
                    true if self.is_wheel_here(&build) => &mut wheels,
                    true => continue,
                    false => &mut conda,
                };
                *releases.entry(version.parse::<Version>().ok()?).or_default() |=
                    build.exports(symbol);
            }
        }
        let oldest = wheels.first_key_value()?.0.clone();
        let places =
            [("PyPI", wheels), ("conda-forge", conda)].into_iter().filter_map(|(source, all)| {
                Some(runs(all)).filter(|it| !it.is_empty()).map(|it| format!("{it} on {source}"))
            });
        let places = Vec::from_iter(places).join(", and ");
        let abi = match symbol {
            _ if symbol.contains("cxx11") => ", and it has the C++11 ABI",
            _ if symbol.contains("Ss") => ", and it has the pre-C++11 ABI",
            _ => "",
        };
        Some(match places.as_str() {
            "" => format!("no measured release of {project} since {oldest} has that symbol{abi}"),
            _ => format!("that symbol is in {project} {places}{abi}"),
        })
    }

    fn is_wheel_here(&self, build: &Measurement) -> bool {
        let is_arm = self.target.platform == Platform::LinuxAarch64;
        build.filename.ends_with(if is_arm { "aarch64.whl" } else { "x86_64.whl" })
    }
}

impl Build<'_> {
    /// A local version that names no backend, as in NVIDIA's `2.5.0a0+e000cf0ad9.nv24.10`.
    pub(super) fn has_vendor_tag(&self) -> bool {
        let local = self.local();
        let is_folder = |word: &str| {
            let rest = local.strip_prefix(word).map(|it| it.trim_end_matches(".with.pypi.cudnn"));
            rest.is_some_and(|it| it.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.'))
        };
        !local.is_empty() && !["cu", "rocm", "cpu", "xpu"].into_iter().any(is_folder)
    }

    /// Its version reads like the default wheel's, and it is for another backend.
    pub(super) fn is_repackaged(&self, rules: &Rules) -> bool {
        let pair = rules.default_backend(self).zip(self.backend.as_ref());
        pair.is_some_and(|(default, own)| !default.agrees_with(own, 2))
    }
}

/// `2.1.0 to 2.2.2 and 2.5.0`: the runs of releases that are true.
fn runs(releases: BTreeMap<Version, bool>) -> String {
    let releases = Vec::from_iter(releases);
    let runs = releases.chunk_by(|a, b| a.1 == b.1).filter(|run| run[0].1);
    listed(runs.map(|run| match run {
        [(first, _), .., (last, _)] => format!("{first} to {last}"),
        _ => run[0].0.to_string(),
    }))
}

/// torch.utils.cpp_extension refuses an nvcc of another major.
fn other_nvcc(torch: &Build<'_>, nvcc: &Dotted) -> Option<Finding> {
    let cuda = torch.backend.as_ref()?.cuda_version().filter(|it| it.major() != nvcc.major())?;
    let message = format!(
        "is built for CUDA {cuda}, so the machine's nvcc {nvcc} cannot build its extensions"
    );
    let fix = format!(
        "to build any, install a CUDA {} toolkit and set CUDA_HOME to it, or take a CUDA {} build of torch",
        cuda.major(),
        nvcc.major()
    );
    Some(Finding::new(Code::CompilerMismatch, Severity::Warning, message, fix))
}

/// The loader prefers `LD_LIBRARY_PATH` to the wheels' folders, and one major's libraries share names.
fn older_toolkit(torch: &Build<'_>, folder: &str) -> Option<Finding> {
    let cuda = torch.backend.as_ref()?.cuda_version().filter(|_| !torch.package.is_conda())?;
    let toolkit = leading_version(folder.split_once("cuda-")?.1)?;
    let is_older = toolkit.parts().len() > 1 && toolkit.major() == cuda.major() && toolkit < *cuda;
    let message = format!(
        "needs the libraries of CUDA {cuda}, and LD_LIBRARY_PATH puts those of {toolkit} in {folder} first"
    );
    let fix = format!("remove {folder} from LD_LIBRARY_PATH");
    (is_older && folder.contains("/lib"))
        .then(|| Finding::new(Code::ShadowedLibrary, Severity::Warning, message, fix))
}
