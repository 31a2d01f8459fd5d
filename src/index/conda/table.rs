//! A map from package names to values that loads with two allocations, however many names it has.

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct NameTable<T> {
    names: String,
    /// Sorted by name: where the name starts and ends in `names`, and a value.
    rows: Vec<(usize, usize, T)>,
}

impl<T> NameTable<T> {
    /// A name may have several values, which keep their order.
    pub fn new(mut entries: Vec<(String, T)>) -> Self {
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        let mut names = String::new();
        let row = |(name, value): (String, T)| {
            if !names.ends_with(&name) {
                names.push_str(&name);
            }
            (names.len() - name.len(), names.len(), value)
        };
        Self { rows: entries.into_iter().map(row).collect(), names }
    }

    pub fn get(&self, name: &str) -> impl Iterator<Item = &T> {
        let first = self.rows.partition_point(|row| self.name(row) < name);
        self.rows[first..].iter().take_while(move |row| self.name(row) == name).map(|row| &row.2)
    }

    /// Sorted, once for each value.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.rows.iter().map(|row| self.name(row))
    }

    fn name(&self, row: &(usize, usize, T)) -> &str {
        self.names.get(row.0..row.1).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::NameTable;

    proptest! {
        #![proptest_config(crate::model::seeded(64))]

        #[test]
        fn it_answers_like_a_list(
            entries in prop::collection::vec(("[ab]{1,3}", 0..99), 0..20),
            asked in "[ab]{1,3}",
        ) {
            let expected = entries.iter().filter(|(name, _)| *name == asked).map(|(_, value)| value);
            prop_assert!(NameTable::new(entries.clone()).get(&asked).eq(expected));
        }
    }
}
