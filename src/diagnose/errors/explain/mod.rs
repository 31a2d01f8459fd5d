//! Joins error lines to what the rules found in the package list.

mod contradictions;
mod traces;

use std::cmp::Ordering;

use super::signatures::Trace;
use super::traceback::{Frame, Origin};
use super::{ErrorLine, MOST_OF_ONE_KIND, modules, windows};
use crate::diagnose::Stack;
use crate::diagnostic::{Code, Finding, Severity};
use crate::model::{Package, Platform, ProjectName, VersionSpecifiers, split_dependency};
use crate::native::elf::readable;
use crate::policy::{Rules, listed};

const CALLER: &str = "caller";
/// Starts the line of a message that quotes the error.
const QUOTE: &str = "\n  error: ";
/// The placeholders that stand for a package, and their words where there is none.
const PACKAGE_KEYS: [(&str, &str); 5] = [
    (CALLER, "the code that failed"),
    ("owner", "the code that failed"),
    ("raiser", "the library"),
    ("module", "the package that defines it"),
    ("built", "the code being compiled"),
];

/// Raises the findings that an error line confirms, and adds one for each line that says more.
pub fn explain(findings: &mut Vec<Finding>, errors: &[ErrorLine], stack: &Stack, rules: &Rules) {
    let by_rules = findings.len();
    let mut quoted = Vec::new();
    for (position, error) in errors.iter().enumerate() {
        let case = Case { error, stack, rules };
        let own = case.finding();
        let mut is_said = false;
        // "No kernel image" names nobody, and follows a warning that does.
        let is_echo = own.code == Code::GpuArchUnsupported && own.packages.is_empty();
        let causes = if is_echo { findings.len() } else { by_rules };
        for at in case.explaining(&own, &findings[..causes]) {
            let cause = &mut findings[at];
            cause.severity = cause.severity.min(own.severity);
            let adds_nothing = error.signature.trace != Some(Trace::Symbol)
                && (error.fitting.is_none() || cause.advisory.is_some())
                && [own.code, Code::Advisory].contains(&cause.code);
            if adds_nothing && !quoted.contains(&at) {
                cause.message.push_str(&format!("{QUOTE}{}", error.quote));
                quoted.push(at);
            }
            is_said |= adds_nothing;
        }
        let earlier = errors[..position].iter().filter(|it| {
            std::ptr::eq(it.signature, error.signature) && it.severity() <= error.severity()
        });
        let repeats = |it: &Finding| match it.severity.cmp(&own.severity) {
            Ordering::Less => it.message.lines().next() == own.message.lines().next(),
            Ordering::Equal => it.message == own.message,
            Ordering::Greater => false,
        };
        is_said |= errors[..position].iter().any(|it| it.covers(error));
        if !is_said && earlier.count() < MOST_OF_ONE_KIND && !findings.iter().any(repeats) {
            findings.push(own);
        }
    }
    findings.extend(contradictions::first(errors));
    // A long list has other faults too, and the one that was pasted matters most.
    findings.sort_by_key(|it| !it.message.contains(QUOTE));
}

struct Case<'a> {
    error: &'a ErrorLine,
    stack: &'a Stack,
    rules: &'a Rules,
}

impl Case<'_> {
    /// The project that a name or a placeholder in the signature's `packages` stands for. Of
    /// choices such as `tensorflow|jaxlib`, a name counts only if the report has it.
    fn project(&self, entry: &str) -> Option<ProjectName> {
        if entry.contains('|') {
            let is_shown = |it: &ProjectName| {
                self.listed(it).is_some()
                    || self.error.traceback.modules().any(|frame| it.as_str().starts_with(frame))
            };
            let choice =
                |it: &str| self.project(it).filter(|found| it.starts_with('{') || is_shown(found));
            return entry.split('|').find_map(choice);
        }
        match entry.trim_matches(['{', '}']) {
            CALLER => modules::project_of(self.caller()?.module()?),
            key if entry.starts_with('{') => modules::project_of(self.error.value(key)?),
            name => name.parse().ok(),
        }
    }

    /// The innermost frame outside the other packages that the signature names.
    fn caller(&self) -> Option<&Frame> {
        let others = self.error.signature.packages.iter().filter(|it| !it.contains(CALLER));
        let others: Vec<_> = others.filter_map(|it| self.project(it)).collect();
        let is_other = |frame: &Frame| {
            frame.module().and_then(modules::project_of).is_some_and(|it| others.contains(&it))
        };
        self.error.traceback.frames.iter().find(|it| !is_other(it))
    }

    /// Whether one installed package asked another in so many words, so that the fault is not the program's.
    fn is_between_packages(&self) -> bool {
        let innermost = self.error.traceback.frames.first().filter(|it| it.module().is_some());
        let mut names =
            ["path", "module", "name", "defined"].into_iter().filter_map(|it| self.error.value(it));
        innermost.is_some_and(|frame| names.any(|it| frame.spells(it)))
            && self.project("{module}").is_some()
            && !self.error.is_within_one_package()
    }

    fn listed(&self, project: &ProjectName) -> Option<&Package> {
        let packages = &self.stack.packages;
        let of_family = || packages.iter().find(|it| self.rules.is_called(it, project));
        modules::listed(project, packages).or_else(of_family)
    }

    fn name(&self, project: &ProjectName) -> String {
        self.listed(project).map_or_else(|| project.to_string(), |it| it.name.clone())
    }

    /// The entry of the signature's `packages` that a placeholder stands for.
    fn entry(&self, key: &str) -> Option<&String> {
        let placeholder = format!("{{{key}}}");
        let mut entries = self.error.signature.packages.iter();
        entries.find(|it| it.starts_with(&placeholder) && PACKAGE_KEYS.iter().any(|it| it.0 == key))
    }

    /// A package's placeholder in words.
    fn subject(&self, key: &str) -> Option<String> {
        let (_, nobody) = PACKAGE_KEYS.iter().find(|it| it.0 == key)?;
        let entry = self.entry(key)?;
        let origin = self.caller().filter(|_| key == CALLER).map(|it| &it.origin);
        Some(match (self.project(entry), origin) {
            (Some(project), _) => self.name(&project),
            (_, Some(Origin::Plugin(name))) => format!("the plugin {name}"),
            (_, Some(Origin::Model)) => "the model's own code".to_owned(),
            (_, Some(Origin::Program)) => "the program".to_owned(),
            _ => (*nobody).to_owned(),
        })
    }

    fn text(&self, template: &str) -> String {
        let part = |(position, part): (usize, &str)| match position % 2 {
            0 => self.filled(part, &|key| self.subject(key)),
            _ => self.code(part),
        };
        Vec::from_iter(template.split('`').enumerate().map(part)).join("`")
    }

    /// A command has no room for the words that stand for an unknown package.
    fn code(&self, template: &str) -> String {
        self.filled(template, &|key| {
            let project = self.entry(key).map(|it| self.project(it))?;
            Some(project.map_or("PACKAGE".to_owned(), |it| self.name(&it)))
        })
    }

    fn filled(&self, template: &str, package: &dyn Fn(&str) -> Option<String>) -> String {
        let more = |key: &str| match key {
            "symbol" => self.error.value(key).map(|it| readable(it.as_bytes(), None)),
            _ => package(key),
        };
        self.error.fill(template, &more).unwrap_or_else(|| template.to_owned())
    }

    fn finding(&self) -> Finding {
        let signature = self.error.signature;
        let projects: Vec<_> =
            signature.packages.iter().filter_map(|it| self.project(it)).collect();
        let mut severity = self.error.severity();
        if signature.needs_caller && !self.is_between_packages() {
            severity = severity.max(Severity::Warning);
        }
        let fixes = self.command().into_iter().chain(signature.fix.iter().map(|it| self.text(it)));
        let fix = Vec::from_iter(fixes).join("; or ");
        let mut finding = Finding::new(signature.code, severity, self.text(&signature.cause), fix);
        finding.packages = projects.iter().map(|it| self.name(it)).collect();
        finding.packages.dedup();
        let is_own = self.caller().is_some_and(|it| it.origin == Origin::Program);
        if signature.needs_caller && is_own && self.error.fitting.is_none() {
            finding.message.push_str(", unless that is a mistake in the program");
        }
        self.trace(&mut finding);
        self.add_what_is_listed(&mut finding);
        finding.message.push_str(&format!("{QUOTE}{}", self.error.quote));
        let show = || match finding.packages.join(" ") {
            names if names.is_empty() => "pip check".to_owned(),
            names => format!("pip show {names}"),
        };
        let confirm = signature.confirm.as_ref().map_or_else(show, |it| self.code(it));
        finding.fix.push_str(&format!("\n  confirm: `{confirm}`"));
        if self.stack.platform == Platform::Win64 {
            finding.fix = windows::fix(&finding.fix);
        }
        finding
    }

    fn command(&self) -> Option<String> {
        let requirement = self.error.requirement()?;
        let (name, clauses) = split_dependency(&requirement);
        let package = self.listed(&name.parse().ok()?).filter(|_| !requirement.contains('['));
        let is_met =
            |it: &Package| Some(clauses.parse::<VersionSpecifiers>().ok()?.contains(&it.pep440()?));
        // Such a command would change nothing.
        if package.filter(|_| !clauses.is_empty()).and_then(is_met) == Some(true)
            && self.error.signature.fix.is_some()
        {
            return None;
        }
        let tool = self.stack.tool;
        Some(format!(
            "`{}`",
            package.map_or(tool.add(&requirement), |it| tool.require(it, &clauses))
        ))
    }

    fn add_what_is_listed(&self, finding: &mut Finding) {
        let Stack { packages, evidence, driver, .. } = self.stack;
        let named = finding.packages.iter();
        let named = named.filter_map(|name| packages.iter().find(|it| it.name == *name));
        let mut facts: Vec<_> = named.map(ToString::to_string).collect();
        match finding.code {
            Code::DriverTooOld => {
                let cuda = self.rules.driver_cuda().map(|it| format!(" (CUDA {it})"));
                let cuda = cuda.unwrap_or_default();
                facts.extend(driver.iter().map(|it| format!("driver {it}{cuda}")));
            }
            Code::CompilerMismatch => {
                facts.extend(evidence.nvcc.iter().map(|it| format!("nvcc {it}")));
            }
            Code::ShadowedLibrary => {
                let folders = evidence.library_path.iter().take(MOST_OF_ONE_KIND);
                facts.extend(folders.map(|it| format!("{it} on LD_LIBRARY_PATH")));
            }
            _ => {}
        }
        if !facts.is_empty() {
            finding.message.push_str(&format!("; the stack has {}", listed(facts)));
        }
    }

    /// The positions of the findings that are this error's cause.
    fn explaining(&self, own: &Finding, findings: &[Finding]) -> Vec<usize> {
        let is_akin = |it: &Finding| {
            it.code == own.code || self.error.signature.explained_by.contains(&it.code)
        };
        let names = |it: &Finding, count| {
            own.packages.len() >= count
                && own.packages.iter().take(count).all(|name| it.packages.contains(name))
        };
        let positions = |test: &dyn Fn(&Finding) -> bool| -> Vec<usize> {
            let fits = |at: &usize| findings[*at].severity < Severity::Note && test(&findings[*at]);
            (0..findings.len()).filter(fits).collect()
        };
        let is_paired =
            |it: &Finding| (is_akin(it) || it.code != Code::CompilerMismatch) && names(it, 2);
        let named = positions(&|it| {
            // Many packages need NumPy, so an unmet requirement must be the one between these two.
            let is_other_need = own.packages.len() > 1 && it.code == Code::DependencyUnsatisfied;
            let is_lone_defect = it.code == Code::Advisory && it.packages.len() < 2;
            is_paired(it) || is_akin(it) && names(it, 1) && !is_other_need && !is_lone_defect
        });
        // These are faults of the machine, whichever package meets them.
        let is_of_the_machine = matches!(
            own.code,
            Code::DriverTooOld | Code::GpuArchUnsupported | Code::ShadowedLibrary
        );
        if named.is_empty() && (own.packages.is_empty() || is_of_the_machine) {
            return positions(&|it| is_akin(it) && it.advisory.is_none())
                .into_iter()
                .take(1)
                .collect();
        }
        named
    }
}
