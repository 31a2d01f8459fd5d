//! An explicit conda list (CEP 23).

use super::Export;
use crate::lockfile::Graph;

pub fn list(export: &Export<'_>) -> String {
    let mut text = format!("# platform: {}\n@EXPLICIT\n", export.target.platform);
    for item in dependencies_first(export).into_iter().map(|index| &export.items[index]) {
        if let (true, Some(url), Some(sha256)) =
            (item.package.is_conda(), &item.url, item.package.sha256)
        {
            text += &format!("{url}#{sha256}\n");
        }
    }
    text
}

/// Conda installs such a list from top to bottom, and link scripts need their dependencies.
fn dependencies_first(export: &Export<'_>) -> Vec<usize> {
    let graph = Graph::new(export.packages);
    let mut entered = vec![false; export.packages.len()];
    let mut order = Vec::new();
    let mut pending: Vec<_> =
        (0..export.packages.len()).rev().map(|index| (index, false)).collect();
    // Python depends on pip in some channels, and must come before it all the same.
    let follows = |from: usize, to: usize| {
        export.packages[from].name != "python" || export.packages[to].name != "pip"
    };
    while let Some((index, is_done)) = pending.pop() {
        if is_done {
            order.push(index);
        } else if !std::mem::replace(&mut entered[index], true) {
            pending.push((index, true));
            pending.extend(
                graph
                    .edges(index)
                    .iter()
                    .rev()
                    .filter(|edge| follows(index, edge.to))
                    .map(|edge| (edge.to, false)),
            );
        }
    }
    order
}
