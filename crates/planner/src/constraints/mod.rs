//! Kubernetes' rules between pods, as kube-scheduler's filters apply them.

mod dependents;
mod penalty;
mod pod_index;
mod topology;

pub(crate) use dependents::Dependents;
pub(crate) use penalty::Penalty;
pub(crate) use pod_index::PodIndex;
pub(crate) use topology::{Counts, HostId, Topology};
