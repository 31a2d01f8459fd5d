//! Takes away what Markdown, HTML, JSON, mail, terminals and log collectors put around the lines.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::diagnose::pattern;

pub fn text(pasted: &str) -> String {
    static BREAK: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)<br ?/?>|</p>"));
    static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i)\x1b\[[0-9;]*m|</?(details|summary|pre|code|p|b)>|`|\[address=[^\]\n]*\] |\*\*|\u{feff}|\u{200b}",
        )
    });
    // Notebooks turn the paths and line numbers of a traceback into links.
    static LINK: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"\[([^\]\n]*)\]\((?:file:|vscode|https://(?:localhost|file\+|vscode))[^)\n]*\)")
    });
    static MARGIN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(?m)^(\[?[0-9-]{10}[T ][0-9:.,]+Z?\]?)?([ \t>]|[-*] |\[INFO\] |E {3}",
            r"|\[(rank|default)[0-9]+\]:|\([A-Za-z][^()\n]*pid=[^()\n]*\)|#[0-9]+ [0-9]+\.[0-9]+ ",
            r"|[a-z0-9_-]+[_-][0-9] +\| |ERROR [0-9-]{5} [0-9:]{8} \[?[a-z_/0-9]+\.py:[0-9]+\])*",
        ))
    });
    // rich breaks a path that fills its box.
    static BOXED: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?m)^│ ((?:/|[A-Za-z]:\\)[^\n│]*[^ ]) │ *\r?\n│ ((?:[^\n│]*[^ ] │ *\r?\n│ )?)")
    });
    static SPLIT_TAG: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(\.[0-9]+\.[0-9]+) \+? ?(cu1[0-9]{2})($|[\s,)])"));
    // ComfyUI leaves out the exception's class, and people who retype one misplace its colon.
    static UNNAMED: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"!!! Exception during processing ?!!! |Exception Message: |Error(?: :|：) ?")
    });
    // Compilers and the loader speak the system's language.
    static NO_HEADER: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(?:fatal error: |致命错误：)([A-Za-z0-9_./+-]+\.(?:h|hpp|cuh))(?:: |：)",
            r"(?<other>Permission denied|Operation not|Too many|Input/output|Is a dir|Stale file|Cannot alloc)?",
        ))
    });
    static NO_LIBRARY: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(\.so[0-9.]*): (?:无法打开|無法開啟|共有オブジェクト|Kann die Shared|[Nn]e peut ouvrir|[Nn]o se puede abrir|невозможно открыть|동적 오브젝트|impossibile aprire|não é possível abrir|nie można otworzyć)",
        )
    });
    let text: String =
        BREAK.replace_all(pasted, "\n").split_inclusive('\n').map(unescaped).collect();
    let text = html_escape::decode_html_entities(&MARKUP.replace_all(&text, "")).into_owned();
    let text = text.replace('\u{a0}', " ").replace(['‘', '’'], "'").replace(['“', '”'], "\"");
    let text = LINK.replace_all(&text, "$1");
    let text = MARGIN.replace_all(&text, "");
    let text = UNNAMED.replace_all(&text, "Error: ");
    let text = NO_HEADER.replace_all(&text, |line: &Captures<'_>| {
        let reason = line.name("other").map_or("No such file: ", |it| it.as_str());
        format!("fatal error: {}: {reason}", &line[1])
    });
    let text = NO_LIBRARY.replace_all(&text, "$1: cannot open shared object file: ");
    let text = SPLIT_TAG.replace_all(&text, "$1+$2$3");
    let joined = |parts: &Captures<'_>| {
        format!("│ {}{}", &parts[1], parts[2].split(" │").next().unwrap_or_default())
    };
    BOXED.replace_all(&text, joined).into_owned()
}

/// A backslash is an escape, except on a line with a Windows path that is not itself escaped.
fn unescaped(line: &str) -> Cow<'_, str> {
    static WINDOWS_PATH: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?-u:\b)[A-Za-z]:\\[^\\n][^\\]*\\|(?-u:\b)[A-Z]:\\n[a-z][^\\ ]*\\|-packages\\[^\\]",
        )
    });
    static ESCAPE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"\\(r\\n|u001b|x1b|[n\[\]_"'\\])"#));
    if !line.contains('\\') || WINDOWS_PATH.is_match(line) {
        return line.into();
    }
    ESCAPE.replace_all(line, |escape: &Captures<'_>| match &escape[1] {
        "n" | "r\\n" => "\n".to_owned(),
        "u001b" | "x1b" => "\x1b".to_owned(),
        other => other.to_owned(),
    })
}
