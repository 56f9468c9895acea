//! The live cluster: what the watches show, the room that is promised, and the writes that change it.

pub mod lease;
mod nodes;
mod offers;
mod promises;
mod reach;
mod samples;
mod sampling;
mod state;
mod steering;
mod task_pod;
mod watch;
mod watched;
mod writes;

use std::fmt;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use parking_lot::{Mutex, MutexGuard, RwLock};
use tokio::sync::Notify;
use wattplan_planner::model::{Name, Refusal, Time};

pub use nodes::{Nodes, Version};
pub use offers::{Claimed, Question};
pub use promises::Promise;
pub use state::{JobNews, ProfileNews, State};
pub use task_pod::{Attempt, JobRef, Outcome, TaskPod};
pub use watched::as_watched;
pub use writes::{Writer, code, explain};

use crate::telemetry::Metrics;
use wattplan_cache::convert::{self, Catalog};

pub fn now() -> Time {
    convert::time(k8s_openapi::jiff::Timestamp::now())
}

/// Names an object of a known kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: Name,
    pub name: Name,
}

impl Key {
    pub fn of(metadata: &ObjectMeta) -> Self {
        Self { namespace: convert::namespace(metadata), name: convert::name(metadata) }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

pub fn uid(metadata: &ObjectMeta) -> Name {
    metadata.uid.as_deref().unwrap_or_default().into()
}

/// The namespaces that wattplan serves. With none listed, it serves all.
#[derive(Clone, Debug, Default)]
pub struct Scope(pub Vec<String>);

impl Scope {
    pub fn includes(&self, namespace: &str) -> bool {
        self.0.is_empty() || self.0.iter().any(|allowed| allowed == namespace)
    }
}

/// What the operator and the extender share, for as long as this replica leads.
pub struct Cluster {
    state: Mutex<State>,
    /// Apart from the state, so that converting a large job holds up no answer. Never lock the state while holding it.
    pub catalog: Arc<RwLock<Catalog>>,
    pub scope: Scope,
    metrics: Arc<Metrics>,
    /// Wakes the operator.
    pub changed: Notify,
    /// Asks the operator to plan without resting, because kube-scheduler is waiting.
    pub hurry: Notify,
    /// Counts the plans that have been acted on.
    pub plans: tokio::sync::watch::Sender<u64>,
}

impl Cluster {
    pub fn new(scope: Scope, metrics: Arc<Metrics>) -> Self {
        let catalog = Arc::<RwLock<Catalog>>::default();
        let state = Mutex::new(State::new(catalog.clone()));
        Self { state, catalog, scope, metrics, changed: Notify::new(), hurry: Notify::new(), plans: Default::default() }
    }

    /// Hold it briefly: the extender needs it for every answer.
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Changes the state, and wakes the operator if that gives it something to do.
    pub fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state();
        let result = change(&mut state);
        if state.has_news() {
            self.changed.notify_one();
        }
        result
    }

    /// What planning needs of a pod. Its task is known by its owner and its name, which labels cannot change.
    pub fn reduce(&self, pod: &k8s_openapi::api::core::v1::Pod) -> Option<convert::Pod> {
        let mut reduced = convert::pod(pod, &self.catalog.read())
            .inspect_err(|fault| tracing::warn!(pod = %Key::of(&pod.metadata), "ignoring a pod: {fault}"))
            .ok()?;
        reduced.opted_in &= self.scope.includes(&reduced.spec.namespace);
        if !reduced.opted_in && !reduced.daemon {
            reduced.refusal = Some(Refusal::NotOptedIn);
        }
        reduced.task = task_pod::task_ref(&pod.metadata);
        Some(reduced)
    }
}
