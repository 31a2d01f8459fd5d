//! From a requirement to the TOML that states it.

use toml_edit::{Array, InlineTable, Value};

use crate::model::{DirectSource, Origin, PythonRequirement, Requirement};

pub const ANY: &str = "dependencies";
pub const CONDA: &str = "conda-dependencies";
pub const PYPI: &str = "pypi-dependencies";

pub fn table_name(requirement: &Requirement) -> &'static str {
    match requirement {
        Requirement::Conda(conda) => {
            let is_plain = conda.channel.is_none() && !conda.spec.contains(' ');
            if conda.name == "python" && is_plain { ANY } else { CONDA }
        }
        Requirement::Python(python) if python.origin == Origin::Any => ANY,
        Requirement::Python(_) => PYPI,
    }
}

/// The keys that say something: any version from anywhere has none.
pub fn keys(requirement: &Requirement) -> InlineTable {
    let texts = match requirement {
        Requirement::Conda(conda) => {
            let (version, build) = conda.spec.split_once(' ').unwrap_or((&conda.spec, ""));
            vec![
                ("version", Some(version.to_owned()).filter(|version| version != "*")),
                ("build", Some(build.to_owned()).filter(|build| !build.is_empty())),
                ("channel", conda.channel.clone()),
            ]
        }
        Requirement::Python(python) => python_texts(python),
    };
    let mut keys: InlineTable =
        texts.into_iter().filter_map(|(key, text)| Some((key, text?))).collect();
    if let Requirement::Python(python) = requirement {
        if matches!(python.origin, Origin::Direct(DirectSource::Path { editable: true, .. })) {
            keys.insert("editable", true.into());
        }
        if !python.extras.is_empty() {
            keys.insert(
                "extras",
                Array::from_iter(python.extras.iter().map(|extra| extra.as_str())).into(),
            );
        }
        if let Some(marker) = python.marker.try_to_string() {
            keys.insert("marker", marker.into());
        }
    }
    keys
}

fn python_texts(python: &PythonRequirement) -> Vec<(&'static str, Option<String>)> {
    let version = python.specifiers.to_string().replace(' ', "");
    let mut texts = vec![("version", Some(version).filter(|version| !version.is_empty()))];
    match python.origin.clone() {
        Origin::Any => {}
        Origin::Pypi { index } => texts.push(("index", index)),
        Origin::Direct(DirectSource::Git { git, rev, subdirectory }) => {
            texts.extend([("git", Some(git)), ("rev", rev), ("subdirectory", subdirectory)]);
        }
        Origin::Direct(DirectSource::Url { url, subdirectory }) => {
            texts.extend([("url", Some(url)), ("subdirectory", subdirectory)]);
        }
        Origin::Direct(DirectSource::Path { path, .. }) => texts.push(("path", Some(path))),
    }
    texts
}

/// A string where a version is all there is to say.
pub fn shortest(mut keys: InlineTable) -> Value {
    match (keys.len(), keys.get("version").and_then(Value::as_str)) {
        (0, _) => "*".into(),
        (1, Some(version)) => version.into(),
        _ => {
            keys.sort_values_by(|a, _, b, _| (a.get() != "version").cmp(&(b.get() != "version")));
            keys.fmt();
            keys.into()
        }
    }
}

/// The keys of an entry in either form.
pub fn expanded(value: &Value) -> InlineTable {
    match value {
        Value::InlineTable(keys) => keys.clone(),
        other => other
            .as_str()
            .filter(|text| *text != "*")
            .map(|text| ("version", text))
            .into_iter()
            .collect(),
    }
}

/// Several entries for one name, one a line.
pub fn list(entries: impl IntoIterator<Item = InlineTable>) -> Value {
    let mut list = Array::new();
    for mut keys in entries {
        keys.fmt();
        list.push_formatted(Value::from(keys).decorated("\n    ", ""));
    }
    list.set_trailing_comma(true);
    list.set_trailing("\n");
    list.into()
}

/// Lays `new` over `old`, so that a new version keeps the extras and the index.
pub fn merge(mut old: InlineTable, new: &InlineTable) -> InlineTable {
    const DIRECT: [&str; 8] =
        ["git", "url", "path", "rev", "branch", "tag", "subdirectory", "editable"];
    let is_direct = DIRECT.iter().any(|key| new.contains_key(key));
    if is_direct {
        old.retain(|key, _| !["version", "index"].contains(&key));
    }
    if is_direct || new.contains_key("version") || new.contains_key("index") {
        old.retain(|key, _| !DIRECT.contains(&key));
    }
    for (key, value) in new {
        match (old.get_mut(key), value) {
            (Some(Value::Array(extras)), Value::Array(more)) => {
                for extra in more.iter().filter_map(Value::as_str) {
                    if extras.iter().all(|known| known.as_str() != Some(extra)) {
                        extras.push(extra);
                    }
                }
            }
            _ => drop(old.insert(key, value.clone())),
        }
    }
    old
}
