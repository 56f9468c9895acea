//! A pod kept as text. Its struct is ten times the size, and a cluster may have 150,000.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::value::{RawValue, to_raw_value};
use wattplan_api::Invalid;
use wattplan_cache::convert;
use wattplan_model::Time;

use super::documents::decode;

#[derive(Clone, Debug)]
pub struct PackedPod {
    json: Box<RawValue>,
    /// The UIDs of its owners.
    pub owners: Box<[String]>,
    /// When it started, or else was created.
    pub latest: Option<Time>,
}

impl PackedPod {
    pub fn new(pod: &Pod) -> Self {
        let started = pod.status.as_ref().and_then(|status| Some(convert::time(status.start_time.as_ref()?.0)));
        Self {
            json: to_raw_value(pod).expect("it was read from JSON"),
            owners: pod.owner_references().iter().map(|owner| owner.uid.clone()).collect(),
            latest: started.into_iter().chain(convert::created(&pod.metadata)).reduce(f64::max),
        }
    }

    pub fn unpack(&self) -> Result<Pod, Invalid> {
        decode(&self.json)
    }
}
