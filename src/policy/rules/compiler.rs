//! The kernel compiler, and what it needs at run time: a C compiler and a ptxas that fits.

use std::collections::BTreeMap;

use super::build::Build;
use super::{Addition, Bound, Need, Rules, Subject, name_in};
use crate::diagnostic::{Code, Finding, Severity};
use crate::model::{Dotted, Package, split_dependency};
use crate::policy::Tool;
use crate::policy::format::{Compiler, CompilerRelease, Ptxas, Sm, Toolchain};
use crate::policy::text::{compact, leading_version};

/// A bundled ptxas whose output the driver cannot load.
struct NewPtxas<'a> {
    bundled: &'a Dotted,
    /// The driver that would load it.
    needs_driver: String,
    /// A wheel with one that fits, and the requirement to add.
    substitute: Option<(&'a Ptxas, String)>,
}

impl Rules {
    /// Variables that activation must set for these packages to work, such as `CC`.
    /// `${CONDA_PREFIX}` in a value stands for the environment.
    pub fn variables(&self, packages: &[Package]) -> BTreeMap<String, String> {
        let stack = self.read_all(packages);
        let mut paths = BTreeMap::new();
        for build in stack.iter().filter(|build| build.compiler().is_some()) {
            let present = self.toolchains().filter(|it| has_conda(&stack, &it.package));
            paths.extend(present.map(|it| (it.variable.clone(), it.program.clone())));
            if let Some((ptxas, folder)) = self.ptxas_in(build, &stack).zip(site_packages(packages))
            {
                let path = format!("{folder}/{}", ptxas.path);
                paths.extend(ptxas.variables.iter().map(|name| (name.clone(), path.clone())));
            }
        }
        let paths = paths.into_iter().map(|(name, it)| (name, format!("${{CONDA_PREFIX}}/{it}")));
        let added = site_packages(packages).map(|it| self.addition_variables(&stack, &it));
        paths.chain(added.into_iter().flatten()).chain(self.toolchain_variables(packages)).collect()
    }

    pub(super) fn compiler_additions(&self, build: &Build<'_>) -> Vec<Addition> {
        if build.compiler().is_none() || !self.kernel_compiler {
            return Vec::new();
        }
        let addition = |need, reason| Addition { choices: vec![need], optional: true, reason };
        let toolchains = self.toolchains().map(|it| {
            addition(
                Need::Conda(it.package.clone()),
                "it compiles a launcher at run time".to_owned(),
            )
        });
        let ptxas = self.new_ptxas(build).and_then(|new| {
            let reason = format!("the driver cannot load what its own ptxas {} makes", new.bundled);
            Some(addition(Need::Python(new.substitute?.1), reason))
        });
        toolchains.chain(ptxas).collect()
    }

    /// Steers a framework that does not declare its kernel compiler to the one that it was made for.
    pub(super) fn compiler_bound(&self, build: &Build<'_>) -> Option<Bound> {
        let compiler = self.facts().compiler_for(build.framework().map(|it| &it.project)?)?;
        if self.declares(build, compiler) || self.is_waived(Code::CompilerMismatch) {
            return None;
        }
        let release = compiler.releases.iter().find(|it| build.release_in(&it.framework))?;
        Some(Bound {
            on: Subject::Project(compiler.project.clone(), release.versions.clone()),
            reason: "(the kernel compiler that it was released with)".to_owned(),
            soft: true,
        })
    }

    pub(super) fn compiler_findings(&self, stack: &[Build<'_>]) -> Vec<Finding> {
        let mut findings = Vec::new();
        for build in stack {
            let Some(compiler) = build.compiler() else { continue };
            let faults = [
                self.wrong_release(build, compiler, stack),
                self.unsupported_gpu(build, compiler),
                self.unloadable_ptxas(build, stack),
                self.missing_toolchain(stack),
            ];
            findings.extend(faults.into_iter().flatten().map(|it| name_in(it, build.package)));
        }
        findings
    }

    fn toolchains(&self) -> impl Iterator<Item = &Toolchain> {
        self.facts().toolchains.iter().filter(|toolchain| {
            self.kernel_compiler
                && toolchain.accelerators.allows(&self.target.accelerator)
                && toolchain.platforms.allows(&self.target.platform)
        })
    }

    fn missing_toolchain(&self, stack: &[Build<'_>]) -> Option<Finding> {
        let missing = self.toolchains().find(|it| !has_conda(stack, &it.package))?;
        let package = &missing.package;
        let fix = match self.tool {
            Tool::Gpuenv => format!(
                "add a channel that has {package}, such as conda-forge; or set \
                 `kernel-compiler = false` under [project] to use the host's compiler"
            ),
            _ => format!(
                "install {package} from the system's packages or from conda-forge, or set {}",
                missing.variable
            ),
        };
        let message =
            format!("compiles a launcher at run time, and the environment has no {package}");
        Some(Finding::new(Code::MissingCompiler, Severity::Warning, message, fix))
    }

    /// Whether a framework's own metadata names a version of the compiler.
    fn declares(&self, framework: &Build<'_>, compiler: &Compiler) -> bool {
        let family = self.facts().of(compiler.project.as_str()).and_then(|it| it.family.as_ref());
        let is_compiler = |spec: &String| {
            let (name, clauses) = split_dependency(spec);
            !clauses.is_empty() && family.is_some_and(|it| it.conda.iter().any(|it| it == name))
        };
        self.declared(framework, &compiler.project).is_some()
            || framework.package.depends.iter().any(is_compiler)
    }

    fn wrong_release(
        &self,
        build: &Build<'_>,
        compiler: &Compiler,
        stack: &[Build<'_>],
    ) -> Option<Finding> {
        let framework =
            stack.iter().find(|it| it.is(&compiler.framework) && !it.is_prerelease())?;
        let release = compiler.releases.iter().find(|it| framework.release_in(&it.framework))?;
        let is_declared = match self.declared(framework, &compiler.project) {
            Some(versions) => build.release_in(&versions),
            None => self.declares(framework, compiler),
        };
        // The tables follow the CUDA builds; the other backends' forks have their own numbers.
        let is_fork =
            build.project != compiler.project.as_str() && framework.cuda_major().is_none();
        if is_declared || is_fork || build.release_in(&release.versions) {
            return None;
        }
        let wanted = compact(&release.versions);
        let message = format!(
            "is not the {}{wanted} that {} was released with, so compiled models may fail",
            compiler.project, framework.package
        );
        let fix = format!("`{}`", self.tool.require(build.package, &wanted));
        let fault = Finding::new(Code::CompilerMismatch, Severity::Warning, message, fix);
        Some(fault.about(&framework.package.name))
    }

    fn unsupported_gpu(&self, build: &Build<'_>, compiler: &Compiler) -> Option<Finding> {
        self.nvidia_gpus().find_map(|(gpu, sm)| {
            let (cause, fix) = match compiler.lowest.filter(|lowest| sm < *lowest) {
                Some(lowest) => (
                    format!("it starts at {lowest}"),
                    "run without torch.compile on that GPU: `export TORCHDYNAMO_DISABLE=1`"
                        .to_owned(),
                ),
                None => {
                    let bundled = bundled_ptxas(release_of(build)?, Some(sm))?;
                    let first = self.facts().cuda.first_for(sm).filter(|first| *first > bundled)?;
                    (
                        format!("its ptxas is from CUDA {bundled}, and {sm} needs {first}"),
                        format!(
                            "take a newer {}, which brings a newer {}",
                            compiler.framework, compiler.project
                        ),
                    )
                }
            };
            let message = format!("cannot compile kernels for {}: {cause}", self.gpu_here(gpu));
            Some(Finding::new(Code::GpuArchUnsupported, Severity::Warning, message, fix))
        })
    }

    fn new_ptxas<'a>(&'a self, build: &Build<'a>) -> Option<NewPtxas<'a>> {
        let newest_gpu = self.nvidia_gpus().map(|(_, sm)| sm).max();
        let bundled = bundled_ptxas(release_of(build)?, newest_gpu)?;
        let table = &self.facts().cuda;
        let needs_driver = table.shortfall(bundled, self.driver()?)?;
        let least = newest_gpu.and_then(|sm| table.first_for(sm));
        let usable = self.driver_cuda().map(|cuda| cuda.major());
        let fits =
            |it: &&Ptxas| Some(it.cuda) == usable && least.is_none_or(|v| v.major() <= it.cuda);
        let substitute = self.facts().ptxas.iter().find(fits).map(|ptxas| {
            let floor = least.filter(|least| least.major() == ptxas.cuda);
            let floor = floor.map(|least| format!(">={least}")).unwrap_or_default();
            (ptxas, format!("{}{floor}", ptxas.project))
        });
        Some(NewPtxas { bundled, needs_driver, substitute })
    }

    /// The substitute ptxas, if one is both needed and there.
    fn ptxas_in<'a>(&'a self, build: &Build<'a>, stack: &[Build<'_>]) -> Option<&'a Ptxas> {
        let (ptxas, _) = self.new_ptxas(build)?.substitute?;
        stack.iter().any(|it| it.is(&ptxas.project)).then_some(ptxas)
    }

    fn unloadable_ptxas(&self, build: &Build<'_>, stack: &[Build<'_>]) -> Option<Finding> {
        let NewPtxas { bundled, needs_driver, substitute } = self.new_ptxas(build)?;
        if self.tool == Tool::Gpuenv && self.ptxas_in(build, stack).is_some() {
            return None;
        }
        let message = format!(
            "compiles kernels with the ptxas of CUDA {bundled}, which needs driver {needs_driver}, \
             and {} has {}",
            self.place,
            self.driver()?
        );
        let upgrade = format!("upgrade the driver to {needs_driver} or newer");
        let fix = match substitute {
            Some((ptxas, requirement)) if self.tool != Tool::Gpuenv => format!(
                "`{}`, and set {} to {} in site-packages; or {upgrade}",
                self.tool.add(&requirement),
                ptxas.variables.join(" and "),
                ptxas.path
            ),
            Some((_, requirement)) => format!("`{}`; or {upgrade}", self.tool.add(&requirement)),
            None => upgrade,
        };
        Some(Finding::new(Code::CompilerMismatch, Severity::Warning, message, fix))
    }
}

/// The table's row for a wheel. A conda build takes its ptxas from the environment's toolkit.
fn release_of<'a>(build: &Build<'a>) -> Option<&'a CompilerRelease> {
    let compiler = build.compiler().filter(|_| !build.package.is_conda())?;
    compiler.releases.iter().find(|release| build.release_in(&release.versions))
}

fn bundled_ptxas(release: &CompilerRelease, gpu: Option<Sm>) -> Option<&Dotted> {
    let second = release.second_ptxas.as_ref().filter(|it| gpu.is_some_and(|gpu| gpu >= it.from));
    second.map(|second| &second.cuda).or(release.ptxas.as_ref())
}

pub(super) fn has_conda(stack: &[Build<'_>], name: &str) -> bool {
    stack.iter().any(|build| build.package.is_conda() && build.package.name == name)
}

fn site_packages(packages: &[Package]) -> Option<String> {
    let python = packages.iter().find(|package| package.is_conda() && package.name == "python")?;
    let version = leading_version(&python.version)?;
    let usual = || format!("lib/python{}.{}/site-packages", version.major(), version.minor());
    Some(python.site_packages.clone().unwrap_or_else(usual))
}
