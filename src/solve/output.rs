//! A solution as the packages of a lock.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use resolvo::SolvableId;

use super::candidate::{Kind, Name};
use super::search::{Picked, Search};
use crate::diagnostic::Result;
use crate::model::{Package, StandIn};
use crate::policy::Need;

impl Search<'_> {
    pub fn packages(&self, picked: &Picked) -> Result<Vec<Package>> {
        let provider = self.provider();
        let mut packages = BTreeMap::new();
        for &id in picked.by_name.values() {
            if let Kind::Build(build) = provider.candidate(id).kind.actual() {
                let mut package = provider.inspect(build)?.package.clone();
                self.record_additions(picked, id, &mut package)?;
                packages.insert(id, package);
            }
        }
        for (&name, &id) in &picked.by_name {
            let candidate = provider.candidate(id);
            match (provider.name(name), &candidate.kind) {
                (Name::ExtraNeeds(_, extra), &Kind::ExtraOf(base)) => {
                    if let Some(package) =
                        self.installed_for(picked, base)?.and_then(|id| packages.get_mut(&id))
                    {
                        package.extras.push(extra);
                        package.requires.extend(
                            provider.needs(id)?.iter().flat_map(|needs| needs.spelled.clone()),
                        );
                    }
                }
                (_, Kind::StandIn(stand_in)) => {
                    if let Some(original) = stand_in.original.face()
                        && let Some(package) =
                            self.installed_for(picked, id)?.and_then(|id| packages.get_mut(&id))
                    {
                        package.stands_in_for.push(StandIn {
                            name: original.name.clone(),
                            version: original.version_text().to_owned(),
                            build: original.build.clone(),
                            ecosystem: original.ecosystem,
                            source: original.source.clone(),
                            advisory: stand_in.advisory.clone(),
                        });
                    }
                }
                _ => {}
            }
        }
        self.record_groups(picked, &mut packages)?;
        let mut packages: Vec<_> = packages.into_values().collect();
        for package in &mut packages {
            sorted_set(&mut package.requires);
            sorted_set(&mut package.extras);
            package
                .stands_in_for
                .sort_by(|a, b| (&a.name, a.ecosystem).cmp(&(&b.name, b.ecosystem)));
        }
        packages.sort_by(|a, b| (&a.name, a.ecosystem).cmp(&(&b.name, b.ecosystem)));
        let mut unhashed: Vec<_> = packages
            .iter_mut()
            .filter(|package| package.sha256.is_none() && !package.filename.is_empty())
            .collect();
        if !unhashed.is_empty() {
            let registry = &provider.catalog.registry;
            unhashed.par_iter_mut().try_for_each(|package| registry.complete(package))?;
        }
        Ok(packages)
    }

    /// Follows links from a picked candidate to the build that is installed for it.
    fn installed_for(&self, picked: &Picked, mut id: SolvableId) -> Result<Option<SolvableId>> {
        let provider = self.provider();
        while !matches!(provider.candidate(id).kind.actual(), Kind::Build(_)) {
            let needs = provider.needs(id)?;
            let link =
                needs.iter().find_map(|needs| provider.sets_of(*needs.requirements.first()?).pop());
            let Some(next) = link.and_then(|set| self.meeting(picked, set)) else {
                return Ok(None);
            };
            id = next;
        }
        Ok(Some(id))
    }

    fn record_additions(
        &self,
        picked: &Picked,
        id: SolvableId,
        package: &mut Package,
    ) -> Result<()> {
        for choices in self.provider().needs(id)?.iter().flat_map(|needs| &needs.additions) {
            match choices.iter().find(|(_, set)| self.meeting(picked, *set).is_some()) {
                Some((Need::Conda(spec), _)) => package.policy_depends.push(spec.clone()),
                Some((Need::Python(line), _)) => package.policy_requires.push(line.clone()),
                None => {}
            }
        }
        Ok(())
    }

    fn record_groups(
        &self,
        picked: &Picked,
        packages: &mut BTreeMap<SolvableId, Package>,
    ) -> Result<()> {
        let reach = |group| {
            self.reachable(picked, self.roots.iter().filter(move |root| root.group == group))
        };
        let main = reach(None)?;
        for group in self.roots.iter().filter_map(|root| root.group).collect::<BTreeSet<_>>() {
            for id in reach(Some(group))?.difference(&main) {
                packages.entry(*id).and_modify(|package| package.groups.push(group.to_owned()));
            }
        }
        Ok(())
    }
}

fn sorted_set<T: Ord>(items: &mut Vec<T>) {
    items.sort_unstable();
    items.dedup();
}
