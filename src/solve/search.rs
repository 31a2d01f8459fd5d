//! The manifest's requirements for one Python, and one solve of them under given limits.

use std::collections::{BTreeMap, BTreeSet};

use resolvo::conflict::{Conflict, ConflictGraph};
use resolvo::{
    ConditionalRequirement, NameId, SolvableId, Solver, UnsolvableOrCancelled, VersionSetId,
};

use super::Problem;
use super::catalog::Catalog;
use super::provider::Provider;
use crate::diagnostic::{Error, Result};
use crate::model::Requirement;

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

    /// Like [`Self::solve`], with the reason if there is no solution.
    pub fn solve_or_explain(
        &mut self,
        limits: &[VersionSetId],
    ) -> Result<Result<Picked, ConflictGraph>> {
        Ok(self.attempt(limits)?.map_err(|conflict| conflict.graph(&self.solver)))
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
