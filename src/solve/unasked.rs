//! Pre-releases and yanked files count only where a requirement asks for them.

use resolvo::VersionSetId;

use super::candidate::{Kind, Name};
use super::search::{Picked, Search};
use crate::diagnostic::Result;
use crate::model::Version;

impl Search<'_> {
    /// A limit that rules out a picked pre-release or yanked file that nothing asked for.
    /// Whether something did depends on the rest of the solution, so it is checked afterwards.
    pub fn unasked_for(&self, picked: &Picked) -> Result<Option<VersionSetId>> {
        let provider = self.provider();
        let is_yanked = |kind: &Kind| kind.face().is_some_and(|build| build.is_yanked);
        let is_early = |kind: &Kind| kind.version().is_some_and(Version::any_prerelease);
        for (&name, &id) in &picked.by_name {
            let kind = &provider.candidate(id).kind;
            let Name::Project(project) = provider.name(name) else { continue };
            if !(is_yanked(kind) || is_early(kind))
                || provider.is_locked(kind)
                || provider.direct.contains_key(&project)
            {
                continue;
            }
            let edges = self.edges(picked, self.roots.iter())?;
            let mut sets: Vec<_> =
                edges.into_iter().filter(|(_, to)| *to == id).map(|(set, _)| set).collect();
            sets.extend(self.constraints.iter().filter(|&&set| provider.set(set).name == name));
            let slot = provider.slot(name)?;
            let ban = |shunned: &dyn Fn(&Kind) -> bool, why: &str| {
                let rest =
                    slot.iter().copied().filter(|&other| !shunned(&provider.candidate(other).kind));
                Ok(Some(provider.among(name, rest.collect(), format!("{project} {why}"))))
            };
            if is_yanked(kind) && !sets.iter().any(|&set| provider.set(set).test.pins_exactly()) {
                let reason = kind
                    .face()
                    .and_then(|build| build.yanked.as_deref())
                    .filter(|reason| !reason.is_empty());
                let reason = reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
                return ban(
                    &is_yanked,
                    &format!("has only yanked files that fit{reason}, and those need an exact pin"),
                );
            }
            let invites = |&set: &VersionSetId| {
                provider
                    .set(set)
                    .test
                    .specifiers()
                    .is_some_and(|all| all.iter().any(|one| one.any_prerelease()))
                    || provider.filter(&slot, set, false).iter().all(|&other| {
                        let kind = &provider.candidate(other).kind;
                        is_early(kind) || is_yanked(kind)
                    })
            };
            let from_conda = kind.face().is_some_and(|build| build.is_conda());
            if is_early(kind)
                && !from_conda
                && !provider.wants_prereleases(&project)
                && !sets.iter().any(invites)
            {
                return ban(
                    &is_early,
                    "has only pre-releases that fit, and no requirement asks for one",
                );
            }
        }
        Ok(None)
    }
}
