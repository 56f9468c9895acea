//! How each kind of object enters the cache.

use std::sync::Arc;

use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::{
    LimitRange, Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod, ResourceQuota,
};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::api::storage::v1::CSINode;
use kube::Resource;
use kube::core::DeserializeGuard;
use wattplan_api::{EnergyJob, EnergySignal, Invalid, NodeProfile};
use wattplan_model::{DAY, Time};

use crate::convert::{self, Batch, BatchKind, Catalog, CronSchedule, TaskPod};
use crate::{Cache, Key, put};

/// A kind that planning uses.
pub trait Store: Sized {
    /// Takes in an object as it is now, or `None` once it is gone. A malformed one counts as gone.
    fn store(cache: &mut Cache, key: &Key, object: Option<&Self>, now: Time) -> Result<(), Invalid>;
}

impl Store for Pod {
    fn store(cache: &mut Cache, key: &Key, pod: Option<&Self>, now: Time) -> Result<(), Invalid> {
        cache.put_batch((BatchKind::Pod, key.clone()), pod.and_then(|pod| Batch::of_pod(pod, cache.catalog())));
        let Some(pod) = pod else {
            cache.remove_pod(key, now);
            return Ok(());
        };
        let converted = convert::pod(pod, cache.catalog());
        let fault = converted.as_ref().err().cloned();
        cache.put_pod(key, &convert::uid(&pod.metadata), converted.ok(), TaskPod::of(pod), now);
        fault.map_or(Ok(()), Err)
    }
}

impl Store for Node {
    fn store(cache: &mut Cache, key: &Key, node: Option<&Self>, now: Time) -> Result<(), Invalid> {
        let converted = node.map(|node| convert::node(node, cache.nodes.profiles())).transpose();
        cache.changes.affect_plan |= match node.zip(converted.clone().ok().flatten()) {
            Some((object, node)) => cache.nodes.put(node, object, now),
            None => cache.nodes.remove(&key.name, now),
        };
        converted.map(drop)
    }
}

impl Store for DeserializeGuard<EnergyJob> {
    fn store(cache: &mut Cache, key: &Key, job: Option<&Self>, _: Time) -> Result<(), Invalid> {
        let mut job = job.cloned();
        if let Some(DeserializeGuard(Ok(job))) = &mut job {
            // kubectl keeps a second copy of the job in an annotation.
            job.metadata.annotations = None;
        }
        cache.changes.jobs.insert(key.clone(), job);
        Ok(())
    }
}

impl Store for DeserializeGuard<NodeProfile> {
    fn store(cache: &mut Cache, key: &Key, profile: Option<&Self>, now: Time) -> Result<(), Invalid> {
        let valid = |profile: &Self| convert::profile(profile.0.as_ref().ok()?).ok();
        let before = match profile {
            Some(profile) => cache.profiles.insert(key.name.clone(), profile.clone()),
            None => cache.profiles.remove(&key.name),
        };
        let identity = |profile: &Self| (profile.meta().uid.clone(), profile.meta().generation, valid(profile));
        if before.as_ref().map(identity) != profile.map(identity) {
            cache.nodes.set_profiles(cache.profiles.values().filter_map(valid).collect(), now);
            cache.changes.affect_plan = true;
        }
        Ok(())
    }
}

impl Store for DeserializeGuard<EnergySignal> {
    fn store(cache: &mut Cache, key: &Key, signal: Option<&Self>, now: Time) -> Result<(), Invalid> {
        match signal {
            Some(signal) => cache.signals.insert(key.name.clone(), signal.clone()),
            None => cache.signals.remove(&key.name),
        };
        cache.changes.signals = true;
        cache.apply_signals(now);
        Ok(())
    }
}

impl Store for CronJob {
    fn store(cache: &mut Cache, key: &Key, cron_job: Option<&Self>, _: Time) -> Result<(), Invalid> {
        let schedule = cron_job.map(CronSchedule::of).transpose();
        put(&mut cache.batches.cron_jobs, key.clone(), schedule.clone().ok().flatten());
        cache.touch_batches(|batch| batch.cron_job.as_ref() == Some(&key.name) && batch.key.namespace == key.namespace);
        schedule.map(drop)
    }
}

impl Store for PersistentVolume {
    fn store(cache: &mut Cache, key: &Key, volume: Option<&Self>, _: Time) -> Result<(), Invalid> {
        cache.claims_change().set_volume(&key.name, volume)
    }
}

/// For the kinds that cannot be malformed.
macro_rules! store {
    ($($kind:ty: |$cache:ident, $key:ident, $object:ident| $body:expr;)+) => {$(
        impl Store for $kind {
            fn store($cache: &mut Cache, $key: &Key, $object: Option<&Self>, _: Time) -> Result<(), Invalid> {
                $body;
                Ok(())
            }
        }
    )+};
}

store! {
    PersistentVolumeClaim: |cache, key, claim| cache.claims_change().set_claim(key, claim);
    LimitRange: |cache, key, range| cache.admission_change().set_limit_range(key, range);
    PriorityClass: |cache, key, class| cache.admission_change().set_priority_class(&key.name, class);
    RuntimeClass: |cache, key, class| cache.admission_change().set_runtime_class(&key.name, class);
    CSINode: |cache, key, node| cache.nodes.set_attach_limits(&key.name, node);
    PodDisruptionBudget: |cache, key, budget| {
        put(&mut cache.disruption_budgets, key.clone(), budget.map(convert::disruption_budget))
    };
    Namespace: |cache, key, namespace| {
        cache.touch_batches(|batch| batch.key.namespace == key.name);
        let labels = namespace.map(|namespace| convert::labels(&namespace.metadata));
        put(Arc::make_mut(&mut cache.context.namespaces), key.name.clone(), labels)
    };
    ResourceQuota: |cache, key, quota| {
        put(&mut cache.quotas, key.clone(), quota.map(convert::quota));
        cache.changes.affect_plan = true
    };
    Job: |cache, key, job| {
        cache.put_batch((BatchKind::Job, key.clone()), job.and_then(|job| Batch::of_job(job, cache.catalog())));
        let is_tolerant = job.is_some_and(convert::tolerates_eviction);
        if cache.catalog().is_tolerant(&key.namespace, &key.name) != is_tolerant {
            Arc::make_mut(&mut cache.context.catalog).set_tolerant(key, is_tolerant);
        }
    };
}

impl Cache {
    /// Gives the nodes their signals. Weekly tariffs are written out from a month ago until two weeks ahead.
    pub fn apply_signals(&mut self, now: Time) {
        let valid = |signal: &DeserializeGuard<EnergySignal>| {
            convert::signal(signal.0.as_ref().ok()?, now - 32.0 * DAY..now + 14.0 * DAY).ok()
        };
        self.changes.affect_plan |= self.nodes.set_signals(self.signals.values().filter_map(valid).collect(), now);
    }

    /// Has the deadlines of some unfinished work read again.
    fn touch_batches(&mut self, is_affected: impl Fn(&Batch) -> bool) {
        let keys = Vec::from_iter(
            self.batches().filter(|(_, batch)| !batch.has_ended() && is_affected(batch)).map(|(key, _)| key.clone()),
        );
        self.changes.batches.extend(keys);
    }

    fn claims_change(&mut self) -> &mut Catalog {
        (self.changes.claims, self.changes.affect_plan) = (true, true);
        Arc::make_mut(&mut self.context.catalog)
    }

    fn admission_change(&mut self) -> &mut Catalog {
        self.changes.admission = true;
        self.claims_change()
    }
}
