use std::sync::Arc;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use wattplan_api::names::label;
use wattplan_api::{Invalid, StageKind, names};
use wattplan_model::{Mobility, Name, NodeRules, PendingPod, PodSpec, Refusal, Resident, Role, Time};

use super::pod_spec::{claims, is_simple, pod_spec};
use super::quota::note_quota_use;
use super::{Attempt, Catalog, created, eviction, name, namespace, outcome, set, task_pod, time, uid};
use crate::{Key, Scope};

const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";

/// What planning needs of a pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub name: Name,
    /// Empty for a pod that was written by hand.
    pub uid: Name,
    /// Without the rules of its volumes, which [`Catalog::with_volumes`] adds.
    pub spec: Arc<PodSpec>,
    pub claims: Vec<Name>,
    /// `spec` has all that kube-scheduler would check.
    pub is_simple: bool,
    pub node: Option<Name>,
    /// The one node on which a task's pod may run.
    pub pinned_to: Option<Name>,
    /// The node that kube-scheduler is making ready for it.
    pub nominated: Option<Name>,
    /// kube-scheduler has tried it, and could not bind it.
    pub turned_away: bool,
    /// Its kubelet would not run it.
    pub rejected: bool,
    pub created: Option<Time>,
    pub started: Option<Time>,
    /// It names wattplan as its scheduler.
    pub opted_in: bool,
    /// A scheduling gate keeps it from any scheduler.
    pub gated: bool,
    /// A DaemonSet or mirror pod.
    pub daemon: bool,
    pub terminating: bool,
    /// Succeeded or Failed, so that it holds no room.
    pub ended: bool,
    pub succeeded: bool,
    pub task: Option<TaskRef>,
    pub running_since: Option<Time>,
    pub ready: bool,
    /// What forbids its eviction, of the things that the pod itself shows.
    pub refusal: Option<Refusal>,
    /// The batch/v1 Job that controls it.
    pub batch_job: Option<Name>,
    /// The UID of that Job, or else its own if it is a workload by itself.
    pub batch: Option<Name>,
    pub deletion_cost: DeletionCost,
    /// Earlier attempts of its task.
    pub restarts: u32,
}

/// Who has set a pod's `pod-deletion-cost`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DeletionCost {
    Unset,
    Ours(i32),
    Owners,
}

impl DeletionCost {
    fn of(pod: &ObjectMeta) -> Self {
        let [cost, ours] = [names::annotation::DELETION_COST, names::annotation::OUR_DELETION_COST]
            .map(|key| super::annotation(pod, key));
        cost.map_or(Self::Unset, |cost| {
            cost.parse().ok().filter(|_| Some(cost) == ours).map_or(Self::Owners, Self::Ours)
        })
    }
}

/// The task that a pod runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TaskRef {
    /// The UID of the EnergyJob that controls the pod.
    pub job: Name,
    pub stage: StageKind,
    pub index: u32,
}

pub fn pod(pod: &core::Pod, catalog: &Catalog) -> Result<Pod, Invalid> {
    let (metadata, status) = (&pod.metadata, pod.status.as_ref());
    let spec = pod.spec.as_ref().ok_or_else(|| Invalid::new("spec", "must be set"))?;
    // A pod that was written by hand has yet to pass admission.
    let admitted =
        (metadata.uid.is_none() && metadata.creation_timestamp.is_none() && spec.node_name.is_none()).then(|| {
            let mut spec = spec.clone();
            catalog.admit(&namespace(metadata), &mut spec);
            spec
        });
    let spec = admitted.as_ref().unwrap_or(spec);
    let controller = super::controller(metadata);

    let node = set(&spec.node_name).map(Name::from);
    let phase = status.and_then(|status| status.phase.as_deref());
    let task = controller.and_then(|owner| task(owner, metadata));
    let daemon = is_daemon(metadata);
    // A task's index, and the pin of a daemon that has its node, would keep alike pods from sharing a spec.
    let labels = metadata.labels.iter().flatten().filter(|(key, _)| task.is_none() || *key != label::INDEX);
    let labels = labels.map(|(key, value)| (&**key, &**value)).collect();
    let mut model = pod_spec(namespace(metadata), labels, spec, status, catalog)?;
    if daemon && node.is_some() {
        model.nodes = NodeRules::default();
    }
    if let Some(owner) = controller.filter(|owner| matches!(&*owner.kind, "ReplicaSet" | "StatefulSet")) {
        model.replica_of = Some(format!("{}/{}", owner.kind, owner.name).into());
    }
    let opted_in = spec.scheduler_name.as_deref() == Some(names::SCHEDULER);
    if opted_in {
        note_quota_use(&mut model, spec, None)?;
    }
    let foreign = daemon.then_some(Refusal::Daemon).or((!opted_in).then_some(Refusal::NotOptedIn));
    let batch_job = controller.filter(|owner| owner.kind == "Job" && owner.api_version == "batch/v1");
    let (running_since, ready) = eviction::health(pod);
    Ok(Pod {
        name: name(metadata),
        uid: uid(metadata),
        is_simple: is_simple(spec, &model),
        pinned_to: task.as_ref().and(task_pod::pin(pod)).map(Name::from),
        nominated: status.and_then(|status| set(&status.nominated_node_name)).map(Name::from),
        turned_away: task_pod::is_turned_away(pod),
        rejected: phase == Some("Failed") && outcome::is_rejection(pod),
        spec: catalog.share(model),
        claims: claims(spec),
        node,
        created: created(metadata),
        started: status.and_then(|status| status.start_time.as_ref()).map(|started| time(started.0)),
        opted_in,
        gated: spec.scheduling_gates.as_ref().is_some_and(|gates| !gates.is_empty()),
        daemon,
        terminating: metadata.deletion_timestamp.is_some(),
        ended: matches!(phase, Some("Succeeded" | "Failed")),
        succeeded: phase == Some("Succeeded"),
        task,
        running_since,
        ready,
        refusal: foreign.or_else(|| eviction::refusal(metadata, spec)),
        batch_job: batch_job.map(|owner| owner.name[..].into()),
        batch: batch_job
            .map(|owner| owner.uid[..].into())
            .or_else(|| super::batch::is_lone_work(pod).then(|| super::batch::id(metadata))),
        deletion_cost: DeletionCost::of(metadata),
        restarts: eviction::restarts(spec),
    })
}

/// Whether it is a DaemonSet or mirror pod.
pub fn is_daemon(pod: &ObjectMeta) -> bool {
    super::controller(pod).is_some_and(|owner| owner.kind == "DaemonSet")
        || super::annotation(pod, MIRROR_ANNOTATION).is_some()
}

/// A real pod's task is known by its name, which cannot change. One that was written by hand goes by its labels.
fn task(controller: &OwnerReference, pod: &ObjectMeta) -> Option<TaskRef> {
    if let Some((job, Attempt { stage, index, .. })) = task_pod::task(pod) {
        return Some(TaskRef { job: job.uid, stage, index });
    }
    let (group, _) = controller.api_version.split_once('/')?;
    let labels = pod
        .labels
        .as_ref()
        .filter(|_| group == names::GROUP && controller.kind == "EnergyJob" && pod.resource_version.is_none())?;
    let stage = labels.get(label::STAGE)?;
    Some(TaskRef {
        job: controller.uid[..].into(),
        stage: StageKind::named(stage)?,
        index: labels.get(label::INDEX)?.parse().ok()?,
    })
}

impl Pod {
    pub fn key(&self) -> Key {
        Key { namespace: self.spec.namespace.clone(), name: self.name.clone() }
    }

    /// Where it will run, by its pin or a nomination, while it has no node. A gated pod may wait for ever, so its pin
    /// counts for nothing.
    pub fn heading(&self) -> Option<&Name> {
        let pin = self.pinned_to.as_ref().filter(|_| self.is_pending());
        pin.or(self.nominated.as_ref()).filter(|_| self.node.is_none() && !self.terminating)
    }

    /// Leaves it to others if its namespace is not one that wattplan serves.
    pub fn within(mut self, scope: &Scope) -> Self {
        self.opted_in &= scope.includes(&self.spec.namespace);
        if !self.opted_in && !self.daemon {
            self.refusal = Some(Refusal::NotOptedIn);
        }
        self
    }

    /// Whether wattplan has yet to give it a node.
    pub fn is_pending(&self) -> bool {
        self.opted_in && self.node.is_none() && !self.gated && !self.terminating && !self.ended
    }

    /// The pod on its node, where it stays unless [`Pod::mobilise`] frees it. `expected_end` is given for a task.
    pub fn resident(&self, expected_end: Option<Time>) -> Resident {
        let role = match expected_end {
            Some(expected_end) => Role::Task { expected_end },
            None if self.daemon => Role::Daemon,
            None => Role::Service,
        };
        let Self { terminating, running_since, ready, .. } = *self;
        let mobility = Mobility::Fixed(self.refusal.unwrap_or(Refusal::Bare));
        Resident {
            load: if self.opted_in { self.spec.load() } else { self.spec.requests.cpu },
            terminating,
            running_since,
            ready,
            mobility,
            ..Resident::new(self.name.clone(), self.spec.clone(), role)
        }
    }

    /// The pod as work that waits, taken to run for ever.
    pub fn pending(&self, catalog: &Catalog, now: Time) -> PendingPod {
        PendingPod::new(self.name.clone(), catalog.with_volumes(&self.spec, &self.claims), self.created.unwrap_or(now))
    }
}
