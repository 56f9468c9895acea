//! The papers' methods. Each is a queue order or an improver, and only `cycle` names them.

mod chs;
mod eatsd;
pub mod electre;
mod evolution;
mod fuzzy;
mod ga;
mod permutation;
mod selection;
mod swarm;

pub(crate) use chs::Chs;
pub use chs::{Cluster, chs_clusters};
pub(crate) use eatsd::Eatsd;
pub(crate) use ga::EnergyGa;
pub(crate) use permutation::PermutationGa;
pub(crate) use swarm::Swarm;
