//! Turns a conflict into a few sentences about packages, and finds a way out.

use std::collections::{BTreeSet, VecDeque};

use indexmap::{IndexMap, IndexSet};
use resolvo::conflict::{ConflictCause, ConflictEdge, ConflictGraph, ConflictNode};
use resolvo::{SolvableId, VersionSetId};

use super::candidate::{Kind, Name};
use super::missing::span;
use super::provider::Provider;
use super::python::PythonAbi;
use super::search::Search;
use super::set::Test;
use crate::diagnostic::{Error, Result};
use crate::model::{Requirement, VersionSpecifiers};

const MOST_LINES: usize = 12;
const MOST_SUGGESTIONS: usize = 3;

#[derive(Default)]
pub struct Explanation {
    /// The manifest's requirements that take part.
    pub asked: IndexSet<VersionSetId>,
    pub lines: Vec<String>,
    pub fixes: IndexSet<String>,
}

/// Statements by (who, about what), then by their words, with the candidates they hold for.
type Statements = IndexMap<(String, String), IndexMap<String, BTreeSet<SolvableId>>>;

impl Provider<'_> {
    pub fn explain(&self, conflict: &ConflictGraph) -> Result<Explanation> {
        let graph = &conflict.graph;
        let mut outgoing = vec![Vec::new(); graph.node_count()];
        graph.raw_edges().iter().for_each(|edge| outgoing[edge.source().index()].push(edge));
        let mut explanation = Explanation::default();
        let mut statements = Statements::new();
        let mut limits = IndexSet::new();
        let mut pending = VecDeque::from([conflict.root_node]);
        let mut seen = BTreeSet::from([conflict.root_node]);
        while let Some(node) = pending.pop_front() {
            let edges = &mut outgoing[node.index()];
            edges.sort_by_key(|edge| (edge.weight, solvable(graph[edge.target()])));
            let speaker = solvable(graph[node]);
            for edge in edges.iter() {
                if seen.insert(edge.target()) {
                    pending.push_back(edge.target());
                }
                let missing = Some(edge.target()) == conflict.unresolved_node;
                let (topic, words) = match (edge.weight, graph[edge.target()], speaker) {
                    (ConflictEdge::Requires(requirement), _, None) => {
                        let sets = self.sets_of(requirement);
                        explanation.asked.extend(&sets);
                        for &set in sets.iter().filter(|_| missing) {
                            limits.insert(format!(
                                "{}: {}",
                                self.set(set).text,
                                self.why_missing(set)?
                            ));
                        }
                        continue;
                    }
                    (ConflictEdge::Conflict(ConflictCause::Constrains(set)), _, None) => {
                        limits.insert(self.set(set).text.clone());
                        continue;
                    }
                    (ConflictEdge::Requires(requirement), ..) => {
                        self.needing(&self.sets_of(requirement), missing)?
                    }
                    (ConflictEdge::Conflict(ConflictCause::Constrains(set)), ..) => {
                        let limit = self.set(set);
                        match &limit.test {
                            Test::Without(project, _) => {
                                explanation.fixes.insert(format!(
                                    "conda packages take their dependencies from conda: list {project} under [dependencies] so that conda may supply it"
                                ));
                                (self.name(limit.name).to_string(), limit.text.clone())
                            }
                            _ => self.needing(&[set], false)?,
                        }
                    }
                    (_, ConflictNode::Excluded(id), _) => {
                        let rejection = self.rejection(id);
                        explanation.fixes.extend(rejection.fix);
                        (String::new(), rejection.reason)
                    }
                    _ => continue,
                };
                if let Some(id) = speaker.filter(|_| !words.is_empty()) {
                    statements
                        .entry((self.title(id), topic))
                        .or_default()
                        .entry(words)
                        .or_default()
                        .insert(id);
                }
            }
        }
        explanation.lines = statements
            .iter()
            .flat_map(|((title, topic), alike)| self.sentences(title, topic, alike))
            .collect();
        explanation.lines.extend(limits.into_iter().filter(|line| !line.is_empty()));
        Ok(explanation)
    }

    /// The topic and the words of a dependency. Links between slots have no words.
    fn needing(&self, sets: &[VersionSetId], missing: bool) -> Result<(String, String)> {
        let Some(&first) = sets.first().filter(|&&set| !self.set(set).text.is_empty()) else {
            return Ok(Default::default());
        };
        let choices: Vec<_> = sets.iter().map(|&set| self.set(set).text.clone()).collect();
        let but =
            if missing { format!(", but {}", self.why_missing(first)?) } else { String::new() };
        Ok((
            self.name(self.set(first).name).to_string(),
            format!("needs {}{but}", choices.join(" or ")),
        ))
    }

    fn title(&self, id: SolvableId) -> String {
        let candidate = self.candidate(id);
        match (self.name(candidate.name), &candidate.kind) {
            (Name::Supplier(project), _) => format!("the {project} wheel"),
            (Name::Conda(name), _)
                if candidate.kind.face().is_some_and(|build| build.project.is_some()) =>
            {
                format!("conda's {name}")
            }
            (name, _) => name.to_string(),
        }
    }

    fn sentences(
        &self,
        title: &str,
        topic: &str,
        alike: &IndexMap<String, BTreeSet<SolvableId>>,
    ) -> Vec<String> {
        let subject = |ids: &mut dyn Iterator<Item = &SolvableId>| {
            let face = |id: &SolvableId| match &self.candidate(*id).kind {
                Kind::ExtraOf(base) => self.candidate(*base).kind.face().cloned(),
                kind => kind.face().cloned(),
            };
            let mut builds: Vec<_> = ids.filter_map(face).collect();
            builds.sort_by(|a, b| {
                (&a.conda_version, &a.version).cmp(&(&b.conda_version, &b.version))
            });
            format!("{title} {}", span(builds.iter().map(|build| build.version_text().to_owned())))
                .trim_end()
                .to_owned()
        };
        let mut alike: Vec<_> = alike.iter().collect();
        alike.sort_by_key(|(_, ids)| ids.first().copied());
        let line = |(words, ids): &(&String, &BTreeSet<SolvableId>)| {
            format!("{} {words}", subject(&mut ids.iter()))
        };
        let [best, middle @ .., worst] = &alike[..] else {
            return alike.iter().map(line).collect();
        };
        let middle = match middle {
            [] => None,
            [only] => Some(line(only)),
            _ => {
                let others = subject(&mut middle.iter().flat_map(|(_, ids)| ids.iter()));
                Some(if topic.is_empty() {
                    format!("{others}: ruled out too")
                } else {
                    format!("{others}: likewise")
                })
            }
        };
        std::iter::once(line(best)).chain(middle).chain([line(worst)]).collect()
    }
}

fn solvable(node: ConflictNode) -> Option<SolvableId> {
    match node {
        ConflictNode::Solvable(id) => Some(id),
        _ => None,
    }
}

impl Search<'_> {
    /// `pythons` are all that were tried.
    pub fn refusal(&mut self, conflict: &ConflictGraph, pythons: &[PythonAbi]) -> Result<Error> {
        let Explanation { asked, mut lines, fixes } = self.provider().explain(conflict)?;
        let provider = self.provider();
        let takes_part = |index: &usize| {
            let sets = &self.roots[*index].sets;
            let supplier = sets.first().and_then(|&set| {
                Some(provider.any_supplier(provider.name(provider.set(set).name).project()?))
            });
            sets.iter().chain(&supplier).any(|set| asked.contains(set))
        };
        let involved: Vec<_> = (0..self.roots.len()).filter(takes_part).collect();
        let names: IndexSet<_> = involved
            .iter()
            .filter_map(|&index| self.roots[index].requirement)
            .map(|r| format!("`{r}`"))
            .collect();
        if lines.len() > MOST_LINES {
            // The first lines name what was asked for, and the last what stands in its way.
            let cut = MOST_LINES / 2..lines.len() - MOST_LINES / 2;
            let note = format!("... ({} more steps)", cut.len());
            lines.splice(cut, [note]);
        }
        let target = provider.problem.target;
        let mut message = format!("no solution for target `{}` ({target})", target.name);
        if !names.is_empty() {
            let verb = if names.len() == 1 {
                "cannot be installed"
            } else {
                "cannot be installed together"
            };
            message += &format!("\n{} {verb}:", Vec::from_iter(names).join(" and "));
        }
        lines.iter().for_each(|line| message += &format!("\n  - {line}"));
        if let (Some(python), [_, _, ..]) = (&provider.catalog.python, pythons)
            && provider.python_mattered.get()
        {
            let all: BTreeSet<_> = pythons.iter().collect();
            let all = span(all.into_iter().map(ToString::to_string));
            message += &format!(
                "\nThis is for Python {}; no other of {all} has a solution either.",
                python.abi
            );
        }
        let mut error = Error::refused(message);
        for index in involved.into_iter().take(MOST_SUGGESTIONS) {
            // A suggestion is a courtesy, so a failed fetch for it must not hide the refusal.
            error.hints.extend(self.loosened(index).ok().flatten());
        }
        error.hints.extend(fixes.into_iter().take(MOST_SUGGESTIONS));
        Ok(error)
    }

    /// What solves if one requirement gives up its range.
    fn loosened(&mut self, index: usize) -> Result<Option<String>> {
        let provider = self.provider();
        let (name, sets) = match self.roots[index].requirement {
            Some(Requirement::Python(python)) if !python.specifiers.is_empty() => (
                python.name.as_str(),
                provider.python_sets(&python.name, &VersionSpecifiers::empty(), &python.extras),
            ),
            Some(Requirement::Conda(conda))
                if conda.to_string().contains(' ') && conda.name != "python" =>
            {
                (
                    conda.name.as_str(),
                    vec![
                        provider
                            .exact_conda_set(&conda.name, conda.name.clone())
                            .map_err(Error::input)?,
                    ],
                )
            }
            _ => return Ok(None),
        };
        let slot = provider.set(sets[0]).name;
        let pinned = std::mem::replace(&mut self.roots[index].sets, sets);
        let outcome = self.optimise(&[]);
        self.roots[index].sets = pinned;
        let chosen = outcome?.and_then(|picked| picked.by_name.get(&slot).copied());
        let build = chosen.and_then(|id| self.provider().candidate(id).kind.face().cloned());
        Ok(build.map(|build| {
            let version = build.version_text().split('+').next().unwrap_or_default();
            format!("{name} {version} works with the rest: `{name} = \"=={version}\"`")
        }))
    }
}
