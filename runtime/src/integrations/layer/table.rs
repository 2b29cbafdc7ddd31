//! A value for each open span.
//!
//! The registry's own extensions would do, but each use of them takes four atomic operations and each span an
//! allocation, which made the layer about a third slower.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crossbeam_utils::CachePadded;
use tracing_core::span::Id;

const SHARD_BITS: u32 = 8;

/// The registry counts the reuses of a slot in the top bits of an id. Leaving those out keeps a thread, which uses
/// the same few slots over and over, on the same few shards. Only speed depends on this.
const GENERATION_BITS: u32 = 13;

type Shard<T> = CachePadded<Mutex<Values<T>>>;

struct Values<T> {
    /// Most shards never hold two spans at once, and so never hash.
    first: Option<(u64, T)>,
    others: HashMap<u64, T, BuildHasherDefault<IdHasher>>,
}

/// It takes no memory and no lock until the first value is inserted.
pub(super) struct Table<T>(OnceLock<Box<[Shard<T>]>>);

impl<T> Table<T> {
    pub(super) fn new() -> Self {
        Self(OnceLock::new())
    }

    #[inline]
    pub(super) fn insert(&self, id: &Id, value: T) {
        let shard = |_| CachePadded::new(Mutex::new(Values { first: None, others: HashMap::default() }));
        let values = &mut *lock(self.0.get_or_init(|| (0..1 << SHARD_BITS).map(shard).collect()), id);
        match values.first {
            None => values.first = Some((id.into_u64(), value)),
            Some(_) => drop(values.others.insert(id.into_u64(), value)),
        }
    }

    #[inline]
    pub(super) fn with<R>(&self, id: &Id, action: impl FnOnce(&mut T) -> R) -> Option<R> {
        let values = &mut *lock(self.0.get()?, id);
        let value = match &mut values.first {
            Some((first, value)) if *first == id.into_u64() => value,
            _ => values.others.get_mut(&id.into_u64())?,
        };
        Some(action(value))
    }

    #[inline]
    pub(super) fn remove(&self, id: &Id) -> Option<T> {
        let values = &mut *lock(self.0.get()?, id);
        let first = values.first.take_if(|(first, _)| *first == id.into_u64());
        first.map(|(_, value)| value).or_else(|| values.others.remove(&id.into_u64()))
    }
}

#[inline]
fn lock<'a, T>(shards: &'a [Shard<T>], id: &Id) -> MutexGuard<'a, Values<T>> {
    let slot = id.into_u64() & u64::MAX >> GENERATION_BITS;
    let index = slot.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SHARD_BITS);
    shards[index as usize].lock().unwrap_or_else(PoisonError::into_inner)
}

/// One multiplication, by another constant than the one that chose the shard. Ids do not come from outside.
#[derive(Default)]
struct IdHasher(u64);

impl Hasher for IdHasher {
    #[inline]
    fn write_u64(&mut self, id: u64) {
        let product = u128::from(self.0 ^ id) * 0xf135_7aea_2e62_a9c5;
        self.0 = product as u64 ^ (product >> 64) as u64;
    }

    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_that_share_a_shard_keep_their_values() {
        let (table, ids) = (Table::new(), 1..=8 << SHARD_BITS);
        ids.clone().for_each(|id| table.insert(&Id::from_u64(id), id));
        assert!(ids.clone().step_by(2).all(|id| table.remove(&Id::from_u64(id)) == Some(id)));
        for id in ids {
            assert_eq!(table.with(&Id::from_u64(id), |value| *value), (id % 2 == 0).then_some(id));
        }
    }
}
