//! Demands that undo each other.

use uv_pep440::release_specifiers_to_ranges;

use crate::diagnose::errors::ErrorLine;
use crate::diagnostic::{Code, Finding, Severity};
use crate::model::{ProjectName, split_dependency};

/// Two errors that ask for releases of one project with none in common.
pub(super) fn first(errors: &[ErrorLine]) -> Option<Finding> {
    let counted = errors.iter().filter(|it| it.severity() < Severity::Note);
    let lines = Vec::from_iter(counted.filter_map(ErrorLine::requirement));
    let (project, line, other) = disjoint(&lines, |it| it)?;
    let message = format!(
        "one error asks for {line} and another for {other}, so no {project} ends both: the packages that ask are from different times"
    );
    let fix = "upgrade the one that wants the older release, or downgrade the other";
    Some(Finding::new(Code::DependencyUnsatisfied, Severity::Warning, message, fix).about(project))
}

/// Of pip's lines such as `peft 0.7.1 depends on torch>=1.13`, two that no release meets both of.
pub(super) fn in_pips_words(demands: &str) -> Option<String> {
    let lines = Vec::from_iter(demands.lines().map(|it| it.trim().replace(" and ", ",")));
    let (_, line, other) = disjoint(&lines, |it| {
        it.split(';').next().and_then(|it| it.rsplit(' ').next()).unwrap_or_default()
    })?;
    Some(format!("{line}, and {other}").replace("The user", "the user"))
}

fn disjoint(
    lines: &[String],
    requirement: fn(&str) -> &str,
) -> Option<(ProjectName, &String, &String)> {
    let demands = Vec::from_iter(lines.iter().filter_map(|line| {
        let (project, clauses) = split_dependency(requirement(line));
        let project: ProjectName = project.parse().ok()?;
        Some((project, release_specifiers_to_ranges(clauses.parse().ok()?), line))
    }));
    demands.iter().enumerate().find_map(|(position, (project, releases, line))| {
        let mut later = demands[position + 1..].iter();
        let (.., other) = later.find(|it| it.0 == *project && it.1.is_disjoint(releases))?;
        Some((project.clone(), *line, *other))
    })
}
