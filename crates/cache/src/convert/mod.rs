//! From Kubernetes' objects to the planner's model, one object at a time and with no I/O.
//! Time is in seconds since the Unix epoch.

mod admission;
mod batch;
mod blocker;
mod catalog;
mod cron;
mod eviction;
mod history_kind;
mod job;
mod node;
mod outcome;
mod pod;
mod pod_spec;
mod profile;
pub mod quantity;
mod quota;
mod requests;
mod selector;
mod signal;
mod task_pod;
#[cfg(test)]
mod tests;
mod usage;
mod volume;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use k8s_openapi::jiff::Timestamp;
use wattplan_api::Invalid;
use wattplan_model::{Labels, Name, Time};

pub use batch::{Batch, BatchKind, BatchState, Template};
pub use blocker::{Blocker, BlockerKind};
pub use catalog::Catalog;
pub use cron::{CronSchedule, run_of};
pub use eviction::{disruption_budget, refusal, tolerates_eviction};
pub use history_kind::{digest, history_kind};
pub use job::{deadline, has_succeeded, job};
pub use node::node;
pub use outcome::Outcome;
pub use pod::{DeletionCost, Pod, TaskRef, is_daemon, pod};
pub use pod_spec::{is_holdable, template_spec};
pub use profile::{Profiles, SelectedProfile, profile};
pub use quota::quota;
pub use selector::selector;
pub use signal::{SelectedSignal, SignalSet, signal};
pub use task_pod::{Attempt, JobRef, TaskPod};
pub use usage::Metrics;
pub use volume::Volume;

pub fn time(timestamp: Timestamp) -> Time {
    timestamp.as_duration().as_secs_f64()
}

/// To the nearest second, which is all that the API keeps.
pub fn timestamp(time: Time) -> Timestamp {
    Timestamp::from_second(time.round() as i64).unwrap_or(if time < 0.0 { Timestamp::MIN } else { Timestamp::MAX })
}

/// Absent only from an object that has never been applied.
pub fn created(metadata: &ObjectMeta) -> Option<Time> {
    metadata.creation_timestamp.as_ref().map(|created| time(created.0))
}

/// An object's labels. They are all that the planner needs of a Namespace.
pub fn labels(metadata: &ObjectMeta) -> Labels {
    metadata.labels.iter().flatten().map(|(key, value)| (&**key, &**value)).collect()
}

pub fn name(metadata: &ObjectMeta) -> Name {
    metadata.name.as_deref().unwrap_or_default().into()
}

pub fn controller(metadata: &ObjectMeta) -> Option<&OwnerReference> {
    metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
}

pub fn label<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    Some(metadata.labels.as_ref()?.get(key)?)
}

pub fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    Some(metadata.annotations.as_ref()?.get(key)?)
}

pub fn uid(metadata: &ObjectMeta) -> Name {
    metadata.uid.as_deref().unwrap_or_default().into()
}

pub fn namespace(metadata: &ObjectMeta) -> Name {
    set(&metadata.namespace).unwrap_or("default").into()
}

/// To Kubernetes, an empty string is an absent one.
fn set(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

fn names(texts: &Option<Vec<String>>) -> Vec<Name> {
    texts.iter().flatten().map(|text| Name::from(&**text)).collect()
}

/// Converts each item of the list called `field`.
fn each<'a, T, U>(
    field: &str,
    items: &'a Option<Vec<T>>,
    convert: impl Fn(&'a T) -> Result<U, Invalid>,
) -> Result<Vec<U>, Invalid> {
    let items = items.iter().flatten().enumerate();
    items.map(|(at, item)| convert(item).map_err(|fault| fault.within(format_args!("{field}[{at}]")))).collect()
}

fn not_one_of(field: &str, given: &str, allowed: &str) -> Invalid {
    Invalid::new(field, format_args!("must be {allowed}, not {given:?}"))
}
