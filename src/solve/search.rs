//! Finds the solution in which the direct dependencies are newest, by solving repeatedly.

use std::collections::{BTreeMap, BTreeSet};

use resolvo::conflict::{Conflict, ConflictGraph};
use resolvo::{
    ConditionalRequirement, NameId, SolvableId, Solver, UnsolvableOrCancelled, VersionSetId,
};

use super::Problem;
use super::candidate::Name;
use super::catalog::Catalog;
use super::lookahead::Lookahead;
use super::provider::Provider;
use crate::diagnostic::{Error, Result};
use crate::model::{Origin, Requirement};

pub struct Search<'a> {
    solver: Solver<Provider<'a>>,
    pub roots: Vec<Root<'a>>,
    /// The manifest's constraints.
    pub constraints: Vec<VersionSetId>,
}

/// One of the manifest's requirements.
#[derive(Clone)]
pub struct Root<'a> {
    /// Absent for the Python that wheels imply.
    pub requirement: Option<&'a Requirement>,
    pub group: Option<&'a str>,
    /// The package's own set, then one for each extra.
    pub sets: Vec<VersionSetId>,
}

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

/// A solution.
#[derive(Clone)]
pub struct Picked {
    pub by_name: BTreeMap<NameId, SolvableId>,
    /// The limits under which it is the best one.
    pub limits: Vec<VersionSetId>,
}

impl<'a> Search<'a> {
    pub fn new(problem: Problem<'a>, catalog: Catalog) -> Result<Self> {
        let mut provider = Provider::new(problem, catalog);
        provider.read_direct_sources()?;
        let request = problem.request;
        let main = request.requirements.iter().map(|requirement| (None, requirement));
        let grouped = request
            .groups
            .iter()
            .flat_map(|(name, group)| group.iter().map(move |r| (Some(name.as_str()), r)));
        let mut roots = Vec::new();
        for (group, requirement) in main.chain(grouped) {
            let sets = match requirement {
                Requirement::Conda(conda) => {
                    let spec = format!("{} {}", conda.name, conda.spec);
                    vec![provider.exact_conda_set(&spec, conda.to_string()).map_err(Error::input)?]
                }
                Requirement::Python(python) if !provider.applies(python) => continue,
                Requirement::Python(python) => {
                    provider.python_sets(&python.name, &python.specifiers, &python.extras)
                }
            };
            roots.push(Root { requirement: Some(requirement), group, sets });
        }
        if request
            .all_requirements()
            .any(|requirement| matches!(requirement, Requirement::Python(_)))
        {
            let python =
                provider.exact_conda_set("python", "python".to_owned()).map_err(Error::input)?;
            let stated =
                request.requirements.iter().any(|requirement| requirement.name() == "python");
            roots.extend((!stated).then(|| Root {
                requirement: None,
                group: None,
                sets: vec![python],
            }));
        }
        // The order of the manifest's lines must not change the lock. Python comes first, because
        // its absence explains every other.
        roots.sort_by_cached_key(|root| {
            (
                root.requirement.is_some_and(|r| r.name() != "python"),
                root.requirement.map(ToString::to_string),
                root.group,
            )
        });
        let constraints = request.constraints.iter().filter(|limit| provider.applies(limit));
        let constraints = constraints
            .flat_map(|limit| {
                provider.project_limits(
                    &limit.name,
                    &limit.specifiers,
                    &format!("[constraints] has {limit}"),
                )
            })
            .collect();
        Ok(Self { solver: Solver::new(provider), roots, constraints })
    }

    pub fn provider(&self) -> &Provider<'a> {
        self.solver.provider()
    }

    pub fn prefetch(&self) {
        self.roots
            .iter()
            .filter_map(|root| root.requirement)
            .for_each(|r| self.provider().prefetcher.direct(r));
    }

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

    fn root_requirements(&self) -> Vec<ConditionalRequirement> {
        let suppliers = self.roots.iter().filter_map(|root| match root.requirement? {
            Requirement::Python(python) => Some(self.provider().any_supplier(&python.name)),
            Requirement::Conda(_) => None,
        });
        self.roots
            .iter()
            .flat_map(|root| root.sets.iter().copied())
            .chain(suppliers)
            .map(Into::into)
            .collect()
    }

    /// Any solution within `limits` that uses no pre-release or yanked file unasked.
    pub fn solve(&mut self, limits: &[VersionSetId]) -> Result<Option<Picked>> {
        Ok(self.attempt(limits)?.ok())
    }

    /// Why there is no solution within `limits`, unless there is one.
    pub fn conflict(&mut self, limits: &[VersionSetId]) -> Result<Option<ConflictGraph>> {
        Ok(self.attempt(limits)?.err().map(|conflict| conflict.graph(&self.solver)))
    }

    fn attempt(&mut self, limits: &[VersionSetId]) -> Result<Result<Picked, Conflict>> {
        let mut bans = Vec::new();
        loop {
            let requirements = self.root_requirements();
            let constraints = [&self.constraints[..], limits, &bans].concat();
            let start = std::time::Instant::now();
            let result = self
                .solver
                .solve(resolvo::Problem::new().requirements(requirements).constraints(constraints));
            self.provider().take_failure()?;
            self.provider().problem.session.progress.detail(format_args!(
                "{} for {} under {} limits, in {:.1?}",
                if result.is_ok() { "Solved" } else { "No solution" },
                self.provider().python_and_platform(),
                limits.len() + bans.len(),
                start.elapsed()
            ));
            let chosen = match result {
                Ok(chosen) => chosen,
                Err(UnsolvableOrCancelled::Unsolvable(conflict)) => {
                    return Ok(Err(conflict));
                }
                Err(UnsolvableOrCancelled::Cancelled(_)) => {
                    return Err(Error::io("the solve was cancelled"));
                }
            };
            let by_name =
                chosen.into_iter().map(|id| (self.provider().candidate(id).name, id)).collect();
            let mut picked = Picked { by_name, limits: limits.to_vec() };
            let needed = self.reachable(&picked, self.roots.iter())?;
            picked.by_name.retain(|_, id| needed.contains(id));
            match self.unasked_for(&picked)? {
                Some(ban) => bans.push(ban),
                None => return Ok(Ok(picked)),
            }
        }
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
            return Ok(Some(picked));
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
        Ok(best.map(|picked| Picked { limits, ..picked }))
    }

    /// The best that each goal can hope for; `None` if one has no hope.
    fn tops(&self, goals: &[Goal], limits: &[VersionSetId]) -> Result<Option<Vec<SolvableId>>> {
        let provider = self.provider();
        let mut binding = [&self.constraints[..], limits].concat();
        for root in &self.roots {
            binding.extend(&root.sets);
            if let Some(Requirement::Python(python)) = root.requirement {
                binding.extend(match provider.catalog.origin(&python.name) {
                    Origin::Any => provider.project_limits(
                        &python.name,
                        &python.specifiers,
                        &python.to_string(),
                    ),
                    _ => provider.without_conda_copies(&python.name, None),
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

    /// Every dependency within a solution, as (set, the candidate that meets it), from `roots` on.
    pub fn edges<'r>(
        &self,
        picked: &Picked,
        roots: impl Iterator<Item = &'r Root<'a>>,
    ) -> Result<Vec<(VersionSetId, SolvableId)>>
    where
        'a: 'r,
    {
        let provider = self.provider();
        let mut pending: Vec<_> =
            roots.flat_map(|root| &root.sets).map(|&set| set.into()).collect();
        let (mut edges, mut seen) = (Vec::new(), BTreeSet::new());
        while let Some(requirement) = pending.pop() {
            let Some((set, id)) = provider
                .sets_of(requirement)
                .into_iter()
                .find_map(|set| Some((set, self.meeting(picked, set)?)))
            else {
                continue;
            };
            edges.push((set, id));
            if seen.insert(id) {
                pending.extend(provider.needs(id)?.iter().flat_map(|needs| &needs.requirements));
            }
        }
        Ok(edges)
    }

    pub fn meeting(&self, picked: &Picked, set: VersionSetId) -> Option<SolvableId> {
        picked
            .by_name
            .get(&self.provider().set(set).name)
            .copied()
            .filter(|&id| self.provider().holds(set, id))
    }

    pub fn reachable<'r>(
        &self,
        picked: &Picked,
        roots: impl Iterator<Item = &'r Root<'a>>,
    ) -> Result<BTreeSet<SolvableId>>
    where
        'a: 'r,
    {
        Ok(self.edges(picked, roots)?.into_iter().map(|(_, id)| id).collect())
    }
}
