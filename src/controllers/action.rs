//! What controllers ask for, and what they hear back. Only the executor does I/O.

use k8s_openapi::api::core::v1::{ObjectReference, Pod};
use kube::runtime::events::Event;
use serde_json::Value;
use wattplan_cache::Key;
use wattplan_cache::convert::JobRef;
use wattplan_model::{Name, Time};

use super::{Created, Launch, MoveRecord, PowerRecord, StatusWrite, Step, Written};
use crate::bmc::{self, Reading};

pub enum Action {
    CreatePod(Launch),
    /// Asks what admission would make of each of these pods, and creates none.
    DryRun(JobRef, Vec<Value>),
    WriteStatus(StatusWrite),
    /// Stores the moves that are under way, before any eviction that follows.
    RecordMoves(Vec<MoveRecord>),
    Evict {
        owner: Name,
        pod: Key,
        uid: Name,
    },
    /// One step in switching the node of this record.
    Power(Step, Box<PowerRecord>),
    /// Repeated until it is done, its object is gone, or a later write to the same part of the object replaces it.
    Write(ObjectReference, Write),
    Publish(ObjectReference, Event),
    /// When to reconcile a job again, if nothing happens to it before.
    Requeue(Key, Option<Time>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    /// Adds our finalizer to a pod, or removes it.
    Finalizer(bool),
    Annotate(Value),
    /// Resumes a held Job, or lifts our gate from a pod.
    Release,
    /// With a resource version, only if the object has not changed since.
    Delete(Option<String>),
    /// Without waiting for its kubelet.
    DeleteAtOnce,
    /// Merges fields into the status.
    Status(Value),
}

pub enum Reply {
    Created(JobRef, Created),
    DryRun(JobRef, Result<Vec<Pod>, ApiError>),
    Written(JobRef, Written),
    Power(Step, Box<PowerRecord>, Result<Option<Reading>, bmc::Error>),
    Evicted { owner: Name, uid: Name, result: Result<(), ApiError> },
}

/// A request that failed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The HTTP status, if the API server answered.
    pub code: Option<u16>,
    /// In the API server's words, if it gave any.
    pub message: String,
}

pub fn pod_reference(pod: &Key, uid: &str) -> ObjectReference {
    ObjectReference { namespace: Some(pod.namespace.to_string()), ..reference("v1", "Pod", &pod.name, uid) }
}

pub fn job_reference(job: &JobRef) -> ObjectReference {
    let whole = reference("wattplan.dev/v1alpha1", "EnergyJob", &job.key.name, &job.uid);
    ObjectReference { namespace: Some(job.key.namespace.to_string()), ..whole }
}

/// As a kubelet writes it, with the name for a UID, which `kubectl describe node` looks for.
pub fn node_reference(node: &str) -> ObjectReference {
    reference("v1", "Node", node, node)
}

pub fn reference(api_version: &str, kind: &str, name: &str, uid: &str) -> ObjectReference {
    let [api_version, kind, name, uid] = [api_version, kind, name, uid].map(|text| Some(text.to_owned()));
    ObjectReference { api_version, kind, name, uid, ..ObjectReference::default() }
}
