//! The bounded map behind each cache in memory.

use std::hash::Hash;

use lru::LruCache;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;

/// A graph or a kernel weighs as much as its nodes or values, and this much more.
pub const ENTRY_WEIGHT: usize = 256;
/// The usual limit of a cache.
pub const MAX_CACHE_WEIGHT: usize = 1024 * ENTRY_WEIGHT;

/// A map that compares whole keys, and forgets the least recently used entries past a total weight.
pub struct Cache<K, V> {
    state: Mutex<State<K, V>>,
    max_weight: usize,
}

struct State<K, V> {
    entries: LruCache<K, (V, usize), FxBuildHasher>,
    weight: usize,
}

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    /// Starts empty.
    pub fn new(max_weight: usize) -> Cache<K, V> {
        Cache {
            state: Mutex::new(State { entries: LruCache::unbounded_with_hasher(FxBuildHasher), weight: 0 }),
            max_weight,
        }
    }

    /// Finding an entry counts as using it.
    pub fn get(&self, key: &K) -> Option<V> {
        self.state.lock().entries.get(key).map(|(value, _)| value.clone())
    }

    /// Drops every entry.
    pub fn clear(&self) {
        let mut state = self.state.lock();
        state.entries.clear();
        state.weight = 0;
    }

    /// Empties it, and drops no entry.
    pub fn leak(&mut self) {
        std::mem::forget(std::mem::replace(self, Cache::new(self.max_weight)));
    }

    /// The newest entry is always kept, however heavy.
    pub fn insert(&self, key: K, value: V, weight: usize) {
        let mut state = self.state.lock();
        state.weight += weight;
        state.weight -= state.entries.put(key, (value, weight)).map_or(0, |(_, replaced)| replaced);
        while state.weight > self.max_weight && state.entries.len() > 1 {
            state.weight -= state.entries.pop_lru().map_or(0, |(_, (_, evicted))| evicted);
        }
    }
}
