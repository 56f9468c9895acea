use std::sync::Arc;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::{
    LimitRange, Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod, ResourceQuota,
};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::api::storage::v1::CSINode;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Resource;
use kube::api::DynamicObject;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use wattplan_api::{EnergyJob, EnergySignal, Invalid, NodeProfile, names, noting_unknown};
use wattplan_cache::convert;
use wattplan_cache::convert::{Batch, Catalog};

use super::documents::{Item, decode, documents, items};
use super::{Error, PackedPod};

/// An object, and where it was read.
#[derive(Clone, Debug)]
pub struct Sourced<T> {
    pub file: Arc<str>,
    /// Such as `Pod default/web`.
    pub title: String,
    pub object: T,
}

impl<T> Sourced<T> {
    /// A fault in this object, for the user.
    pub fn error(&self, fault: Invalid) -> Error {
        Error::Object { file: self.file.to_string(), object: self.title.clone(), fault }
    }
}

/// Objects of the kinds that planning uses, in the order of their files. As with `kubectl apply`, a later object
/// replaces an earlier one of the same name. All have a name, and a namespace if their kind does.
#[derive(Debug, Default)]
pub struct Objects {
    pub nodes: Vec<Sourced<Node>>,
    pub pods: Vec<Sourced<PackedPod>>,
    pub profiles: Vec<Sourced<NodeProfile>>,
    pub signals: Vec<Sourced<EnergySignal>>,
    pub jobs: Vec<Sourced<EnergyJob>>,
    pub volumes: Vec<Sourced<PersistentVolume>>,
    pub claims: Vec<Sourced<PersistentVolumeClaim>>,
    pub priority_classes: Vec<Sourced<PriorityClass>>,
    pub runtime_classes: Vec<Sourced<RuntimeClass>>,
    pub limit_ranges: Vec<Sourced<LimitRange>>,
    pub csi_nodes: Vec<Sourced<CSINode>>,
    pub namespaces: Vec<Sourced<Namespace>>,
    pub disruption_budgets: Vec<Sourced<PodDisruptionBudget>>,
    pub quotas: Vec<Sourced<ResourceQuota>>,
    pub batch_jobs: Vec<Sourced<Job>>,
    pub cron_jobs: Vec<Sourced<CronJob>>,
    pub deployments: Vec<Sourced<Deployment>>,
    pub node_metrics: Vec<Sourced<DynamicObject>>,
    pub pod_metrics: Vec<Sourced<DynamicObject>>,
    /// They come from a running cluster, whose samples may be stale.
    pub(super) served: bool,
    /// Warnings of work that the user may expect to see planned.
    unplanned: Vec<String>,
    /// Where each title is in its list.
    places: FxHashMap<String, usize>,
    /// How many of each kind have been read, which numbers those that have only a `generateName`.
    counts: FxHashMap<&'static str, usize>,
}

impl Sourced<PackedPod> {
    pub fn unpack(&self) -> Result<Sourced<Pod>, Error> {
        let object = self.object.unpack().map_err(|fault| self.error(fault))?;
        Ok(Sourced { file: self.file.clone(), title: self.title.clone(), object })
    }
}

impl Objects {
    /// Adds the objects in the text of a file.
    pub fn add(&mut self, file: &str, text: &str) -> Result<(), Error> {
        self.load(file, text, true)?.into_iter().next().map_or(Ok(()), Err)
    }

    /// Adds a list from the API server, and returns the faults of the objects that it had to leave out.
    /// The server has checked their fields, so one that we do not know is newer than this build.
    pub fn add_served(&mut self, source: &str, list: &str) -> Result<Vec<Error>, Error> {
        self.served = true;
        self.load(source, list, false)
    }

    /// What planning ignores, though the user may not expect it to. A field of a template that this build does not
    /// know is a slip, or else newer than the build.
    pub fn doubts(&self) -> impl Iterator<Item = String> {
        let fields = self.jobs.iter().flat_map(|job| {
            let fields = job.object.spec.unknown_fields().into_iter();
            fields.map(|field| job.error(Invalid::new(field, "unknown field, which planning ignores")).to_string())
        });
        let timings = self.batch_jobs.iter().filter_map(|job| {
            let fault = Batch::of_job(&job.object, &Catalog::default())?.timing.err()?;
            Some(format!("{}, so it is not held", job.error(fault)))
        });
        fields.chain(timings)
    }

    /// A warning for each workload that opts in, and that one cycle cannot plan since it has no pods yet.
    pub fn unplanned(&self) -> &[String] {
        &self.unplanned
    }

    fn load(&mut self, file: &str, text: &str, strict: bool) -> Result<Vec<Error>, Error> {
        let documents = documents(text).map_err(|cause| Error::file(file, cause))?;
        let items = items(&documents).map_err(|(object, fault)| Error::Object { file: file.into(), object, fault })?;
        self.unplanned.extend(
            items
                .iter()
                .filter_map(unapplied_workload)
                .map(|title| format!("{file}: {title}: is not planned, since it has no pods until it is applied")),
        );
        let (places, counts) = (&mut self.places, &mut self.counts);
        let mut loader = Loader { file: file.into(), items: &items, places, counts, faults: Vec::new() };
        loader.refuse_misnamed_types();
        loader.take(&mut self.nodes, ("", "Node"), CLUSTER, foreign);
        loader.take_as(&mut self.pods, ("", "Pod"), NAMESPACED, foreign, |pod| PackedPod::new(&pod));
        loader.take(&mut self.profiles, (names::GROUP, "NodeProfile"), CLUSTER, |item| own(item, strict));
        loader.take(&mut self.signals, (names::GROUP, "EnergySignal"), CLUSTER, |item| own(item, strict));
        loader.take(&mut self.jobs, (names::GROUP, "EnergyJob"), NAMESPACED, |item| own(item, strict));
        loader.take(&mut self.volumes, ("", "PersistentVolume"), CLUSTER, foreign);
        loader.take(&mut self.claims, ("", "PersistentVolumeClaim"), NAMESPACED, foreign);
        loader.take(&mut self.priority_classes, ("scheduling.k8s.io", "PriorityClass"), CLUSTER, foreign);
        loader.take(&mut self.runtime_classes, ("node.k8s.io", "RuntimeClass"), CLUSTER, foreign);
        loader.take(&mut self.limit_ranges, ("", "LimitRange"), NAMESPACED, foreign);
        loader.take(&mut self.csi_nodes, ("storage.k8s.io", "CSINode"), CLUSTER, foreign);
        loader.take(&mut self.namespaces, ("", "Namespace"), CLUSTER, foreign);
        loader.take(&mut self.disruption_budgets, ("policy", "PodDisruptionBudget"), NAMESPACED, foreign);
        loader.take(&mut self.quotas, ("", "ResourceQuota"), NAMESPACED, foreign);
        loader.take(&mut self.batch_jobs, ("batch", "Job"), NAMESPACED, foreign);
        loader.take(&mut self.cron_jobs, ("batch", "CronJob"), NAMESPACED, foreign);
        loader.take(&mut self.deployments, ("apps", "Deployment"), NAMESPACED, foreign);
        loader.take(&mut self.node_metrics, ("metrics.k8s.io", "NodeMetrics"), CLUSTER, foreign);
        loader.take(&mut self.pod_metrics, ("metrics.k8s.io", "PodMetrics"), NAMESPACED, foreign);
        Ok(loader.faults)
    }
}

/// Kubernetes adds new kinds to other groups. A kubeconfig, too, is written as `v1`.
const CORE_KINDS: &str = "Binding ComponentStatus Config ConfigMap Endpoints Event LimitRange Namespace Node \
    PersistentVolume PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota Secret Service \
    ServiceAccount Status";
/// Every kind of the versions whose workloads we read.
const KINDS: [(&str, &str); 3] = [
    ("v1", CORE_KINDS),
    ("apps/v1", "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet"),
    ("batch/v1", "CronJob Job"),
];
const NAMESPACED: bool = true;
const CLUSTER: bool = false;

struct Loader<'a> {
    file: Arc<str>,
    items: &'a [Item<'a>],
    places: &'a mut FxHashMap<String, usize>,
    counts: &'a mut FxHashMap<&'static str, usize>,
    faults: Vec<Error>,
}

impl Loader<'_> {
    /// Other kinds are skipped, which must not hide a slip in one that we use.
    fn refuse_misnamed_types(&mut self) {
        let version = EnergyJob::api_version(&());
        for item in self.items {
            let known = matches!(&*item.kind, "EnergyJob" | "NodeProfile" | "EnergySignal");
            // Another project may well have a NodeProfile.
            let ours =
                item.kind == "EnergyJob" || item.api_version.contains("wattplan") || known && group(item).is_empty();
            if ours && !known {
                self.refuse(item, Invalid::new("kind", "must be EnergyJob, NodeProfile or EnergySignal"));
            } else if group(item) == "metrics.k8s.io" && !matches!(&*item.kind, "NodeMetrics" | "PodMetrics") {
                self.refuse(item, Invalid::new("kind", "must be NodeMetrics or PodMetrics"));
            } else if item.kind == "Pod" && item.api_version != "v1" {
                self.refuse(item, Invalid::new("apiVersion", format_args!("must be v1, not {:?}", item.api_version)));
            } else if let Some((version, kinds)) =
                KINDS.iter().find(|(version, _)| *version == item.api_version && !ours)
                && !kinds.split(' ').any(|kind| kind == item.kind)
            {
                self.refuse(
                    item,
                    Invalid::new("kind", format_args!("apiVersion {version} has no kind {:?}", item.kind)),
                );
            } else if ours && item.api_version != version {
                self.refuse(
                    item,
                    Invalid::new("apiVersion", format_args!("must be {version}, not {:?}", item.api_version)),
                );
            }
        }
    }

    fn take<T: Resource + Send>(
        &mut self,
        list: &mut Vec<Sourced<T>>,
        kind: (&str, &'static str),
        namespaced: bool,
        decode: impl Fn(&Item) -> Result<T, Invalid> + Sync,
    ) {
        self.take_as(list, kind, namespaced, decode, |object| object);
    }

    fn take_as<T: Resource, U: Send>(
        &mut self,
        list: &mut Vec<Sourced<U>>,
        (of_group, kind): (&str, &'static str),
        namespaced: bool,
        decode: impl Fn(&Item) -> Result<T, Invalid> + Sync,
        store: impl Fn(T) -> U + Sync,
    ) {
        let items: Vec<_> = self.items.iter().filter(|item| item.kind == kind && group(item) == of_group).collect();
        list.reserve(items.len());
        // In batches, so that only a few of these large structs exist twice at any time.
        for batch in items.chunks(1024) {
            let count = self.counts.entry(kind).or_default();
            let before = std::mem::replace(count, *count + batch.len());
            let read = |(at, item)| {
                let object = tidied(decode(item)?, namespaced, before + at)?;
                Ok((title(item, object.meta()), store(object)))
            };
            let objects: Vec<_> = batch.par_iter().copied().enumerate().map(read).collect();
            for (item, object) in batch.iter().zip(objects) {
                match object {
                    Ok((title, object)) => self.keep(list, title, object),
                    Err(fault) => self.refuse(item, fault),
                }
            }
        }
    }

    fn keep<T>(&mut self, list: &mut Vec<Sourced<T>>, title: String, object: T) {
        let place = *self.places.entry(title.clone()).or_insert(list.len());
        let sourced = Sourced { file: self.file.clone(), title, object };
        match list.get_mut(place) {
            Some(earlier) => *earlier = sourced,
            None => list.push(sourced),
        }
    }

    fn refuse(&mut self, item: &Item, fault: Invalid) {
        #[derive(Default, Deserialize)]
        struct Named {
            metadata: Names,
        }
        #[derive(Default, Deserialize)]
        struct Names {
            name: Option<String>,
            namespace: Option<String>,
        }
        let Names { name, namespace } = decode::<Named>(item.json).unwrap_or_default().metadata;
        let object = title(item, &ObjectMeta { name, namespace, ..ObjectMeta::default() });
        self.faults.push(Error::Object { file: self.file.to_string(), object, fault });
    }
}

fn group<'a>(item: &'a Item) -> &'a str {
    item.api_version.split_once('/').map_or("", |(group, _)| group)
}

fn title(item: &Item, metadata: &ObjectMeta) -> String {
    match (&metadata.namespace, metadata.name.as_ref().filter(|name| !name.is_empty())) {
        (Some(namespace), Some(name)) => format!("{} {namespace}/{name}", item.kind),
        (None, Some(name)) => format!("{} {name}", item.kind),
        (_, None) => format!("{} in {}", item.kind, item.position),
    }
}

/// The title of a Deployment or the like that opts in, and that no cluster has seen.
fn unapplied_workload(item: &Item) -> Option<String> {
    let workload = (group(item) == "apps" || item.kind == "CronJob") && item.json.get().contains(names::SCHEDULER);
    let DynamicObject { metadata, data, .. } = workload.then(|| decode(item.json).ok())??;
    let is_cron = item.kind == "CronJob";
    let spec = if is_cron { &data["spec"]["jobTemplate"]["spec"] } else { &data["spec"] };
    let has_deadline = is_cron && item.json.get().contains(names::label::DEADLINE);
    ((spec["template"]["spec"]["schedulerName"] == names::SCHEDULER || has_deadline)
        && (metadata.uid.is_none() || is_cron))
        .then(|| title(item, &metadata))
}

/// Fills in what the API server would, and drops what is large and of no use.
fn tidied<T: Resource>(mut object: T, namespaced: bool, serial: usize) -> Result<T, Invalid> {
    let metadata = object.meta_mut();
    metadata.managed_fields = None;
    metadata.namespace = namespaced.then(|| convert::namespace(metadata).to_string());
    if metadata.name.as_ref().is_none_or(String::is_empty) {
        let prefix = metadata.generate_name.as_ref().ok_or_else(|| Invalid::new("metadata.name", "must be set"))?;
        metadata.name = Some(format!("{prefix}{serial:05}"));
    }
    Ok(object)
}

/// A field that we do not know may come from a newer cluster.
fn foreign<T: DeserializeOwned>(item: &Item) -> Result<T, Invalid> {
    decode(item.json)
}

/// A field that we do not know is a slip, if `strict`.
fn own<T: DeserializeOwned>(item: &Item, strict: bool) -> Result<T, Invalid> {
    let mut value = decode(item.json)?;
    drop_nulls(&mut value);
    let (object, unknown) = noting_unknown(&value);
    let is_slip =
        |field: &String| strict && !matches!(&**field, "apiVersion" | "kind") && !field.starts_with("status.");
    // An unknown field comes first, since it is the likely cause of a missing one.
    unknown.into_iter().find(is_slip).map_or(object, |field| Err(Invalid::new(field, "unknown field")))
}

/// The API server takes a null field for an absent one.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
