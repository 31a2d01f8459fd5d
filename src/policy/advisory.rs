//! A known defect, and how to tell the builds that have it.

use serde::Deserialize;

use super::format::{Among, tables};
use super::text::{Glob, Template};
use crate::diagnostic::{Code, Severity};
use crate::model::{
    Accelerator, Dotted, Ecosystem, Package, Platform, ProjectName, Sha256, Verdict, Version,
    VersionSpecifiers,
};

tables! {
    pub struct Advisory {
        pub id: String,
        pub project: ProjectName,
        pub kind: Option<String>,
        pub action: Action,
        pub summary: String,
        pub url: Option<String>,
        pub code: Option<Code>,
        pub fixed_in: Option<Version>,
        pub fix: Option<String>,
        pub probe: Option<String>,
        #[serde(default)]
        pub cross_ecosystem: bool,

        #[serde(default)]
        pub versions: VersionSpecifiers,
        #[serde(default)]
        pub accelerators: Among<Accelerator>,
        #[serde(default)]
        pub platforms: Among<Platform>,
        pub min_glibc: Option<Dotted>,
        pub ecosystem: Option<Ecosystem>,
        #[serde(default)]
        pub sources: Among<String>,
        pub build: Option<Glob>,
        pub built_before: Option<Day>,

        #[serde(default)]
        pub affected_sha256: Vec<Sha256>,
        #[serde(default)]
        pub fixed_sha256: Vec<Sha256>,
        pub content: Option<Content>,
        #[serde(default)]
        pub known: Vec<KnownBuild>,

        #[serde(default)]
        pub needs: Vec<Pairing>,
        pub same_cuda: Option<Precision>,
    }

    #[derive(Clone)]
    pub struct Content {
        pub file: String,
        pub affected_if: Option<String>,
        pub fixed_if: Option<String>,
    }

    /// A verdict for a listing that has neither files nor a known hash.
    pub struct KnownBuild {
        pub name: String,
        pub version: String,
        pub build: Option<String>,
        pub source: Option<String>,
        pub verdict: Verdict,
    }

    /// The defect shows only when another package is outside `versions`.
    pub struct Pairing {
        /// The releases of the advisory's own project that this row is for.
        #[serde(default)]
        pub when: VersionSpecifiers,
        pub local: Option<Glob>,
        #[serde(default)]
        pub platforms: Among<Platform>,
        pub project: ProjectName,
        pub ecosystem: Option<Ecosystem>,
        /// When absent, those that the build itself declares.
        pub versions: Option<Template>,
        /// Whether the other package's absence also shows the defect.
        #[serde(default)]
        pub required: bool,
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Block,
    /// For a bound that metadata omits: as hard as a requirement in a solve, and a warning in a lock.
    Bound,
    Avoid,
    Warn,
    Note,
}

impl Action {
    pub fn severity(self) -> Severity {
        match self {
            Self::Block => Severity::Error,
            Self::Bound | Self::Avoid | Self::Warn => Severity::Warning,
            Self::Note => Severity::Note,
        }
    }
}

/// How many parts of two CUDA versions must agree.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    Major = 1,
    Minor = 2,
}

/// A date, quoted or not.
#[derive(Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Day(pub jiff::civil::Date);

impl TryFrom<toml::Value> for Day {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        text.parse().map(Self).map_err(|_| format!("`{text}` is not a date like 2025-03-01"))
    }
}

impl Advisory {
    pub fn code(&self) -> Code {
        self.code.unwrap_or(Code::Advisory)
    }

    /// Whether the defect depends on what else is installed.
    pub fn is_about_pairs(&self) -> bool {
        !self.needs.is_empty() || self.same_cuda.is_some()
    }

    pub fn is_decided_by_build(&self) -> bool {
        self.content.is_some() || !self.affected_sha256.is_empty() || !self.fixed_sha256.is_empty()
    }

    /// The verdict on a build that meets the conditions; `None` until its file or hash is known.
    pub fn verdict(&self, package: &Package) -> Option<Verdict> {
        let is_in = |hashes: &[Sha256]| package.sha256.is_some_and(|hash| hashes.contains(&hash));
        if !self.is_decided_by_build() || is_in(&self.affected_sha256) {
            Some(Verdict::Affected)
        } else if is_in(&self.fixed_sha256) {
            Some(Verdict::Unaffected)
        } else if self.content.is_some() {
            package.verdicts.get(&self.id).copied()
        } else if self.affected_sha256.is_empty() {
            package.sha256.map(|_| Verdict::Affected)
        } else {
            package.sha256.map(|_| Verdict::Unaffected)
        }
    }

    /// What is known of a build by its name alone.
    pub fn verdict_by_name(&self, package: &Package) -> Option<Verdict> {
        let fits = |known: &&KnownBuild| {
            known.name == package.name
                && known.version == package.version
                && known.build.as_ref().is_none_or(|build| *build == package.build)
                && known.source.as_ref().is_none_or(|source| *source == package.source)
        };
        self.known.iter().find(fits).map(|known| known.verdict)
    }

    /// The first mistake that its types let through.
    pub fn lint(&self) -> Result<(), String> {
        let is_id = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let has_empty_text = |content: &Content| {
            [&content.affected_if, &content.fixed_if].into_iter().flatten().any(String::is_empty)
        };
        let leaves_site_packages =
            |content: &Content| content.file.split('/').any(|part| part.is_empty() || part == "..");
        let is_unreadable = |versions: &Template| {
            versions.sample().is_none_or(|text| text.parse::<VersionSpecifiers>().is_err())
        };
        let is_affected = |fixed| !self.versions.is_empty() && self.versions.contains(fixed);
        let mistakes = [
            (
                self.id.is_empty() || !self.id.chars().all(is_id),
                "an id is made of letters, digits, `-`, `_` and `.`",
            ),
            (Code::ALL.iter().any(|code| code.as_str() == self.id), "its id is a finding code"),
            (self.summary.trim().is_empty(), "`summary` is empty"),
            (
                self.action == Action::Bound && !self.is_about_pairs(),
                "the action `bound` takes `needs` or `same-cuda`",
            ),
            (
                self.fixed_in.as_ref().is_some_and(is_affected) && !self.is_decided_by_build(),
                "`fixed-in` lies within `versions`",
            ),
            (
                self.affected_sha256.iter().any(|hash| self.fixed_sha256.contains(hash)),
                "a hash is in both `affected-sha256` and `fixed-sha256`",
            ),
            (self.content.as_ref().is_some_and(has_empty_text), "a text to look for is empty"),
            (
                self.content.as_ref().is_some_and(leaves_site_packages),
                "`file` must be a path within site-packages",
            ),
            (
                self.is_about_pairs() && self.is_decided_by_build(),
                "`needs` and `same-cuda` cannot be combined with `content` or hashes",
            ),
            (
                self.needs.iter().filter_map(|row| row.versions.as_ref()).any(is_unreadable),
                "the `versions` of a `needs` row are not PEP 440 specifiers",
            ),
        ];
        match mistakes.into_iter().find(|(is_made, _)| *is_made) {
            Some((_, mistake)) => Err(format!("advisory `{}`: {mistake}", self.id)),
            None => Ok(()),
        }
    }
}

/// An advisory's test of one file.
pub struct ContentRule {
    pub advisory: String,
    /// Relative to site-packages.
    pub file: String,
    affected_if: Option<String>,
    fixed_if: Option<String>,
}

impl ContentRule {
    pub(super) fn of(advisory: &Advisory) -> Option<Self> {
        let Content { file, affected_if, fixed_if } = advisory.content.clone()?;
        Some(Self { advisory: advisory.id.clone(), file, affected_if, fixed_if })
    }

    /// `None` is a build without the file.
    pub fn judge(&self, content: Option<&[u8]>) -> Verdict {
        let Some(content) = content else { return Verdict::Unaffected };
        let holds = |text: &String| memchr::memmem::find(content, text.as_bytes()).is_some();
        if self.affected_if.as_ref().is_none_or(holds) && !self.fixed_if.as_ref().is_some_and(holds)
        {
            Verdict::Affected
        } else {
            Verdict::Unaffected
        }
    }
}
