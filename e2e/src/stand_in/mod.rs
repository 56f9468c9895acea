//! A stand-in for kubelets: it reports what they would, and runs no containers.

mod node;
mod pod;
mod run;

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Patch, PatchParams, PostParams};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Client, ResourceExt};
use serde_json::json;
use tokio::sync::{Semaphore, watch};
use tokio::time::sleep;

pub use self::node::Node;
use self::pod::News;
pub use self::run::{Ending, Run};
use crate::{Api, eventually};

/// As often as a kubelet renews its Lease.
const HEARTBEAT: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_millis(250);
/// Each request in flight takes a connection.
const REQUESTS_IN_FLIGHT: usize = 16;

/// The kubelets of all nodes.
///
/// A bound pod is Running and Ready at once, or is rejected if its node lacks the CPU. It runs until it is deleted or
/// [`Kubelets::end`] is called, unless its command is `sleep N` or it has the first of these annotations, all under
/// `e2e.wattplan.dev/`:
///
/// | annotation | effect |
/// |---|---|
/// | `run-seconds: "1.5"` | it exits after this long, divided by its node's speed |
/// | `exit-codes: "1,1,0"` | the code of the first, second and later runs of its task; the last repeats; default 0 |
/// | `stop-seconds: "5"` | once deleted, it takes this long to stop; default 0 |
/// | `stop-code: "0"` | once deleted, it exits with this code; default 143 |
/// | `ready: "false"` | it never becomes Ready |
/// | `waits-with: "ImagePullBackOff"` | it never starts, and its container waits with this reason |
pub struct Kubelets {
    api: Api,
    shared: Arc<Shared>,
}

struct Shared {
    client: Client,
    nodes: watch::Sender<HashMap<String, Machine>>,
    /// By UID.
    pods: Mutex<HashMap<String, watch::Sender<News>>>,
    runs: Mutex<Vec<Run>>,
    in_flight: Semaphore,
}

#[derive(Clone)]
struct Machine {
    /// How every pod on it ends at once.
    fault: Option<Ending>,
    speed: f64,
    cores: f64,
    reachable: bool,
}

/// The API server writes an amount of CPU as whole cores or whole millicores.
fn cores(quantity: &str) -> f64 {
    quantity.replace('m', "e-3").parse().unwrap()
}

impl Kubelets {
    pub(crate) fn new(api: &Api) -> Self {
        let shared = Arc::new(Shared {
            client: api.client.clone(),
            nodes: watch::Sender::default(),
            pods: Mutex::default(),
            runs: Mutex::default(),
            in_flight: Semaphore::new(REQUESTS_IN_FLIGHT),
        });
        Self { api: api.clone(), shared }
    }

    pub(crate) fn start(&self) {
        self.api.runtime.spawn(self.shared.clone().follow_pods());
        self.api.runtime.spawn(self.shared.clone().beat());
        self.api.runtime.spawn(self.shared.clone().keep_nodes_ready());
    }

    pub(crate) fn register(&self, nodes: impl IntoIterator<Item = Node>) -> Vec<String> {
        let api = kube::Api::<core::Node>::all(self.api.client.clone());
        self.api.block_on(join_all(nodes.into_iter().map(async |node| {
            let object = serde_json::from_value(node.object()).unwrap();
            self.shared.limited(api.create(&PostParams::default(), &object)).await.unwrap();
            let machine = Machine { fault: None, speed: node.speed, cores: node.cores(), reachable: true };
            self.shared.nodes.send_modify(|nodes| nodes.extend([(node.name.clone(), machine)]));
            node.name
        })))
    }

    /// Every pod that has ever started, in the order of their starts.
    pub fn runs(&self) -> Vec<Run> {
        self.shared.runs.lock().unwrap().clone()
    }

    /// The pods that are running now.
    pub fn running(&self) -> Vec<Run> {
        self.runs().into_iter().filter(Run::is_running).collect()
    }

    /// Waits until exactly this many pods are running.
    #[track_caller]
    pub fn wait_for_running(&self, count: usize) -> Vec<Run> {
        eventually(&format!("{count} running pods"), || self.running(), |runs| runs.len() == count)
    }

    /// Ends a pod, if it is still running.
    pub fn end(&self, run: &Run, ending: Ending) {
        if let Some(news) = self.shared.pods.lock().unwrap().get(&run.uid) {
            news.send_modify(|news| news.ordered = Some(ending));
        }
        crate::wait_until("the pod to end", || self.running().iter().all(|running| running.uid != run.uid));
    }

    /// Has every pod that starts on a node from now on end at once in this way.
    pub fn set_fault(&self, node: &str, fault: Option<Ending>) {
        self.shared.nodes.send_modify(|nodes| nodes.get_mut(node).expect("a joined node").fault = fault);
    }

    /// Cuts a node off. Its pods run on, but it reports nothing, starts nothing and finishes no deletion.
    /// It is marked as unreachable at once, where the controller manager would take 50 seconds.
    pub fn disconnect(&self, node: &str) {
        self.set_reachable(node, false);
    }

    pub fn reconnect(&self, node: &str) {
        self.set_reachable(node, true);
    }

    fn set_reachable(&self, name: &str, reachable: bool) {
        self.shared.nodes.send_modify(|nodes| nodes.get_mut(name).expect("a joined node").reachable = reachable);
        let patch = Patch::Strategic(json!({"status": {"conditions": [node::ready(reachable)]}}));
        let nodes = kube::Api::<core::Node>::all(self.api.client.clone());
        self.api.block_on(nodes.patch_status(name, &PatchParams::default(), &patch)).unwrap();
    }
}

impl Shared {
    /// Waits until a node is joined and in touch.
    async fn reachable(&self, node: &str) -> Machine {
        let mut nodes = self.nodes.subscribe();
        nodes.wait_for(|nodes| nodes.get(node).is_some_and(|node| node.reachable)).await.unwrap()[node].clone()
    }

    async fn limited<T>(&self, request: impl Future<Output = T>) -> T {
        let _permit = self.in_flight.acquire().await;
        request.await
    }

    async fn beat(self: Arc<Self>) {
        let leases = kube::Api::<Lease>::namespaced(self.client.clone(), "kube-node-lease");
        loop {
            sleep(HEARTBEAT).await;
            let names: Vec<_> =
                self.nodes.borrow().iter().filter(|(_, node)| node.reachable).map(|(name, _)| name.clone()).collect();
            // One at a time, a busy API server would make some so late that their nodes are marked as unreachable.
            let beats = futures::stream::iter(names).for_each_concurrent(REQUESTS_IN_FLIGHT, |name| {
                let (metadata, leases) = (json!({"name": name}), &leases);
                let spec = json!({"holderIdentity": name, "renewTime": MicroTime(Timestamp::now())});
                let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec});
                // The next beat makes up for one that fails.
                async move { drop(leases.patch(&name, &PatchParams::apply("kubelet"), &Patch::Apply(lease)).await) }
            });
            beats.await;
        }
    }

    /// The controller manager gives up on a node whose heartbeats it has missed, as when the API server restarts.
    async fn keep_nodes_ready(self: Arc<Self>) {
        let api = kube::Api::<core::Node>::all(self.client.clone());
        let mut nodes = pin!(watcher(api.clone(), watcher::Config::default()).applied_objects());
        while let Some(node) = nodes.next().await {
            let Ok(node) = node else {
                sleep(RETRY).await;
                continue;
            };
            let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
            let is_reachable = self.nodes.borrow().get(&node.name_any()).is_some_and(|it| it.reachable);
            if is_reachable && conditions.any(|it| it.type_ == "Ready" && it.status == "Unknown") {
                let metadata = json!({"resourceVersion": node.resource_version()});
                let patch = json!({"metadata": metadata, "status": {"conditions": [node::ready(true)]}});
                // After a failure the watch shows the node again.
                drop(api.patch_status(&node.name_any(), &PatchParams::default(), &Patch::Strategic(patch)).await);
            }
        }
    }

    async fn follow_pods(self: Arc<Self>) {
        let bound = watcher::Config::default().fields("spec.nodeName!=");
        let mut events = pin!(watcher(kube::Api::<core::Pod>::all(self.client.clone()), bound));
        let mut listed = HashSet::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(pod)) => {
                    listed.extend(pod.uid());
                    self.observe(pod);
                }
                Ok(Event::InitDone) => self.pods.lock().unwrap().retain(|uid, _| listed.contains(uid)),
                Ok(Event::Apply(pod)) => self.observe(pod),
                Ok(Event::Delete(pod)) => drop(self.pods.lock().unwrap().remove(&pod.uid().unwrap())),
                Err(_) => sleep(RETRY).await,
            }
        }
    }

    fn observe(self: &Arc<Self>, pod: core::Pod) {
        let deleting = pod.metadata.deletion_timestamp.is_some();
        if pod::is_wrongly_unready(&pod) {
            tokio::spawn(pod::restore_readiness(self.clone(), pod.clone()));
        }
        let mut pods = self.pods.lock().unwrap();
        let news = pods.entry(pod.uid().unwrap()).or_insert_with(|| {
            let (news, heard) = watch::channel(News { deleting, ordered: None });
            tokio::spawn(pod::live(self.clone(), pod, heard));
            news
        });
        news.send_modify(|news| news.deleting = deleting);
    }
}
