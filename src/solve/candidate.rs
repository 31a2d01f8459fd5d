//! The things that the solver chooses between.

use std::cell::OnceCell;
use std::fmt::{self, Display};
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use resolvo::{NameId, SolvableId};

use super::inspect::Inspection;
use crate::index::ProjectPage;
use crate::mapping::Twin;
use crate::model::{Ecosystem, ExtraName, Package, ProjectName, Version};

pub type CondaVersion = rattler_conda_types::Version;

/// A slot that holds at most one candidate in a solution.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Name {
    Conda(String),
    /// A Python project: its wheels, and its conda versions.
    Project(ProjectName),
    /// Follows the project's slot. Its link is known without metadata, so a mismatch costs no fetch.
    Extra(ProjectName, ExtraName),
    /// What the extra requires.
    ExtraNeeds(ProjectName, ExtraName),
    /// Which ecosystem supplies a project. It lets one conda build rule out all wheels at once.
    Supplier(ProjectName),
    CudaMajor,
}

impl Name {
    pub fn python() -> Self {
        Self::Conda("python".to_owned())
    }

    pub fn project(&self) -> Option<&ProjectName> {
        match self {
            Self::Project(project)
            | Self::Extra(project, _)
            | Self::ExtraNeeds(project, _)
            | Self::Supplier(project) => Some(project),
            Self::Conda(_) | Self::CudaMajor => None,
        }
    }
}

impl Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Conda(name) => f.write_str(name),
            Self::Project(project) | Self::Supplier(project) => project.fmt(f),
            Self::Extra(project, extra) | Self::ExtraNeeds(project, extra) => {
                write!(f, "{project}[{extra}]")
            }
            Self::CudaMajor => f.write_str("CUDA"),
        }
    }
}

/// A name's candidates have consecutive ids, best first.
pub struct Candidate {
    pub name: NameId,
    pub kind: Kind,
    /// Candidates that are equally good for a direct dependency share a tier; 0 is best.
    pub tier: u32,
}

#[derive(Clone)]
pub enum Kind {
    /// A conda record, a wheel or a source package.
    Build(Rc<Build>),
    /// A project as conda supplies it, at one version.
    ViaConda(Rc<ViaConda>),
    StandIn(Rc<StandIn>),
    /// A fact about the target, such as `__glibc`.
    Virtual(Rc<Build>),
    /// An extra of this candidate of the project.
    ExtraOf(SolvableId),
    Supplier(Ecosystem),
    CudaMajor(u64),
}

/// Reads as its [`Package`]. For a file on an index that is made only when it is needed, so the
/// facts that ranking needs of thousands of files stand beside it.
pub struct Build {
    record: Record,
    pub version: Option<Version>,
    pub conda_version: Option<CondaVersion>,
    pub ecosystem: Ecosystem,
    pub timestamp: Option<jiff::Timestamp>,
    pub is_yanked: bool,
    pub is_last_resort: OnceCell<bool>,
    pub inspection: OnceCell<Box<Inspection>>,
}

enum Record {
    Listed(Arc<[Package]>, usize),
    File {
        project: ProjectName,
        page: Arc<ProjectPage>,
        index: usize,
        package: OnceCell<Box<Package>>,
    },
}

impl Build {
    pub fn listed(records: &Arc<[Package]>, index: usize) -> Self {
        let package = &records[index];
        Self {
            record: Record::Listed(records.clone(), index),
            version: package.pep440(),
            conda_version: package.version.parse().ok(),
            ecosystem: package.ecosystem,
            timestamp: package.timestamp,
            is_yanked: false,
            is_last_resort: OnceCell::new(),
            inspection: OnceCell::new(),
        }
    }

    pub fn file(project: &ProjectName, page: &Arc<ProjectPage>, index: usize) -> Self {
        let file = &page.files[index];
        Self {
            record: Record::File {
                project: project.clone(),
                page: page.clone(),
                index,
                package: OnceCell::new(),
            },
            version: Some(file.version.clone()),
            conda_version: None,
            ecosystem: Ecosystem::Pypi,
            timestamp: file.uploaded,
            is_yanked: file.yanked.is_some(),
            is_last_resort: OnceCell::new(),
            inspection: OnceCell::new(),
        }
    }

    pub fn is_conda(&self) -> bool {
        self.ecosystem == Ecosystem::Conda
    }

    pub fn filename(&self) -> &str {
        match &self.record {
            Record::Listed(records, index) => &records[*index].filename,
            Record::File { page, index, .. } => &page.files[*index].filename,
        }
    }

    /// As the source wrote it.
    pub fn version_text(&self) -> &str {
        &self.deref().version
    }

    pub fn supplies(&self, project: &ProjectName, twin: &Twin) -> bool {
        self.name == twin.conda
            && (twin.bundled || self.project.as_ref() == Some(project))
            && twin.build.as_ref().is_none_or(|pattern| pattern.matches(&self.build))
    }
}

impl Deref for Build {
    type Target = Package;

    fn deref(&self) -> &Package {
        match &self.record {
            Record::Listed(records, index) => &records[*index],
            Record::File { project, page, index, package } => {
                package.get_or_init(|| Box::new(page.package(project, &page.files[*index])))
            }
        }
    }
}

pub struct ViaConda {
    pub version: Version,
    pub twin: Twin,
    /// Best first.
    pub builds: Vec<Rc<Build>>,
}

/// Answers to whatever `original` would, once an advisory has ruled `original` out.
pub struct StandIn {
    pub original: Kind,
    pub advisory: String,
    pub replacement: Replacement,
}

pub enum Replacement {
    /// A build of the same name.
    Sibling(Kind),
    /// Whatever else supplies the project at this release; wheels only if `wheels`.
    Elsewhere { wheels: bool },
}

impl Kind {
    /// What is really chosen: a stand-in's sibling, else itself.
    pub fn actual(&self) -> &Self {
        match self {
            Self::StandIn(stand_in) => match &stand_in.replacement {
                Replacement::Sibling(sibling) => sibling,
                Replacement::Elsewhere { .. } => self,
            },
            _ => self,
        }
    }

    /// The builds that choosing it may install, best first.
    pub fn builds(&self) -> &[Rc<Build>] {
        match self.actual() {
            Self::Build(build) => std::slice::from_ref(build),
            Self::ViaConda(via) => &via.builds,
            _ => &[],
        }
    }

    /// The build that describes it.
    pub fn face(&self) -> Option<&Rc<Build>> {
        match self.actual() {
            Self::StandIn(stand_in) => stand_in.original.face(),
            Self::Virtual(build) => Some(build),
            actual => actual.builds().first(),
        }
    }

    pub fn version(&self) -> Option<&Version> {
        self.face()?.version.as_ref()
    }

    pub fn ecosystem(&self) -> Option<Ecosystem> {
        self.builds().first().map(|build| build.ecosystem)
    }
}
