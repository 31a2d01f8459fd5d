//! The files by which pip knows an installed wheel.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::json;
use url::Url;

use super::layout::{Item, Layout, Source};
use super::node::Content;
use super::paths;
use crate::diagnostic::{Error, Result};
use crate::model::{DirectSource, Package};

/// Adds `INSTALLER`, `direct_url.json` and a `RECORD` of what is really installed.
pub fn complete(layout: &mut Layout, dist_info: &str, root: &Path) -> Result<()> {
    let site_packages = layout.site_packages.clone().unwrap_or_default();
    let [installer, direct, record] = ["INSTALLER", "direct_url.json", "RECORD"]
        .map(|name| format!("{site_packages}/{dist_info}/{name}"));
    layout.items.retain(|item| ![&installer, &direct, &record].contains(&&item.path));
    let made = |path, bytes| Item { path, source: Source::Made { bytes, executable: false } };
    layout.items.push(made(installer, b"gpuenv\n".to_vec()));
    if let Some(origin) = direct_url(layout.package, root) {
        layout.items.push(made(direct, origin.to_string().into_bytes()));
    }

    let mut rows = csv::Writer::from_writer(Vec::new());
    for item in &layout.items {
        let content = match &item.source {
            Source::Member(member) => member.node.content().cloned(),
            Source::Made { bytes, executable } => Some(Content::of(bytes, *executable)),
        };
        if let Some(Content { sha256, size, .. }) = content {
            let hash = format!("sha256={}", URL_SAFE_NO_PAD.encode(sha256));
            let path = paths::relative(&item.path, &site_packages);
            rows.write_record([path, hash, size.to_string()]).map_err(Error::io)?;
        }
    }
    rows.write_record([&format!("{dist_info}/RECORD"), "", ""]).map_err(Error::io)?;
    layout.items.push(made(record, rows.into_inner().map_err(Error::io)?));
    Ok(())
}

fn direct_url(package: &Package, root: &Path) -> Option<serde_json::Value> {
    let pinned = package.direct.as_ref()?;
    let archive = |url: &str| {
        let hashes = package.sha256.map_or_else(|| json!({}), |hash| json!({ "sha256": hash }));
        json!({ "url": url, "archive_info": { "hashes": hashes } })
    };
    let (mut origin, subdirectory) = match &pinned.source {
        DirectSource::Git { git, rev, subdirectory } => {
            let mut info = json!({ "vcs": "git", "commit_id": pinned.commit });
            if let Some(rev) = rev {
                info["requested_revision"] = json!(rev);
            }
            (json!({ "url": git, "vcs_info": info }), subdirectory)
        }
        DirectSource::Url { url, subdirectory } => (archive(url), subdirectory),
        DirectSource::Path { path, editable } => {
            let path = root.join(path);
            let url = Url::from_file_path(path.canonicalize().unwrap_or(path)).ok()?;
            let folder = || json!({ "url": url, "dir_info": { "editable": editable } });
            (if package.filename.is_empty() { folder() } else { archive(url.as_str()) }, &None)
        }
    };
    if let Some(folder) = subdirectory {
        origin["subdirectory"] = json!(folder);
    }
    Some(origin)
}

/// The paths that a `RECORD` lists, relative to the environment, without those outside it.
pub fn recorded_paths(record: &[u8], site_packages: &str) -> Vec<String> {
    let mut reader =
        csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(record);
    let inside = |row: csv::StringRecord| {
        let path = row.get(0).filter(|path| !path.starts_with('/'))?;
        paths::Links::default().follow(&paths::join(site_packages, path))
    };
    reader.records().flatten().filter_map(inside).collect()
}
