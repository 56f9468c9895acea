//! From a plan's decision to start a task, until the watch shows the task's pod.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};
use wattplan_planner::model::{Node, PendingPod, Seconds, Time};

use super::{Direct, MAX_STALE_PINS, Run, TaskId};
use crate::cluster::{Attempt, JobRef, Promise, State, TaskPod, Writer, code, explain};
use crate::operator::manifest::{Pin, manifest};
use crate::operator::{Context, backoff};
use wattplan_api::EnergyJob;

/// A job's requests in flight double from one to this, so that a bad template costs one request.
const MAX_WINDOW: usize = 32;
/// A job creates no more pods while this many are on their way through kube-scheduler, whose queue all tenants share.
const MAX_AHEAD: usize = 256;
/// If the watch has not shown a created pod by then, it is created again. Its name makes that harmless.
const UNSEEN: Seconds = 60.0;
/// The most pods of one job that wait for room. They make an autoscaler add nodes, and let a priority preempt.
const MAX_UNPINNED: usize = 50;
/// A job with this many gated pods starts no more. They hold no room, so nothing else would bound them.
const MAX_GATED: usize = 50;
/// Unpinned pods are topped up no more often than this, because a pinned pod starts with fewer requests.
const TOP_UP: Seconds = 2.0;

#[derive(Default)]
pub(super) struct Launches {
    all: BTreeMap<Attempt, Planned>,
    /// Those that have not been sent, in the plan's order.
    queue: VecDeque<Attempt>,
    in_flight: usize,
    /// The pods that have been sent, and that kube-scheduler has neither bound nor turned away.
    ahead: usize,
    /// Successes since the last refusal.
    streak: usize,
    /// Refusals since the last success.
    refusals: u32,
    /// Why the API server refuses the job's pods.
    pub refusal: Option<String>,
    paused_until: Option<Time>,
    /// Too many of its pods wait behind scheduling gates.
    pub gated: bool,
    next_top_up: Time,
}

struct Planned {
    pin: Option<Pin>,
    expected_end: Time,
    created: Option<Time>,
}

impl Launches {
    pub fn contains(&self, attempt: Attempt) -> bool {
        self.all.contains_key(&attempt)
    }

    pub fn ends(&self) -> impl Iterator<Item = (&Attempt, Time)> {
        self.all.iter().map(|(attempt, planned)| (attempt, planned.expected_end))
    }

    /// A pod has ended, which may have freed the quota that refused the next.
    pub fn hope_for_quota(&mut self, now: Time) {
        self.paused_until = self.paused_until.map(|until| until.min(now + backoff(1)));
    }
}

/// A request to create a pod.
pub struct Launch {
    job: Arc<EnergyJob>,
    id: JobRef,
    attempt: Attempt,
    pin: Option<Pin>,
    /// What admission makes of its stage is not yet known.
    is_first: bool,
    /// The pod is to be created on its node.
    is_direct: bool,
}

pub struct Created {
    attempt: Attempt,
    /// The pod, if it may tell something that the watch will not tell in time.
    pod: Result<Option<Box<Pod>>, String>,
    /// Admission would not have the pod name its node, as a policy or an added scheduling gate forbids.
    direct_refused: bool,
}

impl Launch {
    pub async fn send(self, writer: Writer, finalizer: bool) -> Created {
        let mut manifest = manifest(&self.job, self.attempt, self.pin.as_ref(), finalizer);
        manifest["spec"]["nodeName"] = json!(self.pin.as_ref().filter(|_| self.is_direct).map(|pin| &pin.node));
        let mut answer = self.create(&writer, &manifest).await;
        let direct_refused = self.is_direct && matches!(answer.as_ref().err().and_then(code), Some(400 | 403 | 422));
        if direct_refused {
            manifest["spec"]["nodeName"] = Value::Null;
            answer = self.create(&writer, &manifest).await;
        }
        // A quota refuses both forms, and so says nothing against either.
        let direct_refused = direct_refused && answer.is_ok();
        Created { attempt: self.attempt, pod: answer.map_err(|error| explain(&error)), direct_refused }
    }

    async fn create(&self, writer: &Writer, manifest: &Value) -> kube::Result<Option<Box<Pod>>> {
        let Self { id, attempt, .. } = self;
        let answer = match self.is_first {
            true => writer.create_pod(&id.key.namespace, manifest).await.map(Some),
            false => writer.create_pod_unseen(&id.key.namespace, manifest).await.map(|()| None),
        };
        let pod = match answer {
            // An earlier request that seemed to fail, or another leader's, may have made it.
            Err(conflict) if code(&conflict) == Some(409) => {
                let is_ours = |pod: &Pod| TaskPod::of(pod).is_some_and(|pod| pod.task == Some((id.clone(), *attempt)));
                Some(writer.get_pod(&attempt.pod(id)).await.ok().filter(is_ours).ok_or(conflict)?)
            }
            other => other?,
        };
        Ok(pod.map(Box::new))
    }
}

impl Run {
    pub(super) fn is_launching(&self) -> bool {
        !self.doomed && !self.launches.gated && self.launches.paused_until.is_none() && !self.report.is_closed()
    }

    /// Promises a task its planned node, and queues its pod. Says whether the task could still start.
    pub fn start(&mut self, task: TaskId, node: &Node, reason: String, state: &mut State, now: Time) -> bool {
        let Some(attempt) = self.next_attempt(task) else { return false };
        let stage = &self.model.stages[task.0 as usize];
        let expected_end = now + stage.estimate.expected_on(node);
        let mut pin = None;
        if self.setbacks.get(&task).is_none_or(|setback| setback.rejections < MAX_STALE_PINS) {
            let key = attempt.pod(&self.id);
            let pod = PendingPod::new(key.name.clone(), stage.spec.clone(), now);
            let pod = PendingPod { load: stage.load, task: Some(stage.estimate.clone()), ..pod };
            state.promise(&key, Promise::new(&pod, None, node, reason.clone(), now), now);
            pin = Some(Pin { node: node.name.clone(), reason });
        }
        self.queue(attempt, pin, expected_end);
        true
    }

    /// Gives pods to some `tasks` that fit nowhere, and takes their number from `allowance`.
    /// Returns when to ask again, if it is too soon.
    pub fn ask_for_room(
        &mut self,
        tasks: impl Iterator<Item = TaskId>,
        allowance: &mut usize,
        now: Time,
    ) -> Option<Time> {
        let active = self.pods.len() + self.launches.all.len();
        let room = self.model.parallelism.map_or(usize::MAX, |most| (most as usize).saturating_sub(active));
        let wanted = MAX_UNPINNED.saturating_sub(self.unpinned()).min(room).min(*allowance);
        if wanted > 0 && now < self.launches.next_top_up {
            return Some(self.launches.next_top_up);
        }
        for attempt in tasks.filter_map(|task| self.next_attempt(task)).take(wanted).collect::<Vec<_>>() {
            self.queue(attempt, None, now + self.model.stages[attempt.stage as usize].estimate.expected());
            self.launches.next_top_up = now + TOP_UP;
            *allowance -= 1;
        }
        None
    }

    /// How many of its pods wait for room, or soon will.
    pub fn unpinned(&self) -> usize {
        let waiting = self.pods.values().filter(|tracked| tracked.pod.node.is_none() && !tracked.pod.pinned);
        waiting.count() + self.launches.all.values().filter(|planned| planned.pin.is_none()).count()
    }

    fn queue(&mut self, attempt: Attempt, pin: Option<Pin>, expected_end: Time) {
        self.launches.all.insert(attempt, Planned { pin, expected_end, created: None });
        self.launches.queue.push_back(attempt);
    }

    pub fn has_pods_to_create(&self) -> bool {
        !self.launches.queue.is_empty()
    }

    /// The next pod to create, if the job may have another request in flight.
    pub fn next_launch(&mut self, cx: &Context) -> Option<Launch> {
        let launches = &mut self.launches;
        if launches.in_flight >= (launches.streak + 1).min(MAX_WINDOW) || launches.ahead >= MAX_AHEAD {
            return None;
        }
        let mut queued = std::iter::from_fn(|| launches.queue.pop_front());
        let (attempt, pin) = queued.find_map(|attempt| Some((attempt, launches.all.get(&attempt)?.pin.clone())))?;
        (launches.in_flight, launches.ahead) = (launches.in_flight + 1, launches.ahead + 1);
        let is_first = self.admitted[attempt.stage as usize].is_none();
        let is_direct = pin.as_ref().is_some_and(|pin| self.may_go_direct(attempt, &pin.node, cx));
        Some(Launch { job: self.object.clone(), id: self.id.clone(), attempt, pin, is_first, is_direct })
    }

    pub fn launched(&mut self, Created { attempt, pod, direct_refused }: Created, cx: &mut Context) {
        if direct_refused {
            self.direct[attempt.stage as usize] = Direct::Barred;
        }
        let launches = &mut self.launches;
        launches.in_flight = launches.in_flight.saturating_sub(1);
        let pod = match pod {
            Ok(pod) => pod,
            Err(refusal) => {
                if launches.paused_until.is_none() {
                    (launches.streak, launches.refusals) = (0, launches.refusals + 1);
                    launches.paused_until = Some(cx.now + backoff(launches.refusals));
                    launches.refusal = Some(refusal);
                }
                self.end_launch(attempt, cx);
                return self.cancel_launches(cx);
            }
        };
        if launches.paused_until.is_none() {
            (launches.streak, launches.refusals) = (launches.streak + 1, 0);
            launches.refusal.take_if(|_| launches.queue.is_empty() && launches.in_flight == 0);
        }
        let unseen = launches.all.get_mut(&attempt).map(|planned| planned.created = Some(cx.now)).is_some();
        self.report.note_pod(false, cx.now);
        let Some(pod) = pod.filter(|_| unseen) else { return };
        match TaskPod::of(&pod) {
            // The watch has nothing more to say of an old pod that has ended.
            Some(ended) if ended.outcome.is_some() => self.observe(attempt, Arc::new(ended), cx),
            Some(TaskPod { pinned, .. }) if self.admitted[attempt.stage as usize].is_none() => {
                if let Some(pod) = cx.cluster.reduce(&pod) {
                    self.learn_admission(attempt.stage, &pod.spec, pinned, cx);
                }
            }
            _ => {}
        }
    }

    pub(super) fn tend_launches(&mut self, cx: &mut Context) {
        cx.replan |= self.launches.paused_until.take_if(|&mut until| cx.is_past(until)).is_some();
        let unbound = self.pods.values().map(|tracked| &tracked.pod).filter(|pod| pod.node.is_none());
        let (gated, ahead) = unbound.fold((0, 0), |(gated, ahead), pod| {
            (gated + usize::from(pod.gated), ahead + usize::from(!pod.gated && !pod.turned_away))
        });
        self.launches.ahead = ahead + self.launches.all.len().saturating_sub(self.launches.queue.len());
        let gated = gated >= MAX_GATED;
        cx.replan |= std::mem::replace(&mut self.launches.gated, gated) != gated;
        if !self.is_launching() {
            self.cancel_launches(cx);
        }
        let is_unseen = |planned: &Planned, cx: &mut Context| planned.created.is_some_and(|at| cx.is_past(at + UNSEEN));
        let unseen = self.launches.all.iter().filter(|(_, planned)| is_unseen(planned, cx));
        for attempt in unseen.map(|(&attempt, _)| attempt).collect::<Vec<_>>() {
            self.end_launch(attempt, cx);
            cx.replan = true;
        }
    }

    /// Takes back the launches that have not been sent.
    pub(super) fn cancel_launches(&mut self, cx: &mut Context) {
        while let Some(attempt) = self.launches.queue.pop_front() {
            self.end_launch(attempt, cx);
            cx.replan = true;
        }
    }

    pub(super) fn abandon_launches(&mut self, cx: &mut Context) {
        while let Some((&attempt, _)) = self.launches.all.first_key_value() {
            self.end_launch(attempt, cx);
        }
    }

    pub(super) fn end_launch(&mut self, attempt: Attempt, cx: &mut Context) {
        if self.launches.all.remove(&attempt).is_some_and(|planned| planned.pin.is_some()) {
            cx.cluster.update(|state| state.revoke(&attempt.pod(&self.id), cx.now));
        }
    }
}
