//! The local search that every solver gives its individuals: annealing over moves and swaps.

use std::time::Instant;

use rand::RngExt;

use super::worker::Worker;
use crate::constraints::Penalty;
use crate::placement::Cost;
use crate::policy::Objective;
use crate::problem::{HostId, ItemId};

/// Steps between looks at the clock and changes of temperature.
const ROUND: u64 = 256;
/// A search with fewer evaluations per gene than this could not recover from being heated.
const LEAST_EFFORT_TO_HEAT: u64 = 60;
/// The range of starting temperatures, against a small step uphill.
const HEAT: (f64, f64) = (0.003, 0.5);
/// With no more genes than this, a search can cross the whole space, so it starts as hot as any step is high.
const FEW_GENES: usize = 32;
/// The temperature falls by this factor, and the rest of the search is a descent.
const COOLING: f64 = 100.0;
const COOLING_SHARE: f64 = 0.9;
/// The share of evaluations that go to draining and filling whole hosts.
const RESHAPING_SHARE: u64 = 5;
/// How many members of a host are looked at to find one that can make a swap.
const PARTNER_TRIES: usize = 12;
/// Under `makespan`, hosts may at first end this far apart, as a share of their time, so that tasks find the hosts that
/// suit them. Each search draws its own gap from the range, and narrows it to the last.
const FIRST_GAP: (f64, f64) = (0.1, 0.5);
const LAST_GAP: f64 = 0.005;
/// For repair, and for the solvers' own operators.
pub(super) const REPAIR_GAP: f64 = 0.02;

struct Exchange {
    gene: ItemId,
    to: HostId,
    partner: Option<ItemId>,
    cost: Cost,
}

impl Worker<'_> {
    /// Under `makespan`, brings the target and the hosts' prices up to date.
    pub fn aim(&mut self, gap: f64) {
        if self.state.problem.objective == Objective::Makespan {
            self.spent += self.state.problem.hosts.len() as u64 / 8;
            self.state.aim(gap);
        }
    }

    pub fn polish(&mut self, effort: u64, may_heat: bool) {
        let (began, first) = (Instant::now(), self.spent);
        let is_long = effort >= LEAST_EFFORT_TO_HEAT * self.space.genes.len() as u64;
        let is_makespan = self.state.problem.objective == Objective::Makespan;
        let gap = if is_makespan { self.between(FIRST_GAP.0, FIRST_GAP.1) } else { LAST_GAP };
        self.aim(gap);
        let heat = if may_heat && is_long { self.heat() } else { 0.0 };
        // Among few genes the walk may cross the optimum and not come back, and remembering it costs little.
        let mut best = (heat > 0.0 && self.space.genes.len() <= FEW_GENES).then(|| self.individual());
        loop {
            let of_time = self
                .deadline
                .map_or(0.0, |deadline| began.elapsed().div_duration_f64(deadline.saturating_duration_since(began)));
            let progress = ((self.spent - first) as f64 / effort as f64).max(of_time);
            if effort == 0 || progress >= 1.0 {
                break;
            }
            let temperature =
                if progress < COOLING_SHARE { heat * COOLING.powf(-progress / COOLING_SHARE) } else { 0.0 };
            let round = ROUND.min(effort - (self.spent - first)).min(effort / 4 + 1);
            self.aim(gap * (LAST_GAP / gap).powf(progress));
            let reshaped = self.spent;
            self.reshape();
            for _ in
                0..round.max(RESHAPING_SHARE * (self.spent - reshaped)).min(effort.saturating_sub(self.spent - first))
            {
                if self.step(temperature) && best.as_ref().is_some_and(|best| self.state.score().beats(best.score)) {
                    best = Some(self.individual());
                }
            }
        }
        if let Some(best) = best.filter(|best| best.score.beats(self.state.score())) {
            self.express(&best.hosts);
        }
    }

    /// A starting temperature on the scale of the smaller steps uphill.
    fn heat(&mut self) -> f64 {
        let proposals = (0..ROUND).filter_map(|_| self.propose());
        let uphill =
            proposals.filter(|exchange| exchange.cost.penalty == Penalty::NONE && exchange.cost.objective > 1e-12);
        let mut rises: Vec<f64> = uphill.map(|exchange| exchange.cost.objective).collect();
        if self.space.genes.len() <= FEW_GENES {
            return rises.first().copied().unwrap_or(0.0);
        }
        rises.sort_unstable_by(f64::total_cmp);
        rises.get(rises.len() / 10).map_or(0.0, |rise| rise * self.between(HEAT.0, HEAT.1))
    }

    /// A number whose logarithm is uniform.
    fn between(&mut self, low: f64, high: f64) -> f64 {
        low * (high / low).powf(self.random.random())
    }

    /// Returns whether anything moved.
    #[inline]
    fn step(&mut self, temperature: f64) -> bool {
        let Some(Exchange { gene, to, partner, cost }) = self.propose() else { return false };
        let is_taken = cost <= Cost::ZERO
            || (cost.penalty == Penalty::NONE
                && cost.objective < 20.0 * temperature
                && self.random.random::<f64>() < (-cost.objective / temperature).exp());
        if is_taken {
            let from = self.state.shift(gene, to);
            partner.map(|partner| self.state.shift(partner, from));
        }
        is_taken
    }

    /// A random move or swap, if it turns out to be valid.
    #[inline]
    fn propose(&mut self) -> Option<Exchange> {
        self.spent += 1;
        let gene = self.some_gene();
        let (from, to) = (self.state.host_of(gene), self.some_host(gene));
        if from == to || !self.space.is_open(&self.state, gene, to) {
            return None;
        }
        let moves = self.state.has_room(self.state.problem.group_of(gene), to) && self.random.random_ratio(2, 5);
        let partner = if moves { None } else { self.partner(gene, from, to) };
        Some(Exchange { gene, to, partner, cost: self.state.price_exchange(gene, to, partner)? })
    }

    #[inline]
    fn partner(&mut self, gene: ItemId, from: HostId, to: HostId) -> Option<ItemId> {
        let (members, items) = (self.state.members(to), &self.state.problem.items);
        let (before, after) = members.split_at(self.random.random_range(0..members.len().max(1)));
        let differs = |other: ItemId| {
            items[other].group != items[gene].group
                || (items[other].near, items[other].shunned) != (items[gene].near, items[gene].shunned)
        };
        let mut tried = after.iter().chain(before).take(PARTNER_TRIES).copied();
        tried.find(|&other| differs(other) && self.space.allows(&self.state, other, from))
    }
}
