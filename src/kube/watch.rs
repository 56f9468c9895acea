//! Watches every kind that planning uses, and sends each change to the operator's loop.

use std::fmt::Debug;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use backon::BackoffBuilder;
use futures::StreamExt;
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::{
    LimitRange, Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod, ResourceQuota,
};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::api::storage::v1::CSINode;
use kube::core::DeserializeGuard;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, Resource};
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tracing::warn;
use wattplan_api::{EnergyJob, EnergySignal, NodeProfile};
use wattplan_cache::{Cache, Key, Store};
use wattplan_model::Time;

use super::now;
use super::watched::Watched;
use crate::controllers::RETRIES;
use crate::telemetry::Metrics;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(8);
/// How long a watch may still be behind once it has been listed or retried.
const CATCHING_UP: Duration = Duration::from_secs(1);
/// A watch is renewed this often, since nothing else shows that its connection has died.
const WATCH_SECONDS: u32 = 30;
/// The watches pause when the loop is this many changes behind.
const BACKLOG: usize = 1024;

type Edit = Box<dyn FnOnce(&mut Cache) + Send>;

pub enum Change {
    Object(Edit),
    /// A watch may be behind until then.
    InDoubt(Time),
    /// A kind has been listed for the first time.
    Listed,
}

/// Dropping it ends the watches.
pub struct Watches {
    client: Client,
    metrics: Arc<Metrics>,
    sender: mpsc::Sender<Change>,
    changes: mpsc::Receiver<Change>,
    tasks: JoinSet<()>,
}

impl Watches {
    /// Returns once the cache has a fresh list of every kind.
    pub async fn start(client: Client, metrics: Arc<Metrics>, cache: &mut Cache) -> Self {
        let (sender, changes) = mpsc::channel(BACKLOG);
        let mut watches = Self { client, metrics, sender, changes, tasks: JoinSet::new() };
        let referred_to = [
            Self::follow::<DeserializeGuard<NodeProfile>>,
            Self::follow::<DeserializeGuard<EnergySignal>>,
            Self::follow::<Node>,
            Self::follow::<CSINode>,
            Self::follow::<Namespace>,
            Self::follow::<PriorityClass>,
            Self::follow::<RuntimeClass>,
            Self::follow::<LimitRange>,
            Self::follow::<PersistentVolume>,
            Self::follow::<PersistentVolumeClaim>,
            Self::follow::<PodDisruptionBudget>,
            Self::follow::<ResourceQuota>,
            Self::follow::<CronJob>,
        ];
        watches.list(&referred_to, cache).await;
        watches.list(&[Self::follow::<Job>], cache).await;
        // EnergyJobs come last. Then a pod that is missing because its outcome was recorded has that record in its job.
        watches.list(&[Self::follow::<Pod>], cache).await;
        watches.list(&[Self::follow::<DeserializeGuard<EnergyJob>>], cache).await;
        watches
    }

    /// Waits for some changes.
    pub async fn next(&mut self) -> Vec<Change> {
        let mut changes = Vec::new();
        tokio::select! {
         _ = self.changes.recv_many(&mut changes, BACKLOG) => changes,
         ended = self.tasks.join_next() => panic!("a watch ended: {ended:?}"),
        }
    }

    async fn list(&mut self, kinds: &[fn(&mut Self)], cache: &mut Cache) {
        kinds.iter().for_each(|follow| follow(self));
        let mut unlisted = kinds.len();
        while unlisted > 0 {
            for change in self.next().await {
                match change {
                    Change::Object(edit) => edit(cache),
                    Change::Listed => unlisted -= 1,
                    Change::InDoubt(_) => {}
                }
            }
        }
    }

    fn follow<K>(&mut self)
    where
        K: Store + Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
    {
        let events =
            watcher(Api::<Watched<K>>::all(self.client.clone()), watcher::Config::default().timeout(WATCH_SECONDS));
        let (sender, metrics) = (self.sender.clone(), self.metrics.clone());
        let retries = RETRIES.with_min_delay(FIRST_RETRY).with_max_delay(LAST_RETRY);
        self.tasks.spawn(async move {
            let send = async |change| drop(sender.send(change).await);
            let in_doubt = |pause: Duration| Change::InDoubt(now() + (pause + CATCHING_UP).as_secs_f64());
            let (mut events, mut is_listed, mut pauses) = (pin!(events), false, retries.build());
            // The list in or after which each object was last seen. One that a later list lacks is gone.
            let (mut seen, mut list) = (FxHashMap::<Key, u32>::default(), 0);
            while let Some(event) = events.next().await {
                match event {
                    Ok(Event::Init) => {
                        list += 1;
                        send(in_doubt(LAST_RETRY)).await;
                    }
                    Ok(Event::InitApply(object) | Event::Apply(object)) => {
                        let key = Key::of(object.meta());
                        seen.insert(key.clone(), list);
                        pauses = retries.build();
                        let object = object
                            .object
                            .inspect_err(|cause| warn!(object = %key, "ignoring a {}: {cause:?}", K::kind(&())));
                        send(store(key, object.ok())).await;
                    }
                    Ok(Event::Delete(object)) => {
                        // Its last state may be all that we hear of how a pod ended.
                        let key = Key::of(object.meta());
                        seen.remove(&key);
                        send(store(key.clone(), object.object.ok())).await;
                        send(store::<K>(key, None)).await;
                    }
                    Ok(Event::InitDone) => {
                        for (key, _) in Vec::from_iter(seen.extract_if(|_, seen| *seen != list)) {
                            send(store::<K>(key, None)).await;
                        }
                        send(if std::mem::replace(&mut is_listed, true) {
                            in_doubt(Duration::ZERO)
                        } else {
                            Change::Listed
                        })
                        .await;
                    }
                    Err(error) => {
                        warn!("cannot watch {}: {error}", K::plural(&()));
                        // An expired watch is routine, and is followed by a new list.
                        let expired = matches!(&error, watcher::Error::WatchError(status) if status.code == 410);
                        metrics.api_errors.with_label_values(&["watch"]).inc_by((!expired).into());
                        let pause = pauses.next().unwrap_or(LAST_RETRY);
                        send(in_doubt(pause)).await;
                        tokio::time::sleep(pause).await;
                    }
                }
            }
        });
    }
}

fn store<K: Store + Resource<DynamicType = ()> + Send + 'static>(key: Key, object: Option<K>) -> Change {
    Change::Object(Box::new(move |cache| {
        if let Err(fault) = K::store(cache, &key, object.as_ref(), now()) {
            warn!(object = %key, "ignoring a {}: {fault}", K::kind(&()));
        }
    }))
}
