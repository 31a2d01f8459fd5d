//! The keys of a requirement that say where it comes from.

use std::ops::Range;
use std::path::{Component, Path};

use super::address;
use super::document::{self, At};
use super::text::Text;
use crate::diagnostic::Result;
use crate::model::{DirectSource, Origin};

/// The one of `keys` that is set.
fn one_of<'a>(
    text: &Text,
    keys: &[(&'static str, &'a Option<At<String>>)],
) -> Result<Option<(&'static str, &'a At<String>)>> {
    let mut set = keys.iter().filter_map(|(key, value)| Some((*key, value.as_ref()?)));
    match (set.next(), set.next()) {
        (Some((first, _)), Some((second, value))) => {
            Err(text.error(value.span(), format!("`{first}` and `{second}` cannot both be set")))
        }
        (Some((key, value)), None) => text.non_empty(value, key).map(|_| Some((key, value))),
        (None, _) => Ok(None),
    }
}

pub fn stated(text: &Text, table: &document::Python) -> Result<Option<Origin>> {
    let document::Python { index, git, url, path, rev, branch, tag, .. } = table;
    let place = one_of(text, &[("index", index), ("git", git), ("url", url), ("path", path)])?;
    let revision = one_of(text, &[("rev", rev), ("branch", branch), ("tag", tag)])?;
    let dependent = [
        (revision.map(|(key, value)| (key, value.span())), git.is_some(), "`git`"),
        (table.editable.as_ref().map(|value| ("editable", value.span())), path.is_some(), "`path`"),
        (
            table.subdirectory.as_ref().map(|value| ("subdirectory", value.span())),
            git.is_some() || url.is_some(),
            "`git` or `url`",
        ),
    ];
    if let Some((Some((key, span)), _, needed)) =
        dependent.into_iter().find(|(key, allowed, _)| key.is_some() && !allowed)
    {
        return Err(text.error(span, format!("`{key}` needs {needed}")));
    }
    let Some((key, value)) = place else { return Ok(None) };
    let mut source = match key {
        "index" => return Ok(Some(Origin::Pypi { index: Some(text.source_name(value)?) })),
        "git" => address::git_source(value.trim()),
        "url" if value.starts_with("git+") => address::git_source(value.trim()),
        "url" => {
            text.parse::<url::Url>(value, "a URL").map(|_| address::url_source(value.trim()))?
        }
        _ => DirectSource::Path {
            path: value.to_string(),
            editable: table.editable.as_ref().is_some_and(|editable| **editable),
        },
    };
    if let (DirectSource::Git { rev, .. }, Some((_, revision))) = (&mut source, revision) {
        *rev = Some(revision.trim().to_owned());
    }
    if let DirectSource::Git { subdirectory, .. } | DirectSource::Url { subdirectory, .. } =
        &mut source
        && let Some(folder) = &table.subdirectory
    {
        *subdirectory = Some(folder.to_string());
    }
    check_direct(text, &source, value.span())?;
    Ok(Some(Origin::Direct(source)))
}

fn check_direct(text: &Text, source: &DirectSource, span: Range<usize>) -> Result<()> {
    let (location, rev, subdirectory) = match source {
        DirectSource::Git { git, rev, subdirectory } => (git, rev.as_deref(), subdirectory),
        DirectSource::Url { url, subdirectory } => (url, None, subdirectory),
        DirectSource::Path { .. } => return Ok(()),
    };
    if address::has_secret(location) {
        let message = "this address holds a credential, which would be written to the lock";
        return Err(text.error(span, message).hint(
            "remove it, and keep the credential in ~/.netrc, or for git in a credential helper or an ssh key",
        ));
    }
    if location.starts_with('-') || rev.is_some_and(|rev| rev.starts_with('-')) {
        return Err(text.error(span, "an address or a revision cannot start with `-`"));
    }
    let inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    match subdirectory {
        Some(folder) if !Path::new(folder).components().all(inside) => {
            Err(text.error(span, format!("the subdirectory `{folder}` leads outside the source")))
        }
        _ => Ok(()),
    }
}
