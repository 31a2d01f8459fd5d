//! `policies/source-builds.toml`.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use serde::Deserialize;

use crate::model::{Accelerator, Package, ProjectName};

pub static FACTS: LazyLock<Facts> = LazyLock::new(|| {
    toml::from_str(include_str!("../../policies/source-builds.toml"))
        .expect("a test loads the built-in file")
});

pub type Variables = BTreeMap<String, String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Facts {
    pub framework: Framework,
    package: Vec<Extension>,
    pub toolchain: Toolchain,
    advice: Vec<Advice>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Framework {
    #[serde(rename = "source")]
    _source: String,
    pub project: ProjectName,
    projects: Vec<ProjectName>,
    pub setuptools_helpers: Vec<String>,
    pub headers: String,
    variables: HashMap<Accelerator, Variables>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Extension {
    #[serde(rename = "source")]
    _source: String,
    project: ProjectName,
    variables: Variables,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Toolchain {
    #[serde(rename = "source")]
    _source: String,
    c_compilers: Vec<String>,
    cxx_compilers: Vec<String>,
    pub programs: Variables,
    pub homes: Variables,
    pub search_paths: Variables,
    pub settings: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Advice {
    #[serde(rename = "source")]
    _source: String,
    output: String,
    text: String,
}

impl Facts {
    /// Whether a project is known to be compiled against the framework.
    pub fn is_extension(&self, name: &ProjectName) -> bool {
        self.framework.projects.contains(name) || self.package.iter().any(|p| p.project == *name)
    }

    /// The variables for building `name` against the framework, with their placeholders unfilled.
    pub fn extension_variables(&self, name: &ProjectName, accelerator: Accelerator) -> Variables {
        let own = self.package.iter().filter(|p| p.project == *name).map(|p| &p.variables);
        let tables = self.framework.variables.get(&accelerator).into_iter().chain(own);
        tables.flat_map(Variables::clone).collect()
    }

    pub fn advice(&self, name: &ProjectName, log: &str) -> Option<String> {
        self.advice.iter().find_map(|advice| {
            let found = regex::Regex::new(&advice.output).ok()?.captures(log)?;
            let mut text = String::new();
            found.expand(&advice.text.replace("{name}", name.as_str()), &mut text);
            Some(text)
        })
    }
}

impl Framework {
    pub fn is(&self, package: &Package) -> bool {
        package.project.as_ref() == Some(&self.project)
    }
}

impl Toolchain {
    pub fn is_compiler(&self, package: &Package) -> bool {
        is_among(package, &self.c_compilers) || self.compiles_cxx(package)
    }

    pub fn compiles_cxx(&self, package: &Package) -> bool {
        is_among(package, &self.cxx_compilers)
    }
}

fn is_among(package: &Package, patterns: &[String]) -> bool {
    let matches = |pattern: &String| match pattern.strip_suffix('*') {
        Some(start) => package.name.starts_with(start),
        None => package.name == *pattern,
    };
    package.is_conda() && patterns.iter().any(matches)
}

#[cfg(test)]
mod tests {
    use super::FACTS;

    #[test]
    fn each_advice_answers_the_message_that_it_is_for() {
        let cases = [
            ("OSError: CUDA_HOME environment variable is not set.", "`cuda-nvcc`"),
            ("The detected CUDA version (11.8) mismatches the version", "the CUDA 11.8 compiler"),
            ("line 2, in _get_cuda_arch_flags\n  x\nIndexError: list index", "under `gpus`"),
            ("error: command 'gcc' failed: No such file or directory", "`c-compiler`"),
            ("error: [Errno 2] No such file or directory: 'g++'\n", "`cxx-compiler`"),
            ("error: can't find Rust compiler", "add `rust`"),
            ("a.c:1:10: fatal error: libpq-fe.h: No such file or directory", "has libpq-fe.h to"),
            ("ModuleNotFoundError: No module named 'pkg_resources'", "\"<82\""),
            ("ModuleNotFoundError: No module named 'imp'", "an older Python"),
            ("ModuleNotFoundError: No module named 'numpy'", "no-build-isolation = [\"demo\"]"),
        ];
        let advice = |log| FACTS.advice(&"demo".parse().unwrap(), log);
        for (log, expected) in cases {
            assert!(advice(log).is_some_and(|text| text.contains(expected)), "{log}");
        }
        assert_eq!(advice("error: command '/usr/bin/gcc' failed with exit code 1"), None);
    }
}
