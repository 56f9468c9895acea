//! Chooses the most efficient nodes that hold the expected demand and the spare room.
//!
//! Nodes with different taints serve different pods, so each such pool is sized on its own.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use wattplan_forecast::DailyDemand;
use wattplan_model::{DAY, Load, Node, NodeId, PodSpec, PowerState, Role, Seconds, TaintEffect, Usage};

use super::amount::Amount;
use super::bids::Bids;
use crate::plan::{Plan, Wait};
use crate::power_plan::PowerReason;
use crate::problem::{PRESENT, Weights};
use crate::snapshot::Snapshot;

/// A node is woken this long before its boot would have to begin.
const WAKE_MARGIN: Seconds = 300.0;
/// A node that would be needed again within this many boots after going off stays on. A boot and a shutdown
/// cost about one boot's time at idle power, and the rest is for wear.
const LEAST_BOOTS_OFF: f64 = 6.0;
/// A node that is up counts as this much cheaper, so that near equals are not swapped.
const BOOT_WEIGHT: f64 = 0.85;
/// A node that is up stays wanted until demand has fallen this far below what would wake it.
const HYSTERESIS: f64 = 1.01;
/// Services seldom use all that they request, and the best nodes at full load are not the best at half.
const NEW_POD_USE: f64 = 0.5;

#[derive(Clone, Copy)]
pub(super) enum Wanted {
    Now(PowerReason),
    /// Not worth waking, and not worth switching off.
    IfUp(PowerReason),
    No,
}

struct Member {
    id: NodeId,
    /// What services could have of it. Daemons and tasks do not move, so they count as less room.
    room: Amount,
}

#[derive(Default)]
struct Pool {
    members: Vec<Member>,
    services: Amount,
    /// The CPU that the services are expected to use once those that are new have been measured.
    settled_load: f64,

    /// Held work that is about to reach its latest start.
    coming: Amount,
    /// The tasks that run, and those of them that will have ended when a node that is woken now is up.
    tasks: Amount,
    ending: Amount,
}

/// What being on costs for each core that it offers, at a load.
pub(super) fn cost_per_core(node: &Node, load: Load) -> f64 {
    let off = node.profile.power_off().map_or(0.0, |off| off.watts);
    (node.profile.curve().watts(load) - off) * 1000.0 / node.allocatable.cpu.max(1) as f64
}

/// By node. `cluster` has the plan's placements made, and `kept` says which nodes must be on.
pub(super) fn choose(
    snapshot: &Snapshot,
    cluster: &Snapshot,
    plan: &Plan,
    kept: &[Option<PowerReason>],
    weights: &Weights,
    daily: &mut DailyDemand,
) -> Vec<Wanted> {
    let (now, nodes) = (snapshot.now, &cluster.nodes);
    let longest = |of: fn(&Node) -> Seconds| {
        nodes.iter().filter(|node| node.profile.control.is_some()).map(|node| of(node)).fold(0.0, f64::max)
    };
    let wake_ahead = longest(Node::boot_time) + WAKE_MARGIN;
    let keep_ahead = wake_ahead + longest(|node| LEAST_BOOTS_OFF * node.boot_time());
    let mut pools = pools(cluster, wake_ahead);
    let mut bids = add_held_work(&mut pools, snapshot, plan, wake_ahead);
    daily.observe(now, pools.iter().map(|pool| pool.services.0[0]).sum());
    let growth = [daily.growth(now, wake_ahead), daily.growth(now, keep_ahead) * HYSTERESIS];
    let spare_nodes =
        nodes.iter().filter_map(|node| node.profile.control).map(|control| control.spare_nodes).max().unwrap_or(0);
    let present = Vec::from_iter((0..weights.count()).map(|signal| weights.over(signal, 0.0, PRESENT)));
    let mut bidding = |node: &Node| match node.profile.is_unknown() {
        true => Amount::default(),
        false => bids.on(node, present[weights.id(node)] * node.least_price()),
    };
    let mut wanted = Vec::from_iter(kept.iter().map(|reason| reason.map_or(Wanted::No, Wanted::Now)));
    for (at, pool) in pools.iter_mut().enumerate() {
        pool.rank(cluster, kept, weights);
        // The first pool is the one that most pods can use.
        let spare = if at == 0 { pool.typical_node(cluster) } else { Amount::default() };
        let fixed = pool.coming.beyond(pool.ending).plus(f64::from(spare_nodes), spare);
        pool.fill(cluster, &mut bidding, growth.map(|growth| fixed.plus(growth, pool.services)), &mut wanted);
    }
    add_minimums(cluster, &pools, &mut wanted);
    wanted
}

fn pools(cluster: &Snapshot, ahead: Seconds) -> Vec<Pool> {
    let mut pools = BTreeMap::<Vec<_>, Pool>::new();
    for (id, node) in cluster.nodes.iter().enumerate() {
        let barring =
            node.taints.iter().filter(|taint| taint.is_lasting() && taint.effect != TaintEffect::PreferNoSchedule);
        let pool = pools.entry(barring.map(|taint| (&taint.key, &taint.value)).collect()).or_default();
        let mut room = Amount::new(&node.allocatable, node.threshold_cpu() - node.outside_load.max(0));
        for pod in node.residents.iter() {
            let amount = Amount::new(&pod.spec.requests, pod.load);
            match pod.role {
                Role::Service if !pod.terminating => {
                    let is_new =
                        pod.running_since.is_none() && pod.load == pod.spec.load() && node.usage != Usage::Unknown;
                    pool.services = pool.services.plus(1.0, amount);
                    pool.settled_load += pod.load as f64 * if is_new { NEW_POD_USE } else { 1.0 };
                }

                Role::Service => {}
                Role::Daemon => room = room.plus(-1.0, amount),
                Role::Task { expected_end } => {
                    (room, pool.tasks) = (room.plus(-1.0, amount), pool.tasks.plus(1.0, amount));
                    let is_ending = (cluster.now..cluster.now + ahead).contains(&expected_end);
                    pool.ending = pool.ending.plus(f64::from(is_ending), amount);
                }
            }
        }
        let is_sound = !node.cordoned && node.avoided_until.is_none() && (node.ready || !node.power.state.is_up());
        if is_sound && !matches!(node.power.state, PowerState::SetAside | PowerState::Stopping) {
            pool.members.push(Member { id, room });
        }
    }
    let is_switched =
        |pool: &Pool| pool.members.iter().any(|member| cluster.nodes[member.id].profile.control.is_some());
    pools.into_values().filter(is_switched).collect()
}

/// Tells each pool of the work that will reach its latest start within `ahead`, and returns the bids of the rest.
fn add_held_work<'a>(pools: &mut [Pool], snapshot: &'a Snapshot, plan: &Plan, ahead: Seconds) -> Bids<'a> {
    let mut bids = Bids::default();
    let admits = |pool: &Pool, pod: &PodSpec| {
        let mut taints = pool.members.iter().take(1).flat_map(|member| &snapshot.nodes[member.id].taints);
        taints.all(|taint| {
            !taint.is_lasting() || taint.effect == TaintEffect::PreferNoSchedule || pod.nodes.tolerates(taint)
        })
    };
    for waiting in &plan.waiting {
        let Wait::Held { until, .. } = waiting.reason else { continue };
        let (spec, load) = (waiting.work[0].spec(snapshot), waiting.work[0].load(snapshot));
        let at_once = waiting.work[0].parallelism(snapshot).min(waiting.work.len());
        if let Some(pool) = pools.iter_mut().find(|pool| admits(pool, spec)) {
            let amount = Amount::default().plus(at_once as f64, Amount::new(&spec.requests, load));
            if until < snapshot.now + ahead {
                pool.coming = pool.coming.plus(1.0, amount);
            } else if let Some(bid) = waiting.bid {
                bids.add(spec, bid, amount);
            }
        }
    }
    bids
}

impl Pool {
    /// Nodes that are on anyway come first, and then the cheapest. Of alike nodes the fullest stays, and the one
    /// that has been switched least is woken.
    fn rank(&mut self, cluster: &Snapshot, kept: &[Option<PowerReason>], weights: &Weights) {
        let (requested, used) = (self.services.0[0] + self.tasks.0[0], self.settled_load + self.tasks.0[3]);
        let load = if requested > 0.0 { (10.0 * used / requested).round().min(10.0) / 10.0 } else { 0.0 };
        let task_share = if used > 0.0 { (10.0 * self.tasks.0[3] / used).round() / 10.0 } else { 0.0 };
        let by_signal = Vec::from_iter((0..weights.count()).map(|signal| weights.over(signal, 0.0, DAY)));
        self.members.sort_by_cached_key(|member| {
            let node = &cluster.nodes[member.id];
            let weight = if matches!(node.power.state, PowerState::Off { .. }) { 1.0 } else { BOOT_WEIGHT };
            // Services are not worth moving for one good hour, so sites are compared over a day.
            let watts = by_signal[weights.id(node)] * cost_per_core(node, load.min(node.threshold));
            // A faster node ends a task sooner, but not a service.
            let cost = (1000.0 * weight * watts / (1.0 + task_share * (node.profile.speed - 1.0))) as i64;
            let is_optional = node.profile.control.is_some() && kept[member.id].is_none();
            let slept_since = if let PowerState::Off { since } = node.power.state { since as i64 } else { 0 };
            let is_draining = matches!(node.power.state, PowerState::Draining { .. });
            (is_optional, cost, is_draining, -node.residents.requested().cpu, node.power.cycles, slept_since)
        });
    }

    /// The median node, by cores.
    fn typical_node(&self, cluster: &Snapshot) -> Amount {
        let mut nodes = Vec::from_iter(self.members.iter().map(|member| &cluster.nodes[member.id]));
        nodes.sort_by_key(|node| node.allocatable.cpu);
        let node = nodes[nodes.len() / 2];

        let daemons = node.residents.iter().filter(|pod| pod.role == Role::Daemon);
        let whole = Amount::new(&node.allocatable, 0);
        daemons.fold(whole, |room, pod| room.plus(-1.0, Amount::new(&pod.spec.requests, 0)))
    }

    /// Takes nodes in order until they cover the need for which nodes are woken, and that for which they are kept.
    fn fill(
        &self,
        cluster: &Snapshot,
        mut bidding: impl FnMut(&Node) -> Amount,
        [to_wake, to_keep]: [Amount; 2],
        wanted: &mut [Wanted],
    ) {
        let (mut chosen, mut up) = (Amount::default(), Amount::default());

        for &Member { id, room } in &self.members {
            let is_up = cluster.nodes[id].power.state.is_up();
            // Held work wakes a node only if it would fill it.
            let is_bid_for = !chosen.plus(1.0, room).covers(to_wake.plus(1.0, bidding(&cluster.nodes[id])));
            wanted[id] = match wanted[id] {
                Wanted::No if is_bid_for || !chosen.covers(to_wake) => Wanted::Now(PowerReason::Needed),
                Wanted::No if !chosen.covers(to_keep) => Wanted::IfUp(PowerReason::Needed),
                Wanted::No if is_up && !up.covers(self.services) => Wanted::IfUp(PowerReason::OthersBoot),
                other => other,
            };
            if !matches!(wanted[id], Wanted::No) {
                (chosen, up) = (chosen.plus(1.0, room), up.plus(f64::from(is_up), room));
            }
        }
    }
}

fn add_minimums(cluster: &Snapshot, pools: &[Pool], wanted: &mut [Wanted]) {
    let mut on = FxHashMap::<_, u32>::default();
    for member in pools.iter().flat_map(|pool| &pool.members) {
        let profile = &cluster.nodes[member.id].profile;
        let count = on.entry(&profile.name).or_default();
        if profile.control.is_some_and(|control| *count < control.min_nodes_on)
            && !matches!(wanted[member.id], Wanted::Now(_))
        {
            wanted[member.id] = Wanted::Now(PowerReason::Minimum);
        }
        *count += 1;
    }
}
