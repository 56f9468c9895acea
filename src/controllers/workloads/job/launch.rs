//! From a plan's decision to start a task, until the watch shows the task's pod.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use wattplan_api::EnergyJob;
use wattplan_api::names::annotation;
use wattplan_cache::convert::{Attempt, JobRef, TaskPod};
use wattplan_cache::{Reservation, convert};
use wattplan_model::{Node, PendingPod, Seconds, Time};

use super::manifest::{Pin, manifest};
use super::{Admitted, Direct, JobState, TaskId};
use crate::controllers::{ApiError, Context, Write, backoff};

/// A job's requests in flight double from one to this, so that a bad template costs one request.
const MAX_WINDOW: usize = 32;
/// A job creates no more pods while this many are on their way through kube-scheduler, whose queue all tenants share.
const MAX_AHEAD: usize = 256;
/// If the watch has not shown a created pod by then, it is created again. Its name makes that harmless.
const UNSEEN: Seconds = 60.0;
/// The most pods of one job that wait for room. They make an autoscaler add nodes, and let a priority preempt.
const MAX_UNPINNED: usize = 50;
/// A job starts no more while this many of its pods are gated, or refused by kube-scheduler. They hold no room, so
/// nothing else would bound them.
const MAX_STALLED: usize = 50;
/// After this many rejections a task goes unpinned, and kube-scheduler says where it fits.
const MAX_STALE_PINS: u32 = 2;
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
    stalled: bool,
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

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn expected_end(&self, (stage, index): TaskId) -> Option<Time> {
        let first = Attempt { stage, index, number: 0 };
        self.all.range(first..=Attempt { number: u32::MAX, ..first }).next().map(|(_, planned)| planned.expected_end)
    }

    pub fn timeouts(&self) -> impl Iterator<Item = Time> {
        self.all.values().filter_map(|planned| Some(planned.created? + UNSEEN)).chain(self.paused_until)
    }

    /// Keeps the first wording of a refusal, since the names and figures in it change with each try.
    pub fn note_refusal(&mut self, refusal: Option<&ApiError>) {
        let gist = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
        if self.refusal.as_deref().map(gist) != refusal.map(|it| gist(&it.message)) {
            self.refusal = refusal.map(ToString::to_string);
        }
    }

    /// A pod has ended, which may have freed the quota that refused the next.
    pub fn hope_for_quota(&mut self, now: Time) {
        self.paused_until = self.paused_until.map(|until| until.min(now + backoff(1)));
    }
}

/// A request to create a pod.
pub struct Launch {
    pub job: JobRef,
    pub attempt: Attempt,
    /// What admission makes of its stage is not yet known, so the pod is wanted back.
    pub is_first: bool,
    /// The pod is to be created on its node.
    pub is_direct: bool,
    object: Arc<EnergyJob>,
    pin: Option<Pin>,
    finalizer: bool,
}

pub struct Created {
    pub attempt: Attempt,
    /// The pod, if it may tell something that the watch will not tell in time.
    pub pod: Result<Option<Box<Pod>>, ApiError>,
    /// Admission would not have the pod name its node, as a policy or an added scheduling gate forbids.
    pub direct_refused: bool,
}

impl Launch {
    pub fn manifest(&self, on_its_node: bool) -> Value {
        let mut manifest = manifest(&self.object, self.attempt, self.pin.as_ref(), self.finalizer);
        manifest["spec"]["nodeName"] = json!(self.pin.as_ref().filter(|_| on_its_node).map(|pin| &pin.node));
        manifest
    }
}

impl JobState {
    pub(super) fn is_launching(&self) -> bool {
        !self.doomed && !self.launches.stalled && self.launches.paused_until.is_none() && !self.report.is_closed()
    }

    /// Reserves a task its planned node, and queues its pod if it has none. Says whether the task could still start.
    pub fn start(&mut self, task: TaskId, node: &Node, reason: String, cx: &mut Context) -> bool {
        if let Some(key) = self.live_pod(task).map(|tracked| &tracked.pod.key) {
            let Some(uid) = cx.cache.reserve_for_unplaced(key, node, reason, cx.now) else { return false };
            let at = Timestamp::from_millisecond((cx.now * 1e3) as i64).unwrap_or_default();
            cx.write_pod(key, &uid, Write::Annotate(json!({annotation::PLANNED_AT: at})));
            return true;
        }
        let Some(attempt) = self.next_attempt(task) else { return false };
        let (set, key) = (&self.model.pod_sets[task.0 as usize], attempt.pod(&self.id));
        let pod = PendingPod {
            load: set.load,
            task: Some(set.estimate.clone()),
            ..PendingPod::new(key.name.clone(), set.spec.clone(), cx.now)
        };
        cx.cache.reserve(&key, Reservation::new(&pod, None, node, reason.clone(), cx.now), cx.now);
        let may_pin =
            !set.spec.unmodelled && self.retries.get(&task).is_none_or(|retry| retry.rejections < MAX_STALE_PINS);
        self.queue(
            attempt,
            may_pin.then(|| Pin { node: node.name.clone(), reason }),
            cx.now + set.estimate.expected_on(node),
        );
        true
    }

    /// Gives pods to at most `allowance` of these tasks, which fit nowhere now. Returns how many got one.
    pub fn ask_for_room(&mut self, tasks: impl Iterator<Item = TaskId>, allowance: usize, cx: &mut Context) -> usize {
        let room = self
            .model
            .parallelism
            .map_or(usize::MAX, |most| (most as usize).saturating_sub(self.pods.len() + self.launches.len()));
        let wanted = MAX_UNPINNED.saturating_sub(self.unpinned()).min(room).min(allowance);
        let attempts: Vec<_> = tasks.filter_map(|task| self.next_attempt(task)).take(wanted).collect();
        if !attempts.is_empty() && cx.now < self.launches.next_top_up {
            cx.replan_by(self.launches.next_top_up);
            return 0;
        }
        for &attempt in &attempts {
            self.queue(attempt, None, cx.now + self.model.pod_sets[attempt.stage as usize].estimate.expected());
            self.launches.next_top_up = cx.now + TOP_UP;
        }
        attempts.len()
    }

    /// How many of its pods wait for room, or soon will.
    pub fn unpinned(&self) -> usize {
        let waiting =
            self.pods.values().filter(|tracked| tracked.pod.node.is_none() && tracked.pod.pinned_to.is_none());
        waiting.count() + self.launches.all.values().filter(|planned| planned.pin.is_none()).count()
    }

    fn queue(&mut self, attempt: Attempt, pin: Option<Pin>, expected_end: Time) {
        self.launches.all.insert(attempt, Planned { pin, expected_end, created: None });
        self.launches.queue.push_back(attempt);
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
        let (job, object, finalizer) = (self.id.clone(), self.object.clone(), cx.settings.finalizer);
        Some(Launch { job, attempt, is_first, is_direct, object, pin, finalizer })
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
                    launches.note_refusal(Some(&refusal));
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
            Some(TaskPod { pinned_to: pin, .. }) if let Ok(pod) = convert::pod(&pod, cx.cache.catalog()) => {
                self.learn_admission(attempt.stage, Admitted { spec: pod.spec, pin, holdable: true }, cx);
            }
            _ => {}
        }
    }

    pub(super) fn reconcile_launches(&mut self, cx: &mut Context) {
        let launches = &mut self.launches;
        cx.replan_if(launches.paused_until.take_if(|until| *until <= cx.now).is_some());
        let unbound = || self.pods.values().map(|tracked| &tracked.pod).filter(|pod| pod.node.is_none());
        let ahead = unbound().filter(|pod| !pod.gated && !pod.turned_away).count();
        launches.ahead = ahead + launches.all.len().saturating_sub(launches.queue.len());
        launches.gated = unbound().filter(|pod| pod.gated).count() >= MAX_STALLED;
        let stalled = launches.gated || unbound().filter(|pod| cx.cache.has_lapsed(&pod.key)).count() >= MAX_STALLED;
        cx.replan_if(std::mem::replace(&mut launches.stalled, stalled) != stalled);
        if !self.is_launching() {
            self.cancel_launches(cx);
        }
        let unseen =
            self.launches.all.iter().filter(|(_, planned)| planned.created.is_some_and(|at| at + UNSEEN <= cx.now));
        for attempt in unseen.map(|(&attempt, _)| attempt).collect::<Vec<_>>() {
            self.end_launch(attempt, cx);
            cx.replan_if(true);
        }
    }

    /// Takes back the launches that have not been sent.
    pub(super) fn cancel_launches(&mut self, cx: &mut Context) {
        while let Some(attempt) = self.launches.queue.pop_front() {
            self.end_launch(attempt, cx);
            cx.replan_if(true);
        }
    }

    pub(super) fn abandon_launches(&mut self, cx: &mut Context) {
        while let Some((&attempt, _)) = self.launches.all.first_key_value() {
            self.end_launch(attempt, cx);
        }
    }

    pub(super) fn end_launch(&mut self, attempt: Attempt, cx: &mut Context) {
        if self.launches.all.remove(&attempt).is_some() {
            let key = attempt.pod(&self.id);
            // The extender may already have given the pod room of its own.
            if cx.cache.reservation(&key).is_some_and(|reservation| reservation.uid.is_none()) {
                cx.cache.release(&key, cx.now);
            }
        }
    }
}
