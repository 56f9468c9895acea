//! Carries out a plan's moves: revalidate, reserve, evict, steer and confirm.

mod refusals;
mod under_way;

use std::collections::BTreeMap;
use std::sync::Arc;

use wattplan_cache::Key;
use wattplan_model::{Mobility, Name, Node, PendingPod, PodSpec, Usage};
use wattplan_planner::{Move, Plan, Rebalance, Snapshot, check};

use self::refusals::Refusals;
pub use self::under_way::MoveRecord;
use self::under_way::UnderWay;
use super::workloads::Workloads;
use super::{Action, ApiError, Context, Settings};
use crate::telemetry::Metrics;

pub struct Disruption {
    /// Samples have come, or a move has ended, since moves were last planned.
    is_due: bool,
    /// By owner.
    under_way: BTreeMap<Name, UnderWay>,
    refusals: Refusals,
}

impl Settings {
    /// Whether a plan could move pods off the node.
    pub(super) fn may_move_from(&self, node: &Node) -> bool {
        match node.usage {
            Usage::Overloaded => self.policy.rebalance != Rebalance::Off,
            Usage::Measured if node.profile.control.is_some() => {
                self.policy.rebalance != Rebalance::Off && node.deletion_cost().is_some() && !node.is_empty()
            }
            Usage::Measured => self.policy.rebalance == Rebalance::Consolidate && node.profile.power_off().is_some(),
            Usage::Unknown => false,
        }
    }
}

fn has_sources(cx: &Context) -> bool {
    cx.cache.nodes.all().iter().any(|node| cx.settings.may_move_from(node))
}

impl Disruption {
    pub fn new(metrics: &Metrics) -> Self {
        Self { is_due: false, under_way: BTreeMap::new(), refusals: Refusals::new(metrics) }
    }

    pub fn note_samples(&mut self, cx: &mut Context) {
        self.is_due = true;
        cx.replan_if(has_sources(cx));
    }

    /// Whether the cycle that begins now should plan moves.
    pub fn take_turn(&mut self, cx: &Context) -> bool {
        std::mem::take(&mut self.is_due) && has_sources(cx)
    }

    pub fn report_refusals(&mut self, snapshot: &Snapshot, plan: &Plan, cx: &mut Context) {
        self.refusals.report(snapshot, &plan.refused, cx);
    }

    /// Begins the moves of a plan that still hold.
    pub fn begin(&mut self, snapshot: &Snapshot, plan: &Plan, workloads: &Workloads, cx: &mut Context) {
        for planned in &plan.moves {
            let Some(moving) = Self::reserve(planned, snapshot, workloads, cx) else {
                cx.metrics.deviations.with_label_values(&["outdated"]).inc();
                continue;
            };
            let MoveRecord { owner, pod, uid, .. } = moving.record.clone();
            self.under_way.insert(owner.clone(), moving);
            self.record(cx);
            cx.actions.push(Action::Evict { owner, pod, uid });
        }
    }

    /// Checks a move against the cluster as it is now, and if it holds, reserves its room.
    fn reserve(planned: &Move, then: &Snapshot, workloads: &Workloads, cx: &mut Context) -> Option<UnderWay> {
        let ([from, to], pod) = ([planned.from, planned.to].map(|id| &then.nodes[id]), Key::of_resident(&planned.pod));
        let victim = cx
            .cache
            .bound(&pod)
            .filter(|it| it.running_since == planned.pod.running_since && it.ready && !it.terminating)?;
        let (owner, uid, reason) = (planned.pod.owner()?, victim.uid.clone(), planned.reason);
        let mut now = Snapshot { moves: cx.history.moves.clone(), ..cx.cache.snapshot_of_nodes(cx.now) };
        cx.cache.prepare_for_moves(&mut now, |node| node.name == from.name);
        let current =
            Move { from: cx.cache.nodes.id(&from.name)?, to: cx.cache.nodes.id(&to.name)?, ..planned.clone() };
        let plan = Plan { moves: vec![current.clone()], ..Plan::default() };
        if now.nodes[current.from].usage != from.usage || check(&now, &cx.settings.policy, &plan).is_err() {
            return None;
        }
        let record =
            MoveRecord { owner, pod, uid, from: from.name.clone(), to: to.name.clone(), reason, began: cx.now };
        let task = if let Mobility::Task(task) = &planned.pod.mobility { Some(task.estimate.clone()) } else { None };
        let replacement = PendingPod { load: planned.load, task, ..PendingPod::new("", planned.spec.clone(), cx.now) };
        cx.cache.begin_move(&record.owner, replacement, &now.nodes[current.to], record.placement_reason(), cx.now);
        Arc::make_mut(&mut cx.history.moves).begin(&current, &now.nodes, cx.now, &cx.settings.policy.moves);
        Some(UnderWay::new(record, workloads))
    }

    /// Follows the moves that an earlier operator began.
    pub fn resume(&mut self, records: Vec<MoveRecord>, workloads: &Workloads, cx: &mut Context) {
        let has_records = !records.is_empty();
        for record in records {
            let is_recent =
                cx.now - record.began < cx.settings.move_timeout && !self.under_way.contains_key(&record.owner);
            let Some(node) = cx.cache.nodes.get(&record.to).filter(|_| is_recent).cloned() else { continue };
            let victim = cx.cache.bound(&record.pod).filter(|pod| pod.uid == record.uid);
            let was_evicted = victim.is_none_or(|pod| pod.terminating);
            let unknown = || Arc::new(PodSpec { namespace: record.pod.namespace.clone(), ..PodSpec::default() });
            let replacement = PendingPod::new("", victim.map_or_else(unknown, |pod| pod.spec.clone()), cx.now);
            cx.cache.begin_move(&record.owner, replacement, &node, record.placement_reason(), cx.now);
            cx.cache.find_replacement(&record.owner, &record.uid, record.began, cx.now);
            let MoveRecord { owner, pod, from, to, .. } = record.clone();
            Arc::make_mut(&mut cx.history.moves).resume(owner.clone(), pod.name, from, to);
            self.under_way.insert(owner, UnderWay::new(record, workloads).resumed(was_evicted, cx.now));
        }
        if has_records {
            self.record(cx);
        }
    }

    pub fn take_answer(&mut self, owner: &str, uid: &Name, result: Result<(), ApiError>, cx: &mut Context) {
        if let Some(moving) = self.under_way.get_mut(owner).filter(|moving| moving.record.uid == *uid) {
            moving.take_answer(result, cx);
        }
    }

    /// Follows the moves that are under way.
    pub fn reconcile(&mut self, workloads: &mut Workloads, cx: &mut Context) {
        let before = self.under_way.len();
        self.under_way.retain(|_, moving| moving.reconcile(workloads, cx));
        if self.under_way.len() < before {
            self.is_due = true;
            cx.replan_if(true);
            self.record(cx);
        }
        cx.metrics.moves_in_flight.with_label_values(Metrics::PLAIN).set(self.under_way.len() as i64);
    }

    fn record(&self, cx: &mut Context) {
        cx.actions.push(Action::RecordMoves(self.under_way.values().map(|moving| moving.record.clone()).collect()));
    }
}
