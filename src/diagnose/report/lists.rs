//! The output of `pip freeze`, `pip list`, `conda list` and `pixi list` among other text.

use std::sync::LazyLock;

use regex::Regex;

use super::rows;
use crate::diagnose::pattern;
use crate::model::{Package, ProjectName};

/// A row counts if a heading or the command is above it, or if its block of rows names a known project: prose,
/// code and benchmark tables have lines of the same shapes.
pub fn rows(text: &str, is_known: &dyn Fn(&ProjectName) -> bool) -> Vec<Package> {
    static HEADING: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^(# *)?(Package|Name)\s+Version\b|(pip3?|conda) (freeze|list)( *\|.*|:)?$")
    });
    let mut blocks = vec![(false, Vec::new())];
    let mut has_prose = false;
    // A list that went through a spreadsheet ends in empty cells.
    for line in text.lines().map(|it| it.trim().trim_end_matches(['|', ' '])) {
        if HEADING.is_match(line) {
            blocks.push((true, Vec::new()));
        } else if let Some((row, (has_heading, block))) = row(line).zip(blocks.last_mut()) {
            *has_heading |=
                (line.contains('=') || line.ends_with("conda-forge")) && block.len() >= 2;
            block.push(row);
        } else if !is_filler(line) {
            has_prose = true;
            blocks.push((false, Vec::new()));
        }
    }
    let is_pinned_list = !has_prose && text.contains("==");
    let is_list = |(has_heading, block): &(bool, Vec<Package>)| {
        *has_heading
            || is_pinned_list
            || block.iter().filter_map(|row| row.project.as_ref()).any(is_known)
    };
    blocks.into_iter().filter(is_list).flat_map(|(_, block)| block).collect()
}

/// What stands between the rows of a list.
fn is_filler(line: &str) -> bool {
    line.is_empty() || line.starts_with(['#', '-', '─']) || line.contains(" @ ") || line == "pip:"
}

fn row(line: &str) -> Option<Package> {
    static FROZEN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^[A-Za-z0-9_.\[\],-]+( *===? *[0-9]+[.!][^ ]+| @ [^ ]+)\s*([;#\\].*)?$")
    });
    static PIP: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^[^ ]+\s+\(?[0-9]+\.[^ ]+(\s+[0-9]+)?(\s+(/|[A-Z]:).*)?$"));
    static CONDA: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^[^ ]+\s+[0-9][^ ]*(\s+[^ ]*(_|py|<pip>)[^ ]*|\s\s+[^ ]+)(\s+[^ ]+)?$")
    });
    static PIXI: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^([^ ]+) +([0-9][^ ]*) +(?:([^ ]+) +)??(?:[0-9.]+ [KMG]?i?B +)?(conda|pypi)(?: +([^ ]+).*)?$",
        )
    });
    if FROZEN.is_match(line) {
        rows::frozen(line)
    } else if let Some(row) = PIXI.captures(line) {
        let cell = |at| row.get(at).map_or("", |it| it.as_str());
        // Older releases give the archive's name as its source.
        let channel = Some(cell(5)).filter(|it| !it.starts_with(&format!("{}-", &row[1])));
        let build = if &row[4] == "pypi" { "pypi_0" } else { cell(3) };
        rows::conda_row(&row[1], &row[2], build, channel.unwrap_or_default())
    } else if PIP.is_match(line) {
        rows::pip_table(line)
    } else if CONDA.is_match(line) {
        rows::conda_table(line)
    } else {
        rows::conda_export(line)
    }
}
