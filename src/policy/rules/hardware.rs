//! Builds against the target's driver and GPUs.

use std::cmp::Reverse;

use super::build::Build;
use super::{Rules, name_in};
use crate::diagnostic::{Code, Finding, Severity};
use crate::model::{
    Accelerator, Binaries, CodeList, Dotted, Ecosystem, Gpu, GpuArch, Package, Support, Version,
    split_dependency,
};
use crate::policy::Tool;
use crate::policy::backend::Backend;
use crate::policy::cuda::is_surely_before;
use crate::policy::format::{Framework, Sm};
use crate::policy::text::{compact, lower_bound};

/// Something in the target that a build cannot serve, before a way out is worked out.
struct Obstacle {
    code: Code,
    is_certain: bool,
    message: String,
    cure: Option<Cure>,
}

/// What is known to remove an obstacle.
enum Cure {
    Driver(String),
    ReleaseBefore(Version),
}

/// What is known of a build's GPU code, from a measurement or from the tables.
#[derive(Clone, Copy, Default)]
struct Kernels<'a> {
    code: Option<&'a CodeList>,
    lowest: Option<Sm>,
    /// The first release that has this `lowest`.
    since: Option<&'a Version>,
    /// Whether a build of unknown `code` may have PTX.
    has_ptx: bool,
    /// The CUDA that a driver needs for its PTX, if that is not the build's own.
    ptx: Option<&'a Dotted>,
    is_certain: bool,
    framework: Option<&'a Framework>,
}

impl Rules {
    /// The CUDA that the target's driver reports.
    pub fn driver_cuda(&self) -> Option<Dotted> {
        self.facts().cuda.of_driver(self.driver()?).cloned()
    }

    /// The target's GPU as conda's virtual packages (`__cuda`, `__cuda_arch`): name and version.
    pub fn virtual_packages(&self) -> Vec<(String, String)> {
        let table = &self.facts().cuda;
        let cuda = match self.driver().filter(|_| !self.is_waived(Code::DriverTooOld)) {
            _ if self.target.accelerator != Accelerator::Cuda => None,
            // Nothing is known of such a driver, so it must rule nothing out.
            Some(driver) if table.is_beyond(driver) => {
                table.newest().map(|newest| Dotted::new(newest.major().saturating_add(1), 0))
            }
            Some(driver) => table.of_driver(driver).cloned(),
            None => table.newest().cloned(),
        };
        let Some(cuda) = cuda else { return Vec::new() };
        let lowest = self.nvidia_gpus().map(|(_, sm)| sm).min();
        // Nothing is known of the GPUs of a target that names none, so they may be any.
        let possible = lowest.map_or_else(|| self.known_architectures(), |lowest| vec![lowest]);
        let arch = possible
            .into_iter()
            .map(|Sm(sm)| ("__cuda_arch".to_owned(), format!("{}.{}", sm / 10, sm % 10)));
        [("__cuda".to_owned(), cuda.to_string())].into_iter().chain(arch).collect()
    }

    /// NVIDIA's, newest first.
    fn known_architectures(&self) -> Vec<Sm> {
        let known = self.facts().gpus.iter().filter_map(|model| Sm::of(model.arch.as_ref()?));
        known.collect::<std::collections::BTreeSet<_>>().into_iter().rev().collect()
    }

    /// Adds those of a per-backend index's folders that came after the ones in the facts.
    #[must_use]
    pub fn with_index_folders<'a>(mut self, folders: impl IntoIterator<Item = &'a String>) -> Self {
        for folder in folders {
            let number = folder.strip_prefix("cu").or_else(|| folder.strip_prefix("rocm"));
            let is_plain = number.is_some_and(|number| number.parse::<Dotted>().is_ok());
            let Some(backend) = is_plain.then(|| Backend::in_tag(folder)).flatten() else {
                continue;
            };
            let Some(version) = &backend.version else { continue };
            let known = self.facts().index_backends.iter().map(|(_, known)| known);
            let known = known.filter(|known| known.accelerator == backend.accelerator);
            let mut known = known.filter_map(|known| known.version.as_ref());
            let is_new = known.clone().any(|known| known < version)
                && known.all(|known| known.major() != version.major() || known < version);
            if is_new && self.new_folders.iter().all(|(added, _)| added != folder) {
                self.new_folders.push((folder.clone(), backend));
            }
        }
        self
    }

    /// The folders of a per-backend index that can serve the target, best first.
    pub fn index_backends(&self) -> Vec<String> {
        let wanted = match self.target.accelerator {
            Accelerator::Mps => Accelerator::Cpu,
            other => other,
        };
        let is_usable = |backend: &Backend| backend.accelerator == wanted && self.runs(backend);
        let all = self.facts().index_backends.iter().chain(&self.new_folders);
        let mut folders: Vec<_> = all.filter(|(_, backend)| is_usable(backend)).collect();
        // Within a major, what the driver runs natively beats what needs minor-version compatibility.
        let native = self.driver_cuda();
        folders.sort_by_key(|(_, backend)| {
            let version = backend.version.clone();
            let excess = version.clone().filter(|v| native.as_ref().is_some_and(|n| v > n));
            (Reverse(version.as_ref().map(Dotted::major)), excess, Reverse(version))
        });
        folders.into_iter().map(|(folder, _)| folder.clone()).collect()
    }

    /// Whether the target's driver and GPUs allow a backend.
    pub(super) fn runs(&self, backend: &Backend) -> bool {
        self.obstacles(backend, None).iter().all(|it| self.is_waived(it.code))
    }

    /// What first keeps a backend from running on the target.
    pub(super) fn backend_fault(&self, build: &Build<'_>, backend: &Backend) -> Option<Finding> {
        let obstacle =
            self.obstacles(backend, None).into_iter().find(|it| !self.is_waived(it.code))?;
        Some(self.fault(build, obstacle))
    }

    fn fault(&self, build: &Build<'_>, obstacle: Obstacle) -> Finding {
        let severity = if obstacle.is_certain { Severity::Error } else { Severity::Warning };
        Finding::new(obstacle.code, severity, &obstacle.message, self.way_out(build, &obstacle))
    }

    pub(super) fn driver(&self) -> Option<&Dotted> {
        self.target.driver.as_ref().filter(|_| self.target.accelerator == Accelerator::Cuda)
    }

    pub(super) fn nvidia_gpus(&self) -> impl Iterator<Item = (&Gpu, Sm)> {
        let gpus = self.target.gpus.iter().filter(|_| self.target.accelerator == Accelerator::Cuda);
        gpus.filter_map(|gpu| Some((gpu, Sm::of(gpu.arch.as_ref()?)?)))
    }

    /// `the V100 (sm_70) of target `cluster``.
    pub(super) fn gpu_here(&self, gpu: &Gpu) -> String {
        match gpu.arch.as_ref().map(ToString::to_string) {
            Some(arch) if arch != gpu.name => {
                format!("the {} ({arch}) of {}", gpu.name, self.place)
            }
            _ => format!("the {} GPU of {}", gpu.name, self.place),
        }
    }

    pub(super) fn hardware_faults(&self, build: &Build<'_>) -> Vec<Finding> {
        let binaries = self.binaries(build);
        let backend = binaries.as_ref().and_then(|it| self.measured_backend(build, it));
        // A table may give the oldest GPU of a build that does not state its CUDA.
        let has_table = || build.all_facts().any(|facts| !facts.kernels.is_empty());
        let any_cuda = Backend::plain(Accelerator::Cuda);
        let backend = backend.as_ref().or(build.backend.as_ref());
        let mut obstacles = match backend.or_else(|| has_table().then_some(&any_cuda)) {
            Some(backend) => {
                self.obstacles(backend, self.kernels_of(build, backend, binaries.as_deref()))
            }
            None => Vec::new(),
        };
        if obstacles.is_empty() {
            obstacles.extend(build.package.depends.iter().filter_map(|it| self.unmet_virtual(it)));
        }
        let faults = obstacles.into_iter().map(|obstacle| self.fault(build, obstacle));
        faults.chain(self.unusable_bindings(build)).collect()
    }

    /// A finding for each framework. The libraries of its CUDA join it, as they share its cause.
    pub(super) fn hardware_findings(&self, stack: &[Build<'_>]) -> Vec<Finding> {
        let mut groups: Vec<(Option<u64>, Finding)> = Vec::new();
        let framework_majors: Vec<_> = stack
            .iter()
            .filter(|b| b.framework().is_some())
            .filter_map(Build::cuda_major)
            .collect();
        for build in stack {
            let major = build.cuda_major();
            let is_leftover = self.tool != Tool::Gpuenv
                && !framework_majors.is_empty()
                && major.is_some_and(|major| !framework_majors.contains(&major));
            for mut fault in self.hardware_faults(build) {
                if is_leftover {
                    fault.severity = Severity::Warning;
                }
                let cause = (major, fault.code, fault.severity);
                let group =
                    groups.iter_mut().find(|(its, it)| (*its, it.code, it.severity) == cause);
                match group.filter(|_| build.framework().is_none()) {
                    Some((_, finding)) => finding.packages.push(build.package.name.clone()),
                    None => groups.push((major, name_in(fault, build.package))),
                }
            }
        }
        groups.into_iter().map(|(_, finding)| finding).collect()
    }

    /// The backend that a build's libraries show, where its metadata has none or another.
    fn measured_backend(&self, build: &Build<'_>, binaries: &Binaries) -> Option<Backend> {
        if binaries.code.as_ref().is_some_and(CodeList::has_amd)
            && build.backend.is_none()
            && self.target.accelerator == Accelerator::Rocm
        {
            return Some(Backend::plain(Accelerator::Rocm));
        }
        let cuda = match &binaries.cuda {
            Some(cuda) => Backend::cuda(cuda)?,
            None => binaries
                .code
                .as_ref()
                .filter(|it| !it.has_amd())
                .map(|_| Backend::plain(Accelerator::Cuda))?,
        };
        let stated = build.backend.as_ref().filter(|it| it.agrees_with(&cuda, 1));
        stated.is_none_or(|it| it.precision() < cuda.precision()).then_some(cuda)
    }

    fn obstacles(&self, backend: &Backend, kernels: Option<Kernels<'_>>) -> Vec<Obstacle> {
        if backend.accelerator != self.target.accelerator {
            return Vec::new();
        }
        let driver = backend.cuda_version().zip(self.driver()).and_then(|(cuda, driver)| {
            let needed = self.facts().cuda.shortfall(cuda, driver)?;
            Some(self.old_driver(needed, &format!("for {}", backend.label()), driver))
        });
        let gpus =
            self.target.gpus.iter().filter_map(|gpu| self.gpu_obstacle(gpu, backend, kernels));
        let worst_gpu = gpus.min_by_key(|obstacle| !obstacle.is_certain);
        let is_new = |gpu: &Obstacle| driver.as_ref().is_none_or(|known| known.code != gpu.code);
        let worst_gpu = worst_gpu.filter(is_new);
        driver.into_iter().chain(worst_gpu).collect()
    }

    fn gpu_obstacle(
        &self,
        gpu: &Gpu,
        backend: &Backend,
        kernels: Option<Kernels<'_>>,
    ) -> Option<Obstacle> {
        let arch = gpu.arch.as_ref()?;
        let sm = Sm::of(arch);
        if sm.is_some() != (backend.accelerator == Accelerator::Cuda) {
            return None;
        }
        let unsupported = |is_certain, detail: String| {
            let has = if is_certain { "has" } else { "may have" };
            let message = format!("{has} no kernels for {}: {detail}", self.gpu_here(gpu));
            Some(Obstacle { code: Code::GpuArchUnsupported, is_certain, message, cure: None })
        };
        let above = |lowest: Option<Sm>| lowest.filter(|lowest| sm.is_some_and(|sm| sm < *lowest));
        let cuda = backend.cuda_version();
        if let Some(lowest) = above(cuda.and_then(|cuda| self.facts().cuda.lowest_gpu(cuda))) {
            return unsupported(true, format!("CUDA {} starts at {lowest}", cuda?.major()));
        }
        let Kernels { code, lowest, since, has_ptx, ptx, is_certain, framework } = kernels?;
        if let Some(lowest) = above(lowest) {
            let cure = since.cloned().map(Cure::ReleaseBefore);
            let obstacle = unsupported(is_certain, format!("it starts at {lowest}"))?;
            return Some(Obstacle { cure, ..obstacle });
        }
        let Some(code) = code else {
            let (cuda, sm) = cuda
                .zip(sm)
                .filter(|(cuda, sm)| !has_ptx && self.facts().cuda.predates(cuda, *sm))?;
            return unsupported(
                is_certain,
                format!("CUDA {cuda} predates {sm}, and it has no PTX"),
            );
        };
        let mut integrated = framework.into_iter().flat_map(|it| &it.own_kernels);
        let own = integrated.find(|it| {
            let is_too_old =
                |before: &Dotted| cuda.is_some_and(|cuda| is_surely_before(cuda, before));
            Some(it.gpu) == sm && it.before.as_ref().is_none_or(is_too_old)
        });
        match own.map_or(code.support(arch), |own| code.clone().only_for(own.gpu.0).support(arch)) {
            Support::Native => None,
            Support::Missing if code.support(arch) == Support::Native => {
                // torch warns in all these cases, but CUDA 13.0 builds are reported to run on Orin.
                let is_same_major = own
                    .and_then(|it| it.before.as_ref())
                    .zip(cuda)
                    .is_some_and(|(a, b)| a.major() == b.major());
                unsupported(
                    is_certain && !is_same_major,
                    format!(
                        "it is built for {code}, and with {} that GPU needs code of its own",
                        backend.label()
                    ),
                )
            }
            Support::Missing => unsupported(is_certain, format!("it is built for {code}")),
            Support::ThroughPtx => {
                let (driver, ptx) = (self.driver()?, ptx.or(cuda)?);
                let needed = self.facts().cuda.branch_shortfall(ptx, driver)?;
                let purpose = format!("to compile its {} PTX for {arch}", backend.label());
                Some(Obstacle {
                    is_certain,
                    ..self.old_driver(needed.to_string(), &purpose, driver)
                })
            }
        }
    }

    fn old_driver(&self, needed: String, purpose: &str, driver: &Dotted) -> Obstacle {
        let message = format!("needs driver {needed} {purpose}, and {} has {driver}", self.place);
        let cure = Some(Cure::Driver(needed));
        Obstacle { code: Code::DriverTooOld, is_certain: true, message, cure }
    }

    /// A conda dependency on `__cuda` or `__cuda_arch` that the target is too old for.
    fn unmet_virtual(&self, dependency: &str) -> Option<Obstacle> {
        let (name, clauses) =
            dependency.starts_with("__cuda").then(|| split_dependency(dependency))?;
        let least = lower_bound(&clauses)?;
        if name == "__cuda" {
            let driver = self.driver()?;
            let needed = self.facts().cuda.branch_shortfall(&least, driver)?;
            return Some(self.old_driver(needed.to_string(), &format!("for CUDA {least}"), driver));
        }
        let capability = |Sm(sm)| Dotted::new(u64::from(sm / 10), u64::from(sm % 10));
        let (gpu, _) = self.nvidia_gpus().find(|(_, sm)| capability(*sm) < least)?;
        let message = format!("needs compute capability {least}, above {}", self.gpu_here(gpu));
        Some(Obstacle { code: Code::GpuArchUnsupported, is_certain: true, message, cure: None })
    }

    /// A measurement outranks the tables.
    fn kernels_of<'a>(
        &self,
        build: &Build<'a>,
        backend: &Backend,
        binaries: Option<&'a Binaries>,
    ) -> Option<Kernels<'a>> {
        if let Some(Binaries { code: Some(code), ptx, .. }) = binaries {
            let (code, ptx, framework) = (Some(code), ptx.as_ref(), build.framework());
            return Some(Kernels { code, ptx, framework, is_certain: true, ..Kernels::default() });
        }
        // The tables describe the projects' own builds. A vendor chooses its kernels itself.
        let package = build.package;
        let release = build.version.as_ref().filter(|_| !build.has_vendor_tag())?.only_release();
        let row = self.kernel_row(build, (package.ecosystem, &package.build), &release, backend)?;
        let may_be_vendors = self.is_partial && build.is_repackaged(self);
        Some(Kernels { is_certain: row.is_certain && !may_be_vendors, ..row })
    }

    /// The row for some build of the same project as `build`.
    fn kernel_row<'a>(
        &self,
        build: &Build<'a>,
        (ecosystem, build_string): (Ecosystem, &str),
        release: &Version,
        backend: &Backend,
    ) -> Option<Kernels<'a>> {
        let tables = build.all_facts().flat_map(|facts| &facts.kernels).filter(|table| {
            table.ecosystem.is_none_or(|only| only == ecosystem)
                && table.platforms.allows(&self.target.platform)
                && table.build.as_ref().is_none_or(|glob| glob.matches(build_string))
        });
        let row = tables.flat_map(|table| &table.builds).find(|row| {
            row.versions.contains(release)
                && (row.backends.is_empty() || row.backends.iter().any(|it| it.includes(backend)))
        })?;
        Some(Kernels {
            code: row.code.as_ref(),
            lowest: row.lowest,
            since: row.versions.first().filter(|_| row.versions.len() == 1).and_then(|it| {
                (*it.operator() == uv_pep440::Operator::GreaterThanEqual).then(|| it.version())
            }),
            has_ptx: row.ptx,
            ptx: None,
            is_certain: row.confirmed,
            framework: build.framework(),
        })
    }

    fn way_out(&self, build: &Build<'_>, obstacle: &Obstacle) -> String {
        let mut ways: Vec<_> =
            self.other_release(build).into_iter().chain(self.other_folder(build)).collect();
        let driver = match &obstacle.cure {
            Some(Cure::Driver(driver)) => Some(driver),
            Some(Cure::ReleaseBefore(first)) if ways.is_empty() => {
                let command = self.tool.require(build.package, &format!("<{first}"));
                return format!("take an older release: `{command}`");
            }
            _ => None,
        };
        if ways.is_empty() {
            let is_amd =
                self.target.gpus.iter().any(|gpu| matches!(gpu.arch, Some(GpuArch::Gfx(_))));
            ways.push(match self.driver_cuda().filter(|_| driver.is_some()) {
                Some(cuda) => format!("take a build for CUDA {cuda} or older"),
                None if is_amd => "take a build for another ROCm release".to_owned(),
                None => "take a build for a CUDA release that covers this GPU".to_owned(),
            });
        }
        ways.extend(driver.map(|to| format!("upgrade the driver to {to} or newer")));
        ways.join("; or ")
    }

    /// The newest releases whose default wheel runs on the target.
    fn other_release(&self, build: &Build<'_>) -> Option<String> {
        build.framework()?;
        let working = self.default_builds(build).filter_map(|row| {
            let first = row.versions.first()?.version();
            let kernels = self.kernel_row(build, (Ecosystem::Pypi, ""), first, &row.backend);
            let works = row.backend.accelerator == self.target.accelerator
                && self.obstacles(&row.backend, kernels).is_empty();
            works.then_some((first, row))
        });
        let (_, row) = working.max_by_key(|(first, _)| *first)?;
        let command = self.tool.add(&format!("{}{}", build.project, compact(&row.versions)));
        Some(format!(
            "take a release whose wheel is built for {}: `{command}`",
            row.backend.label()
        ))
    }

    /// The framework's per-backend index and a backend such as `CUDA 12`, if the tables know a
    /// build of this release there that runs.
    pub fn index_with_other_build(&self, package: &Package) -> Option<(String, String)> {
        let build = &self.read(package);
        let release = build.version.as_ref()?.only_release();
        let works = |backend: &Backend| {
            let row = self.kernel_row(build, (Ecosystem::Pypi, ""), &release, backend);
            row.is_some_and(|it| it.code.is_some()) && self.obstacles(backend, row).is_empty()
        };
        let backend =
            self.index_backends().iter().filter_map(|it| Backend::in_tag(it)).find(works)?;
        Some((build.framework()?.index.clone()?, backend.label().split('.').next()?.to_owned()))
    }

    fn other_folder(&self, build: &Build<'_>) -> Option<String> {
        let index = build.framework()?.index.as_ref()?;
        let label = match self.index_with_other_build(build.package) {
            Some((_, label)) => label,
            None => {
                let usable = self.driver_cuda()?.major();
                build.cuda_major().filter(|built| usable < *built)?;
                format!("CUDA {usable}")
            }
        };
        Some(format!("look for a {label} build {}", self.at_index(index)))
    }

    pub(super) fn at_index(&self, index: &str) -> String {
        match self.tool {
            Tool::Gpuenv => format!("with `indexes = [\"{index}\", \"pypi\"]` under [project]"),
            _ => format!("on the {index} wheel index"),
        }
    }
}
