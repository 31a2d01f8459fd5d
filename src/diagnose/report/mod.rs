//! Pasted text: reports, package lists and error lines, wherever they stand in a bug report.

mod activity;
mod collect_env;
#[cfg(test)]
mod fuzz;
mod labelled;
mod lists;
mod machine;
mod plain;
mod prose;
mod rows;

use std::sync::Arc;

use super::errors::{self, ErrorLine};
use super::{Stack, neutral_rules};
use crate::model::{Package, Platform, ProjectName};
use crate::policy::{Policy, Rules};

pub struct Paste {
    /// None if nothing was recognised. An error alone gives one without packages.
    pub stacks: Vec<Stack>,
    pub errors: Vec<ErrorLine>,
    /// Whether it is a failed program's output, which has no list of packages.
    pub is_failure_alone: bool,
    /// Whether it has a traceback, and no error that points at the environment.
    pub is_unexplained: bool,
}

pub fn read(text: &str, policy: &Arc<Policy>) -> Paste {
    let text = &plain::text(text);
    let rules = neutral_rules(policy, Platform::Linux64);
    let is_known = &|project: &ProjectName| is_known(project, &rules);
    let working = activity::last_at_work(text);
    let errors = errors::scan(text, working.unwrap_or(0));
    let listed = lists::rows(text, is_known);
    let reports = collect_env::reports(text);
    let has_list = !listed.is_empty() || reports.iter().any(|it| it.names_platform());
    let mut stacks = Vec::new();
    if reports.len() > 1 {
        for report in &reports {
            let mut stack = report.stack(report.rows());
            machine::observe(&text[report.span.clone().unwrap_or_default()], &mut stack);
            stacks.push(stack);
        }
    } else {
        let report = reports.first();
        let mut rows = report.map(|it| it.rows()).unwrap_or_default();
        for more in [listed, labelled::rows(text, is_known)] {
            if report.is_none_or(|it| !it.is_elsewhere(&more) || it.rows().is_empty()) {
                add_new(&mut rows, more);
            }
        }
        add_tags(&mut rows, labelled::tagged_wheels(text));
        let stated = rows.len();
        let is_aside = |row: &Package| row.project.iter().all(|it| !rules.is_framework(it));
        if !has_list || rows.iter().all(is_aside) {
            add_new(&mut rows, prose::rows(text, is_known));
        }
        // Talk of one library, with no framework and no error, describes no stack.
        if stated == 0 && errors.is_empty() && matches!(&rows[..], [only] if is_aside(only)) {
            rows.clear();
        }
        let mentioned = Vec::from_iter(rows[stated..].iter().map(|it| it.name.clone()));
        let mut stack = match report {
            Some(report) => report.stack(rows),
            None => Stack::new("", Platform::Linux64, rows::merge(rows)),
        };
        stack.evidence.mentioned = mentioned;
        machine::describe(text, &mut stack, policy, report.is_some_and(|it| it.names_platform()));
        stacks.push(stack);
    }
    let has_failed = !errors.is_empty() || stacks.iter().any(|it| it.evidence.has_failed);
    let is_traceback = errors::passes_a_package(text);
    let is_output = is_traceback || working.is_some() || activity::is_log(text);
    let says_something = |it: &Stack| {
        !it.packages.is_empty()
            || it.evidence.on_gpu.is_some()
            || it.driver.is_some()
            || !it.gpus.is_empty()
    };
    stacks.retain(|it| !errors.is_empty() || is_output || says_something(it));
    let several = stacks.len() > 1;
    for (index, stack) in stacks.iter_mut().enumerate() {
        stack.evidence.has_list = has_list;
        stack.evidence.may_run = working.is_some() || !has_list && !has_failed;
        stack.name = if several { format!("report {}", index + 1) } else { "report".to_owned() };
    }
    let is_unexplained = errors.is_empty() && (is_traceback || text.contains("Traceback ("));
    Paste { stacks, errors, is_failure_alone: has_failed && !has_list, is_unexplained }
}

/// Whether a project is a usual part of a GPU stack.
pub fn is_known(project: &ProjectName, rules: &Rules) -> bool {
    rules.is_core(project)
        || rules.framework_of(project).is_some()
        || errors::is_known_project(project)
}

/// Adds the rows of the projects that have none yet, under any variant of their names.
fn add_new(rows: &mut Vec<Package>, mut more: Vec<Package>) {
    more.retain(|row| {
        let project = row.name.parse().ok().or(row.project.clone());
        rows.iter().all(|it| it.project.is_none() || it.project != row.project)
            && project.is_none_or(|it| errors::listed_package(&it, rows).is_none())
    });
    rows.extend(more);
}

/// A wheel's name completes the row of its release. Of several, none is known to be installed.
fn add_tags(rows: &mut Vec<Package>, wheels: Vec<Package>) {
    for wheel in &wheels {
        if wheels.iter().any(|other| other.name == wheel.name && other.version != wheel.version) {
            continue;
        }
        match rows.iter_mut().find(|row| row.project == wheel.project) {
            Some(row)
                if wheel.version.starts_with(&format!("{}+", row.version)) && !row.is_conda() =>
            {
                row.version.clone_from(&wheel.version);
            }
            Some(_) => {}
            None => rows.push(wheel.clone()),
        }
    }
}
