//! `gpuenv why`.

use super::lock::{build_notes, with_problem};
use super::project::Project;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::lockfile::{Graph, LockedTarget};
use crate::model::{Origin, Package, Request, Requirement};
use crate::{manifest, mapping, solve};

pub struct Why<'a> {
    pub package: &'a Package,
    pub needed_by: Vec<String>,
    /// Why it comes from where it does.
    pub source: String,
    /// Whether a newer release exists, and what keeps it out.
    pub newer: String,
    pub notes: Vec<String>,
}

/// The locked packages that a name means: a conda library and a wheel can share one.
pub fn find(locked: &LockedTarget, name: &str) -> Result<Vec<usize>> {
    let means = |package: &Package| {
        package.answers_to(name) || package.stands_in_for.iter().any(|old| old.name == name)
    };
    let found: Vec<_> =
        (0..locked.packages.len()).filter(|&index| means(&locked.packages[index])).collect();
    if found.is_empty() {
        let names = locked.packages.iter().map(|package| package.name.as_str());
        return Err(Error::input(format!(
            "`{name}` is not locked for target `{}`",
            locked.target.name
        ))
        .suggest(name, names));
    }
    Ok(found)
}

pub fn explain<'a>(
    project: &Project,
    locked: &'a LockedTarget,
    name: &str,
) -> Result<Vec<Why<'a>>> {
    let request = project.request(&locked.target);
    let graph = Graph::new(&locked.packages);
    let answer = |index: usize| {
        let package = &locked.packages[index];
        let asked: Vec<_> =
            request.all_requirements().filter(|r| graph.provider(r) == Some(index)).collect();
        let mut needed_by: Vec<_> =
            asked.iter().map(|r| format!("{}: {r}", manifest::FILE_NAME)).collect();
        let mut conda_parent = None;
        for (from, parent) in locked.packages.iter().enumerate() {
            for edge in graph.edges(from).iter().filter(|edge| edge.to == index) {
                let added = if edge.by_policy { " (added by gpuenv's policies)" } else { "" };
                needed_by.push(format!("{} {}: {}{added}", parent.name, parent.version, edge.spec));
                conda_parent = conda_parent.or(parent
                    .depends
                    .iter()
                    .any(|spec| spec == edge.spec)
                    .then_some(parent));
            }
        }
        if needed_by.is_empty() && package.name == "python" {
            needed_by.push("every Python package".to_owned());
        }
        let source = source_reason(project, &request, locked, package, &asked, conda_parent);
        Ok(Why {
            package,
            needed_by,
            source,
            newer: newer(project, locked, package)?,
            notes: build_notes(package),
        })
    };
    find(locked, name)?.into_iter().map(answer).collect()
}

fn newer(project: &Project, locked: &LockedTarget, package: &Package) -> Result<String> {
    match with_problem(project, &locked.target, &locked.packages, true, |problem| {
        solve::why_not_newer(problem, package)
    }) {
        Ok(Some(obstacle)) => Ok(format!("not the newer {obstacle}")),
        Ok(None) => Ok("the newest release there".to_owned()),
        Err(error) if error.kind == ErrorKind::Input => Err(error),
        // The rest of the answer comes from the lock alone, and is still worth having.
        Err(error) => Ok(format!(
            "could not look for newer releases: {}",
            error.message.lines().next().unwrap_or_default()
        )),
    }
}

fn source_reason(
    project: &Project,
    request: &Request,
    locked: &LockedTarget,
    package: &Package,
    asked: &[&Requirement],
    conda_parent: Option<&Package>,
) -> String {
    if let Some(pinned) = &package.direct {
        return format!("it is required from {}", pinned.source);
    }
    if let Some(old) = package.stands_in_for.first() {
        return format!("it has a build of this release that {} does not affect", old.advisory);
    }
    for requirement in asked {
        match requirement {
            Requirement::Conda(_) => return "the manifest asks conda for it".to_owned(),
            Requirement::Python(python) if python.origin != Origin::Any => {
                return "the manifest asks for a wheel".to_owned();
            }
            Requirement::Python(_) => {}
        }
    }
    if let Some(parent) = conda_parent {
        return format!(
            "conda's {} needs it, and conda packages take their dependencies from conda",
            parent.name
        );
    }
    let Some(name) = &package.project else { return "only conda has native packages".to_owned() };
    let framework = project.rules(&locked.target).framework_of(name);
    if let Some(framework) =
        locked.packages.iter().find(|other| framework.is_some() && other.project == framework)
        && framework.ecosystem == package.ecosystem
    {
        return format!("it comes from the same ecosystem as {}", framework.name);
    }
    if package.ecosystem == request.prefer {
        return format!("`prefer` is \"{}\", and it has a release that fits", request.prefer);
    }
    let in_channels = |conda: &str| {
        let records = |channel: &String| {
            project.session.registry.conda_records(channel, locked.target.platform, conda).ok()
        };
        request.channels.iter().map(records).any(|records| {
            records.is_none_or(|all| all.iter().any(|r| r.project.as_ref() == Some(name)))
        })
    };
    if !package.is_conda() && !mapping::twins(name).iter().any(|twin| in_channels(&twin.conda)) {
        return "no channel has this project".to_owned();
    }
    format!("{} has no build as new that fits the target and the other packages", request.prefer)
}
