//! Whether each package's CUDA kernels were built for the target's GPUs.

use std::collections::BTreeMap;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::facts::FACTS;
use super::fatbin::{self, Container};
use super::roots::Root;
use super::{NativeCheck, elf};
use crate::diagnostic::{Code, Finding, Severity};
use crate::model::{Gpu, GpuArch};

pub fn findings(check: &NativeCheck<'_>, objects: &[Root]) -> Vec<Finding> {
    let mut gpus = BTreeMap::new();
    for gpu in &check.target.gpus {
        if let Some(GpuArch::Sm(sm)) = gpu.arch {
            gpus.entry(sm).or_insert(gpu);
        }
    }
    if gpus.is_empty() {
        return Vec::new();
    }
    let libraries = libraries_with_kernels(check, objects);
    let mut findings = Vec::new();
    for (root, containers) in &libraries {
        let siblings = libraries.iter().filter(|(other, _)| other.package == root.package);
        let largest = siblings.map(|(_, containers)| containers.len()).max().unwrap_or(0);
        // Packages put kernels for one generation, as FlashAttention 3's, in small libraries of their own.
        let is_main = containers.len() * 2 >= largest;
        let severity = if is_main { Severity::Error } else { Severity::Note };
        for (&sm, gpu) in &gpus {
            let built_for = fatbin::unsupported(containers, sm, check.driver_cuda.as_ref());
            findings
                .extend(built_for.map(|images| finding(check, root, &images, (gpu, sm), severity)));
        }
    }
    let failing: Vec<_> =
        findings.iter().filter(|one| one.is_error()).map(|one| one.packages.clone()).collect();
    findings.retain(|finding| finding.is_error() || !failing.contains(&finding.packages));
    findings
}

fn libraries_with_kernels<'a>(
    check: &NativeCheck<'_>,
    objects: &'a [Root],
) -> Vec<(&'a Root, Vec<Container>)> {
    let mut seen = FxHashSet::default();
    let wanted = |root: &&Root| {
        let path = check.environment.relative(&root.library.path);
        root.library.object.fatbin.is_some()
            && !root.is_optional
            && check.covers(root.package)
            && !FACTS.choose_kernels.matches_path(path)
            && seen.insert(root.library.id)
    };
    let read = |root: &'a Root| {
        let file = elf::map(&root.library.path)?;
        // Only the headers are read, and they lie megabytes apart.
        let _ = file.advise(memmap2::Advice::Random);
        Some((root, fatbin::containers(file.get(root.library.object.fatbin.clone()?)?)))
    };
    Vec::from_iter(objects.iter().filter(wanted)).into_par_iter().filter_map(read).collect()
}

fn finding(
    check: &NativeCheck<'_>,
    root: &Root,
    images: &Container,
    (gpu, sm): (&Gpu, u32),
    severity: Severity,
) -> Finding {
    let package = &check.environment.installed[root.package].package;
    let path = check.environment.relative(&root.library.path).display();
    let built_for = images.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    let arch = GpuArch::Sm(sm).to_string();
    let gpu = if gpu.name == arch { arch.clone() } else { format!("{} ({arch})", gpu.name) };
    let mut fix = format!("install a build of {} with kernels for {arch}", package.name);
    if fatbin::unsupported(std::slice::from_ref(images), sm, None).is_none() {
        fix.push_str(", or a driver new enough to compile its PTX");
    }
    let message =
        format!("{package}: {path} holds kernels for {built_for}, and none runs on {gpu}");
    Finding::new(Code::GpuArchUnsupported, severity, message, fix).about(&package.name)
}
