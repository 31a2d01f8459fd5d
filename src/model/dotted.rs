use std::cmp::Ordering;
use std::fmt::{self, Display};
use std::str::FromStr;

/// A version of whole numbers, as drivers, CUDA and glibc have: `570.26` < `570.124.06`.
/// It prints as it was written, and a missing part counts as zero.
#[derive(Clone, Debug)]
pub struct Dotted {
    parts: Vec<u64>,
    text: String,
}

impl Dotted {
    pub fn new(major: u64, minor: u64) -> Self {
        Self { parts: vec![major, minor], text: format!("{major}.{minor}") }
    }

    pub fn parts(&self) -> &[u64] {
        &self.parts
    }

    pub fn major(&self) -> u64 {
        self.part(0)
    }

    pub fn minor(&self) -> u64 {
        self.part(1)
    }

    fn part(&self, index: usize) -> u64 {
        self.parts.get(index).copied().unwrap_or(0)
    }
}

impl FromStr for Dotted {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        match text.split('.').map(str::parse).collect() {
            Ok(parts) => Ok(Self { parts, text: text.to_owned() }),
            Err(_) => Err(format!("`{text}` is not a version of numbers and dots")),
        }
    }
}

impl Display for Dotted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Ord for Dotted {
    fn cmp(&self, other: &Self) -> Ordering {
        (0..self.parts.len().max(other.parts.len()))
            .map(|index| self.part(index).cmp(&other.part(index)))
            .find(|order| order.is_ne())
            .unwrap_or(Ordering::Equal)
    }
}

impl PartialOrd for Dotted {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Dotted {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Dotted {}

super::serde_as_text!(Dotted);
