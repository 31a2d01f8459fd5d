//! Reads the policy files, lints them, and files their facts by project.

use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};
use toml::Spanned;

use super::advisory::Advisory;
use super::backend::Backend;
use super::cuda::CudaTable;
use super::format::{
    self, AdditionRule, Compiler, Defaults, Document, Family, Framework, GpuModel, IndexBackends,
    Kernels, Libraries, Opens, OpensRow, Overlap, Ptxas, Role, Toolchain, Variant,
};
use super::rules::{Jit, JitLibrary, NeedsNvcc, Nvcc};
use crate::diagnostic::{Error, Result};
use crate::facts::{Edition, as_text};
use crate::files;
use crate::model::{Ecosystem, ProjectName, VersionSpecifiers, parse_pep508, split_dependency};

/// The facts about building from source, which have a format and a reader of their own.
const NOT_RULES: &str = "source-builds.toml";
const SIZE_LIMIT: u64 = 4 << 20;

#[derive(Default)]
pub struct Facts {
    pub cuda: CudaTable,
    pub gpus: Vec<GpuModel>,
    pub index_backends: Vec<(String, Backend)>,
    pub ptxas: Vec<Ptxas>,
    pub toolchains: Vec<Toolchain>,
    pub jit_libraries: Vec<JitLibrary>,
    pub jits: Vec<Jit>,
    pub nvcc: Vec<Nvcc>,
    pub needs_nvcc: Vec<NeedsNvcc>,
    pub overlaps: Vec<OverlapGroup>,
    pub libraries: Vec<Libraries>,
    by_name: FxHashMap<String, NameFacts>,
    /// The file that defines each advisory id.
    advisory_files: FxHashMap<String, PathBuf>,
    /// The ids that a project may define anew, so that a feed cannot break its files.
    replaceable: FxHashSet<String>,
}

/// All that the files say of one name. Of `defaults`, `kernels` and `opens`, the latest file's come first.
#[derive(Default)]
pub struct NameFacts {
    pub advisories: Vec<Advisory>,
    pub role: Option<Role>,
    pub framework: Option<Framework>,
    pub companion_of: Option<ProjectName>,
    /// Whether people choose this companion's CPU build beside a framework on the GPU.
    pub is_of_use_on_cpu: bool,
    pub compiler: Option<Compiler>,
    pub defaults: Vec<Defaults>,
    pub kernels: Vec<Kernels>,
    pub additions: Vec<AdditionRule>,
    pub opens: Vec<OpensRow>,
    pub variant: Option<Variant>,
    /// The family of which this is the name.
    pub family: Option<Family>,
    compiled_by: Option<ProjectName>,
    conda_family: Option<ProjectName>,
    pypi_family: Option<ProjectName>,
}

impl NameFacts {
    pub fn member_of(&self, ecosystem: Ecosystem) -> Option<&ProjectName> {
        match ecosystem {
            Ecosystem::Conda => self.conda_family.as_ref(),
            Ecosystem::Pypi => self.pypi_family.as_ref(),
        }
    }
}

pub struct OverlapGroup {
    pub rule: Overlap,
    pub members: Vec<(ProjectName, VersionSpecifiers)>,
}

impl Facts {
    /// The base's files, a feed's rules, then a project's own files.
    pub fn load(edition: Edition, own_files: &[PathBuf]) -> Result<Self> {
        let mut facts = Self::default();
        for (path, bytes) in shipped_files(edition) {
            facts.add_file(Path::new(&path), as_text(&path, bytes)?)?;
        }
        for (path, bytes) in edition.rules() {
            let file = File { path: Path::new(path), text: as_text(path, bytes)? };
            let mut document = parse(file.path, file.text)?;
            // A later release may have taken up one of the feed's advisories.
            document.advisory.retain(|it| !facts.advisory_files.contains_key(&it.get_ref().id));
            facts.add_document(file, document)?;
        }
        if edition.feed.is_some() && !own_files.is_empty() {
            facts.replaceable = facts.advisory_files.keys().cloned().collect();
        }
        for (index, path) in own_files.iter().enumerate() {
            if !own_files[..index].contains(path) {
                facts.add_file(path, &files::read_text(path, SIZE_LIMIT)?)?;
            }
        }
        Ok(facts)
    }

    pub fn of(&self, name: &str) -> Option<&NameFacts> {
        self.by_name.get(name)
    }

    /// The kernel compiler that a framework uses.
    pub fn compiler_for(&self, framework: &ProjectName) -> Option<&Compiler> {
        let name = self.of(framework.as_str())?.compiled_by.as_ref()?;
        self.of(name.as_str())?.compiler.as_ref()
    }

    pub fn advisory_ids(&self) -> impl Iterator<Item = &str> {
        self.advisory_files.keys().map(String::as_str)
    }

    fn entry(&mut self, name: impl AsRef<str>) -> &mut NameFacts {
        self.by_name.entry(name.as_ref().to_owned()).or_default()
    }

    fn add_file(&mut self, path: &Path, text: &str) -> Result<()> {
        self.add_document(File { path, text }, parse(path, text)?)
    }

    fn add_document(&mut self, file: File<'_>, mut document: Document) -> Result<()> {
        file.each(&mut document.advisory, |advisory| self.add_advisory(file.path, advisory))?;
        file.each(&mut document.index_backends, |backends| self.add_backends(backends))?;
        file.each(&mut document.kernels, |kernels| self.add_kernels(kernels))?;
        file.each(&mut document.addition, |addition| self.add_addition(addition))?;
        file.each(&mut document.overlap, |overlap| self.add_overlap(overlap))?;
        self.jit_libraries.append(&mut document.jit_library);
        file.each(&mut document.jit, |jit| self.add_jit(jit))?;
        file.each(&mut document.libraries, |libraries| self.add_libraries(libraries))?;
        file.each(&mut document.opens, |opens| self.add_opens(opens))?;
        self.add_plain_tables(document);
        Ok(())
    }

    fn add_plain_tables(&mut self, document: Document) {
        document.cuda.into_iter().flat_map(|cuda| cuda.releases).for_each(|r| self.cuda.add(r));
        self.gpus.extend(document.gpus.into_iter().flat_map(|gpus| gpus.models));
        self.ptxas.splice(..0, document.ptxas);
        self.toolchains.extend(document.toolchain);
        self.nvcc.extend(document.nvcc);
        self.needs_nvcc.extend(document.needs_nvcc);
        for runtime in document.runtime {
            runtime.names.iter().for_each(|name| self.entry(name).role = Some(runtime.role));
        }
        document.family.into_iter().for_each(|family| self.add_family(family));
        for variant in document.variants.into_iter().flat_map(|variants| variants.projects) {
            let facts = self.entry(&variant.project);
            facts.variant = Some(variant);
        }
        for framework in document.framework {
            let facts = self.entry(&framework.project);
            facts.framework = Some(framework);
        }
        for defaults in document.defaults {
            self.entry(&defaults.project).defaults.insert(0, defaults);
        }
        for companions in document.companions {
            for project in &companions.projects {
                let facts = self.entry(project);
                facts.companion_of = Some(companions.framework.clone());
                facts.is_of_use_on_cpu = companions.of_use_on_cpu;
            }
        }
        for mut compiler in document.compiler {
            self.entry(&compiler.framework).compiled_by = Some(compiler.project.clone());
            let known = &mut self.entry(&compiler.project).compiler;
            if let Some(earlier) = known.take() {
                compiler.releases.extend(earlier.releases);
                compiler.lowest = compiler.lowest.or(earlier.lowest);
            }
            *known = Some(compiler);
        }
    }

    fn add_family(&mut self, mut family: Family) {
        for name in &family.pypi {
            self.entry(name).pypi_family = Some(family.project.clone());
        }
        for name in &family.conda {
            self.entry(name).conda_family = Some(family.project.clone());
        }
        let known = &mut self.entry(&family.project).family;
        if let Some(earlier) = known.take() {
            family.pypi.extend(earlier.pypi);
            family.conda.extend(earlier.conda);
        }
        *known = Some(family);
    }

    fn add_advisory(&mut self, path: &Path, advisory: Advisory) -> Result<(), String> {
        advisory.lint()?;
        let id = &advisory.id;
        if self.replaceable.remove(id) {
            self.advisory_files.remove(id);
            self.by_name.values_mut().for_each(|name| name.advisories.retain(|it| it.id != *id));
        }
        let first = self.advisory_files.entry(id.clone()).or_insert_with(|| path.to_owned());
        if first != path {
            return Err(format!("advisory `{id}` is already defined in {}", first.display()));
        }
        let known = &mut self.entry(&advisory.project).advisories;
        let shares_verdicts = |other: &Advisory| other.id == *id && other.content.is_some();
        if advisory.content.is_some() && known.iter().any(shares_verdicts) {
            return Err(format!("advisory `{id}` has two content rules for one project"));
        }
        known.push(advisory);
        Ok(())
    }

    fn add_jit(&mut self, jit: Jit) -> Result<(), String> {
        if self.jit_libraries.iter().all(|library| library.name != jit.library) {
            return Err(format!("no [[jit-library]] has the name `{}`", jit.library));
        }
        self.jits.push(jit);
        Ok(())
    }

    fn add_backends(&mut self, backends: IndexBackends) -> Result<(), String> {
        for folder in backends.folders {
            let backend = Backend::in_tag(&folder)
                .ok_or_else(|| format!("`{folder}` is not a folder like cu128, rocm6.4 or cpu"))?;
            self.index_backends.retain(|(known, _)| *known != folder);
            self.index_backends.push((folder, backend));
        }
        Ok(())
    }

    fn add_kernels(&mut self, kernels: Kernels) -> Result<(), String> {
        if kernels.builds.iter().any(|row| row.code.is_some() == (row.lowest.is_some() || !row.ptx))
        {
            return Err(
                "each row of `builds` needs either `code`, or `lowest` or `ptx = false`".to_owned()
            );
        }
        self.entry(&kernels.project).kernels.insert(0, kernels);
        Ok(())
    }

    fn add_addition(&mut self, addition: AdditionRule) -> Result<(), String> {
        if addition.choices.is_empty() {
            return Err("`choices` is empty".to_owned());
        }
        for choice in &addition.choices {
            let sample = choice.sample().unwrap_or_default();
            parse_pep508(&sample)
                .map_err(|cause| format!("a choice is no requirement: {cause}"))?;
        }
        self.entry(&addition.project).additions.push(addition);
        Ok(())
    }

    fn add_libraries(&mut self, table: Libraries) -> Result<(), String> {
        for library in &table.provided {
            let name = &library.name;
            if library.conda.is_empty() && library.pypi.is_empty() {
                return Err(format!("library `{name}` needs a package under `conda` or `pypi`"));
            }
            if let Some(file) = library.files.iter().find(|it| it.is_empty() || it.contains('/')) {
                return Err(format!("`{file}` is not the bare name of a file of library `{name}`"));
            }
            self.libraries.iter_mut().for_each(|it| it.provided.retain(|it| it.name != *name));
        }
        self.libraries.push(table);
        Ok(())
    }

    fn add_opens(&mut self, opens: Opens) -> Result<(), String> {
        let known = || self.libraries.iter().flat_map(|table| &table.provided);
        let mut named = opens.builds.iter().flat_map(|row| &row.libraries).map(|it| &it.name);
        if let Some(name) = named.find(|name| known().all(|it| it.name != **name)) {
            return Err(format!("no [[libraries]] of this or an earlier file has `{name}`"));
        }
        self.entry(&opens.project).opens.splice(..0, opens.builds);
        Ok(())
    }

    fn add_overlap(&mut self, rule: Overlap) -> Result<(), String> {
        let member = |text: &String| {
            let (name, clauses) = split_dependency(text);
            let parsed = name.parse().ok().zip(clauses.parse().ok());
            parsed.ok_or_else(|| format!("`{text}` is not a project with optional specifiers"))
        };
        let members = rule.projects.iter().map(member).collect::<Result<Vec<_>, _>>()?;
        if members.len() < 2 {
            return Err("an overlap needs two projects or more".to_owned());
        }
        self.overlaps.push(OverlapGroup { rule, members });
        Ok(())
    }
}

struct File<'a> {
    path: &'a Path,
    text: &'a str,
}

impl File<'_> {
    /// Hands over each table, and points at the one that is refused.
    fn each<T>(
        &self,
        tables: &mut Vec<Spanned<T>>,
        mut add: impl FnMut(T) -> Result<(), String>,
    ) -> Result<()> {
        tables.drain(..).try_for_each(|table| {
            let span = table.span();
            add(table.into_inner()).map_err(|cause| Error::at(self.path, self.text, span, cause))
        })
    }
}

/// The tables, then the advisories, then the bounds.
fn shipped_files(edition: Edition) -> Vec<(String, &'static [u8])> {
    let rank = |path: &str| {
        let (folder, name) = path.rsplit_once('/')?;
        let folders = ["policies", "policies/advisories", "policies/bounds"];
        let rank = folders.iter().position(|it| *it == folder);
        rank.filter(|_| name.ends_with(".toml") && name != NOT_RULES)
    };
    let mut files = edition.files();
    files.retain(|(path, _)| rank(path).is_some());
    files.sort_by_cached_key(|(path, _)| rank(path));
    files
}

fn parse(path: &Path, text: &str) -> Result<Document> {
    if text.trim().is_empty() {
        return Err(Error::input(format!("the policy file {} is empty", path.display()))
            .hint("restore it, or write `version = 1` in it if it is meant to hold no rule"));
    }
    let declared =
        text.lines().take_while(|line| !line.trim_start().starts_with('[')).find_map(|line| {
            let value = line.trim().strip_prefix("version")?.trim_start().strip_prefix('=')?;
            value.split('#').next()?.trim().parse::<u32>().ok()
        });
    if let Some(version) = declared.filter(|version| *version > format::VERSION) {
        return Err(Error::input(format!(
            "{} has format version {version}, and this gpuenv reads up to {}",
            path.display(),
            format::VERSION
        ))
        .hint("upgrade gpuenv"));
    }
    toml::from_str(text).map_err(|error| Error::toml(path, text, &error))
}

#[cfg(test)]
mod tests;
