//! The constructive plan. It settles what starts, and gives the searches their first placement.

mod cheap;
mod due;
mod kept_room;
mod no_gain;
mod obstacles;
mod shortlist;
mod turns;

pub(crate) use self::cheap::PRICE_TOLERANCE;
pub(crate) use self::turns::Line;
use kept_room::KeptRoom;
use rustc_hash::FxHashMap;
use shortlist::Shortlist;
use wattplan_model::{Millicores, Resources};

use crate::placement::{Cost, PlacementState};
use crate::problem::{HostId, HostSet, ItemId};

/// How many hosts a cycle may look at for each that it has, when keeping room and when making room.
/// Both are for the few items at the head of a queue, and a long queue must not slow every cycle.
const PATIENCE_PER_HOST: usize = 4;
const EFFORT_PER_HOST: usize = 1000;

pub(crate) struct GreedyPlacer<'a> {
    pub state: PlacementState<'a>,
    /// The items that start, in the order in which their rules were checked.
    pub order: Vec<ItemId>,
    /// By group.
    pub started: Vec<usize>,
    /// By group: too few of its items fit together, so none may start.
    pub withdrawn: Vec<bool>,
    /// By host.
    kept_rooms: Vec<Option<KeptRoom>>,
    shortlist: Shortlist,
    /// Whether all of a host set's hosts were without room for a request, as of the last look.
    full_for: FxHashMap<(HostSet, [i64; 3]), bool>,
    /// The load of the due work that is still to be placed, and of the pods that are expected next.
    pub following: Millicores,
    /// Set under `makespan` if not all tasks need a host.
    pub line: Option<Line>,
    patience: usize,
    effort: usize,
}

impl<'a> GreedyPlacer<'a> {
    pub fn new(state: PlacementState<'a>) -> Self {
        let (hosts, groups) = (state.problem.hosts.len(), state.problem.groups.len());
        Self {
            state,
            order: Vec::new(),
            started: vec![0; groups],
            withdrawn: vec![false; groups],
            kept_rooms: vec![None; hosts],
            shortlist: Shortlist::default(),
            full_for: FxHashMap::default(),
            following: 0,
            line: None,
            patience: PATIENCE_PER_HOST * hosts.max(16),
            effort: EFFORT_PER_HOST * hosts,
        }
    }

    /// The hosts that have room kept, which a search must leave as they are.
    pub fn kept_hosts(&self) -> Vec<bool> {
        self.kept_rooms.iter().map(Option::is_some).collect()
    }

    /// Whether the workload's parallelism allows one more, and the line has a place for it.
    pub fn may_start(&self, item: ItemId) -> bool {
        let group = self.state.problem.items[item].group;
        self.started[group] < self.state.problem.groups[group].limit
            && !self.withdrawn[group]
            && !self.is_past_line(item)
    }

    /// The first group of which some items start, but fewer than must start together.
    pub fn incomplete_group(&self) -> Option<usize> {
        let problem = self.state.problem;
        let mut groups = self.order.iter().map(|&item| problem.items[item].group);
        groups.find(|&group| self.started[group] < problem.groups[group].least)
    }

    /// What starting the item on one of its candidates would cost, if it may.
    #[inline]
    pub fn offer(&self, item: ItemId, host: HostId) -> Option<Cost> {
        self.state.price(item, host, true).filter(|_| self.respects_keep(item, host))
    }

    pub fn start(&mut self, item: ItemId, host: HostId) {
        self.charge_keep(item, host, Resources::subtract);
        self.state.place(item, host);
        self.started[self.state.problem.items[item].group] += 1;
        self.order.push(item);
        if let Some(line) = &mut self.line {
            line.join(self.state.problem.group_of(item), host);
        }
    }

    /// Takes back all but the first `mark` starts.
    fn undo(&mut self, mark: usize) {
        for item in self.order.split_off(mark) {
            let host = self.state.lift(item);
            self.charge_keep(item, host, Resources::add);
            self.started[self.state.problem.items[item].group] -= 1;
            self.full_for.clear();
        }
    }

    /// Whether none of the item's hosts has the CPU and memory for it. A long queue asks this of a few sizes.
    pub fn is_full_for(&mut self, item: ItemId) -> bool {
        let problem = self.state.problem;
        let key = (problem.items[item].host_set, problem.group_of(item).request());
        let has_room = |&host: &HostId| holds(self.state.free(host), key.1);
        if key.0.is_small() {
            return !problem.candidates(item).iter().any(has_room);
        }
        *self.full_for.entry(key).or_insert_with(|| !problem.candidates(item).iter().any(has_room))
    }
}

fn holds(free: [i64; 3], request: [i64; 3]) -> bool {
    request.into_iter().zip(free).all(|(asked, free)| asked <= free.max(0))
}
