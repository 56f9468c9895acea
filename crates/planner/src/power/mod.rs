//! Decides which nodes are on. It chooses the nodes that are wanted, and takes each node one step towards that.

mod amount;
mod bids;
mod capacity;
mod keep_on;
mod waiting;

use std::sync::Arc;

use rustc_hash::FxHashSet;
use wattplan_forecast::DailyDemand;
use wattplan_model::{Joules, Node, PowerState, Role, Seconds, Time};

use self::capacity::Wanted;
use crate::plan::Plan;
use crate::policy::Policy;
use crate::power_plan::{PowerDecision, PowerReason, Switch};
use crate::problem::Weights;
use crate::snapshot::Snapshot;

pub(crate) use self::keep_on::forbids_off;

/// An eviction disturbs a service, which is taken to be as bad as this: a server idling at 100 W for four minutes.
const EVICTION_JOULES: Joules = 24_000.0;
const LONGEST_SLEEP: Seconds = 7.0 * 86_400.0;
/// A node that has been unready for longer is no sign of more failures to come.
const FAILURE_ALARM: Seconds = 3600.0;
/// This many nodes may change state at once, or one in `CHANGING_SHARE` if that is more.
const LEAST_CHANGING: usize = 3;
const CHANGING_SHARE: usize = 10;

/// One decision for each node that wattplan switches, given what the plan starts and what it leaves waiting.
pub(crate) fn decide(snapshot: &Snapshot, policy: &Policy, plan: &Plan, daily: &mut DailyDemand) -> Vec<PowerDecision> {
    let controlled =
        Vec::from_iter((0..snapshot.nodes.len()).filter(|&id| snapshot.nodes[id].profile.control.is_some()));
    if controlled.is_empty() {
        return Vec::new();
    }
    let cluster = snapshot.after(plan.placements.iter().map(Into::into));
    let mut kept = keep_on::reasons(snapshot);
    let pods_wait = waiting::claim_nodes(snapshot, &cluster, plan, &mut kept);
    let wanted = capacity::choose(
        snapshot,
        &cluster,
        plan,
        &kept,
        &Weights::new(&snapshot.nodes, policy.objective, snapshot.now),
        daily,
    );
    let is_failing = |node: &Node| {
        node.power.state.is_up()
            && !node.is_down()
            && node.unready_since.is_some_and(|since| snapshot.now - since < FAILURE_ALARM)
    };
    let doubts = [
        (pods_wait, PowerReason::PodsWait),
        (snapshot.nodes.iter().any(|node| is_failing(node)), PowerReason::NodesFail),
    ];
    let doubt = doubts.into_iter().find_map(|(holds, reason)| holds.then_some(reason));
    let decision = |&node: &usize| {
        let (switch, reason) = next_step(&cluster.nodes[node], wanted[node], doubt, snapshot.now);
        PowerDecision { node, switch, reason }
    };
    let mut decisions = Vec::from_iter(controlled.iter().map(decision));
    limit_changes(snapshot, &mut decisions);
    decisions
}

/// The cluster with the plan's new drains begun, if the plan puts work on one of those nodes.
pub(crate) fn with_new_drains(snapshot: &Snapshot, plan: &Plan) -> Option<Snapshot> {
    let drained =
        FxHashSet::from_iter(plan.power.iter().filter(|it| it.switch == Some(Switch::Drain)).map(|it| it.node));
    plan.placements.iter().any(|placement| drained.contains(&placement.node)).then(|| {
        let mut cluster = snapshot.clone();
        for &id in &drained {
            Arc::make_mut(&mut cluster.nodes[id]).set_power_state(PowerState::Draining { since: snapshot.now });
        }
        cluster
    })
}

fn next_step(node: &Node, wanted: Wanted, doubt: Option<PowerReason>, now: Time) -> (Option<Switch>, PowerReason) {
    match (node.power.state, wanted) {
        (PowerState::SetAside, _) => (None, PowerReason::FailedToBoot),
        (PowerState::Stopping | PowerState::Booting, _) => (None, PowerReason::Changing),
        (PowerState::Off { .. }, Wanted::Now(reason)) => (Some(Switch::Wake), reason),
        (PowerState::Off { since }, _) if now - since > LONGEST_SLEEP => (Some(Switch::Wake), PowerReason::Upkeep),
        (PowerState::Off { .. }, _) => (None, PowerReason::NotNeeded),
        (PowerState::On, Wanted::Now(reason) | Wanted::IfUp(reason)) => (None, reason),
        (PowerState::On, Wanted::No) => (Some(Switch::Drain), PowerReason::NotNeeded),
        (PowerState::Draining { .. }, Wanted::Now(reason) | Wanted::IfUp(reason)) => (Some(Switch::Keep), reason),
        (PowerState::Draining { .. }, Wanted::No) if let Some(doubt) = doubt => (None, doubt),
        (PowerState::Draining { .. }, Wanted::No) if node.is_empty() => {
            let after_idle = node.profile.power_off().map_or(0.0, |off| off.after_idle);
            match node.ready && node.empty_since.is_some_and(|since| now - since >= after_idle) {
                true => (Some(Switch::Off), PowerReason::NotNeeded),
                false => (None, PowerReason::LatelyEmptied),
            }
        }
        // Waiting until it has cost as much as evicting would have is never worse than twice the best choice.
        (PowerState::Draining { since }, Wanted::No) => {
            let pods = node.residents.iter().filter(|pod| pod.role != Role::Daemon).count();
            let is_due =
                !node.residents.has_tasks() && (now - since) * node.watts_saved_off() >= pods as f64 * EVICTION_JOULES;
            (None, if is_due { PowerReason::WorthEvicting } else { PowerReason::AwaitsAttrition })
        }
    }
}

/// Nodes that pods wait for go first, then other wakes, and then the shutdowns that save most.
fn limit_changes(snapshot: &Snapshot, decisions: &mut [PowerDecision]) {
    let is_changing =
        |it: &&PowerDecision| matches!(snapshot.nodes[it.node].power.state, PowerState::Stopping | PowerState::Booting);
    let allowed = LEAST_CHANGING
        .max(decisions.len() / CHANGING_SHARE)
        .saturating_sub(decisions.iter().filter(is_changing).count());
    let mut changes =
        Vec::from_iter(decisions.iter_mut().filter(|it| matches!(it.switch, Some(Switch::Wake | Switch::Off))));
    changes.sort_by_key(|it| {
        let saved = if it.switch == Some(Switch::Off) { snapshot.nodes[it.node].watts_saved_off() as i64 } else { 0 };
        (it.switch == Some(Switch::Off), it.reason != PowerReason::PodsWait, -saved)
    });
    changes.into_iter().skip(allowed).for_each(|it| (it.switch, it.reason) = (None, PowerReason::OthersChange));
}
