//! Finds the solution in which the direct dependencies are newest, by solving repeatedly.

use std::collections::BTreeSet;

use resolvo::{NameId, SolvableId, VersionSetId};

use super::candidate::Name;
use super::lookahead::Lookahead;
use super::search::{Picked, Search};
use super::set::Test;
use crate::diagnostic::Result;
use crate::model::Origin;

/// A direct dependency, with the candidates that the manifest allows it, best first.
pub struct Goal {
    pub name: NameId,
    pub options: Vec<SolvableId>,
}

impl Goal {
    /// Forgets the options before `top`, which are known not to work.
    fn start_at(&mut self, top: SolvableId) {
        self.options.retain(|&id| id >= top);
    }
}

impl Search<'_> {
    pub fn goals(&self) -> Result<Vec<Goal>> {
        let provider = self.provider();
        let mut goals: Vec<Goal> = Vec::new();
        for set in self.roots.iter().filter_map(|root| root.sets.first().copied()) {
            let name = provider.set(set).name;
            match goals.iter_mut().find(|goal| goal.name == name) {
                Some(goal) => goal.options = provider.filter(&goal.options, set, false),
                None => goals.push(Goal { name, options: provider.members(set)?.to_vec() }),
            }
        }
        for &set in &self.constraints {
            for goal in goals.iter_mut().filter(|goal| goal.name == provider.set(set).name) {
                goal.options = provider.filter(&goal.options, set, false);
            }
        }
        Ok(goals)
    }

    /// The best solution within `limits`. Left alone, a solver would take an ancient release of one
    /// direct dependency to keep another, so each is raised in turn, dependents first.
    pub fn optimise(&mut self, limits: &[VersionSetId]) -> Result<Option<Picked>> {
        let mut goals = self.goals()?;
        let mut limits = limits.to_vec();
        let tops = self.tops(&goals, &limits)?;
        self.provider().expects_failure.set(tops.is_none());
        let Some(tops) = tops else { return Ok(None) };
        goals.iter_mut().zip(&tops).for_each(|(goal, &top)| goal.start_at(top));
        let ideal: Vec<_> =
            goals.iter().zip(&tops).map(|(goal, &top)| self.at_least(goal, top)).collect();
        if let Some(picked) = self.solve(&[&limits[..], &ideal].concat())? {
            return self.break_ties(&goals, picked).map(Some);
        }
        let mut best = None;
        for index in self.dependents_first(&tops)? {
            let goal = &mut goals[index];
            let Some(picked) = self.raise(goal, tops[index], &limits, best)? else {
                return Ok(None);
            };
            limits.extend(picked.by_name.get(&goal.name).map(|&id| self.at_least(goal, id)));
            best = Some(picked);
        }
        best.map(|picked| self.break_ties(&goals, Picked { limits, ..picked })).transpose()
    }

    /// With all versions settled, moves each goal to the preferred ecosystem if that has its version too.
    fn break_ties(&mut self, goals: &[Goal], mut picked: Picked) -> Result<Picked> {
        for goal in goals {
            let provider = self.provider();
            let Some(chosen) = picked.by_name.get(&goal.name).map(|&id| provider.candidate(id))
            else {
                continue;
            };
            let mut equals = goal
                .options
                .iter()
                .map(|&id| provider.candidate(id))
                .filter(|other| other.tier == chosen.tier);
            let preferred = equals.next().and_then(|first| first.kind.ecosystem());
            let name = provider.name(goal.name);
            let Some(preferred) = preferred.filter(|_| name.project().is_some()) else { continue };
            let limits =
                [&picked.limits[..], &[provider.link(name, Test::From(preferred))]].concat();
            if chosen.kind.ecosystem() == Some(preferred) {
                picked.limits = limits;
            } else if let Some(better) = self.solve(&limits)? {
                picked = better;
            }
        }
        Ok(picked)
    }

    /// The best that each goal can hope for; `None` if one has no hope.
    fn tops(&self, goals: &[Goal], limits: &[VersionSetId]) -> Result<Option<Vec<SolvableId>>> {
        let provider = self.provider();
        let mut binding = [&self.constraints[..], limits].concat();
        for root in &self.roots {
            binding.extend(&root.sets);
            // What is asked of a project binds conda's copy too, though the solver has to infer that.
            let Some(own) = root.sets.first().map(|&set| provider.set(set)) else { continue };
            if let (Name::Project(project), Some(range)) =
                (provider.name(own.name), own.test.specifiers())
            {
                binding.extend(match provider.catalog.origin(&project) {
                    Origin::Any => provider.project_limits(&project, range, &own.text),
                    _ => provider.without_conda_copies(&project, None),
                });
            }
        }
        let mut lookahead = Lookahead::new(provider, binding.into_iter());
        goals.iter().map(|goal| lookahead.first_hopeful(&goal.options)).collect()
    }

    /// A solution within `limits` in which `goal` is as good as it can be. `known` is any such solution.
    fn raise(
        &mut self,
        goal: &mut Goal,
        top: SolvableId,
        limits: &[VersionSetId],
        known: Option<Picked>,
    ) -> Result<Option<Picked>> {
        let name = goal.name;
        let tier_in = |search: &Self, picked: &Picked| {
            search.provider().candidate(picked.by_name.get(&name).copied().unwrap_or(top)).tier
        };
        if known
            .as_ref()
            .is_some_and(|known| tier_in(self, known) <= self.provider().candidate(top).tier)
        {
            return Ok(known);
        }
        // What has been settled since may have ended the hope of the first few.
        let Some(&[top]) = self.tops(std::slice::from_ref(goal), limits)?.as_deref() else {
            return Ok(known);
        };
        goal.start_at(top);
        let top_tier = self.provider().candidate(top).tier;
        if let Some(picked) = self.solve(&[limits, &[self.at_least(goal, top)]].concat())? {
            return Ok(Some(picked));
        }
        let hopeful =
            [limits, &[self.provider().among(name, goal.options.clone(), String::new())]].concat();
        let Some(mut current) =
            known.map_or_else(|| self.solve(&hopeful), |known| Ok(Some(known)))?
        else {
            return Ok(None);
        };
        loop {
            let between = top_tier + 1..tier_in(self, &current);
            let next = goal
                .options
                .iter()
                .rfind(|&&id| between.contains(&self.provider().candidate(id).tier));
            let Some(&next) = next else { return Ok(Some(current)) };
            match self.solve(&[limits, &[self.at_least(goal, next)]].concat())? {
                Some(better) => current = better,
                None => return Ok(Some(current)),
            }
        }
    }

    /// Limits a goal to candidates as good as `floor`.
    fn at_least(&self, goal: &Goal, floor: SolvableId) -> VersionSetId {
        let provider = self.provider();
        let floor = provider.candidate(floor);
        let good = goal
            .options
            .iter()
            .copied()
            .take_while(|&id| provider.candidate(id).tier <= floor.tier);
        let version =
            floor.kind.face().map(|build| build.version_text().to_owned()).unwrap_or_default();
        provider.among(
            goal.name,
            good.collect(),
            format!("{} stays at {version}", provider.name(goal.name)),
        )
    }

    /// The goals' indexes, each before those that it depends on.
    fn dependents_first(&self, tops: &[SolvableId]) -> Result<Vec<usize>> {
        let provider = self.provider();
        let label = |id: SolvableId| {
            let candidate = provider.candidate(id);
            candidate.kind.face().map(|build| {
                build.project.as_ref().map_or_else(|| build.name.clone(), ToString::to_string)
            })
        };
        let labels: BTreeSet<_> = tops.iter().filter_map(|&top| label(top)).collect();
        let mut ranked = Vec::new();
        for (index, &top) in tops.iter().enumerate() {
            let (mut pending, mut seen) = (vec![top], BTreeSet::new());
            let mut reached = BTreeSet::new();
            while let Some(id) = pending.pop() {
                if !seen.insert(provider.candidate(id).name) {
                    continue;
                }
                reached.extend(label(id).filter(|label| labels.contains(label)));
                for &requirement in provider.needs(id)?.iter().flat_map(|needs| &needs.requirements)
                {
                    if let Some(&set) = provider.sets_of(requirement).first() {
                        pending.extend(provider.members(set)?.first());
                    }
                }
            }
            let name = provider.name(provider.candidate(top).name);
            let is_python = name == Name::python();
            ranked.push((
                is_python,
                std::cmp::Reverse(reached.len()),
                name.project().is_none(),
                index,
            ));
        }
        ranked.sort_unstable();
        Ok(ranked.into_iter().map(|(.., index)| index).collect())
    }
}
