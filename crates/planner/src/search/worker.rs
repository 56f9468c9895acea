//! One thread's copy of the placement, on which individuals are built, repaired and improved.

use std::time::Instant;

use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};

use super::{Random, Space};
use crate::placement::{Cost, PlacementState, UNPLACED};
use crate::problem::{HostId, ItemId};

/// How many of a gene's candidates are priced when it needs a new host.
const SAMPLE: usize = 12;

/// A valid placement: a host for each of the space's genes.
#[derive(Clone)]
pub(crate) struct Individual {
    pub hosts: Vec<HostId>,
    pub score: Cost,
}

pub(crate) struct Worker<'a> {
    pub state: PlacementState<'a>,
    pub space: &'a Space,
    pub random: Random,
    /// Evaluations since the lab last counted them.
    pub spent: u64,
    pub deadline: Option<Instant>,
}

impl Worker<'_> {
    pub fn individual(&self) -> Individual {
        Individual {
            hosts: self.space.genes.iter().map(|&gene| self.state.host_of(gene)).collect(),
            score: self.state.score(),
        }
    }

    /// Takes on the `wanted` hosts as far as they are valid. This is the repair operator: what would overfill
    /// a host, or break a rule, goes to the best host that has room.
    pub fn express(&mut self, wanted: &[HostId]) {
        let differing = self.space.genes.iter().zip(wanted).filter(|&(&gene, &host)| self.state.host_of(gene) != host);
        let mut changes: Vec<(ItemId, HostId)> = differing.map(|(&gene, &host)| (gene, host)).collect();
        changes.shuffle(&mut self.random);
        let genes: Vec<ItemId> = changes.iter().map(|&(gene, _)| gene).collect();
        self.spent += 1 + changes.len() as u64;
        self.replace(&genes, |worker| {
            changes.retain(|&(gene, host)| {
                let fits =
                    worker.space.allows(&worker.state, gene, host) && worker.state.price(gene, host, false).is_some();
                if fits {
                    worker.state.place(gene, host);
                }
                !fits
            });
            changes.iter().all(|&(gene, _)| worker.settle(gene, |worker, host| worker.state.price(gene, host, false)))
        });
    }

    /// Lifts the genes and has `rebuild` place them all again. If it gives up, they go back where they were.
    pub fn replace(&mut self, genes: &[ItemId], rebuild: impl FnOnce(&mut Self) -> bool) {
        let before: Vec<HostId> = genes.iter().map(|&gene| self.state.lift(gene)).collect();
        if rebuild(self) {
            return;
        }
        for (&gene, host) in genes.iter().zip(before) {
            if self.state.host_of(gene) != UNPLACED {
                self.state.lift(gene);
            }
            self.state.place(gene, host);
        }
    }

    /// Places a lifted gene on the cheapest of a sample of hosts, or else of them all.
    pub fn settle(&mut self, gene: ItemId, price: impl Fn(&Self, HostId) -> Option<Cost>) -> bool {
        let everywhere = self.state.problem.candidates(gene);
        let sample = self.sample(gene);
        let best = self.cheapest(gene, &sample, &price).or_else(|| self.cheapest(gene, everywhere, &price));
        best.map(|host| self.state.place(gene, host)).is_some()
    }

    pub fn cheapest(
        &mut self,
        gene: ItemId,
        hosts: &[HostId],
        price: impl Fn(&Self, HostId) -> Option<Cost>,
    ) -> Option<HostId> {
        self.spent += hosts.len() as u64;
        let open = hosts.iter().filter(|&&host| self.space.is_open(&self.state, gene, host));
        open.filter_map(|&host| Some((price(self, host)?, host))).min_by(|a, b| a.0.order(&b.0)).map(|(_, host)| host)
    }

    /// All of a gene's candidates if they are few, or else some.
    pub fn sample(&mut self, gene: ItemId) -> Vec<HostId> {
        match self.state.problem.candidates(gene) {
            few if few.len() <= 3 * SAMPLE => few.to_vec(),
            _ => (0..SAMPLE).map(|_| self.some_host(gene)).collect(),
        }
    }

    #[inline]
    pub fn some_gene(&mut self) -> ItemId {
        self.space.genes[self.random.random_range(0..self.space.genes.len())]
    }

    /// One of a gene's candidates. Most of a large cluster is of no use to a batch, so half of the time
    /// this is the host of another gene.
    #[inline]
    pub fn some_host(&mut self, gene: ItemId) -> HostId {
        let (problem, item) = (self.state.problem, &self.state.problem.items[gene]);
        if !item.host_set.is_small() && self.random.random::<bool>() {
            if let Some(&near) = problem.hosts_in(item.near).choose(&mut self.random) {
                return near;
            }
            let other = self.some_gene();
            let used = self.state.host_of(other);
            if used != UNPLACED && problem.is_in(item.host_set, used) {
                return used;
            }
        }
        let candidates = problem.candidates(gene);
        candidates[self.random.random_range(0..candidates.len())]
    }
}
