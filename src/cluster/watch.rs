//! Keeps the state in step with the API server.

use std::fmt::Debug;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod, ResourceQuota};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::DeserializeGuard;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, Resource};
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tracing::warn;

use super::watched::Watched;
use super::{Cluster, Key, now};
use wattplan_api::{EnergyJob, NodeProfile};
use wattplan_cache::convert::{self, Catalog};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(8);
/// How long a watch may still be behind once it has been listed or retried.
const CATCHING_UP: Duration = Duration::from_secs(1);
/// A watch is renewed this often, since nothing else shows that its connection has died.
const WATCH_SECONDS: u32 = 30;

/// An object as it is now, or `None` once it is gone.
type Handler<K> = fn(&Cluster, &Key, Option<K>);

impl Cluster {
    /// Returns once every kind has been listed afresh. The watches go on until the set is dropped.
    pub async fn watch(self: &Arc<Self>, client: &Client) -> JoinSet<()> {
        let mut watches = JoinSet::new();
        let referred_to = [
            self.follow(&mut watches, client, on_profile),
            self.follow(&mut watches, client, on_node),
            self.follow(&mut watches, client, on_namespace),
            self.follow(&mut watches, client, on_priority_class),
            self.follow(&mut watches, client, on_volume),
            self.follow(&mut watches, client, on_claim),
            self.follow(&mut watches, client, on_disruption_budget),
            self.follow(&mut watches, client, on_quota),
            self.follow(&mut watches, client, on_batch_job),
        ];
        futures::future::join_all(referred_to).await;
        // Jobs come last. Then a pod that is missing because its outcome was recorded has that record in its job.
        let _ = self.follow(&mut watches, client, on_pod).await;
        let _ = self.follow(&mut watches, client, on_job).await;
        watches
    }

    /// Starts to follow a kind. The receiver hears when its first list is complete.
    fn follow<K>(self: &Arc<Self>, watches: &mut JoinSet<()>, client: &Client, on: Handler<K>) -> oneshot::Receiver<()>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
    {
        let (cluster, (listed, heard)) = (self.clone(), oneshot::channel());
        let events = watcher(Api::<Watched<K>>::all(client.clone()), watcher::Config::default().timeout(WATCH_SECONDS));
        watches.spawn(async move {
            let (mut events, mut listed, mut retry) = (pin!(events), Some(listed), FIRST_RETRY);
            // The list in or after which each object was last seen. One that a later list lacks is gone.
            let (mut seen, mut list) = (FxHashMap::<Key, u32>::default(), 0);
            while let Some(event) = events.next().await {
                if !matches!(event, Ok(Event::Apply(_) | Event::Delete(_))) {
                    let mut state = cluster.state();
                    state.in_doubt_until = state.in_doubt_until.max(now() + (retry + CATCHING_UP).as_secs_f64());
                }
                match event {
                    Ok(Event::Init) => list += 1,
                    Ok(Event::InitApply(object) | Event::Apply(object)) => {
                        let entry = seen.entry(Key::of(object.meta())).insert_entry(list);
                        on(&cluster, entry.key(), readable(entry.key(), object));
                        retry = FIRST_RETRY;
                    }
                    Ok(Event::Delete(object)) => {
                        // Its last state may be all that we hear of how a pod ended.
                        let key = Key::of(object.meta());
                        on(&cluster, &key, object.object.ok());
                        on(&cluster, &key, None);
                        seen.remove(&key);
                    }
                    Ok(Event::InitDone) => {
                        seen.extract_if(|_, seen| *seen != list).for_each(|(key, _)| on(&cluster, &key, None));
                        listed.take().map(|listed| listed.send(()));
                    }
                    Err(error) => {
                        warn!("cannot watch {}: {error}", K::plural(&()));
                        // An expired watch is routine, and is followed by a new list.
                        let expired = matches!(&error, watcher::Error::WatchError(status) if status.code == 410);
                        cluster.metrics.api_errors.with_label_values(&["watch"]).inc_by((!expired).into());
                        tokio::time::sleep(retry).await;
                        retry = (retry * 2).min(LAST_RETRY);
                    }
                }
            }
        });
        heard
    }

    fn update_catalog(&self, change: impl FnOnce(&mut Catalog)) {
        change(&mut self.catalog.write());
        self.update(|state| {
            state.catalog_version += 1;
            state.outdated = true;
        });
    }
}

fn readable<K: Resource<DynamicType = ()>>(key: &Key, watched: Watched<K>) -> Option<K> {
    watched.object.inspect_err(|cause| warn!(object = %key, "ignoring a {}: {cause:?}", K::kind(&()))).ok()
}

fn on_pod(cluster: &Cluster, key: &Key, pod: Option<Pod>) {
    match pod {
        Some(pod) => {
            let reduced = cluster.reduce(&pod);
            cluster.update(|state| state.put_pod(key, &pod, reduced, now()));
        }
        None => cluster.update(|state| state.remove_pod(key, now())),
    }
}

fn on_node(cluster: &Cluster, key: &Key, node: Option<Node>) {
    let profiles = {
        let mut state = cluster.state();
        match node.as_ref().and_then(|node| node.status.as_ref()?.addresses.as_ref()) {
            Some(all) => state.addresses.insert(key.name.clone(), all.iter().map(|it| it.address.clone()).collect()),
            None => state.addresses.remove(&key.name),
        };
        state.nodes.profiles().clone()
    };
    let node = node.and_then(|node| {
        convert::node(&node, &profiles).inspect_err(|fault| warn!(node = &*key.name, "ignoring a node: {fault}")).ok()
    });
    cluster.update(|state| match node {
        Some(node) => state.put_node(node, now()),
        None => {
            state.nodes.remove(&key.name, now());
            state.outdated = true;
        }
    });
}

fn on_job(cluster: &Cluster, key: &Key, mut job: Option<DeserializeGuard<EnergyJob>>) {
    if let Some(DeserializeGuard(Ok(job))) = &mut job {
        // kubectl keeps a second copy of the job in an annotation.
        job.metadata.annotations = None;
    }
    cluster.update(|state| state.put_job_news(key.clone(), job));
}

fn on_profile(cluster: &Cluster, key: &Key, profile: Option<DeserializeGuard<NodeProfile>>) {
    let identity = |profile: &DeserializeGuard<NodeProfile>| {
        let curve = profile.0.as_ref().ok().and_then(|profile| convert::profile(profile).ok()?.curve);
        (profile.meta().uid.clone(), profile.meta().generation, curve)
    };
    cluster.update(|state| {
        let after = profile.as_ref().map(identity);
        let before = match profile {
            Some(profile) => state.profiles.insert(key.name.clone(), profile),
            None => state.profiles.remove(&key.name),
        };
        if before.as_ref().map(identity) != after {
            let valid = state.profiles.values().filter_map(|profile| convert::profile(profile.0.as_ref().ok()?).ok());
            state.nodes.set_profiles(valid.collect(), now());
            state.outdated = true;
        }
    });
}

fn on_namespace(cluster: &Cluster, key: &Key, namespace: Option<Namespace>) {
    cluster.update(|state| {
        let namespaces = Arc::make_mut(&mut state.namespaces);
        match namespace {
            Some(namespace) => namespaces.insert(key.name.clone(), convert::labels(&namespace.metadata)),
            None => namespaces.remove(&key.name),
        };
    });
}

fn on_priority_class(cluster: &Cluster, key: &Key, class: Option<PriorityClass>) {
    cluster.update_catalog(|catalog| match class {
        Some(class) => catalog.set_priority_class(&class),
        None => catalog.remove_priority_class(&metadata(key)),
    });
}

fn on_volume(cluster: &Cluster, key: &Key, volume: Option<PersistentVolume>) {
    cluster.update_catalog(|catalog| match volume.map(|volume| catalog.set_volume(&volume)) {
        Some(Ok(())) => {}
        Some(Err(fault)) => warn!(volume = &*key.name, "ignoring a volume: {fault}"),
        None => catalog.remove_volume(&metadata(key)),
    });
}

fn on_claim(cluster: &Cluster, key: &Key, claim: Option<PersistentVolumeClaim>) {
    cluster.update_catalog(|catalog| match claim {
        Some(claim) => catalog.set_claim(&claim),
        None => catalog.remove_claim(&metadata(key)),
    });
}

fn on_disruption_budget(cluster: &Cluster, key: &Key, budget: Option<PodDisruptionBudget>) {
    let budgets = &mut cluster.state().disruption_budgets;
    match budget {
        Some(budget) => budgets.insert(key.clone(), convert::disruption_budget(&budget)),
        None => budgets.remove(key),
    };
}

fn on_quota(cluster: &Cluster, key: &Key, quota: Option<ResourceQuota>) {
    cluster.update(|state| {
        match quota {
            Some(quota) => state.quotas.insert(key.clone(), convert::quota(&quota)),
            None => state.quotas.remove(key),
        };
        state.outdated = true;
    });
}

/// Only moves depend on these, so a change is no news to a plan.
fn on_batch_job(cluster: &Cluster, key: &Key, job: Option<Job>) {
    match job {
        Some(job) => cluster.catalog.write().set_batch_job(&job),
        None => cluster.catalog.write().remove_batch_job(&metadata(key)),
    }
}

fn metadata(key: &Key) -> ObjectMeta {
    ObjectMeta { namespace: Some(key.namespace.to_string()), name: Some(key.name.to_string()), ..ObjectMeta::default() }
}
