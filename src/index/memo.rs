use std::hash::Hash;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rustc_hash::FxHashMap;

use crate::diagnostic::Result;

/// Computes each key's value once. Those who ask meanwhile wait for it, and share a failure too.
pub struct Memo<K, V>(Mutex<FxHashMap<K, Slot<V>>>);

type Slot<V> = Arc<OnceLock<Result<V>>>;

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub fn get(&self, key: K, compute: impl FnOnce() -> Result<V>) -> Result<V> {
        let mut slots = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let slot = Arc::clone(slots.entry(key).or_default());
        drop(slots);
        slot.get_or_init(compute).clone()
    }

    /// The value, if it has been computed.
    pub fn peek(&self, key: &K) -> Option<V> {
        let slots = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        slots.get(key)?.get()?.as_ref().ok().cloned()
    }
}
