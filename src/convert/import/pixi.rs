//! `pixi.toml`, and `[tool.pixi]`.

use std::collections::BTreeSet;

use super::draft::folder_name;
use super::keys::Keys;
use super::{Draft, explicit, selectors, uv};
use crate::convert::conda_spec;
use crate::diagnostic::Result;
use crate::manifest::Scope;
use crate::model::{Accelerator, Dotted, Origin};

const DESCRIPTIVE: [&str; 10] = [
    "version",
    "authors",
    "description",
    "license",
    "license-file",
    "readme",
    "homepage",
    "repository",
    "documentation",
    "requires-pixi",
];

pub fn recognises(document: &Keys<'_>) -> bool {
    ["workspace", "project"]
        .iter()
        .filter_map(|key| document.peek(key))
        .any(|table| table.get("channels").is_some())
}

pub fn read(mut document: Keys<'_>, draft: &mut Draft) -> Result<()> {
    let key = if document.peek("workspace").is_some() { "workspace" } else { "project" };
    workspace(document.table(key)?, draft)?;
    let mut environments = document.table("environments")?;
    let mut in_default = Vec::new();
    let mut sets = Vec::new();
    for name in environments.names() {
        let features = match environments.peek(&name) {
            Some(toml::Value::Array(_)) => environments.texts(&name)?,
            _ => environments.table(&name)?.texts("features")?,
        };
        if name == "default" {
            in_default = features;
        } else {
            sets.push((name, features));
        }
    }
    let mut features = document.table("feature")?;
    document.ignore(&["$schema"]);
    feature(document, &Scope::Main, draft)?;
    for name in features.names() {
        let scope =
            if in_default.contains(&name) { Scope::Main } else { Scope::Group(folder_name(&name)) };
        feature(features.table(&name)?, &scope, draft)?;
    }
    drop_rival_groups(draft);
    for (name, features) in sets {
        let is_group = |name: &String| {
            draft.entries.iter().any(|(scope, _)| *scope == Scope::Group(name.clone()))
        };
        let flags: String = features
            .iter()
            .map(|name| folder_name(name))
            .filter(is_group)
            .map(|name| format!(" --group {name}"))
            .collect();
        draft
            .note(format!("the nearest thing to the environment `{name}` is `gpuenv sync{flags}`"));
    }
    Ok(())
}

fn workspace(mut table: Keys<'_>, draft: &mut Draft) -> Result<()> {
    draft.name = table.text("name")?.or(draft.name.take());
    channels(&mut table, draft)?;
    for name in table.texts("platforms")? {
        match explicit::platform(&name) {
            Some(platform) if !draft.platforms.contains(&platform) => {
                draft.platforms.push(platform)
            }
            Some(_) => {}
            None => draft
                .note(format!("the platform `{name}` is left out: gpuenv has no such platform")),
        }
    }
    table.build_settings("no-build-isolation", draft)?;
    pypi_options(table.table("pypi-options")?, draft)?;
    table.ignore(&DESCRIPTIVE);
    table.list_the_rest(draft);
    Ok(())
}

fn channels(table: &mut Keys<'_>, draft: &mut Draft) -> Result<()> {
    let mut ranked = Vec::new();
    for mut channel in table.tables("channels", "channel")? {
        ranked.push((
            std::cmp::Reverse(channel.take::<i64>("priority")?.unwrap_or(0)),
            channel.text("channel")?,
        ));
    }
    ranked.sort_by_key(|(priority, _)| *priority);
    ranked.into_iter().filter_map(|(_, name)| name).for_each(|name| draft.add_channel(&name));
    Ok(())
}

fn pypi_options(mut options: Keys<'_>, draft: &mut Draft) -> Result<()> {
    options.index_options("extra-index-urls", draft)?;
    options.build_settings("no-build-isolation", draft)?;
    pypi_dependencies(
        options.table("dependency-overrides")?,
        std::slice::from_ref(&Scope::Overrides),
        draft,
    )?;
    options.list_the_rest(draft);
    Ok(())
}

fn feature(mut table: Keys<'_>, scope: &Scope, draft: &mut Draft) -> Result<()> {
    channels(&mut table, draft)?;
    pypi_options(table.table("pypi-options")?, draft)?;
    if *scope == Scope::Main {
        system_requirements(table.table("system-requirements")?, draft)?;
        activation(table.table("activation")?, draft)?;
    }
    dependencies(&mut table, std::slice::from_ref(scope), draft)?;
    let mut targets = table.table("target")?;
    for selector in targets.names() {
        let selects = |platform: &&crate::model::Platform| {
            platform.as_str() == selector
                || selectors::evaluate(&selector, **platform) == Some(true)
        };
        let mut scopes: Vec<_> = draft
            .platforms
            .iter()
            .filter(selects)
            .map(|platform| Scope::Target(platform.to_string()))
            .collect();
        if scopes.len() == draft.platforms.len() && *scope != Scope::Main {
            scopes = vec![scope.clone()];
        } else if scopes.is_empty() || *scope != Scope::Main {
            continue;
        }
        let mut target = targets.table(&selector)?;
        dependencies(&mut target, &scopes, draft)?;
        target.list_the_rest(draft);
    }
    targets.list_the_rest(draft);
    table.list_the_rest(draft);
    Ok(())
}

fn dependencies(table: &mut Keys<'_>, scopes: &[Scope], draft: &mut Draft) -> Result<()> {
    for key in ["dependencies", "host-dependencies", "build-dependencies"] {
        let mut conda = table.table(key)?;
        for name in conda.names() {
            for mut keys in conda.tables(&name, "version")? {
                if ["path", "git", "url"].iter().any(|key| keys.peek(key).is_some()) {
                    draft.note(format!(
                        "`{name}` is left out: conda packages come only from channels"
                    ));
                    continue;
                }
                let version = keys.text("version")?.unwrap_or_else(|| "*".to_owned());
                let spec = conda_spec::parse(&format!("{name} {version}"), &mut draft.notes);
                let mut requirement = spec.map_err(|cause| conda.error(&name, cause))?;
                requirement.spec.extend(keys.text("build")?.map(|build| format!(" {build}")));
                requirement.channel = keys.text("channel")?;
                scopes.iter().for_each(|scope| draft.add_conda(scope, requirement.clone()));
                keys.list_the_rest(draft);
            }
        }
    }
    pypi_dependencies(table.table("pypi-dependencies")?, scopes, draft)
}

fn pypi_dependencies(mut table: Keys<'_>, scopes: &[Scope], draft: &mut Draft) -> Result<()> {
    for name in table.names() {
        for mut keys in table.tables(&name, "version")? {
            let mut requirement = table.project(&name)?;
            requirement.specifiers =
                table.specifiers(&keys.text("version")?.unwrap_or_default())?;
            requirement.extras = keys.take("extras")?.unwrap_or_default();
            requirement.marker = keys.marker("env-markers")?;
            if let Some(url) = keys.text("index")? {
                requirement.origin = Origin::Pypi { index: Some(draft.index(&url, false, None)) };
            }
            requirement.origin = keys.direct_origin(draft)?.unwrap_or(requirement.origin);
            scopes.iter().for_each(|scope| draft.add(scope, requirement.clone()));
            keys.list_the_rest(draft);
        }
    }
    Ok(())
}

fn system_requirements(mut table: Keys<'_>, draft: &mut Draft) -> Result<()> {
    draft.system.cuda = table.take("cuda")?.or(draft.system.cuda.take());
    if draft.system.cuda.is_some() {
        draft.system.accelerator =
            Some((Accelerator::Cuda, "`system-requirements.cuda`".to_owned()));
    }
    draft.system.macos = table.take("macos")?.or(draft.system.macos.take());
    for mut libc in table.tables("libc", "version")? {
        draft.system.glibc = libc.take::<Dotted>("version")?;
    }
    table.list_the_rest(draft);
    Ok(())
}

fn activation(mut table: Keys<'_>, draft: &mut Draft) -> Result<()> {
    let mut variables = table.table("env")?;
    for name in variables.names() {
        let value = variables.text(&name)?.unwrap_or_default();
        draft.add_variable(&name, value.replace("PIXI_PROJECT_ROOT", "GPUENV_PROJECT_ROOT"));
    }
    table.list_the_rest(draft);
    Ok(())
}

/// Features such as `py311` and `py312`, or `cpu` and `gpu`, are alternatives, and groups cannot be.
fn drop_rival_groups(draft: &mut Draft) {
    let groups = || {
        draft.entries.iter().filter_map(|(scope, requirement)| match scope {
            Scope::Group(name) => Some((name.clone(), requirement)),
            _ => None,
        })
    };
    let pins: Vec<_> = groups().filter(|(_, requirement)| requirement.name() == "python").collect();
    let differ = pins.iter().map(|(_, pin)| pin.to_string()).collect::<BTreeSet<_>>().len() > 1;
    let by_python: BTreeSet<_> =
        pins.into_iter().filter(|_| differ).map(|(name, _)| name).collect();
    let by_backend: BTreeSet<_> = groups()
        .map(|(name, _)| name)
        .filter(|name| super::idioms::named_accelerator(name).is_some())
        .collect();
    for rivals in [by_python, by_backend] {
        uv::keep_one_group(&rivals.into_iter().rev().collect::<Vec<_>>(), draft);
    }
}
