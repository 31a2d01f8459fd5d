//! Which builds of a release are the same thing built again, and which are other variants of it.

use std::collections::BTreeSet;

use uv_distribution_filename::{BuildTag, WheelFilename};

use super::facts::defines_variant;
use crate::model::{Package, conda_spec_name, release_of};

/// Whether `other` is a later post release, build tag or build number of the same release.
pub fn is_later_build(locked: &Package, other: &Package) -> bool {
    let post = |package: &Package| package.pep440().and_then(|version| version.post());
    // Conda reads `1.0_1` as a release of its own, and Python as a post release.
    let is_post = |package: &Package| !package.is_conda() || package.version.contains("post");
    let is_same_release = locked.version == other.version
        || (is_post(other) && post(other).is_some())
            && locked.pep440().zip(other.pep440()).is_some_and(|(ours, theirs)| {
                release_of(&ours) == release_of(&theirs) && ours.local() == theirs.local()
            });
    is_same_release && build_order(other) > build_order(locked)
}

/// Sorts the builds of one release from first to last: by post release, build number and build tag.
pub fn build_order(package: &Package) -> (Option<u64>, u64, Option<BuildTag>) {
    let tag = (!package.is_conda()).then(|| package.build.parse().ok()).flatten();
    (package.pep440().and_then(|version| version.post()), package.build_number, tag)
}

/// Whether two builds of one ecosystem are for the same Python, platform, CUDA, BLAS and so on.
pub fn is_same_variant(locked: &Package, other: &Package) -> bool {
    if locked.is_conda() {
        let defining = |package: &'_ Package| -> BTreeSet<String> {
            let names = package.depends.iter().map(|spec| conda_spec_name(spec));
            names.filter(|name| defines_variant(name)).map(str::to_owned).collect()
        };
        return locked.subdir == other.subdir
            && locked.track_features == other.track_features
            && flavour(locked) == flavour(other)
            && defining(locked) == defining(other);
    }
    let [Ok(ours), Ok(theirs)] =
        [locked, other].map(|wheel| wheel.filename.parse::<WheelFilename>())
    else {
        return false;
    };
    fn share<T: PartialEq>(ours: &[T], theirs: &[T]) -> bool {
        ours.iter().any(|tag| theirs.contains(tag))
    }
    share(ours.python_tags(), theirs.python_tags())
        && share(ours.abi_tags(), theirs.abi_tags())
        && share(ours.platform_tags(), theirs.platform_tags())
}

/// A conda build string without its hash and number: `cuda126_mkl_py312` of `cuda126_mkl_py312_h30b5a27_301`.
fn flavour(package: &Package) -> Vec<&str> {
    const HASH_LENGTH: usize = "h1234567".len();
    fn without_hash(word: &str) -> &str {
        let split = word.len().checked_sub(HASH_LENGTH).and_then(|at| word.split_at_checked(at));
        let is_hash = |end: &str| {
            end.strip_prefix('h')
                .is_some_and(|digits| digits.bytes().all(|b| b.is_ascii_hexdigit()))
        };
        split.filter(|(_, end)| is_hash(end)).map_or(word, |(start, _)| start)
    }
    let words = package.build.split('_').map(without_hash);
    words.filter(|word| !word.bytes().all(|byte| byte.is_ascii_digit())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build(build: &str) -> Package {
        Package { build: build.to_owned(), ..Package::default() }
    }

    #[test]
    fn hashes_and_numbers_do_not_make_a_variant() {
        let same = |a, b| is_same_variant(&build(a), &build(b));
        assert!(same("cuda118py38hd773272_4", "cuda118py38h0123abc_5"));
        assert!(same("35_h59b9bed_openblas", "36_h4a7cf45_openblas"));
        assert!(same("pyhd8ed1ab_0", "pyhcf101f3_1") && same("0", "1"));
        assert!(!same("35_h59b9bed_openblas", "36_h59b9bed_mkl"));
        assert!(!same("cuda118py38hd773272_4", "cuda120py38hd773272_5"));
        assert!(!same("py311h1234567_0", "py312h1234567_1"));
    }
}
