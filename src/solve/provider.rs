//! resolvo's view of the problem. Names, candidates and dependencies are loaded as it asks.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexSet;
use resolvo::{
    Candidates, Condition, ConditionId, Dependencies, DependencyProvider,
    HintDependenciesAvailable, Interner, KnownDependencies, NameId, Requirement, SolvableId,
    SolverCache, StringId, VersionSetId, VersionSetUnionId,
};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Problem;
use super::candidate::{Build, Candidate, Kind, Name};
use super::catalog::Catalog;
use super::dependencies::Needs;
use super::inspect::Rejection;
use super::prefetch::Prefetcher;
use super::set::{Set, Test};
use crate::diagnostic::{Error, Result};
use crate::model::{Ecosystem, Package, ProjectName, PythonRequirement, Version};

/// More than any CUDA major that a build will name.
const CUDA_MAJORS: u64 = 32;

pub struct Provider<'a> {
    pub problem: Problem<'a>,
    pub catalog: Arc<Catalog>,
    pub prefetcher: Prefetcher,
    /// Git, URL and path sources, already read.
    pub direct: FxHashMap<ProjectName, Rc<Build>>,
    /// Whether any build was passed over for its Python, so that another Python might help.
    pub python_mattered: Cell<bool>,
    /// Set when the lookahead finds no hope: resolvo then has to reject all that was read, and is
    /// far quicker about it when it is given everything at once.
    pub expects_failure: Cell<bool>,
    /// How many wheels and sdists of each project have been read.
    pub files_read: RefCell<FxHashMap<ProjectName, usize>>,
    pub candidates: RefCell<Vec<Rc<Candidate>>>,
    pub conda_sets: RefCell<FxHashMap<String, VersionSetId>>,
    /// Large slots by release number, ascending.
    pub by_release: RefCell<FxHashMap<NameId, Vec<(Version, SolvableId)>>>,
    pub conda_builds: RefCell<FxHashMap<String, Rc<[Rc<Build>]>>>,
    locked: FxHashMap<(Ecosystem, &'a str), &'a Package>,
    names: RefCell<IndexSet<Name, FxBuildHasher>>,
    slots: RefCell<FxHashMap<NameId, Rc<[SolvableId]>>>,
    needs: RefCell<FxHashMap<SolvableId, Rc<Result<Needs, Rejection>>>>,
    sets: RefCell<Vec<Rc<Set>>>,
    members: RefCell<FxHashMap<VersionSetId, Rc<[SolvableId]>>>,
    keyed_sets: RefCell<FxHashMap<(NameId, String), VersionSetId>>,
    unions: RefCell<Vec<Vec<VersionSetId>>>,
    rejections: RefCell<IndexSet<Rejection, FxBuildHasher>>,
    /// A failed fetch cancels the solve: going on would silently drop a version.
    failure: RefCell<Option<Error>>,
}

impl<'a> Provider<'a> {
    pub fn new(problem: Problem<'a>, catalog: Catalog) -> Self {
        let catalog = Arc::new(catalog);
        Self {
            problem,
            prefetcher: Prefetcher::new(catalog.clone()),
            catalog,
            direct: FxHashMap::default(),
            python_mattered: Cell::new(false),
            files_read: RefCell::default(),
            candidates: RefCell::default(),
            conda_sets: RefCell::default(),
            conda_builds: RefCell::default(),
            by_release: RefCell::default(),
            expects_failure: Cell::new(false),
            locked: problem
                .locked
                .iter()
                .map(|package| ((package.ecosystem, package.name.as_str()), package))
                .collect(),
            names: RefCell::default(),
            slots: RefCell::default(),
            needs: RefCell::default(),
            sets: RefCell::default(),
            members: RefCell::default(),
            keyed_sets: RefCell::default(),
            unions: RefCell::default(),
            rejections: RefCell::default(),
            failure: RefCell::default(),
        }
    }

    pub fn name_id(&self, name: Name) -> NameId {
        NameId::from_raw(self.names.borrow_mut().insert_full(name).0 as u32)
    }

    pub fn name(&self, id: NameId) -> Name {
        self.names.borrow()[id.into_raw() as usize].clone()
    }

    pub fn candidate(&self, id: SolvableId) -> Rc<Candidate> {
        self.candidates.borrow()[id.into_raw() as usize].clone()
    }

    pub fn set(&self, id: VersionSetId) -> Rc<Set> {
        self.sets.borrow()[id.0 as usize].clone()
    }

    pub fn add_set(&self, set: Set) -> VersionSetId {
        let mut sets = self.sets.borrow_mut();
        sets.push(Rc::new(set));
        VersionSetId(sets.len() as u32 - 1)
    }

    /// A set that its text identifies, made once.
    pub fn keyed_set(&self, name: Name, text: String, test: impl FnOnce() -> Test) -> VersionSetId {
        let name = self.name_id(name);
        let mut keyed = self.keyed_sets.borrow_mut();
        *keyed.entry((name, text)).or_insert_with_key(|(_, text)| {
            self.add_set(Set { name, test: test(), text: text.clone() })
        })
    }

    /// A link between slots, which explanations leave out.
    pub fn link(&self, name: Name, test: Test) -> VersionSetId {
        self.add_set(Set { name: self.name_id(name), test, text: String::new() })
    }

    pub fn any_of(&self, sets: Vec<VersionSetId>) -> Requirement {
        if let [only] = sets[..] {
            return only.into();
        }
        let mut unions = self.unions.borrow_mut();
        unions.push(sets);
        Requirement::Union(VersionSetUnionId(unions.len() as u32 - 1))
    }

    pub fn sets_of(&self, requirement: Requirement) -> Vec<VersionSetId> {
        match requirement {
            Requirement::Single(set) => vec![set],
            Requirement::Union(union) => self.unions.borrow()[union.0 as usize].clone(),
        }
    }

    pub fn rejection(&self, id: StringId) -> Rejection {
        self.rejections.borrow()[id.0 as usize].clone()
    }

    fn rejection_id(&self, rejection: Rejection) -> StringId {
        StringId(self.rejections.borrow_mut().insert_full(rejection).0 as u32)
    }

    /// The locked package of the same name and ecosystem.
    pub fn locked_like(&self, package: &Package) -> Option<&'a Package> {
        self.locked.get(&(package.ecosystem, package.name.as_str())).copied()
    }

    /// The lock's entry for this very file. Its bytes may have been replaced since.
    pub fn locked_as(&self, package: &Package) -> Option<&'a Package> {
        self.locked_like(package).filter(|locked| {
            (&locked.filename, &locked.source, &locked.subdir)
                == (&package.filename, &package.source, &package.subdir)
        })
    }

    pub fn is_locked(&self, kind: &Kind) -> bool {
        let is_named = |build: &&Rc<Build>| self.catalog.locked_files.contains(build.filename());
        kind.builds().iter().filter(is_named).any(|build| self.locked_as(build).is_some())
    }

    pub fn override_of(&self, project: &ProjectName) -> Option<&'a PythonRequirement> {
        self.problem
            .request
            .overrides
            .iter()
            .find(|wanted| wanted.name == *project && self.applies(wanted))
    }

    pub fn applies(&self, requirement: &PythonRequirement) -> bool {
        self.catalog
            .python
            .as_ref()
            .is_none_or(|python| requirement.marker.evaluate(&python.markers, &[]))
    }

    /// A name's candidates, best first.
    pub fn slot(&self, name: NameId) -> Result<Rc<[SolvableId]>> {
        if let Some(slot) = self.slots.borrow().get(&name) {
            return Ok(slot.clone());
        }
        let untiered = |kinds: Vec<Kind>| kinds.into_iter().map(|kind| (kind, 0)).collect();
        let tiered: Vec<(Kind, u32)> = match self.name(name) {
            Name::Conda(conda) => self.conda_candidates(&conda)?,
            Name::Project(project) => self.project_candidates(&project)?,
            Name::Extra(project, _) | Name::ExtraNeeds(project, _) => untiered(
                self.slot(self.name_id(Name::Project(project)))?
                    .iter()
                    .copied()
                    .map(Kind::ExtraOf)
                    .collect(),
            ),
            Name::Supplier(project) => untiered(self.suppliers(&project)?),
            Name::CudaMajor => untiered((0..CUDA_MAJORS).map(Kind::CudaMajor).collect()),
        };
        let mut candidates = self.candidates.borrow_mut();
        let first = candidates.len() as u32;
        candidates
            .extend(tiered.into_iter().map(|(kind, tier)| Rc::new(Candidate { name, kind, tier })));
        let slot: Rc<[_]> = (first..candidates.len() as u32).map(SolvableId::from_raw).collect();
        self.slots.borrow_mut().insert(name, slot.clone());
        Ok(slot)
    }

    /// A set's candidates, best first.
    pub fn members(&self, set: VersionSetId) -> Result<Rc<[SolvableId]>> {
        if let Some(members) = self.members.borrow().get(&set) {
            return Ok(members.clone());
        }
        let members: Rc<[_]> = self.filter(&self.likely_members(set)?, set, false).into();
        self.members.borrow_mut().insert(set, members.clone());
        Ok(members)
    }

    pub fn needs(&self, id: SolvableId) -> Result<Rc<Result<Needs, Rejection>>> {
        if let Some(needs) = self.needs.borrow().get(&id) {
            return Ok(needs.clone());
        }
        let needs = Rc::new(self.load_needs(id)?);
        self.needs.borrow_mut().insert(id, needs.clone());
        Ok(needs)
    }

    pub fn take_failure(&self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }

    fn fail(&self, error: Error) {
        self.failure.borrow_mut().get_or_insert(error);
    }
}

impl Interner for Provider<'_> {
    type NameId = NameId;
    type SolvableId = SolvableId;

    fn display_solvable(&self, id: SolvableId) -> impl Display + '_ {
        self.candidate(id).kind.face().map(|build| build.to_string()).unwrap_or_default()
    }

    fn display_name(&self, name: NameId) -> impl Display + '_ {
        self.name(name)
    }

    fn display_version_set(&self, set: VersionSetId) -> impl Display + '_ {
        self.set(set).text.clone()
    }

    fn display_string(&self, id: StringId) -> impl Display + '_ {
        self.rejection(id).reason
    }

    fn version_set_name(&self, set: VersionSetId) -> NameId {
        self.sets.borrow()[set.0 as usize].name
    }

    fn solvable_name(&self, id: SolvableId) -> NameId {
        self.candidates.borrow()[id.into_raw() as usize].name
    }

    fn version_sets_in_union(
        &self,
        union: VersionSetUnionId,
    ) -> impl Iterator<Item = VersionSetId> {
        self.sets_of(Requirement::Union(union)).into_iter()
    }

    fn resolve_condition(&self, _: ConditionId) -> Condition {
        unreachable!("markers are evaluated before solving, so no requirement has a condition")
    }
}

impl DependencyProvider for Provider<'_> {
    async fn filter_candidates(
        &self,
        ids: &[SolvableId],
        set: VersionSetId,
        inverse: bool,
    ) -> Vec<SolvableId> {
        // resolvo always passes the whole of a slot, which it has loaded by then.
        let members = self.members(set).unwrap_or_default();
        match inverse {
            false => members.to_vec(),
            true => ids.iter().copied().filter(|id| members.binary_search(id).is_err()).collect(),
        }
    }

    async fn get_candidates(&self, name: NameId) -> Option<Candidates> {
        let slot = self.slot(name).map_err(|error| self.fail(error)).ok()?;
        let (mut excluded, mut free_to_read) = (Vec::new(), Vec::new());
        let is_link = matches!(self.name(name), Name::Extra(..) | Name::Supplier(_));
        for &id in slot.iter() {
            let kind = &self.candidate(id).kind;
            if let Kind::Build(build) = kind {
                excluded
                    .extend(self.plain_rejection(build).map(|why| (id, self.rejection_id(why))));
            }
            if is_link
                || matches!(kind, Kind::ViaConda(_))
                || self.expects_failure.get() && self.needs.borrow().contains_key(&id)
            {
                free_to_read.push(id);
            }
        }
        Some(Candidates {
            candidates: slot.to_vec(),
            excluded,
            hint_dependencies_available: HintDependenciesAvailable::Some(free_to_read),
            ..Candidates::default()
        })
    }

    async fn sort_candidates(&self, _: &SolverCache<Self>, ids: &mut [SolvableId]) {
        ids.sort_unstable();
    }

    async fn get_dependencies(&self, id: SolvableId) -> Dependencies {
        match self.needs(id).as_deref() {
            Ok(Ok(needs)) => Dependencies::Known(KnownDependencies {
                requirements: needs
                    .requirements
                    .iter()
                    .map(|&requirement| requirement.into())
                    .collect(),
                constrains: needs.limits.clone(),
            }),
            Ok(Err(rejection)) => Dependencies::Unknown(self.rejection_id(rejection.clone())),
            Err(error) => {
                self.fail(error.clone());
                Dependencies::Known(KnownDependencies::default())
            }
        }
    }

    fn should_cancel_with_value(&self) -> Option<Box<dyn Any>> {
        self.failure.borrow().is_some().then(|| Box::new(()) as Box<dyn Any>)
    }
}
