//! Repodata and project pages.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::IndexFile;
use super::archive::sha256;

pub fn repodata(path: &str, records: &BTreeMap<String, Value>) -> String {
    let (new, old): (BTreeMap<_, _>, BTreeMap<_, _>) =
        records.iter().partition(|(filename, _)| filename.ends_with(".conda"));
    let info = json!({ "subdir": path.rsplit('/').nth(1) });
    json!({ "info": info, "packages": old, "packages.conda": new, "repodata_version": 1 })
        .to_string()
}

fn link(file: &IndexFile) -> String {
    format!("../files/{}", file.filename.replace('+', "%2B"))
}

pub fn json_page(files: &BTreeMap<String, IndexFile>, metadata_files: bool) -> String {
    let describe = |file: &IndexFile| {
        let hashes = |bytes: &[u8]| json!({ "sha256": sha256(bytes) });
        let metadata = file.metadata.as_ref().filter(|_| metadata_files);
        json!({
            "filename": file.filename,
            "url": link(file),
            "hashes": if file.no_hash { json!({}) } else { hashes(&file.bytes) },
            "size": file.bytes.len(),
            "requires-python": file.requires_python,
            "upload-time": file.uploaded.as_ref().map(|day| format!("{day}T12:00:00.000000Z")),
            "core-metadata": metadata.map_or(json!(false), |text| hashes(text.as_bytes())),
            "yanked": match file.yanked.as_deref() {
                None => json!(false),
                Some("") => json!(true),
                Some(reason) => json!(reason),
            },
        })
    };
    let name = files.values().next().map_or("", |file| &file.project);
    let files: Vec<_> = files.values().map(describe).collect();
    json!({ "meta": { "api-version": "1.1" }, "name": name, "files": files }).to_string()
}

pub fn html_page(files: &BTreeMap<String, IndexFile>, metadata_files: bool) -> String {
    let anchor = |file: &IndexFile| {
        let hash =
            if file.no_hash { String::new() } else { format!("#sha256={}", sha256(&file.bytes)) };
        let metadata = file.metadata.as_ref().filter(|_| metadata_files);
        let attributes = [
            ("requires-python", file.requires_python.clone()),
            ("yanked", file.yanked.clone()),
            ("core-metadata", metadata.map(|text| format!("sha256={}", sha256(text)))),
        ];
        let attribute = |(name, value): (&str, Option<String>)| {
            Some(format!(
                " data-{name}=\"{}\"",
                html_escape::encode_double_quoted_attribute(&value?)
            ))
        };
        let attributes: String = attributes.into_iter().filter_map(attribute).collect();
        format!("<a href=\"{}{hash}\"{attributes}>{}</a><br>\n", link(file), file.filename)
    };
    format!(
        "<!DOCTYPE html>\n<html><body>\n{}</body></html>\n",
        files.values().map(anchor).collect::<String>()
    )
}
