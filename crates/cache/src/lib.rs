//! From Kubernetes objects to a snapshot of the cluster, with no I/O.
//!
//! The operator's watches and the files of `plan`, `explain` and `simulate` all [`Store`] their objects in a
//! [`Cache`], so they cannot disagree about one cluster. [`convert`] reads one object at a time.

mod batches;
mod cache;
pub mod convert;
mod key;
mod moves;
mod nodes;
mod pods;
mod power;
mod reservations;
mod samples;
mod store;
#[cfg(test)]
mod tests;
mod view;

use std::hash::Hash;

use rustc_hash::FxHashMap;

pub use self::batches::BatchKey;
pub use self::cache::{Cache, Changes, NodeReport};
pub use self::key::{Key, Scope};
pub use self::moves::MoveTarget;
pub use self::nodes::{Nodes, Version};
pub use self::power::{Machine, tainted_state};
pub use self::reservations::{Reservation, Reservations};
pub use self::samples::Samples;
pub use self::store::Store;
pub use self::view::{Answer, LEAST_SAMPLE, View, can_go_unplanned};

/// Sets an entry, or removes it.
fn put<K: Eq + Hash, V>(map: &mut FxHashMap<K, V>, key: K, value: Option<V>) -> Option<V> {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    }
}

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
