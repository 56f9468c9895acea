//! Placement one pod at a time, for the rules that wattplan is compared with.

mod tournament;

use rustc_hash::FxHashMap;
use wattplan_model::{Millicores, Node, NodeId, Resources};

use crate::greedy::GreedyPlacer;
use crate::placement::PlacementState;
use crate::plan::{Placement, Plan, Start};
use crate::policy::Objective;
use crate::problem::{HostId, ItemId, Problem};
use crate::snapshot::{Snapshot, Work};
use tournament::{Tournament, lesser};

/// With more candidates than this, pods of one size share their scores, and only the nodes that change are scored again.
const MANY_NODES: usize = 100;
/// That is done for no more sizes than this, the commonest, since each keeps a score for every node.
const MOST_TOURNAMENTS: usize = 512;

/// A node on which a pod fits, as it stands just before that pod is placed.
pub struct Candidate<'a> {
    pub id: NodeId,
    pub node: &'a Node,
    /// Requested CPU, memory and pods, this plan's earlier placements included.
    pub requested: &'a Resources,
    /// Predicted CPU use, likewise.
    pub cpu_use: Millicores,
    /// Off, and not woken by an earlier placement.
    pub off: bool,
}

/// Places work as a per-pod scheduler does: by priority and then in order of arrival, at once, under the same hard
/// rules as `cycle`, each on the candidate with the lowest score for its requests. Of equals, the first node
/// wins. Only the plan's placements are filled in.
pub fn one_at_a_time<S: PartialOrd + Copy>(
    snapshot: &Snapshot,
    all_at_once: bool,
    score: impl Fn(&Candidate, &Resources) -> S,
) -> Plan {
    // The objective is never asked for, and this one is the cheapest to keep.
    let problem = Problem::new(snapshot, Objective::OptimalPoint, all_at_once);
    let mut placer = GreedyPlacer::new(PlacementState::new(&problem));
    let items = in_order_of_arrival(snapshot, &mut placer);
    let size = |item: ItemId| (problem.items[item].host_set, &problem.group_of(item).spec.requests);
    let mut counts = FxHashMap::<_, usize>::default();
    for &(_, item) in items.iter().filter(|&&(_, item)| problem.candidates(item).len() > MANY_NODES) {
        *counts.entry(size(item)).or_default() += 1;
    }
    counts.retain(|_, count| *count > 2 + items.len() / MOST_TOURNAMENTS);
    // By size, its scores and how many placements they have seen.
    let mut tournaments: FxHashMap<_, (Tournament<_>, usize)> = FxHashMap::default();
    let mut failed = None;
    for (range, item) in items {
        if failed == Some((range, placer.order.len())) || !placer.may_start(item) {
            continue;
        }
        let (state, hosts) = (&placer.state, problem.candidates(item));
        let entry = |&id: &HostId| rate(state, item, id, &score).map(|score| (score, problem.host(id).id, id));
        let is_admitted = |id: HostId| state.admit(item, id, true).is_ok();
        let shared = counts.contains_key(&size(item)).then(|| {
            let fresh = || (Tournament::new(hosts.iter().map(entry)), placer.order.len());
            let (tournament, seen) = tournaments.entry(size(item)).or_insert_with(fresh);
            for &placed in &placer.order[std::mem::replace(seen, placer.order.len())..] {
                let changed = state.host_of(placed);
                let at = if hosts.len() == problem.hosts.len() {
                    Ok(changed as usize)
                } else {
                    hosts.binary_search(&changed)
                };
                at.into_iter().for_each(|at| tournament.set(at, entry(&changed)));
            }
            tournament.least(|&(.., id)| is_admitted(id))
        });
        let best =
            shared.unwrap_or_else(|| hosts.iter().map(|id| entry(id).filter(|_| is_admitted(*id))).fold(None, lesser));
        match best {
            Some((.., host)) => placer.start(item, host),
            None => failed = Some((range, placer.order.len())),
        }
    }
    let placement = |&item: &ItemId| Placement {
        work: problem.items[item].work,
        node: problem.host(placer.state.host_of(item)).id,
        reason: Start::AtOnce,
    };
    Plan { placements: placer.order.iter().map(placement).collect(), ..Plan::default() }
}

/// The items that might fit, each with its run.
fn in_order_of_arrival(snapshot: &Snapshot, placer: &mut GreedyPlacer) -> Vec<(usize, ItemId)> {
    let problem = placer.state.problem;
    let ranges = problem.ranges.iter().enumerate().filter(|(_, items)| !placer.is_full_for(items.start));
    let mut items: Vec<_> = ranges.flat_map(|(range, items)| items.clone().map(move |item| (range, item))).collect();
    let key = |item: ItemId| {
        let (group, work) = (problem.group_of(item), problem.items[item].work);
        let arrival = if let Work::Pod { pod } = work { snapshot.pods[pod].created } else { group.created };
        (-i64::from(group.spec.priority), arrival, work)
    };
    items.sort_by(|a, b| key(a.1).partial_cmp(&key(b.1)).unwrap_or(std::cmp::Ordering::Equal));
    items
}

/// The item's score on a host that has room for it.
fn rate<S>(state: &PlacementState, item: ItemId, id: HostId, score: impl Fn(&Candidate, &Resources) -> S) -> Option<S> {
    let (group, host) = (state.problem.group_of(item), state.problem.host(id));
    state.has_room(group, id).then(|| {
        let (room, [cpu, memory, pods]) = (&host.node.allocatable, state.free(id));
        let requested =
            &Resources { cpu: room.cpu - cpu, memory: room.memory - memory, pods: room.pods - pods, other: Vec::new() };
        let off = !state.is_occupied(id) && host.node.is_off(state.problem.now);
        score(
            &Candidate { id: host.id, node: host.node, requested, cpu_use: state.load(id), off },
            &group.spec.requests,
        )
    })
}
