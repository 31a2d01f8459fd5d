//! A CycloneDX 1.6 bill of materials. It has no time or serial number, so that it can be compared.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{Export, Item};
use crate::lockfile::Graph;
use crate::model::{DirectSource, Package};

const ROOT: &str = "project";
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_').remove(b'~').remove(b':');

pub fn bill(export: &Export<'_>) -> String {
    let graph = Graph::new(export.packages);
    let purls: Vec<_> = export.packages.iter().map(purl).collect();
    let depends = |from: &str, on: Vec<usize>| json!({ "ref": from, "dependsOn": on.into_iter().map(|index| &purls[index]).collect::<BTreeSet<_>>() });
    let direct =
        export.request.all_requirements().filter_map(|requirement| graph.provider(requirement));
    let mut dependencies = vec![depends(ROOT, direct.collect())];
    for (index, purl) in purls.iter().enumerate() {
        dependencies.push(depends(purl, graph.edges(index).iter().map(|edge| edge.to).collect()));
    }
    let mut bill = json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "tools": { "components": [{ "type": "application", "name": "gpuenv", "version": env!("CARGO_PKG_VERSION") }] },
            "component": { "type": "application", "bom-ref": ROOT, "name": export.name },
            "properties": [
                { "name": "gpuenv:target", "value": export.target.name },
                { "name": "gpuenv:machines", "value": export.target.to_string() },
            ],
        },
        "components": export.items.iter().zip(&purls).map(|(item, purl)| component(item, purl)).collect::<Vec<_>>(),
        "dependencies": dependencies,
    });
    super::pylock::drop_nulls(&mut bill);
    format!("{bill:#}\n")
}

fn component(item: &Item<'_>, purl: &str) -> Value {
    let package = item.package;
    let reference = match (item.direct(), &item.url) {
        (Some(DirectSource::Git { git, .. }), _) => Some(json!([{ "type": "vcs", "url": git }])),
        (_, url) => url.as_ref().map(|url| json!([{ "type": "distribution", "url": url }])),
    };
    let facts = [
        ("source", Some(package.source.clone())),
        ("project", package.project.as_ref().map(ToString::to_string)),
        ("built-for", package.built_for.clone()),
        ("commit", item.commit().map(str::to_owned)),
    ];
    let property = |(name, value): (&str, Option<String>)| {
        Some(json!({ "name": format!("gpuenv:{name}"), "value": value? }))
    };
    json!({
        "type": "library",
        "bom-ref": purl,
        "purl": purl,
        "name": package.name,
        "version": package.version,
        "hashes": package.sha256.map(|hash| json!([{ "alg": "SHA-256", "content": hash }])),
        "licenses": package.license.as_ref().map(|name| json!([{ "license": { "name": name } }])),
        "externalReferences": reference,
        "properties": facts.into_iter().filter_map(property).collect::<Vec<_>>(),
    })
}

fn purl(package: &Package) -> String {
    let escape = |text: &str| utf8_percent_encode(text, ESCAPED).to_string();
    let release =
        format!("pkg:{}/{}@{}", package.ecosystem, escape(&package.name), escape(&package.version));
    if !package.is_conda() {
        return release;
    }
    let archive = if package.filename.ends_with(".conda") { "conda" } else { "tar.bz2" };
    let [build, channel, subdir] =
        [&package.build, &package.source, &package.subdir].map(|text| escape(text));
    format!("{release}?build={build}&channel={channel}&subdir={subdir}&type={archive}")
}
