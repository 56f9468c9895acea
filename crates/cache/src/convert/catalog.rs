use std::sync::Arc;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use wattplan_planner::model::{Name, NodeSelector, PodSpec};

use super::eviction::tolerates_eviction;
use super::selector::node_selector;
use super::{name, namespace, set};
use wattplan_api::Invalid;

/// What pods refer to by name, and the specs that they share.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// Each class's value, and whether it is the global default.
    priorities: FxHashMap<Name, (i32, bool)>,
    /// The volume of each bound claim, by namespace and name.
    claims: FxHashMap<(Name, Name), Name>,
    /// The node affinity of each volume that has one.
    volumes: FxHashMap<Name, NodeSelector>,
    /// The volumes whose data is on no node's own disk.
    portable_volumes: FxHashSet<Name>,
    /// The batch/v1 Jobs that do not mind an eviction, by namespace and name.
    tolerant_jobs: FxHashSet<(Name, Name)>,
    specs: Arc<Mutex<SharedSpecs>>,
}

#[derive(Debug, Default)]
struct SharedSpecs {
    all: FxHashSet<Arc<PodSpec>>,
    /// Unused specs are dropped whenever the set has doubled, which costs a constant for each that is added.
    sweep_at: usize,
}

impl Catalog {
    pub fn set_priority_class(&mut self, class: &PriorityClass) {
        self.priorities.insert(name(&class.metadata), (class.value.unwrap_or(0), class.global_default == Some(true)));
    }

    pub fn remove_priority_class(&mut self, class: &ObjectMeta) {
        self.priorities.remove(&name(class));
    }

    pub fn set_claim(&mut self, claim: &PersistentVolumeClaim) {
        match claim.spec.as_ref().and_then(|spec| set(&spec.volume_name)) {
            Some(volume) => {
                drop(self.claims.insert((namespace(&claim.metadata), name(&claim.metadata)), volume.into()))
            }
            None => self.remove_claim(&claim.metadata),
        }
    }

    pub fn remove_claim(&mut self, claim: &ObjectMeta) {
        self.claims.remove(&(namespace(claim), name(claim)));
    }

    pub fn set_volume(&mut self, volume: &PersistentVolume) -> Result<(), Invalid> {
        self.remove_volume(&volume.metadata);
        if let Some(required) = volume.spec.as_ref().and_then(|spec| spec.node_affinity.as_ref()?.required.as_ref()) {
            let nodes = node_selector(required).map_err(|fault| fault.within("spec.nodeAffinity.required"))?;
            self.volumes.insert(name(&volume.metadata), nodes);
        }
        if volume.spec.as_ref().is_some_and(|spec| spec.host_path.is_none() && spec.local.is_none()) {
            self.portable_volumes.insert(name(&volume.metadata));
        }
        Ok(())
    }

    pub fn remove_volume(&mut self, volume: &ObjectMeta) {
        self.volumes.remove(&name(volume));
        self.portable_volumes.remove(&name(volume));
    }

    pub fn set_batch_job(&mut self, job: &Job) {
        self.remove_batch_job(&job.metadata);
        if tolerates_eviction(job) {
            self.tolerant_jobs.insert((namespace(&job.metadata), name(&job.metadata)));
        }
    }

    pub fn remove_batch_job(&mut self, job: &ObjectMeta) {
        self.tolerant_jobs.remove(&(namespace(job), name(job)));
    }

    pub(super) fn is_tolerant(&self, namespace: &Name, batch_job: &Name) -> bool {
        self.tolerant_jobs.contains(&(namespace.clone(), batch_job.clone()))
    }

    /// Whether a claim's data is known to follow its pod to another node.
    pub(super) fn is_portable(&self, namespace: &Name, claim: &Name) -> bool {
        let volume = self.claims.get(&(namespace.clone(), claim.clone()));
        volume.is_some_and(|volume| self.portable_volumes.contains(volume))
    }

    /// The priority that admission gives a pod of this class.
    pub fn priority(&self, class: Option<&str>) -> i32 {
        let value = match class {
            Some(class) => self.priorities.get(class).map(|&(value, _)| value),
            None => self.priorities.values().filter_map(|&(value, default)| default.then_some(value)).min(),
        };
        value.unwrap_or(0)
    }

    /// The nodes that can reach a claim's volume, if it is bound and not all can.
    pub fn claim_nodes(&self, namespace: &Name, claim: &Name) -> Option<&NodeSelector> {
        self.volumes.get(self.claims.get(&(namespace.clone(), claim.clone()))?)
    }

    /// `spec`, kept to the nodes that can reach these claims as they are bound now.
    pub fn with_volumes(&self, spec: &Arc<PodSpec>, claims: &[Name]) -> Arc<PodSpec> {
        let volumes: Vec<_> =
            claims.iter().filter_map(|claim| self.claim_nodes(&spec.namespace, claim)).cloned().collect();
        if volumes == spec.nodes.volumes {
            return spec.clone();
        }
        let mut spec = PodSpec::clone(spec);
        spec.nodes.volumes = volumes;
        self.share(spec)
    }

    /// The one copy of `spec` that all alike pods use.
    pub fn share(&self, spec: PodSpec) -> Arc<PodSpec> {
        let mut specs = self.specs.lock();
        if let Some(shared) = specs.all.get(&spec) {
            return shared.clone();
        }
        if specs.all.len() >= specs.sweep_at {
            specs.all.retain(|spec| Arc::strong_count(spec) > 1);
            specs.sweep_at = 2 * specs.all.len();
        }
        let shared = Arc::new(spec);
        specs.all.insert(shared.clone());
        shared
    }
}
