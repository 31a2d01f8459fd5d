//! The lists in `channels/builds.toml`.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::model::Package;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
struct Facts {
    files: FileFacts,
    variants: VariantFacts,
    packaging_fixes: Vec<PackagingFix>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PackagingFix {
    project: String,
    version: String,
    build: String,
    files: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
struct FileFacts {
    compiled_extensions: Vec<String>,
    program_folders: Vec<String>,
    script_extensions: Vec<String>,
    generated_names: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
struct VariantFacts {
    defining_dependencies: Vec<String>,
}

static FACTS: LazyLock<Facts> = LazyLock::new(|| {
    toml::from_str(include_str!("../../channels/builds.toml")).expect("a test loads this file")
});

fn has(list: &[String], item: &str) -> bool {
    list.iter().any(|listed| listed == item)
}

/// Whether building makes the file at this path, so that it may differ with no change of source.
pub fn is_build_output(path: &str) -> bool {
    static GENERATED: LazyLock<Vec<glob::Pattern>> = LazyLock::new(|| {
        FACTS.files.generated_names.iter().filter_map(|name| name.parse().ok()).collect()
    });
    let name = path.rsplit('/').next().unwrap_or(path);
    is_compiled(path) || GENERATED.iter().any(|pattern| pattern.matches(name))
}

/// Whether the file at this path is a library, an object file or a program.
pub fn is_compiled(path: &str) -> bool {
    let facts = &FACTS.files;
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let is_source = has(&facts.script_extensions, extension);
    has(&facts.compiled_extensions, extension)
        || (name.contains(".so.") && !is_source)
        || (folders.split('/').any(|folder| has(&facts.program_folders, folder)) && !is_source)
}

/// Whether a dependency on this conda package sets a build's variant.
pub fn defines_variant(name: &str) -> bool {
    has(&FACTS.variants.defining_dependencies, name)
}

/// Whether a reissued wheel changed this file only to mend its own packaging.
pub fn is_packaging_fix(wheel: &Package, path: &str) -> bool {
    FACTS.packaging_fixes.iter().any(|fix| {
        (&fix.project, &fix.version, &fix.build) == (&wheel.name, &wheel.version, &wheel.build)
            && has(&fix.files, path)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn build_output_is_told_from_source() {
        for path in ["a/_C.abi3.so", "lib/libz.so.1.3", "bin/python3.12", "a/_version.py", "z.pc"] {
            assert!(is_build_output(path), "{path}");
        }
        for path in ["triton/compiler.py", "a/bin/tool.py", "include/z.h", "a/config.json"] {
            assert!(!is_build_output(path), "{path}");
        }
        assert!(defines_variant("cuda-version") && !defines_variant("zlib"));
    }
}
