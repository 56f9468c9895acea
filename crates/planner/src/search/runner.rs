//! Runs a generation's individuals on all cores, within the budget.
//!
//! Each individual always goes to the same worker, which has its own random stream, so that the result does not
//! depend on the number of threads.

use std::time::Instant;

use rand::SeedableRng;
use rayon::prelude::*;

use super::polish::REPAIR_GAP;
use super::worker::{Individual, Worker};
use super::{Random, Space};
use crate::placement::PlacementState;

/// Below this many evaluations in a generation, waking threads takes longer than the work.
pub(super) const WORTH_THREADS: u64 = 20_000;
const MOST_WORKERS: usize = 32;
/// Each individual's local search starts at this many evaluations per gene, and grows with each generation:
/// a short budget gets quick gains, and a long one ends in long searches.
const FIRST_EFFORT: u64 = 8;
const EFFORT_GROWTH: f64 = 1.6;
/// The constructive plan is first improved alone, with this many evaluations per gene.
const DESCENT_EFFORT: u64 = 50;
/// A search ends after this many generations without a gain, by when its effort has grown a hundredfold.
const PATIENCE: u32 = 10;

pub(crate) struct SearchRunner<'a> {
    pub space: &'a Space,
    pub start: &'a PlacementState<'a>,
    pub random: Random,
    pub best: Individual,
    pub spent: u64,
    workers: Vec<Worker<'a>>,
    allowed: u64,
    deadline: Option<Instant>,
    generation: u32,
    last_gain: u32,
    /// A fixed number of generations, with no local search beyond a solver's own.
    plain: Option<u32>,
}

impl<'a> SearchRunner<'a> {
    pub fn new(
        start: &'a PlacementState<'a>,
        space: &'a Space,
        seed: u64,
        allowed: u64,
        deadline: Option<Instant>,
        plain: Option<u32>,
    ) -> Self {
        let best =
            Individual { hosts: space.genes.iter().map(|&gene| start.host_of(gene)).collect(), score: start.score() };
        let (random, workers) = (Random::seed_from_u64(seed), Vec::new());
        Self { space, start, random, best, spent: 0, workers, allowed, deadline, generation: 0, last_gain: 0, plain }
    }

    pub fn is_plain(&self) -> bool {
        self.plain.is_some()
    }

    /// Takes the constructive plan downhill, which is the quickest gain that there is.
    pub fn descend(&mut self) {
        if !self.is_plain() {
            self.range(vec![()], DESCENT_EFFORT * self.space.genes.len() as u64, |_, ()| false);
        }
    }

    /// Starts another generation, if the budget allows and the search still gains.
    pub fn next_generation(&mut self) -> bool {
        self.generation += 1;
        self.spent + self.space.genes.len() as u64 <= self.allowed
            && self.deadline.is_none_or(|deadline| Instant::now() < deadline)
            && self.plain.map_or(self.generation <= self.last_gain + PATIENCE, |last| self.generation <= last)
    }

    pub fn generation(&self) -> u32 {
        self.generation
    }

    /// Has `build` set a worker up from each greedy placement, improves the result by local search, and returns it.
    pub fn develop<D: Send>(&mut self, genomes: Vec<D>, build: impl Fn(&mut Worker, D) + Sync) -> Vec<Individual> {
        let growth = EFFORT_GROWTH.powi(self.generation.min(60) as i32);
        let effort = (FIRST_EFFORT as f64 * self.space.genes.len().max(8) as f64 * growth) as u64;
        self.range(genomes, if self.is_plain() { 0 } else { effort }, |worker, placer| {
            build(worker, placer);
            true
        })
    }

    fn range<D: Send>(
        &mut self,
        genomes: Vec<D>,
        effort: u64,
        build: impl Fn(&mut Worker, D) -> bool + Sync,
    ) -> Vec<Individual> {
        let count = genomes.len().max(1);
        let effort = effort.min(self.allowed.saturating_sub(self.spent) / count as u64);
        let is_large = count as u64 * (effort + self.space.genes.len() as u64) >= WORTH_THREADS;
        let lanes = if is_large { count.min(MOST_WORKERS) } else { 1 };
        while self.workers.len() < lanes {
            let random = Random::from_rng(&mut self.random);
            self.workers.push(Worker {
                state: self.start.clone(),
                space: self.space,
                random,
                spent: 0,
                deadline: self.deadline,
            });
        }
        let record = self.best.score;
        let work = |worker: &mut Worker, genomes: Vec<D>| -> Vec<Individual> {
            let each = genomes.into_iter().map(|placer| {
                worker.aim(REPAIR_GAP);
                let may_heat = build(worker, placer);
                worker.polish(effort, may_heat);
                worker.individual()
            });
            each.collect()
        };
        let individuals = if lanes == 1 {
            work(&mut self.workers[0], genomes)
        } else {
            let shares = genomes.into_par_iter().chunks(count.div_ceil(lanes));
            self.workers.par_iter_mut().zip(shares).flat_map_iter(|(worker, share)| work(worker, share)).collect()
        };
        self.spent += self.workers.iter_mut().map(|worker| std::mem::take(&mut worker.spent)).sum::<u64>();
        if let Some(best) =
            individuals.iter().min_by(|a, b| a.score.order(&b.score)).filter(|best| best.score.beats(record))
        {
            (self.best, self.last_gain) = (best.clone(), self.generation);
        }
        individuals
    }
}
