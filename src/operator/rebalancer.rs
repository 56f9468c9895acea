//! Carries out a plan's moves: revalidate, reserve, evict, steer and confirm.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::runtime::events::{Event, EventType};
use tokio::task::JoinSet;
use wattplan_planner::model::{Mobility, Name, Node, Seconds, Snapshot, Time, Usage};
use wattplan_planner::{Move, MoveReason, Outcome, Plan, Rebalance, check};

use super::jobs::Jobs;
use super::refusals::{Refusals, node_reference, pod_reference};
use super::{Context, Settings};
use crate::cluster::{Attempt, JobRef, Key, State, Writer, code, explain};
use crate::telemetry::Metrics;

/// An eviction that got no clear answer may have been made. The watch would show that within this long.
const DOUBT: Seconds = 15.0;
/// A pod that takes longer than this to stop no longer holds up its move.
const LONGEST_STOP: Seconds = 3600.0;

pub struct Rebalancer {
    writer: Writer,
    /// Samples have come, or a move has ended, since moves were last planned.
    pub due: bool,
    /// By owner.
    under_way: BTreeMap<Name, UnderWay>,
    evictions: JoinSet<(Name, Name, kube::Result<()>)>,
    refusals: Refusals,
    /// In shadow mode, the moves that were last reported.
    shadowed: Vec<String>,
}

struct UnderWay {
    pod: Key,
    uid: Name,
    from: Name,
    to: Name,
    reason: MoveReason,
    /// For a task: its job, its next attempt, and whether that has been started.
    task: Option<(JobRef, Attempt, bool)>,
    began: Time,
    /// When the evicted pod was last seen.
    lingered: Time,
    eviction: Eviction,
    /// The replacement has been seen on its node.
    landed: bool,
}

enum Eviction {
    Asked,
    /// The request failed, then and for this cause, in a way that may have evicted the pod all the same.
    InDoubt(Time, String),
    Made,
}

impl Settings {
    /// Whether a plan could move pods off the node.
    pub(super) fn may_move_from(&self, node: &Node) -> bool {
        match node.usage {
            Usage::Overloaded => self.policy.rebalance != Rebalance::Off,
            Usage::Measured => self.policy.rebalance == Rebalance::Consolidate && node.profile.power_off().is_some(),
            Usage::Unknown => false,
        }
    }
}

impl Rebalancer {
    pub fn new(writer: Writer, metrics: &Metrics) -> Self {
        let (under_way, evictions, shadowed) = Default::default();
        Self { writer, due: false, under_way, evictions, refusals: Refusals::new(metrics), shadowed }
    }

    /// If moves are due to be planned and some node may need them, gives the cluster to plan them on.
    pub fn snapshot(&mut self, state: &State, cx: &Context) -> Option<Snapshot> {
        let is_source = |node: &Node| cx.settings.may_move_from(node);
        let wanted = std::mem::take(&mut self.due) && state.nodes.all().iter().any(|node| is_source(node));
        wanted
            .then(|| Snapshot { moves: cx.history.lock().moves.clone(), ..state.snapshot_for_moves(cx.now, is_source) })
    }

    /// Begins the moves of a plan that still hold, and reports its refusals.
    pub fn begin(&mut self, snapshot: &Snapshot, plan: &Plan, jobs: &Jobs, cx: &mut Context) {
        self.refusals.report(snapshot, &plan.refused, cx);
        if cx.settings.shadow {
            let describe = |planned: &Move| {
                let [from, to] = [planned.from, planned.to].map(|node| &snapshot.nodes[node].name);
                format!("would move {} from {from} to {to}: {}", Key::of_resident(&planned.pod), planned.reason)
            };
            let told = std::mem::replace(&mut self.shadowed, plan.moves.iter().map(describe).collect());
            self.shadowed.iter().filter(|line| !told.contains(line)).for_each(|line| tracing::info!("{line}"));
            return;
        }
        for planned in &plan.moves {
            if self.start(planned, snapshot, jobs, cx).is_none() {
                cx.metrics.deviations.with_label_values(&["outdated"]).inc();
            }
        }
    }

    /// Checks a move against the cluster as it is now, and if it holds, reserves its room and asks for the eviction.
    fn start(&mut self, planned: &Move, then: &Snapshot, jobs: &Jobs, cx: &mut Context) -> Option<()> {
        let ([from, to], pod) = ([planned.from, planned.to].map(|id| &then.nodes[id]), Key::of_resident(&planned.pod));
        let (owner, cluster) = (planned.pod.owner()?, cx.cluster.clone());
        // The lock is held until the room is reserved, so that the extender cannot give it away in between.
        let mut state = cluster.state();
        let is_same = |(_, known): &(_, &wattplan_cache::convert::Pod)| {
            known.running_since == planned.pod.running_since && known.ready && !known.terminating
        };
        let uid = state.bound(&pod).filter(is_same)?.0.clone();
        let current = Move { from: state.nodes.id(&from.name)?, to: state.nodes.id(&to.name)?, ..planned.clone() };
        let now = state.snapshot_for_moves(cx.now, |node| node.name == from.name);
        let now = Snapshot { moves: cx.history.lock().moves.clone(), ..now };
        let plan = Plan { moves: vec![current], ..Plan::default() };
        if now.nodes[plan.moves[0].from].usage != from.usage || check(&now, &cx.settings.policy, &plan).is_err() {
            return None;
        }
        let task = match planned.pod.mobility {
            Mobility::Task(_) => {
                let attempt = Attempt::from_pod_name(&pod.name)?;
                let job = jobs.runs.values().map(|run| &run.id).find(|job| attempt.pod(job) == pod)?;
                Some((job.clone(), Attempt { number: attempt.number.checked_add(1)?, ..attempt }, false))
            }
            _ => None,
        };

        let (from, to, reason) = (from.name.clone(), to.name.clone(), planned.reason);
        state.reserve(&owner, planned, &now.nodes[plan.moves[0].to], placement_reason(&pod, &from), cx.now);
        drop(state);
        Arc::make_mut(&mut cx.history.lock().moves).begin(&plan.moves[0], &now, &cx.settings.policy.moves);
        let request = (self.writer.clone(), owner.clone(), pod.clone(), uid.clone());
        self.evictions.spawn(async move {
            let (writer, owner, pod, uid) = request;
            let answer = writer.evict(&pod, &uid).await;
            (owner, uid, answer)
        });
        let (began, lingered) = (cx.now, cx.now);
        self.under_way.insert(
            owner,
            UnderWay { pod, uid, from, to, reason, task, began, lingered, eviction: Eviction::Asked, landed: false },
        );
        Some(())
    }

    /// Follows the moves that are under way. Returns the jobs that now have a pod to create.
    pub fn tend(&mut self, jobs: &mut Jobs, cx: &mut Context) -> Vec<Key> {
        let (mut ended, mut launching) = (Vec::new(), Vec::new());
        while let Some(reply) = self.evictions.try_join_next() {
            let (owner, uid, answer) = reply.expect("a request does not panic");
            let Some(moving) = self.under_way.get_mut(&owner).filter(|moving| moving.uid == uid) else { continue };
            match answer {
                Ok(()) => moving.evicted(cx),
                Err(error) if code(&error).is_some_and(|code| code < 500) => {
                    ended.push((owner, (Outcome::Refused, explain(&error))))
                }
                Err(error) => moving.eviction = Eviction::InDoubt(cx.now, explain(&error)),
            }
        }
        for (owner, moving) in &mut self.under_way {
            launching.extend(moving.restart_task(owner, jobs, cx));
            ended.extend(moving.verdict(owner, jobs, cx).map(|verdict| (owner.clone(), verdict)));
        }
        for (owner, (outcome, detail)) in ended {
            if let Some(moving) = self.under_way.remove(&owner) {
                moving.end(&owner, outcome, &detail, cx);
                (self.due, cx.replan) = (true, true);
            }
        }
        cx.metrics.moves_in_flight.with_label_values(Metrics::PLAIN).set(self.under_way.len() as i64);
        launching
    }
}

fn placement_reason(evicted: &Key, from: &Name) -> String {
    format!("it replaces {}, which wattplan moved here from {from}", evicted.name)
}

impl UnderWay {
    fn evicted(&mut self, cx: &mut Context) {
        self.eviction = Eviction::Made;
        let Self { pod, uid, from, to, reason, .. } = self;
        cx.metrics.evictions.with_label_values(&[reason.name()]).inc();
        let note = format!("from {from} to {to}, because {reason}");
        cx.chores.event(&pod_reference(pod, uid), EventType::Normal, "Moving", &note);
    }

    /// Starts a task's next attempt in the reserved room, as soon as its job allows and before any plan sees it.
    fn restart_task(&mut self, owner: &str, jobs: &mut Jobs, cx: &Context) -> Option<Key> {
        let (job, attempt, started) = self.task.as_mut().filter(|(.., started)| !started)?;
        let (run, mut state) = (jobs.run(job).filter(|run| run.needs(*attempt))?, cx.cluster.state());
        let node = state.nodes.all()[state.nodes.id(&self.to)?].clone();
        *started = run.start(
            (attempt.stage, attempt.index),
            &node,
            placement_reason(&self.pod, &self.from),
            &mut state,
            cx.now,
        );
        started.then(|| {
            state.stop_steering(owner, cx.now);
            job.key.clone()
        })
    }

    /// How the move has ended, if it has, and a detail for its Event.
    fn verdict(&mut self, owner: &str, jobs: &mut Jobs, cx: &mut Context) -> Option<(Outcome, String)> {
        let cluster = cx.cluster.clone();
        let state = cluster.state();
        let victim = state.bound(&self.pod).filter(|(uid, _)| **uid == self.uid);
        if victim.is_some() {
            self.lingered = cx.now.min(self.began + LONGEST_STOP);
        }
        match &self.eviction {
            Eviction::Asked => return None,
            Eviction::InDoubt(since, cause) if victim.is_some_and(|(_, pod)| !pod.terminating) => {
                return (cx.now - since > DOUBT).then(|| (Outcome::Refused, cause.clone()));
            }
            Eviction::InDoubt(..) => self.evicted(cx),
            Eviction::Made => {}
        }

        let steering = state.steering(owner);
        let heir = match &self.task {
            Some((job, attempt, _)) => state.bound(&attempt.pod(job)),
            None => steering
                .and_then(|it| it.heir.as_ref())
                .and_then(|(pod, uid)| state.bound(pod).filter(|it| it.0 == uid)),
        };
        if let Some((node, pod)) = heir.and_then(|(_, pod)| Some((pod.node.as_ref()?, pod))) {
            // Where kube-scheduler never looked at the destination, any node that has room for it is as good.
            let has_room = state
                .nodes
                .id(node)
                .map(|id| &state.nodes.all()[id])
                .is_some_and(|it| it.cpu_use() <= it.threshold_cpu());
            let is_as_good = steering.is_some_and(|it| it.unsampled) && *node != self.from && has_room;
            if *node != self.to && !is_as_good {
                return Some((Outcome::Strayed, format!("its replacement went to {node}")));
            }
            self.landed = true;
            if pod.ready {
                return Some((Outcome::Arrived, format!("its replacement {} is Ready on {node}", pod.name)));
            }
        } else if self
            .task
            .as_ref()
            .is_some_and(|(job, attempt, _)| jobs.run(job).is_none_or(|run| !run.needs(*attempt)))
        {
            let outcome = if self.landed { Outcome::Arrived } else { Outcome::Refused };
            return Some((outcome, "its task has ended, or its job has stopped".into()));
        }
        (cx.now - self.lingered > cx.settings.move_timeout)
            .then(|| (Outcome::Failed, "no replacement became Ready".into()))
    }

    fn end(self, owner: &str, outcome: Outcome, detail: &str, cx: &mut Context) {
        cx.cluster.update(|state| state.stop_steering(owner, cx.now));
        Arc::make_mut(&mut cx.history.lock().moves).end(owner, outcome, cx.now, &cx.settings.policy.moves);
        cx.metrics.moves.with_label_values(&[outcome.name()]).inc();
        let (type_, reason) = match outcome {
            Outcome::Arrived => (EventType::Normal, "Moved"),
            Outcome::Refused => (EventType::Normal, "MoveRefused"),
            Outcome::Strayed => (EventType::Warning, "MoveStrayed"),
            Outcome::Failed => (EventType::Warning, "MoveFailed"),
        };
        let note = Some(format!("pod {}, bound for {}: {detail}", self.pod, self.to));
        // Events that differ only in their notes are folded into one.
        let secondary = Some(pod_reference(&self.pod, &self.uid));
        cx.chores.publish(
            &node_reference(&self.from),
            Event { type_, reason: reason.into(), note, action: "Move".into(), secondary },
        );
    }
}
