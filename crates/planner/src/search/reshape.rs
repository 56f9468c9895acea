//! Moves of many genes at once. Emptying a host or opening one pays only when it is nearly complete,
//! so single moves cannot get there.

use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};

use super::worker::Worker;
use crate::placement::Cost;
use crate::policy::Objective;
use crate::problem::{HostId, ItemId};

/// The most genes that one drain or fill moves.
const LONGEST: usize = 64;
/// How many genes are priced for each that a fill takes.
const FILL_SAMPLE: usize = 8;

/// Moves that are undone back to the point where the cost was lowest.
struct Trial {
    moves: Vec<(ItemId, HostId)>,
    best: Cost,
    kept: usize,
}

impl Worker<'_> {
    /// The energy GA's local search: drains the host that is furthest over its optimal point, and fills
    /// the one that is furthest under, for as long as each gains.
    pub fn level_extremes(&mut self) {
        while self.extreme(1.0).is_some_and(|host| self.drain(host)) {}
        while self.extreme(-1.0).is_some_and(|host| self.fill(host)) {}
    }

    /// The host that overshoots most, or with a negative `sign` undershoots most, of those that could change.
    fn extreme(&mut self, sign: f64) -> Option<HostId> {
        let (state, space) = (&self.state, self.space);
        self.spent += state.problem.hosts.len() as u64 / 8;
        let overshoot = |id: HostId| match state.problem.objective {
            Objective::Makespan => state.busy(id),
            _ => state.overshoot(id),
        };
        let can_change = |&host: &HostId| match sign > 0.0 {
            true => space.is_movable(state, host),
            false => !space.roaming.is_empty() || !space.visitors[host as usize].is_empty(),
        };
        let hosts = (0..state.problem.hosts.len() as HostId).filter(can_change);
        hosts.map(|host| (sign * overshoot(host), host)).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, host)| host)
    }

    /// Drains or fills a host at random.
    pub fn reshape(&mut self) {
        let gene = self.some_gene();
        if self.random.random() {
            self.drain(self.state.host_of(gene));
        } else {
            let host = self.some_host(gene);
            self.fill(host);
        }
    }

    fn drain(&mut self, host: HostId) -> bool {
        let mut members = self.state.members(host).to_vec();
        members.shuffle(&mut self.random);
        members.truncate(LONGEST);
        let problem = self.state.problem;
        let mut following: i64 = members.iter().map(|&gene| problem.group_of(gene).load).sum();
        let (mut trial, mut last) = (self.trial(), None);
        for gene in members {
            following -= problem.group_of(gene).load;
            // Where the last one went is likely to suit this one too.
            let mut hosts = self.sample(gene);
            hosts.extend(last.filter(|&last| problem.is_in(problem.items[gene].host_set, last)));
            let refuge = self.cheapest(gene, &hosts, |worker, other| {
                let cost = worker.state.price(gene, other, false).filter(|_| other != host)?;
                Some(Cost { objective: cost.objective - worker.state.rebate(gene, other, following), ..cost })
            });
            if let Some(other) = refuge {
                last = refuge;
                self.attempt(&mut trial, gene, other);
            }
        }
        self.conclude(trial)
    }

    fn fill(&mut self, host: HostId) -> bool {
        let (space, mut trial) = (self.space, self.trial());
        let visitors = &space.visitors[host as usize];
        let mut donor = None;
        while trial.moves.len() < LONGEST.min(trial.kept + LONGEST / 2) {
            let mut best: Option<(f64, Cost, ItemId)> = None;
            for attempt in 0..FILL_SAMPLE {
                // The last donor is asked again, since emptying it may be where the gain is.
                let pool = match donor {
                    Some(donor) if attempt < 2 => self.state.members(donor),
                    _ if space.roaming.is_empty() || (!visitors.is_empty() && self.random.random()) => visitors,
                    _ => &space.roaming,
                };
                let Some(&gene) = pool.choose(&mut self.random) else { continue };
                self.spent += 1;
                if self.state.host_of(gene) != host
                    && space.allows(&self.state, gene, host)
                    && let Some(cost) = self.state.price_exchange(gene, host, None)
                {
                    let each = cost.objective / self.state.problem.group_of(gene).load.max(1) as f64;
                    if best.is_none_or(|(least, other, _)| (cost.penalty, each) < (other.penalty, least)) {
                        best = Some((each, cost, gene));
                    }
                }
            }
            let Some((.., gene)) = best else { break };
            donor = Some(self.state.host_of(gene));
            self.attempt(&mut trial, gene, host);
        }
        self.conclude(trial)
    }

    fn trial(&self) -> Trial {
        Trial { moves: Vec::new(), best: self.state.cost(), kept: 0 }
    }

    fn attempt(&mut self, trial: &mut Trial, gene: ItemId, to: HostId) {
        trial.moves.push((gene, self.state.shift(gene, to)));
        self.spent += 2;
        if self.state.cost().beats(trial.best) {
            (trial.best, trial.kept) = (self.state.cost(), trial.moves.len());
        }
    }

    /// Returns whether anything was gained.
    fn conclude(&mut self, trial: Trial) -> bool {
        for &(gene, from) in trial.moves[trial.kept..].iter().rev() {
            self.state.shift(gene, from);
        }
        trial.kept > 0
    }
}
