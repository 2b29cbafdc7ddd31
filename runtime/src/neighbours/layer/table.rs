//! A value for each open span.
//!
//! The registry's own extensions would do, but each use of them takes four atomic operations and each span an
//! allocation, which made the layer about a third slower.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use tracing_core::span::Id;

const SHARD_BITS: u32 = 8;

/// The registry counts the reuses of a slot in the top bits of an id. Leaving those out keeps a thread, which uses
/// the same few slots over and over, on the same few shards. Only speed depends on this.
const GENERATION_BITS: u32 = 13;

type Map<T> = HashMap<u64, T, BuildHasherDefault<IdHasher>>;

/// On its own cache line.
#[repr(align(64))]
struct Shard<T>(Mutex<Map<T>>);

/// It takes no memory and no lock until the first value is inserted.
pub(super) struct Table<T>(OnceLock<Box<[Shard<T>]>>);

impl<T> Table<T> {
    pub(super) fn new() -> Self {
        Self(OnceLock::new())
    }

    pub(super) fn insert(&self, id: &Id, value: T) {
        let shards = self.0.get_or_init(|| (0..1 << SHARD_BITS).map(|_| Shard(Mutex::default())).collect());
        lock(shards, id).insert(id.into_u64(), value);
    }

    pub(super) fn with<R>(&self, id: &Id, action: impl FnOnce(&mut T) -> R) -> Option<R> {
        lock(self.0.get()?, id).get_mut(&id.into_u64()).map(action)
    }

    pub(super) fn remove(&self, id: &Id) -> Option<T> {
        lock(self.0.get()?, id).remove(&id.into_u64())
    }
}

fn lock<'a, T>(shards: &'a [Shard<T>], id: &Id) -> MutexGuard<'a, Map<T>> {
    let slot = id.into_u64() & u64::MAX >> GENERATION_BITS;
    let index = slot.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SHARD_BITS);
    shards[index as usize].0.lock().unwrap_or_else(PoisonError::into_inner)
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
