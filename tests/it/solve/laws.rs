//! Random small worlds, judged by a checker and a brute-force search that share no code with the solver.

use std::cell::Cell;
use std::ops::RangeInclusive;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::kit::{Project, conda_py, wheel};

const PROJECTS: usize = 4;
const VERSIONS: u8 = 3;

#[derive(Clone, Debug)]
struct Need {
    project: usize,
    versions: RangeInclusive<u8>,
    /// Whether conda must supply it, must not, or either may.
    conda: Option<bool>,
}

#[derive(Clone, Debug)]
struct Build {
    project: usize,
    version: u8,
    conda: bool,
    needs: Vec<Need>,
    /// A wheel's extra `x`, which all who ask for the project through a wheel or the manifest want.
    extra: Vec<Need>,
}

#[derive(Debug)]
struct World {
    builds: Vec<Build>,
    roots: Vec<Need>,
}

type Choice<'a> = [Option<&'a Build>; PROJECTS];

fn need() -> impl Strategy<Value = Need> {
    (0..PROJECTS, 1..=VERSIONS, 0..VERSIONS + 1, prop::option::weighted(0.4, any::<bool>()))
        .prop_map(|(project, middle, reach, conda)| Need {
            project,
            versions: middle.saturating_sub(reach)..=middle + reach,
            conda,
        })
}

fn world() -> impl Strategy<Value = World> {
    let slot = prop::option::weighted(
        0.6,
        (prop::collection::vec(need(), 0..3), prop::collection::vec(need(), 0..2)),
    );
    let slots = prop::collection::vec(slot, PROJECTS * 2 * usize::from(VERSIONS));
    (slots, prop::collection::vec(need(), 1..4)).prop_map(|(slots, mut roots)| {
        let build = |(index, slot): (usize, Option<(_, _)>)| {
            let (project, conda, version) = (
                index % PROJECTS,
                (index / PROJECTS).is_multiple_of(2),
                (index / PROJECTS / 2) as u8 + 1,
            );
            let own = |needs: Vec<Need>| {
                let others = needs.into_iter().filter(|need| need.project != project);
                others.map(|need| Need { conda: conda.then_some(true), ..need }).collect()
            };
            slot.map(|(needs, extra)| Build {
                project,
                version,
                conda,
                needs: own(needs),
                extra: if conda { Vec::new() } else { own(extra) },
            })
        };
        roots.sort_by_key(|root| root.project);
        roots.dedup_by_key(|root| root.project);
        World { builds: slots.into_iter().enumerate().filter_map(build).collect(), roots }
    })
}

impl Need {
    fn range(&self) -> String {
        format!(">={},<={}", self.versions.start(), self.versions.end())
    }

    fn wants_extra(&self) -> bool {
        self.conda != Some(true) && self.project.is_multiple_of(2)
    }

    fn pep508(&self) -> String {
        format!("p{}{}{}", self.project, if self.wants_extra() { "[x]" } else { "" }, self.range())
    }
}

impl World {
    /// The projects that the roots reach, if every need on the way is met.
    fn check(&self, choice: &Choice<'_>) -> Option<[bool; PROJECTS]> {
        let (mut reached, mut extended) = ([false; PROJECTS], [false; PROJECTS]);
        let mut pending: Vec<_> = self.roots.iter().collect();
        while let Some(need) = pending.pop() {
            let build = choice[need.project]?;
            if !need.versions.contains(&build.version)
                || need.conda.is_some_and(|conda| conda != build.conda)
            {
                return None;
            }
            if !std::mem::replace(&mut reached[need.project], true) {
                pending.extend(&build.needs);
            }
            if need.wants_extra() && !std::mem::replace(&mut extended[need.project], true) {
                let wheels = self
                    .builds
                    .iter()
                    .filter(|other| other.project == build.project && !other.conda);
                let described_by = wheels
                    .filter(|other| other.version <= build.version)
                    .max_by_key(|other| other.version);
                pending.extend(described_by.into_iter().flat_map(|wheel| &wheel.extra));
            }
        }
        Some(reached)
    }

    fn solutions(&self) -> Vec<Choice<'_>> {
        let mut choices = vec![[None; PROJECTS]];
        for build in &self.builds {
            let free =
                choices.iter().filter(|choice: &&Choice<'_>| choice[build.project].is_none());
            let with: Vec<_> = free
                .map(|choice| {
                    std::array::from_fn(
                        |p| if p == build.project { Some(build) } else { choice[p] },
                    )
                })
                .collect();
            choices.extend(with);
        }
        choices.retain(|choice| self.check(choice).is_some());
        choices
    }

    fn project(&self) -> Project {
        let project = super::project();
        for build in &self.builds {
            let (name, version) = (format!("p{}", build.project), build.version.to_string());
            if build.conda {
                let depends =
                    build.needs.iter().map(|need| format!("p{} {}", need.project, need.range()));
                project.publish([conda_py(&name, &version).depends(depends)]);
            } else {
                project.publish([wheel(&name, &version)
                    .requires(build.needs.iter().map(Need::pep508))
                    .extra("x", build.extra.iter().map(Need::pep508))]);
            }
        }
        let table = |(title, conda): (&str, Option<bool>)| {
            let entry = |root: &Need| match root.wants_extra() {
                true => format!(
                    "p{} = {{ version = '{}', extras = ['x'] }}\n",
                    root.project,
                    root.range()
                ),
                false => format!("p{} = '{}'\n", root.project, root.range()),
            };
            format!(
                "[{title}]\n{}",
                self.roots.iter().filter(|root| root.conda == conda).map(entry).collect::<String>()
            )
        };
        project.manifest(
            [
                ("dependencies", None),
                ("conda-dependencies", Some(true)),
                ("pypi-dependencies", Some(false)),
            ]
            .map(table)
            .concat(),
        );
        project
    }
}

#[test]
fn solutions_are_valid_minimal_and_newest_and_refusals_agree_with_brute_force() {
    let cases =
        std::env::var("PROPTEST_CASES").ok().and_then(|cases| cases.parse().ok()).unwrap_or(400);
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        max_shrink_iters: 300,
        ..Config::default()
    };
    let (solved, refused) = (Cell::new(0), Cell::new(0));
    let law = |world: World| {
        let project = world.project();
        let solutions = world.solutions();
        if solutions.is_empty() {
            project.run("lock").exits(1).says("\n  - ");
            refused.set(refused.get() + 1);
            return Ok(());
        }
        project.run("lock").success();
        let mut choice = [None; PROJECTS];
        for locked in project.locked().iter().filter(|package| package.name != "python") {
            let is_it = |b: &&Build| {
                locked.matches(&format!(
                    "p{} {} {}",
                    b.project,
                    b.version,
                    if b.conda { "conda" } else { "pypi" }
                ))
            };
            let build = world.builds.iter().find(is_it).unwrap();
            prop_assert!(
                choice[build.project].replace(build).is_none(),
                "a project is locked twice"
            );
        }
        prop_assert_eq!(world.check(&choice), Some(choice.map(|build| build.is_some())));
        let direct = |choice: &Choice<'_>| {
            world.roots.iter().map(|root| choice[root.project].unwrap().version).collect::<Vec<_>>()
        };
        let ours = direct(&choice);
        let beats = |theirs: &Vec<u8>| {
            *theirs != ours && theirs.iter().zip(&ours).all(|(theirs, ours)| theirs >= ours)
        };
        prop_assert_eq!(
            solutions.iter().map(direct).find(beats),
            None,
            "no direct dependency is older there than in {:?}",
            ours
        );
        solved.set(solved.get() + 1);
        Ok(())
    };
    TestRunner::new(config).run(&world(), law).unwrap();
    assert!(
        solved.get() > cases / 10 && refused.get() > cases / 10,
        "{solved:?} solved, {refused:?} refused"
    );
}
