//! The placement state, set up so that running pods can be moved about on it.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use wattplan_model::{Joules, Load, Millicores, Mobility, NodeId, PendingPod, Refusal, Resident, Usage};

use super::lifted::Lifted;
use super::rules::{EvictionRules, MOVE_TIME};
use crate::constraints::{Dependents, Penalty};
use crate::placement::{Cost, PlacementState};
use crate::plan::Refused;
use crate::problem::{HostId, ItemId, Problem};
use crate::snapshot::{Move, MoveReason, Snapshot, Work};

/// A node that a move fills to the brim is the next to be overloaded. So relief goes where it leaves this much room
/// under the threshold if it can, and consolidation goes nowhere else.
const HEADROOM: Load = 0.1;
/// Hosts are tried in order of efficiency, so little is lost by looking no further than this many flawless ones.
const ENOUGH_OPTIONS: usize = 100;

/// One pod's possible move.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub item: ItemId,
    pub to: HostId,
    /// What it adds, its lost work included and the overload that it relieves left out.
    pub cost: Cost,
}

pub(super) struct MoveSimulation<'a> {
    pub snapshot: &'a Snapshot,
    pub moves: Vec<Move>,
    pub refused: Vec<Refused>,
    lifted: &'a Lifted<'a>,
    state: PlacementState<'a>,
    rules: EvictionRules<'a>,
    /// By node.
    hosts: Vec<HostId>,
    /// The nodes that are being emptied.
    draining: FxHashSet<NodeId>,
    dependents: Dependents,
    /// The cluster with every pod where the steps so far have put it.
    moved: Snapshot,
}

impl<'a> MoveSimulation<'a> {
    /// With every pod where it runs now.
    pub fn new(
        snapshot: &'a Snapshot,
        lifted: &'a Lifted<'a>,
        problem: &'a Problem<'a>,
        rules: EvictionRules<'a>,
    ) -> Self {
        let mut hosts = vec![0; problem.hosts.len()];
        problem.hosts.iter().zip(0..).for_each(|(host, id)| hosts[host.id] = id);
        let is_draining = |&node: &NodeId| snapshot.moves.is_draining(&snapshot.nodes[node], snapshot.now);
        let draining = (0..hosts.len()).filter(is_draining).collect();
        let (moves, refused) = Default::default();
        let (dependents, moved) =
            (Dependents::new(&lifted.whole), Snapshot { moves: snapshot.moves.clone(), ..lifted.whole.clone() });
        let mut simulation = Self {
            snapshot,
            moves,
            refused,
            lifted,
            state: PlacementState::new(problem),
            rules,
            hosts,
            draining,
            dependents,
            moved,
        };
        (0..problem.items.len()).for_each(|item| simulation.state.place(item, simulation.home(item)));
        simulation
    }

    fn index(&self, item: ItemId) -> usize {
        let Work::Pod { pod } = self.state.problem.items[item].work else { unreachable!("the batch has no jobs") };
        pod
    }

    fn origin(&self, item: ItemId) -> (NodeId, &'a Resident) {
        self.lifted.origins[self.index(item)]
    }

    fn home(&self, item: ItemId) -> HostId {
        self.hosts[self.origin(item).0]
    }

    pub fn load(&self, item: ItemId) -> Millicores {
        self.state.problem.group_of(item).load
    }

    pub fn priority(&self, item: ItemId) -> i32 {
        self.origin(item).1.spec.priority
    }

    /// The node's movable pods: the lowest priority first, and then the heaviest.
    pub fn items_on(&self, node: NodeId) -> Vec<ItemId> {
        let mut items = self.state.members(self.hosts[node]).to_vec();
        items.retain(|&item| self.origin(item).0 == node);
        items.sort_by_key(|&item| (self.priority(item), -self.load(item), &self.origin(item).1.name));
        items
    }

    /// The best move of a pod that is where it runs now.
    pub fn best_step(&mut self, item: ItemId, reason: MoveReason) -> Result<Step, Refusal> {
        let (problem, before) = (self.state.problem, self.state.cost());
        let from = self.state.lift(item);
        let after = self.state.cost();
        let penalty = Penalty { overload: 0, ..after.penalty - before.penalty };
        let leaving = Cost { penalty, objective: after.objective - before.objective + self.lost_work(item) };
        let owner = self.origin(item).1.owner().unwrap_or_default();
        let left = self.snapshot.moves.left(&owner, self.snapshot.now);

        let needs = self.dependents.of(&self.moved, self.origin(item).1, problem.host(from).node);
        let mut refusal = Refusal::NoDestination;
        let options = problem.candidates(item).iter().filter(|&&to| to != from).filter_map(|&to| {
            let host = problem.host(to);
            let room = host.threshold - self.state.load(to) - self.load(item);
            let is_tight = (room as f64) * host.share < HEADROOM;
            let wakes =
                host.node.goes_off_when_empty() && (host.node.profile.control.is_some() || !self.state.is_occupied(to));
            let undoes_a_drain = wakes || self.draining.contains(&host.id);
            let is_barred = room < 0
                || host.node.usage == Usage::Overloaded
                || host.node.is_avoided(&problem.group_of(item).spec.nodes, problem.now)
                || left.contains(&&host.node.name)
                || reason == MoveReason::Consolidation && (is_tight || undoes_a_drain);
            let price = if is_barred { None } else { self.state.price(item, to, true) };
            let price = price.filter(|price| price.penalty.late == 0)?;
            if !needs.allow(host.node) {
                refusal = Refusal::Needed;
                return None;
            }
            let doubts = [is_tight, host.node.usage == Usage::Unknown, !self.rules.has_turn(&host.node.name)];
            // Of equals, the fullest is the least likely to be emptied next.
            Some((
                (price.penalty, doubts, price.objective.round() as i64, room),
                Step { item, to, cost: leaving + price },
            ))
        });
        let mut flawless = 0;
        let options = options.take_while(|((penalty, doubts, ..), _)| {
            flawless += usize::from(*penalty <= Penalty::NONE && !doubts.contains(&true));
            flawless <= ENOUGH_OPTIONS
        });
        let best = options.min_by_key(|&(rank, _)| rank).map(|(_, step)| step);
        self.state.place(item, from);
        best.ok_or(refusal)
    }

    /// The pod's share of its node's power, for as long as it takes to get back to where it was.
    fn lost_work(&self, item: ItemId) -> Joules {
        let (node, pod) = self.origin(item);
        let (node, now) = (&self.snapshot.nodes[node], self.snapshot.now);
        let redone = if pod.mobility == Mobility::Replica { 0.0 } else { now - pod.running_since.unwrap_or(now) };
        let share = self.load(item) as f64 / node.cpu_use().max(self.load(item)).max(1) as f64;
        node.watts() * share * (MOVE_TIME + redone.max(0.0))
    }

    /// Makes a step on the simulation, so that later ones see it.
    pub fn try_out(&mut self, step: Step) {
        self.shift(step.item, step.to);
    }

    fn shift(&mut self, item: ItemId, to: HostId) {
        let (from, pod) = (self.state.shift(item, to), self.origin(item).1);
        let [from, to] = [from, to].map(|host| self.state.problem.host(host).id);
        Arc::make_mut(&mut self.moved.nodes[from]).residents.remove(&pod.spec.namespace, &pod.name);
        Arc::make_mut(&mut self.moved.nodes[to]).residents.push(pod.clone());
    }

    pub fn take_back(&mut self, steps: &[Step]) {
        for step in steps.iter().rev() {
            self.shift(step.item, self.home(step.item));
        }
    }

    pub fn refuse(&mut self, item: ItemId, reason: Refusal) {
        let (node, pod) = self.origin(item);
        self.refused.push(Refused::new(node, pod, reason));
    }

    /// Whether the budgets allow a move off the node now. If not, there is no point in planning one.
    pub fn may_begin(&mut self, node: NodeId) -> bool {
        let has_turn = self.rules.has_turn(&self.snapshot.nodes[node].name);
        if !has_turn {
            self.items_on(node).into_iter().for_each(|item| self.refuse(item, Refusal::MoveBudget));
        }
        has_turn
    }

    /// Turns the steps that the budgets allow now into moves. Later cycles plan the others again.
    pub fn begin(&mut self, steps: &[Step], reason: MoveReason) {
        for &Step { item, to: host, .. } in steps {
            let ((from, pod), to) = (self.origin(item), self.state.problem.host(host).id);
            let home = self.state.lift(item);
            // It may have relied on a step that is left for later.
            let is_free =
                self.dependents.of(&self.moved, pod, &self.snapshot.nodes[from]).allow(&self.snapshot.nodes[to]);
            let outcome = self.state.price(item, host, true).filter(|_| is_free).ok_or(Refusal::MoveBudget);
            let outcome =
                outcome.and_then(|_| self.rules.spend(pod, [from, to].map(|id| &self.snapshot.nodes[id].name)));
            self.state.place(item, home);
            if let Err(refusal) = outcome {
                self.refuse(item, refusal);
                continue;
            }
            self.shift(item, host);
            let PendingPod { spec, load, .. } = self.lifted.pods[self.index(item)].clone();
            self.moves.push(Move { pod: pod.clone(), from, to, spec, load, reason });
            self.draining.extend((reason == MoveReason::Consolidation).then_some(from));
        }
    }
}
