//! The change to a project's interface that is behind an error, from the shipped history.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::member::{Member, UNTOLD, likeliest_change};
use super::signatures::Trace;
use super::{ErrorLine, Fitting, modules};
use crate::diagnose::api::{self, History, Span};
use crate::model::{Package, ProjectName, series_of};

#[derive(Clone)]
pub(super) struct Change {
    pub project: &'static ProjectName,
    pub span: Span,
    pub side: Side,
}

/// Which side lacks the name, as far as the error alone shows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Project,
    /// The project, unless its listed release has the name.
    ProjectOrOther,
    /// An object may come from an older pickle, and a method from an older subclass.
    Unknown,
    Other,
}

/// An error's values, and the module and statement of its innermost frame.
type Question = (BTreeMap<&'static str, String>, Option<String>, Option<String>);

/// What the history says of one signature's matches. A search may read all of it, and a log repeats
/// an error for every rank.
#[derive(Default)]
pub(super) struct Answers(BTreeMap<Question, (Option<Change>, Option<&'static ProjectName>)>);

impl Answers {
    /// Gives an error its change, and the project that the history points at.
    pub fn complete(&mut self, error: &mut ErrorLine) {
        let raiser = error.traceback.raiser().map(str::to_owned);
        let statement = error.traceback.frames.first().map(|it| it.source.clone());
        let answer = self.0.entry((error.values.clone(), raiser, statement)).or_insert_with(|| {
            let change = error.find_change();
            let owner = error.find_owner(change.as_ref());
            (change, owner)
        });
        let (change, owner) = answer.clone();
        error.change = change;
        let owner = owner.map(ToString::to_string).or_else(|| error.forwarder().map(Into::into));
        error.values.extend(owner.map(|it| ("module", it)));
    }
}

impl ErrorLine {
    fn find_change(&self) -> Option<Change> {
        let named = self.value("module").or(self.signature.packages.first().map(String::as_str));
        let own = || history_of(named?);
        let of_project = |history: &'static History, span| {
            Some(Change { project: &history.project, span, side: Side::Project })
        };
        match self.signature.trace? {
            Trace::Symbol | Trace::CudaMajor | Trace::Gpu | Trace::Conflict => None,
            Trace::Import if self.value("module").is_none() => {
                let is_module = |scope: &str| !scope.ends_with(['.', '(']);
                let (history, span) = likeliest_change(self.value("name")?, &is_module)?;
                of_project(history, span)
            }
            Trace::Import => {
                let missed = self.missed()?;
                let span_in = |history: &History<'_>| match missed.name {
                    None => history.of_scope(missed.module),
                    Some(name) => (history.of_name(missed.module, name))
                        .or_else(|| history.of_scope(&format!("{}.{name}", missed.module))),
                };
                // Projects such as megatron-core fill a part of a shared top-level module.
                let prefix = format!("{}-", missed.module.split('.').next()?.replace('_', "-"));
                let parts =
                    api::shipped().iter().filter(|it| it.project.as_str().starts_with(&prefix));
                own().into_iter().chain(parts).find_map(|it| of_project(it, span_in(it)?))
            }
            Trace::Model => {
                let (model, history) = (self.value("model")?, own()?);
                let top = history.project.as_str();
                let span = history.of_scope(&format!("{top}.models.{}", model.replace('-', "_")));
                of_project(history, span.or_else(|| history.of_name(top, model))?)
            }
            Trace::Attribute | Trace::Argument | Trace::MissingArgument => {
                let raiser = self.traceback.raiser().and_then(history_of);
                let member = Member::of(self)?;
                if member.name.is_empty() {
                    self.value("surplus")?;
                    let history = own().or_else(|| member.definer())?;
                    let is_caller = raiser.is_some_and(|it| it.project == history.project);
                    return member.change_of_arity(history, is_caller);
                }
                match member.change(own(), raiser) {
                    None if self.value("module").is_none() => member.change_of_namesake(raiser),
                    change => change,
                }
            }
        }
    }

    /// The project that the history points at, with a change or without.
    fn find_owner(&self, change: Option<&Change>) -> Option<&'static ProjectName> {
        let is_open = self.value("module").is_none();
        match change {
            Some(change) => (is_open || self.value("defined").is_some()).then_some(change.project),
            None if is_open => Member::of(self)?.definer().map(|it| &it.project),
            None => None,
        }
    }

    /// The package that passed its caller's keywords on, where nothing else tells who refused one.
    fn forwarder(&self) -> Option<&str> {
        let is_open =
            self.signature.trace == Some(Trace::Argument) && self.value("module").is_none();
        self.traceback.raiser().filter(|_| is_open && self.traceback.forwards_keywords())
    }

    /// Whether its project is known from namesakes alone.
    pub(super) fn has_guessed_owner(&self) -> bool {
        self.change.as_ref().is_some_and(|it| it.span == UNTOLD)
    }

    /// Whether the project called code from outside it, which did not take the call.
    pub(super) fn is_refused_callback(&self) -> bool {
        let is_of_other = self.signature.trace == Some(Trace::Argument)
            && self.change.as_ref().is_some_and(|it| it.side == Side::Other);
        let is_called_by_project = |member: Member<'_>| {
            let own = self.value("module").and_then(modules::project_of);
            let raiser = self.traceback.raiser().and_then(history_of);
            raiser.is_some_and(|it| Some(&it.project) == own.as_ref() && member.is_foreign_to(it))
        };
        is_of_other
            || !self.traceback.forwards_keywords()
                && Member::of(self).is_some_and(is_called_by_project)
    }

    /// Finds the releases that end the error, unless the listed one contradicts the history.
    pub fn consult_history(&mut self, packages: &[Package]) {
        let Some(Change { project, span: Span { came, went }, side }) = &self.change else {
            return;
        };
        // The variant that is advised must not be the one for the CPU, or for another CUDA than is listed.
        let named = self.value("module").and_then(modules::project_of).filter(|it| {
            modules::is_variant(it.as_str(), project)
                || are_variants(it, project) && modules::listed(it, packages).is_some()
        });
        let project = named.as_ref().unwrap_or(project);
        let side = if self.is_refused_callback() { &Side::Other } else { side };
        let listed = modules::listed(project, packages).and_then(Package::pep440);
        let Some(numbers) = came.iter().chain(went).next().map(|it| it.release().len()) else {
            return;
        };
        let listed = listed.map(|it| series_of(&it, numbers));
        // The name may have come with a later release of the listed one's series.
        if listed.is_some() && listed == *came && *side != Side::Other {
            return;
        }
        let is_within = listed.map(|listed| {
            came.iter().all(|it| *it <= listed) && went.iter().all(|it| listed < *it)
        });
        let frame = self.traceback.frames.first();
        let raises =
            self.traceback.raiser().and_then(modules::project_of).as_ref() == Some(project);
        let asks = frame
            .zip(self.value("name"))
            .is_some_and(|(frame, name)| raises && !frame.source.is_empty() && frame.spells(name));
        let is_ahead = match (side, is_within) {
            (Side::Project, Some(true)) | (Side::Other, Some(false)) => return,
            (Side::Project, _) | (_, Some(false)) => false,
            (Side::Other, _) | (_, Some(true)) => true,
            _ if went.is_some() => false,
            (Side::Unknown, _) if frame.is_none() || raises && !asks => return,
            _ => asks,
        };
        let is_demanded = self.signature.trace == Some(Trace::MissingArgument);
        let (from, to) = match is_ahead {
            // A name that came and went may have had an earlier stretch, unless its own function demands it.
            true if came.is_none() || went.is_some() && !is_demanded => return,
            true => (None, came.clone()),
            false => (came.clone(), went.clone()),
        };
        let to = to.map_or(Bound::Unbounded, Bound::Excluded);
        self.fitting = Some(Fitting { project: project.clone(), from, to, is_ahead });
    }
}

fn history_of(module: &str) -> Option<&'static History<'static>> {
    let project = modules::project_of(module)?;
    let find =
        |fits: &dyn Fn(&ProjectName) -> bool| api::shipped().iter().find(|it| fits(&it.project));
    find(&|it| *it == project).or_else(|| find(&|it| are_variants(it, &project)))
}

pub(super) fn has_history(project: &ProjectName) -> bool {
    history_of(project.as_str()).is_some()
}

fn are_variants(one: &ProjectName, other: &ProjectName) -> bool {
    modules::is_variant(one.as_str(), other) || modules::is_variant(other.as_str(), one)
}
