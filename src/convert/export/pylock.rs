//! `pylock.toml` 1.0 (PEP 751), for one environment.

use serde_json::{Value, json};

use super::{Export, Item};
use crate::diagnostic::{Error, Result};
use crate::model::{DirectSource, Platform};

pub fn document(export: &Export<'_>) -> Result<String> {
    let (system, machine) = match export.target.platform {
        Platform::Linux64 => ("linux", "x86_64"),
        Platform::LinuxAarch64 => ("linux", "aarch64"),
        Platform::Osx64 => ("darwin", "x86_64"),
        Platform::OsxArm64 => ("darwin", "arm64"),
        Platform::Win64 => ("win32", "AMD64"),
    };
    let python =
        export.packages.iter().find(|package| package.is_conda() && package.name == "python");
    let series =
        python.map(|python| python.version.split('.').take(2).collect::<Vec<_>>().join("."));
    let mut document = json!({
        "lock-version": "1.0",
        "created-by": "gpuenv",
        "environments": [format!("sys_platform == '{system}' and platform_machine == '{machine}'")],
        "requires-python": series.map(|series| format!("=={series}.*")),
        "packages": export.wheels().map(package).collect::<Vec<_>>(),
    });
    drop_nulls(&mut document);
    toml::to_string(&toml::Value::try_from(document).map_err(Error::input)?).map_err(Error::input)
}

fn package(item: &Item<'_>) -> Value {
    let package = item.package;
    let mut file =
        json!({ "url": item.url, "size": package.size, "hashes": { "sha256": package.sha256 } });
    let (key, value) = match item.direct() {
        Some(DirectSource::Git { git, rev, subdirectory }) => {
            let place = if git.contains(':') { "url" } else { "path" };
            (
                "vcs",
                json!({ "type": "git", place: git, "requested-revision": rev, "commit-id": item.commit(), "subdirectory": subdirectory }),
            )
        }
        Some(DirectSource::Path { path, editable }) if package.filename.is_empty() => {
            ("directory", json!({ "path": path, "editable": editable }))
        }
        Some(DirectSource::Path { path, .. }) => {
            file["path"] = json!(path);
            ("archive", file)
        }
        Some(DirectSource::Url { subdirectory, .. }) => {
            file["subdirectory"] = json!(subdirectory);
            ("archive", file)
        }
        None => {
            file["name"] = json!(package.filename);
            if package.needs_build() { ("sdist", file) } else { ("wheels", json!([file])) }
        }
    };
    // The specification forbids a version on a source tree.
    let version = Some(&package.version).filter(|_| !package.filename.is_empty());
    json!({ "name": package.name, "version": version, key: value })
}

/// Neither TOML nor CycloneDX has a null.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(keys) => {
            keys.retain(|_, value| !value.is_null());
            keys.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
