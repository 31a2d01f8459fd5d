//! A `requirements.txt` for `pip install --no-deps --require-hashes`.

use std::path::Path;

use super::{Export, Item};
use crate::model::DirectSource;

pub fn file(export: &Export<'_>, notes: &mut Vec<String>) -> String {
    let mut text = format!(
        "# Install with: pip install --no-deps --require-hashes -r FILE\n{}",
        hashed(export)
    );
    for command in unhashed(export) {
        notes.push(format!("pip cannot check a hash here, so install it afterwards: pip install --no-deps {command}"));
        text += &format!("# Then: pip install --no-deps {command}\n");
    }
    text
}

pub fn hashed(export: &Export<'_>) -> String {
    let line = |item: &Item<'_>| {
        Some(format!(
            "{} \\\n    --hash=sha256:{}\n",
            requirement(item, export.root),
            item.package.sha256?
        ))
    };
    export.wheels().filter_map(line).collect()
}

/// pip's arguments, quoted for a shell, for each repository and folder.
pub fn unhashed(export: &Export<'_>) -> Vec<String> {
    let arguments = |item: &Item<'_>| {
        let editable = matches!(item.direct(), Some(DirectSource::Path { editable: true, .. }));
        format!(
            "{}'{}'",
            if editable { "-e " } else { "" },
            requirement(item, export.root).replace('\'', r"'\''")
        )
    };
    export.wheels().filter(|item| item.package.sha256.is_none()).map(arguments).collect()
}

/// An address ties a file to its index, which pip would otherwise merge with the others.
fn requirement(item: &Item<'_>, root: &Path) -> String {
    let name = &item.package.name;
    match (item.direct().cloned(), item.url.clone()) {
        (Some(DirectSource::Git { git, rev, subdirectory }), _) => {
            let git = match git.split_once(':') {
                Some((_, rest)) if rest.starts_with("//") => git,
                Some((host, path)) => format!("ssh://{host}/{path}"),
                None => {
                    format!("file://{}", root.join(git).display().to_string().replace(' ', "%20"))
                }
            };
            let rev = item.commit().map(str::to_owned).or(rev);
            format!("{name} @ {}", DirectSource::Git { git, rev, subdirectory })
        }
        (Some(DirectSource::Path { path, .. }), _) if path.starts_with(['.', '/']) => path,
        (Some(DirectSource::Path { path, .. }), _) => format!("./{path}"),
        (Some(DirectSource::Url { subdirectory, .. }), Some(url)) => {
            format!("{name} @ {}", DirectSource::Url { url, subdirectory })
        }
        (_, Some(url)) => format!("{name} @ {url}"),
        (_, None) => format!("{name}=={}", item.package.version),
    }
}
