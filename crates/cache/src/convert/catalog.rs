use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{LimitRange, LimitRangeSpec, PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use wattplan_api::Invalid;
use wattplan_model::{Name, NodeSelector, PodSpec};

use super::volume::{Claim, Volume};
use crate::{Key, put};

/// What pods refer to by name, and the specs that they share.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// Each class's value, and whether it is the global default.
    priorities: FxHashMap<Name, (i32, bool)>,
    /// The bound claims, by namespace and name.
    claims: FxHashMap<(Name, Name), Claim>,
    volumes: FxHashMap<Name, Volume>,
    /// By namespace, and then by name.
    pub(super) limit_ranges: FxHashMap<Name, BTreeMap<Name, LimitRangeSpec>>,
    pub(super) runtime_classes: FxHashMap<Name, RuntimeClass>,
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
    pub fn set_priority_class(&mut self, name: &Name, class: Option<&PriorityClass>) {
        let value = class.map(|class| (class.value.unwrap_or(0), class.global_default == Some(true)));
        put(&mut self.priorities, name.clone(), value);
    }

    pub fn set_runtime_class(&mut self, name: &Name, class: Option<&RuntimeClass>) {
        put(&mut self.runtime_classes, name.clone(), class.cloned());
    }

    pub fn set_limit_range(&mut self, key: &Key, range: Option<&LimitRange>) {
        let mut ranges = self.limit_ranges.remove(&key.namespace).unwrap_or_default();
        ranges.remove(&key.name);
        ranges.extend(range.and_then(|range| Some((key.name.clone(), range.spec.clone()?))));
        put(&mut self.limit_ranges, key.namespace.clone(), Some(ranges).filter(|ranges| !ranges.is_empty()));
    }

    pub fn set_claim(&mut self, key: &Key, claim: Option<&PersistentVolumeClaim>) {
        put(&mut self.claims, (key.namespace.clone(), key.name.clone()), claim.and_then(Claim::bound));
    }

    pub fn set_volume(&mut self, name: &Name, volume: Option<&PersistentVolume>) -> Result<(), Invalid> {
        self.volumes.remove(name);
        put(&mut self.volumes, name.clone(), volume.map(Volume::of).transpose()?);
        Ok(())
    }

    /// Whether the batch/v1 Job does not mind an eviction.
    pub fn set_tolerant(&mut self, job: &Key, is_tolerant: bool) {
        let job = (job.namespace.clone(), job.name.clone());
        if is_tolerant {
            self.tolerant_jobs.insert(job)
        } else {
            self.tolerant_jobs.remove(&job)
        };
    }

    pub fn is_tolerant(&self, namespace: &Name, batch_job: &Name) -> bool {
        self.tolerant_jobs.contains(&(namespace.clone(), batch_job.clone()))
    }

    pub fn volumes(&self) -> impl Iterator<Item = &Volume> {
        self.volumes.values()
    }

    /// A claim's volume, if it is bound.
    pub fn volume(&self, namespace: &Name, claim: &Name) -> Option<&Volume> {
        self.volumes.get(&self.claims.get(&(namespace.clone(), claim.clone()))?.volume)
    }

    /// Whether a claim is bound, and puts no limit on how many pods run together.
    pub(super) fn is_shareable(&self, namespace: &Name, claim: &Name) -> bool {
        let claim = self.claims.get(&(namespace.clone(), claim.clone())).filter(|claim| !claim.is_for_one_pod);
        claim.and_then(|claim| self.volumes.get(&claim.volume)).is_some_and(|volume| !volume.attaches)
    }

    /// The priority that admission gives a pod of this class.
    pub fn priority(&self, class: Option<&str>) -> i32 {
        class
            .or(self.default_priority_class())
            .and_then(|class| self.priorities.get(class))
            .map_or(0, |&(value, _)| value)
    }

    pub(super) fn default_priority_class(&self) -> Option<&str> {
        let defaults = self.priorities.iter().filter(|(_, (_, is_default))| *is_default);
        defaults.min_by_key(|&(name, (value, _))| (value, name)).map(|(name, _)| &**name)
    }

    /// The nodes that can reach a claim's volume, if it is bound and not all can.
    pub fn claim_nodes(&self, namespace: &Name, claim: &Name) -> Option<&NodeSelector> {
        self.volume(namespace, claim)?.nodes.as_ref()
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
