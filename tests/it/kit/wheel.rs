//! Wheels, sdists and other files of an index.

use super::archive::{self, Files};
use super::{module_name, module_source, strings};

/// A file as an index lists it.
#[derive(Clone, Default)]
pub struct IndexFile {
    pub project: String,
    pub filename: String,
    pub bytes: Vec<u8>,
    /// Served as `FILE.metadata`.
    pub metadata: Option<String>,
    pub requires_python: Option<String>,
    pub yanked: Option<String>,
    /// A day, such as `2024-05-01`.
    pub uploaded: Option<String>,
    pub no_hash: bool,
}

/// Any bytes under any name, on a project's page.
pub fn raw_file(project: &str, filename: &str, bytes: impl AsRef<[u8]>) -> IndexFile {
    IndexFile {
        project: module_name(project).replace('_', "-"),
        filename: filename.to_owned(),
        bytes: bytes.as_ref().to_vec(),
        uploaded: Some("2023-11-14".to_owned()),
        ..IndexFile::default()
    }
}

/// A `.tar.gz` of `files` in the usual folder, with a minimal `PKG-INFO` unless they have one.
pub fn sdist<'a>(
    name: &str,
    version: &str,
    files: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> IndexFile {
    let stem = format!("{}-{version}", module_name(name));
    let info = format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n");
    let mut all = Files::of([(format!("{stem}/PKG-INFO"), info)]);
    files.into_iter().for_each(|(path, content)| all.add(format!("{stem}/{path}"), content, false));
    raw_file(name, &format!("{stem}.tar.gz"), archive::tar_gz(&all))
}

#[derive(Clone)]
pub struct Wheel {
    name: String,
    version: String,
    tag: String,
    build_tag: Option<String>,
    headers: Vec<String>,
    entry_points: Vec<String>,
    files: Files,
    listing: IndexFile,
}

/// A `py3-none-any` wheel with one module, whose `ORIGIN` is `pypi`.
pub fn wheel(name: &str, version: &str) -> Wheel {
    let module = format!("{}/__init__.py", module_name(name));
    Wheel {
        name: name.to_owned(),
        version: version.to_owned(),
        tag: "py3-none-any".to_owned(),
        build_tag: None,
        headers: Vec::new(),
        entry_points: Vec::new(),
        files: Files::of([(module, module_source(name, version, "pypi"))]),
        listing: raw_file(name, "", ""),
    }
}

impl Wheel {
    /// Such as `cp312-cp312-manylinux_2_28_x86_64`.
    pub fn tag(mut self, tag: &str) -> Self {
        self.tag = tag.to_owned();
        self
    }

    pub fn build_tag(mut self, tag: &str) -> Self {
        self.build_tag = Some(tag.to_owned());
        self
    }

    /// Any line of `METADATA`.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push(format!("{name}: {value}\n"));
        self
    }

    pub fn requires(self, requirements: impl IntoIterator<Item = impl ToString>) -> Self {
        strings(requirements).fold(self, |wheel, line| wheel.header("Requires-Dist", &line))
    }

    pub fn extra(self, extra: &str, requirements: impl IntoIterator<Item = impl ToString>) -> Self {
        let marked = strings(requirements).map(|line| match line.split_once(';') {
            Some((requirement, marker)) => {
                format!("{requirement}; ({marker}) and extra == '{extra}'")
            }
            None => format!("{line}; extra == '{extra}'"),
        });
        self.header("Provides-Extra", extra).requires(marked)
    }

    pub fn requires_python(mut self, specifiers: &str) -> Self {
        self.listing.requires_python = Some(specifiers.to_owned());
        self.header("Requires-Python", specifiers)
    }

    /// `{data}` and `{dist-info}` in the path stand for those folders. It replaces a generated file.
    pub fn file(mut self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.files.add(self.expand(path), content, false);
        self
    }

    pub fn executable(mut self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.files.add(self.expand(path), content, true);
        self
    }

    /// Drops the files added so far, the default module among them.
    pub fn empty(mut self) -> Self {
        self.files = Files::default();
        self
    }

    /// A console script: `name = module:function`.
    pub fn entry_point(mut self, entry: &str) -> Self {
        self.entry_points.push(format!("{entry}\n"));
        self
    }

    pub fn yanked(mut self, reason: &str) -> Self {
        self.listing.yanked = Some(reason.to_owned());
        self
    }

    /// A day, such as `2024-05-01`.
    pub fn uploaded(mut self, day: &str) -> Self {
        self.listing.uploaded = Some(day.to_owned());
        self
    }

    pub fn no_hash(mut self) -> Self {
        self.listing.no_hash = true;
        self
    }

    fn stem(&self) -> String {
        format!("{}-{}", module_name(&self.name), self.version)
    }

    fn expand(&self, path: &str) -> String {
        let stem = self.stem();
        path.replace("{data}", &format!("{stem}.data"))
            .replace("{dist-info}", &format!("{stem}.dist-info"))
    }

    pub fn filename(&self) -> String {
        let build = self.build_tag.as_ref().map_or(String::new(), |tag| format!("-{tag}"));
        format!("{}{build}-{}.whl", self.stem(), self.tag)
    }

    pub fn metadata(&self) -> String {
        let Self { name, version, headers, .. } = self;
        format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{}", headers.concat())
    }

    pub fn bytes(&self) -> Vec<u8> {
        let info = |file: &str| format!("{}.dist-info/{file}", self.stem());
        let pure = self.tag.ends_with("-any");
        let mut about = format!(
            "Wheel-Version: 1.0\nGenerator: kit\nRoot-Is-Purelib: {pure}\nTag: {}\n",
            self.tag
        );
        about.extend(self.build_tag.iter().map(|tag| format!("Build: {tag}\n")));
        let mut files = Files::of([(info("METADATA"), self.metadata()), (info("WHEEL"), about)]);
        if !self.entry_points.is_empty() {
            let scripts = format!("[console_scripts]\n{}", self.entry_points.concat());
            files.add(info("entry_points.txt"), scripts, false);
        }
        files.0.extend(self.files.0.clone());
        if !files.0.contains_key(&info("RECORD")) {
            files.add(info("RECORD"), files.record(&info("RECORD")), false);
        }
        archive::zip(&files, true)
    }

    pub fn index_file(&self) -> IndexFile {
        IndexFile {
            filename: self.filename(),
            bytes: self.bytes(),
            metadata: Some(self.metadata()),
            ..self.listing.clone()
        }
    }
}
