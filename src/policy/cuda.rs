//! Which drivers and GPUs each CUDA release serves.

use super::format::{CudaRelease, Sm};
use crate::model::{Dotted, GpuCode};

#[derive(Default)]
pub struct CudaTable {
    /// Oldest first.
    releases: Vec<CudaRelease>,
}

impl CudaTable {
    /// A release that is already there is replaced.
    pub fn add(&mut self, release: CudaRelease) {
        match self.releases.binary_search_by(|known| known.version.cmp(&release.version)) {
            Ok(index) => self.releases[index] = release,
            Err(index) => self.releases.insert(index, release),
        }
    }

    pub fn newest(&self) -> Option<&Dotted> {
        self.releases.last().map(|release| &release.version)
    }

    /// Oldest first.
    pub fn majors(&self) -> impl DoubleEndedIterator<Item = u64> {
        let all = self.releases.iter().map(|release| release.version.major());
        all.collect::<std::collections::BTreeSet<_>>().into_iter()
    }

    /// The CUDA that a driver reports; `None` for a driver outside the table.
    pub fn of_driver(&self, driver: &Dotted) -> Option<&Dotted> {
        if self.is_beyond(driver) {
            return None;
        }
        let mut releases = self.releases.iter().rev();
        releases.find(|release| release.driver.major() <= driver.major()).map(|r| &r.version)
    }

    /// The driver that shipped with a release, or with the next one that the table has.
    pub fn driver_of(&self, cuda: &Dotted) -> Option<&Dotted> {
        self.releases.iter().find(|release| release.version >= *cuda).map(|r| &r.driver)
    }

    pub fn is_beyond(&self, driver: &Dotted) -> bool {
        self.releases.last().is_none_or(|newest| newest.driver.major() < driver.major())
    }

    /// The driver that `cuda` needs, as text, if `driver` is known not to be enough.
    pub fn shortfall(&self, cuda: &Dotted, driver: &Dotted) -> Option<String> {
        let newest = self.releases.last()?;
        if cuda.major() > newest.version.major() {
            return (!self.is_beyond(driver)).then(|| (newest.driver.major() + 1).to_string());
        }
        let mut same_major = self.releases.iter().filter(|r| r.version.major() == cuda.major());
        let floor = match same_major.clone().find_map(|release| release.minimum_driver.as_ref()) {
            Some(minimum) => minimum,
            None => &same_major.rfind(|release| release.version <= *cuda)?.driver,
        };
        is_surely_before(driver, floor).then(|| floor.to_string())
    }

    /// The branch that first reports `cuda`, if `driver` is known to be older. PTX needs it.
    pub fn branch_shortfall(&self, cuda: &Dotted, driver: &Dotted) -> Option<u64> {
        Some(self.driver_of(cuda)?.major()).filter(|branch| driver.major() < *branch)
    }

    /// The oldest GPU that a release still serves.
    pub fn lowest_gpu(&self, cuda: &Dotted) -> Option<Sm> {
        let earlier = self.releases.iter().filter(|release| release.version <= *cuda);
        earlier.rev().find_map(|release| release.lowest)
    }

    /// The first release that has dropped a GPU.
    pub fn first_without(&self, gpu: Sm) -> Option<&Dotted> {
        let drops = |release: &&CudaRelease| release.lowest.is_some_and(|lowest| gpu < lowest);
        self.releases.iter().find(drops).map(|release| &release.version)
    }

    /// Whether a release compiles for no GPU whose machine code this one runs.
    pub fn predates(&self, cuda: &Dotted, gpu: Sm) -> bool {
        self.first_serving(gpu).is_some_and(|first| is_surely_before(cuda, first))
    }

    /// The first release that compiles for a GPU whose machine code this one runs.
    pub fn first_serving(&self, gpu: Sm) -> Option<&Dotted> {
        let serves = |Sm(added): &Sm| GpuCode::Cubin(*added).runs_on(gpu.0);
        let first = self.releases.iter().find(|release| release.adds.iter().any(serves));
        // The table starts after the first GPUs of these generations.
        first.filter(|_| gpu.0 >= 80).map(|first| &first.version)
    }

    /// The first release that compiles for a GPU.
    pub fn first_for(&self, gpu: Sm) -> Option<&Dotted> {
        self.releases.iter().find(|release| release.adds.contains(&gpu)).map(|r| &r.version)
    }

    #[cfg(test)]
    pub fn releases(&self) -> &[CudaRelease] {
        &self.releases
    }
}

/// `535` stands for any release of its branch, and `12` for any CUDA 12, so only the parts that
/// are given count.
pub fn is_surely_before(version: &Dotted, other: &Dotted) -> bool {
    version.parts().iter().zip(other.parts()).find(|(a, b)| a != b).is_some_and(|(a, b)| a < b)
}
