//! Conda's platform selectors: `# [linux and not aarch64]` and `sel(unix)`.

use std::iter::Peekable;

use crate::model::Platform;

/// `None` for anything but platform names joined by `and`, `or`, `not` and parentheses.
pub fn evaluate(expression: &str, platform: Platform) -> Option<bool> {
    if expression.len() > 200 {
        return None;
    }
    let spaced = expression.replace('(', " ( ").replace(')', " ) ");
    let mut parser = Parser { words: spaced.split_whitespace().peekable(), platform };
    let value = parser.any()?;
    parser.words.next().is_none().then_some(value)
}

struct Parser<'a> {
    words: Peekable<std::str::SplitWhitespace<'a>>,
    platform: Platform,
}

impl Parser<'_> {
    fn any(&mut self) -> Option<bool> {
        let mut value = self.all()?;
        while self.words.next_if_eq(&"or").is_some() {
            value |= self.all()?;
        }
        Some(value)
    }

    fn all(&mut self) -> Option<bool> {
        let mut value = self.one()?;
        while self.words.next_if_eq(&"and").is_some() {
            value &= self.one()?;
        }
        Some(value)
    }

    fn one(&mut self) -> Option<bool> {
        let platform = self.platform;
        Some(match self.words.next()? {
            "not" => !self.one()?,
            "(" => self.any().filter(|_| self.words.next() == Some(")"))?,
            "linux" => platform.is_linux(),
            "linux64" => platform == Platform::Linux64,
            "osx" => platform.is_macos(),
            "osx64" => platform == Platform::Osx64,
            "unix" => platform != Platform::Win64,
            "win" | "win64" => platform == Platform::Win64,
            "x86" | "x86_64" => platform.as_str().ends_with("-64"),
            "aarch64" => platform == Platform::LinuxAarch64,
            "arm64" => platform == Platform::OsxArm64,
            "ppc64le" | "s390x" | "win32" | "linux32" => false,
            _ => return None,
        })
    }
}

/// Blanks the lines that are not for the platform, with what is nested under them, so that line
/// numbers stay.
pub fn apply(text: &str, platform: Platform, notes: &mut Vec<String>) -> String {
    let mut kept = String::new();
    let mut skipped_indent = None;
    for line in text.lines() {
        let indent = line.len() - line.trim_start().len();
        if !line.trim().is_empty() && skipped_indent.is_none_or(|skipped| indent <= skipped) {
            skipped_indent = None;
            match selector_of(line)
                .map(|(entry, selector)| (entry, selector, evaluate(selector, platform)))
            {
                Some((entry, selector, Some(false))) => {
                    notes.push(format!("`{entry}` is left out: it is for [{selector}], and the target is {platform}"));
                    skipped_indent = Some(indent);
                }
                Some((entry, selector, None)) => {
                    notes.push(format!(
                        "`{entry}` is kept: its comment [{selector}] names no platform"
                    ));
                }
                _ => {}
            }
        }
        kept += if skipped_indent.is_some() { "" } else { line };
        kept.push('\n');
    }
    kept
}

fn selector_of(line: &str) -> Option<(&str, &str)> {
    let entry = crate::convert::requirements::without_comment(line);
    let selector =
        line[entry.len()..].rsplit('#').next()?.trim().strip_prefix('[')?.split_once(']')?.0;
    let entry = entry.trim().trim_start_matches("- ");
    (!entry.is_empty()).then_some((entry, selector))
}
