//! The one placement state that every queue and search works on. Its cost is kept up to date, and a change
//! is priced by looking at the hosts that it touches alone.

mod cost;
mod cost_model;
mod energy;
mod makespan;
mod optimal_point;
mod pricing;
mod timeline;

use cost_model::Stay;
use makespan::share_of;
use timeline::{Span, Timeline};
use wattplan_model::{Load, Millicores, Obstacle, Resources, Seconds};

use crate::constraints::{Counts, Penalty};
use crate::policy::Objective;
use crate::problem::{Group, HostId, ItemId, Problem};

pub(crate) use cost::Cost;

/// The host of an item that has none.
pub(crate) const UNPLACED: HostId = HostId::MAX;

#[derive(Clone)]
struct HostState {
    /// Unrequested CPU, memory and pods.
    free: [i64; 3],
    /// Predicted CPU use.
    load: Millicores,
    /// Kept under `energy` only.
    ends: Timeline,
    /// How long its work would last if it filled the host. Kept under `makespan` only.
    busy: Seconds,
    /// What a second of its time costs, against the mean. Kept under `makespan` only.
    time_price: f64,
    members: Vec<ItemId>,
}

#[derive(Clone)]
pub(crate) struct PlacementState<'a> {
    pub problem: &'a Problem<'a>,
    hosts: Vec<HostState>,
    /// Unrequested amounts of `Problem::extras`, host by host.
    free_extras: Vec<i64>,
    counts: Counts,
    host_of: Vec<HostId>,
    /// Each item's position among its host's members.
    position: Vec<u32>,
    cost: Cost,
    /// The makespan that the hosts could even out to.
    target: Seconds,
    /// How far past the target a host must end for the price of its time to rise by the mean price.
    softness: Seconds,
    /// Tasks may wait in line on a host, so they need only fit it when it holds no other task.
    in_line: bool,
}

impl<'a> PlacementState<'a> {
    /// The cluster as it stands, with nothing placed.
    pub fn new(problem: &'a Problem<'a>) -> Self {
        Self::build(problem, false)
    }

    /// A state in which tasks take no room from each other, but wait their turn on their host.
    pub fn in_line(problem: &'a Problem<'a>) -> Self {
        Self::build(problem, true)
    }

    fn build(problem: &'a Problem<'a>, in_line: bool) -> Self {
        let mut free_extras = Vec::with_capacity(problem.hosts.len() * problem.extras.len());
        let hosts = problem.hosts.iter().map(|host| {
            let (mut ends, mut busy) = (Timeline::default(), host.delay);
            for (left, task) in host.tasks(problem.now) {
                match problem.objective {
                    Objective::Energy => ends.add(Span { load: task.load, seconds: left }),
                    Objective::Makespan => busy += left * share_of(host, &task.spec.requests),
                    _ => {}
                }
            }
            let free = |of: &dyn Fn(&Resources) -> i64| match in_line {
                true => of(&host.room),
                false => of(&host.node.allocatable).saturating_sub(of(host.node.residents.requested())),
            };
            free_extras.extend(problem.extras.iter().map(|name| free(&|resources| resources.amount(name))));
            let free = [free(&|all| all.cpu), free(&|all| all.memory), free(&|all| all.pods)];
            HostState { free, load: host.node.cpu_use(), ends, busy, time_price: 1.0, members: Vec::new() }
        });
        Self {
            problem,
            hosts: hosts.collect(),
            free_extras,
            counts: problem.topology.resident.clone(),
            host_of: vec![UNPLACED; problem.items.len()],
            position: vec![0; problem.items.len()],
            cost: Cost::ZERO,
            target: 0.0,
            softness: 1.0,
            in_line,
        }
    }

    #[inline]
    pub fn cost(&self) -> Cost {
        self.cost
    }

    /// What results are compared by: the cost, with the true makespan in place of its stand-in.
    pub fn score(&self) -> Cost {
        if self.problem.objective != Objective::Makespan {
            return self.cost;
        }
        let ends = self.hosts.iter().zip(0..).map(|(state, id)| {
            let tasks =
                state.members.iter().map(|&item| self.problem.group_of(item)).filter(|group| group.estimate.is_some());
            tasks.map(|group| group.duration(id, self.problem.host(id)).max(state.busy)).fold(0.0, f64::max)
        });
        Cost { objective: ends.fold(0.0, f64::max), ..self.cost }
    }

    #[inline]
    pub fn host_of(&self, item: ItemId) -> HostId {
        self.host_of[item]
    }

    #[inline]
    pub fn members(&self, host: HostId) -> &[ItemId] {
        &self.hosts[host as usize].members
    }

    #[inline]
    pub fn load(&self, host: HostId) -> Millicores {
        self.hosts[host as usize].load
    }

    /// How far the host's load is above its optimal point.
    pub fn overshoot(&self, host: HostId) -> Load {
        self.load(host) as f64 * self.problem.host(host).share - self.problem.host(host).optimal_point
    }

    pub fn busy(&self, host: HostId) -> Seconds {
        self.hosts[host as usize].busy
    }

    #[inline]
    pub fn free_cpu(&self, host: HostId) -> Millicores {
        self.hosts[host as usize].free[0]
    }

    #[inline]
    pub fn is_occupied(&self, host: HostId) -> bool {
        !self.members(host).is_empty() || !self.problem.host(host).node.is_empty()
    }

    /// What the host's residents and members request.
    pub fn requested(&self, host: HostId) -> Resources {
        let mut requested = self.problem.host(host).node.residents.requested().clone();
        self.members(host).iter().for_each(|&item| requested.add(&self.problem.group_of(item).spec.requests));
        requested
    }

    /// The unrequested CPU, memory and pods.
    pub fn free(&self, host: HostId) -> [i64; 3] {
        self.hosts[host as usize].free
    }

    /// Whether the host has the resources for one of the group.
    #[inline]
    pub fn has_room(&self, group: &Group, host: HostId) -> bool {
        self.has_room_instead(group, host, None)
    }

    #[inline]
    fn has_room_instead(&self, group: &Group, host: HostId, leaving: Option<&Group>) -> bool {
        let leaving = leaving.filter(|leaving| self.takes_room(leaving));
        let (free, asked) = (self.hosts[host as usize].free, group.request());
        let freed = leaving.map_or([0; 3], Group::request);
        (0..3).all(|at| asked[at] <= (free[at] + freed[at]).max(0))
            && group.extras.iter().all(|&(extra, amount)| {
                let freed = leaving.and_then(|leaving| leaving.extras.iter().find(|(other, _)| *other == extra));
                amount
                    <= self.free_extras[host as usize * self.problem.extras.len() + extra]
                        + freed.map_or(0, |freed| freed.1)
            })
    }

    #[inline]
    fn takes_room(&self, group: &Group) -> bool {
        !self.in_line || group.estimate.is_none()
    }

    /// What placing an unplaced item on one of its candidates would add, if the rules allow it.
    /// One that `arrives` is new to the plan; any other has been lifted from a host to be put down again.
    #[inline]
    pub fn price(&self, item: ItemId, host: HostId, arrives: bool) -> Option<Cost> {
        if !self.has_room(self.problem.group_of(item), host) {
            return None;
        }
        let penalty = self.admit(item, host, arrives).ok()?;
        let stay = self.stay(item, host);
        let cost = self.change(host, Stay::default(), stay) + penalty;
        if arrives && self.problem.objective == Objective::Makespan && stay.busy > 0.0 {
            // There is no target yet, so a task goes where it would end first.
            let duration = self.problem.group_of(item).duration(host, self.problem.host(host));
            return Some(Cost { objective: self.busy(host) + duration, ..cost });
        }
        Some(cost)
    }

    /// The penalty among other pods of an unplaced item on a host, or the rule that forbids it.
    #[inline]
    pub fn admit(&self, item: ItemId, host: HostId, arrives: bool) -> Result<Penalty, Obstacle> {
        let (topology, group) = (&self.problem.topology, self.problem.items[item].group);
        if topology.involves(group) { topology.admit(&self.counts, group, host, arrives) } else { Ok(Penalty::NONE) }
    }

    /// Places an unplaced item, whether or not it fits.
    pub fn place(&mut self, item: ItemId, host: HostId) {
        let stay = self.stay(item, host);
        self.cost = self.cost + self.change(host, Stay::default(), stay) + self.count(item, host, 1);
        self.tally(item, host, stay, 1);
        let state = &mut self.hosts[host as usize];
        if self.problem.objective == Objective::Energy {
            state.ends.add(stay.span);
        }
        self.position[item] = state.members.len() as u32;
        state.members.push(item);
        self.host_of[item] = host;
    }

    /// Takes a placed item off its host, and returns that host.
    pub fn lift(&mut self, item: ItemId) -> HostId {
        let host = std::mem::replace(&mut self.host_of[item], UNPLACED);
        let stay = self.stay(item, host);
        self.cost = self.cost + self.change(host, stay, Stay::default()) + self.count(item, host, -1);
        self.tally(item, host, stay, -1);
        let state = &mut self.hosts[host as usize];
        if self.problem.objective == Objective::Energy {
            state.ends.remove(stay.span);
        }
        let position = self.position[item];
        state.members.swap_remove(position as usize);
        if let Some(&moved) = state.members.get(position as usize) {
            self.position[moved] = position;
        }
        host
    }

    /// Moves a placed item, whether or not it fits, and returns where it was.
    pub fn shift(&mut self, item: ItemId, to: HostId) -> HostId {
        let from = self.lift(item);
        self.place(item, to);
        from
    }

    fn tally(&mut self, item: ItemId, host: HostId, stay: Stay, sign: i64) {
        let group = self.problem.group_of(item);
        let taken = sign * i64::from(self.takes_room(group));
        let state = &mut self.hosts[host as usize];
        state.load += sign * group.load;
        state.busy += sign as f64 * stay.busy;
        state.free.iter_mut().zip(group.request()).for_each(|(free, asked)| *free -= taken * asked);
        for &(extra, amount) in &group.extras {
            self.free_extras[host as usize * self.problem.extras.len() + extra] -= taken * amount;
        }
    }

    #[inline]
    fn count(&mut self, item: ItemId, host: HostId, sign: i32) -> Penalty {
        let (topology, group) = (&self.problem.topology, self.problem.items[item].group);
        if topology.involves(group) { topology.shift(&mut self.counts, group, host, sign) } else { Penalty::NONE }
    }

    /// What it would cost to move a placed item to another host, in exchange for `partner` from there if one
    /// is given. `None` if either would lack room or meet a conflict. The state is left as it was.
    #[inline]
    pub fn price_exchange(&mut self, item: ItemId, to: HostId, partner: Option<ItemId>) -> Option<Cost> {
        let from = self.host_of[item];
        let (group, other) = (self.problem.group_of(item), partner.map(|partner| self.problem.group_of(partner)));
        if !self.has_room_instead(group, to, other)
            || other.is_some_and(|other| !self.has_room_instead(other, from, Some(group)))
        {
            return None;
        }
        let partner_on = |host| partner.map_or(Stay::default(), |partner| self.stay(partner, host));
        let cost = self.change(from, self.stay(item, from), partner_on(from))
            + self.change(to, partner_on(to), self.stay(item, to));
        let involved = |item: ItemId| self.problem.topology.involves(self.problem.items[item].group);
        if !involved(item) && !partner.is_some_and(involved) {
            return Some(cost);
        }
        let penalty = self.count_exchange(item, partner, from, to);
        self.count_exchange(item, partner, to, from);
        (penalty.conflicts <= 0).then_some(cost + penalty)
    }

    fn count_exchange(&mut self, item: ItemId, partner: Option<ItemId>, from: HostId, to: HostId) -> Penalty {
        let moved = self.count(item, from, -1) + self.count(item, to, 1);
        partner.map_or(moved, |partner| moved + self.count(partner, to, -1) + self.count(partner, from, 1))
    }
}

#[cfg(test)]
mod tests;
