//! Versions outside any list: in the reports of other tools, start-up logs, `pip show`, pip's own
//! messages and the names of wheels.

use std::sync::LazyLock;

use regex::Regex;

use crate::diagnose::errors::project_of;
use crate::diagnose::{pattern, wheel_package};
use crate::model::{Dotted, Package, ProjectName};

const NAME: &str = r"([A-Za-z][A-Za-z0-9_-]*)";
/// Fewer parts are a person's shorthand, which an exact pin would be held against.
pub const VERSION: &str = r"v?([0-9]+\.[0-9]+\.[0-9][A-Za-z0-9.+_]*)";

/// The most trusted first.
const FORMS: [&str; 10] = [
    r"(?m)^Name: NAME\s+Version: VERSION",
    // `jax: 0.4.30`, `PyTorch version (GPU?): 2.1.0`, `pytorch.version: 2.1.0`, `torch version ... 2.1.0`
    r"(?m)(?:^|[ |,;(\[\t])NAME(?i:(?:\.|\.__| )?version(?:__)?| info)?(?: \([^()\n]*\))?[ \t]*(?::|\.{3,}|\|)[ \t]*VERSION",
    r"(?m)^(?:=+ )?NAME(?i: version)? +VERSION(?: =+| @[^\n]*)?[ \t\r]*$",
    r"(vLLM) (?:API )?server version:? VERSION",
    r"Requirement already satisfied: NAME[^ ]* in [^\n]* \(VERSION\)",
    // xformers gives the torch that it was built for first.
    r"(PyTorch) [^ ]+ with CUDA [^ ]+ \(you have VERSION\)",
    r"but you have NAME VERSION which",
    r"(?m)^\+ NAME==VERSION",
    r"[/\\ ]NAME-VERSION(?:\.dist-info|-py[0-9.]+-[a-z0-9_-]+\.egg)",
    r" (torch)-VERSION (?:CUDA|CPU|MPS)",
];

/// One row for each known project: the first that the text gives.
pub fn rows(text: &str, is_known: &dyn Fn(&ProjectName) -> bool) -> Vec<Package> {
    static PATTERNS: LazyLock<[Regex; FORMS.len()]> = LazyLock::new(|| {
        FORMS.map(|form| pattern(&form.replace("NAME", NAME).replace("VERSION", VERSION)))
    });
    let labelled = PATTERNS.iter().flat_map(|form| form.captures_iter(text)).map(|found| {
        let (_, [name, version]) = found.extract();
        (name, version)
    });
    let installed = text.lines().filter_map(|line| line.split_once("Successfully installed "));
    let installed =
        installed.flat_map(|(_, all)| all.split(' ').filter_map(|it| it.rsplit_once('-')));
    let mut rows: Vec<Package> = Vec::new();
    for (name, version) in labelled.chain(installed) {
        let Some(project) = project_of(name).filter(is_known) else { continue };
        if !rows.iter().any(|row| row.name == project.as_str()) {
            rows.extend(wheel_package(project.as_str(), version.trim_end_matches(['.', '_'])));
        }
    }
    describe_builds(text, &mut rows);
    rows
}

/// Wheels whose names have a local version, which a list may not show: `flash_attn-2.5.6+cu118torch2.2-`.
pub fn tagged_wheels(text: &str) -> Vec<Package> {
    static WHEEL: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"([A-Za-z][A-Za-z0-9_]*)-([0-9][A-Za-z0-9.]*)(?:\+|%2[Bb])([A-Za-z0-9.]+)-cp3[^ /]*\.whl",
        )
    });
    let wheel = |found: regex::Captures<'_>| {
        wheel_package(&found[1], &format!("{}+{}", &found[2], &found[3]))
    };
    WHEEL.captures_iter(text).filter_map(wheel).collect()
}

/// The CUDA of torch in `ds_report` and bitsandbytes, and of CuPy and its NVRTC in `show_config`.
fn describe_builds(text: &str, rows: &mut Vec<Package>) {
    static BUILT: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(torch)(?: cuda version \.+|\.version\.cuda:?) ([0-9]+\.[0-9])|Py(Torch): [^ \n]+\s+CUDA: ([0-9]+\.[0-9])|(?s:(CuPy) Version .*?)CUDA Build Version +: (1[0-9])",
        )
    });
    static NVRTC: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"NVRTC Version +: \((1[0-9]), ([0-9])\)"));
    for (_, [name, cuda]) in BUILT.captures_iter(text).map(|found| found.extract()) {
        let is_it = |row: &&mut Package| row.name.eq_ignore_ascii_case(name);
        if let Some((row, cuda)) = rows.iter_mut().find(is_it).zip(cuda.parse::<Dotted>().ok()) {
            row.built_for = Some(format!("cuda {cuda}"));
        }
    }
    if let Some((_, [major, minor])) = NVRTC.captures(text).map(|found| found.extract()) {
        // From CUDA 13 the wheel's name has no suffix.
        let suffix = if major < "13" { format!("-cu{major}") } else { String::new() };
        rows.extend(wheel_package(
            &format!("nvidia-cuda-nvrtc{suffix}"),
            &format!("{major}.{minor}"),
        ));
    }
}
