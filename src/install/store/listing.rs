//! All that installing needs to know of an unpacked archive. Changing it needs a new bucket name.

use serde::{Deserialize, Serialize};

use crate::content;
use crate::install::node::Node;
use crate::model::Sha256;

#[derive(Debug, Serialize, Deserialize)]
pub struct Listing {
    pub kind: Kind,
    /// Sorted by path.
    pub members: Vec<Member>,
    pub entry_points: Vec<EntryPoint>,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Conda,
    NoarchPython,
    Wheel { dist_info: String },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Member {
    /// As in the archive. Only files are on disk, so nothing is ever written through a link.
    pub path: String,
    pub node: Node,
    pub treatment: Treatment,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Treatment {
    Link,
    /// The package expects it to be edited.
    Copy,
    /// It holds this stand-in for the environment's path.
    Placeholder {
        text: String,
        binary: bool,
    },
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EntryPoint {
    pub name: String,
    pub module: String,
    pub function: String,
}

impl Listing {
    /// Its files and links as builds are compared by.
    pub fn as_content(&self) -> Vec<content::Member> {
        let describe = |member: &Member| content::Member {
            path: member.path.clone(),
            sha256: member.node.content().map(|file| Sha256(file.sha256)),
            size: member.node.content().map_or(0, |file| file.size),
            has_placeholder: matches!(member.treatment, Treatment::Placeholder { .. }),
        };
        self.members.iter().filter(|member| member.node != Node::Folder).map(describe).collect()
    }
}

impl EntryPoint {
    /// Reads `name = module:function [extras]`.
    pub fn parse(line: &str) -> Result<Self, String> {
        let invalid = || format!("its entry point `{line}` is not `name = module:function`");
        let (name, target) = line.split_once('=').ok_or_else(invalid)?;
        let target = target.split('[').next().unwrap_or_default();
        let (module, function) = target.split_once(':').ok_or_else(invalid)?;
        let [name, module, function] = [name, module, function].map(|part| part.trim().to_owned());
        let is_dotted_name = |text: &str| {
            !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "._-".contains(c))
        };
        if !is_dotted_name(&module) || !is_dotted_name(&function) {
            return Err(invalid());
        }
        if matches!(name.as_str(), "" | "." | "..") || name.contains(['/', '\\', '\0']) {
            return Err(format!("its entry point `{name}` is not a file name"));
        }
        check_script_name(&name)?;
        Ok(Self { name, module, function })
    }
}

pub fn check_script_name(name: &str) -> Result<(), String> {
    let lower = name.to_ascii_lowercase();
    let version = lower.strip_prefix("python").map(|rest| rest.trim_end_matches(['t', 'w']));
    if version.is_some_and(|rest| rest.chars().all(|c| c.is_ascii_digit() || c == '.')) {
        return Err(format!("its script `{name}` would replace the interpreter"));
    }
    Ok(())
}
