//! Gives the rows of a package list what their releases declare and were measured to need.

use std::sync::LazyLock;

use regex::Regex;

use super::releases::Release;
use super::{Stack, pattern, unmet};
use crate::diagnostic::{Code, Finding, Severity};
use crate::model::{Package, Platform, ProjectName, Version, parse_pep508, split_dependency};
use crate::native::facts::FACTS;
use crate::policy::Rules;

/// With an unknown Python, a requirement counts if it holds for both of these.
const USUAL_PYTHONS: [[u64; 2]; 2] = [[3, 9], [3, 13]];

/// The release on an index that a row stands for. A nightly or a build from source has none.
pub fn release_of(package: &Package) -> Option<(&ProjectName, Version)> {
    let version = package.pep440().filter(|it| !package.is_conda() && !it.any_prerelease())?;
    let local = local_of(package);
    let is_variant = local.is_empty() || local.starts_with("cu") || local == "cpu";
    Some((package.project.as_ref().filter(|_| is_variant)?, version.without_local()))
}

/// `releases` has an entry for each package.
pub fn apply(stack: &mut Stack, rules: &Rules, releases: Vec<Option<Release>>) {
    let pythons = match stack.python.as_ref().and_then(|it| it.parse().ok()) {
        Some(python) => vec![python],
        None => USUAL_PYTHONS.map(Version::new).into(),
    };
    let platform = stack.platform;
    for (package, release) in stack.packages.iter_mut().zip(releases) {
        let needed = framework_in_tag(package);
        match package.is_conda() {
            true => package.depends.extend(needed.map(|it| it.replace("torch==", "pytorch "))),
            false => package.requires.extend(needed),
        }
        let Some(release) = release else { continue };
        let is_default = platform.is_linux() && rules.is_default_wheel(package);
        let requires = release.requires.iter().filter_map(|it| applying(it, platform, &pythons));
        let is_vendor = |line: &String| FACTS.vendor_projects.matches(split_dependency(line).0);
        package.requires.extend(requires.filter(|line| is_default || !is_vendor(line)));
        // `pip list` shows conda's build of a framework like the wheel, whose symbols differ.
        if is_default && FACTS.framework_called(&package.name).is_none() {
            package.sha256 = release.measured.iter().find(|it| it.0 == platform).map(|it| it.1);
        }
    }
}

/// The requirement without its marker, if that holds.
fn applying(line: &str, platform: Platform, pythons: &[Version]) -> Option<String> {
    let marker = parse_pep508(line).ok()?.marker;
    let holds = |python| platform.markers(python).is_some_and(|it| marker.evaluate(&it, &[]));
    let (name, clauses) = split_dependency(line);
    pythons.iter().all(holds).then(|| format!("{name}{}", clauses.replace(' ', "")))
}

fn local_of(package: &Package) -> String {
    package.version.split_once('+').map(|(_, local)| local.to_lowercase()).unwrap_or_default()
}

/// The torch that a local version or a conda build string names: `cu118torch2.2cxx11abiTRUE`,
/// `pt24cu121`, `py310_cu118_pyt201`. Of three digits, the last is the patch unless it could be 2.10.
fn framework_in_tag(package: &Package) -> Option<String> {
    static TAG: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?:torch_?|pyt|^pt)([12])\.([0-9]+)|^pt([12])([0-9]{1,2})c|(?:^torch|_pyt)(2)([02-9])[0-9](?:c|$)",
        )
    });
    let local = if package.is_conda() { package.build.clone() } else { local_of(package) };
    let (_, [major, minor]) = TAG.captures(&local)?.extract();
    Some(match local.contains("andhigher") {
        true => format!("torch>={major}.{minor}"),
        false => format!("torch=={major}.{minor}.*"),
    })
}

/// Listed packages outside a declared range, where no finding names the pair yet. They are warnings:
/// people install with `--no-deps`, and many such stacks run.
pub fn unmet(stack: &Stack, rules: &Rules, findings: &[Finding]) -> Vec<Finding> {
    let counts = |by: &Package, found: Option<&Package>| {
        found.is_some_and(|found| {
            let names_pair =
                |it: &Finding| [by, found].iter().all(|one| it.packages.contains(&one.name));
            found.pep440().is_some_and(|it| !it.any_prerelease())
                && !findings.iter().any(names_pair)
        })
    };
    let mut unmet = unmet::findings(&stack.packages, stack.tool, &counts);
    for finding in &mut unmet {
        finding.severity = Severity::Warning;
        let by = stack.packages.iter().find(|it| finding.packages.first() == Some(&it.name));
        let pins_framework = |line: &String| {
            let (name, clauses) = split_dependency(line);
            clauses.starts_with("==")
                && finding.packages.iter().any(|it| it == name)
                && name.parse().is_ok_and(|project| rules.is_framework(&project))
        };
        if by.is_some_and(|it| it.requires.iter().any(pins_framework)) {
            finding.code = Code::CompanionMismatch;
        }
    }
    unmet
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::wheel_package;

    #[test]
    fn a_local_version_names_its_torch() {
        for (version, torch) in [
            ("2.5.6+cu118torch2.2cxx11abiTRUE", Some("torch==2.2.*")),
            ("2.1.0+pt113cu117", Some("torch==1.13.*")),
            ("2.2.0+cu128torch2.9.0andhigher.post4", Some("torch>=2.9")),
            ("0.7.8+pt2.4.0cu121", Some("torch==2.4.*")),
            ("0.17.1+torch240cu121", Some("torch==2.4.*")),
            // 2.1.0 or 2.10
            ("0.17.1+torch210cu121", None),
            ("0.21.0+cu126", None),
        ] {
            assert_eq!(framework_in_tag(&wheel_package("x", version).unwrap()).as_deref(), torch);
        }
    }
}
