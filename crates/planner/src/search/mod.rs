//! The searches that decide where work runs. They start from the constructive plan, keep its set of items,
//! and never return a worse placement.

mod polish;
mod reshape;
mod runner;
mod space;
mod worker;

use rayon::prelude::*;

use crate::placement::PlacementState;
use crate::plan::SearchReport;
use crate::policy::{Solver, Stop};
pub(crate) use runner::SearchRunner;
use runner::WORTH_THREADS;
use space::Space;
pub(crate) use worker::{Individual, Worker};

/// Portable, so that a seed gives the same plan on every machine.
pub(crate) type Random = rand_xoshiro::Xoshiro256PlusPlus;

/// The solvers' own settings. Only the reruns of the papers' experiments change them.
#[derive(Clone, Debug, PartialEq)]
pub struct Tuning {
    /// Individuals, or particles. At least two.
    pub population: usize,
    /// The chance that an individual takes part in crossover.
    pub crossover: f64,
    /// The chance that a child is mutated.
    pub mutation: f64,
    pub elite: usize,
    /// Run for this many generations, with only the paper's own operators.
    pub generations: Option<u32>,
    /// Start from random individuals, not from the constructive plan.
    pub random_start: bool,
}

impl Default for Tuning {
    /// A small population, since each individual gets a long local search.
    fn default() -> Self {
        Self { population: 4, crossover: 0.6, mutation: 0.5, elite: 2, generations: None, random_start: false }
    }
}

/// A search for a better placement. The runner keeps the best that it finds.
pub(crate) trait Improver: Sync {
    fn improve(&self, runner: &mut SearchRunner, tuning: &Tuning);
}

/// Improves the placement of all that is placed, leaving the `closed` hosts as they are. The improvers share the
/// budget, and the best result wins.
pub(crate) fn improve(
    state: &mut PlacementState,
    closed: Vec<bool>,
    improvers: &[(Solver, &dyn Improver)],
    tuning: &Tuning,
    seed: u64,
    stop: Stop,
) -> SearchReport {
    let space = Space::new(state, closed);
    if improvers.is_empty() || space.genes.is_empty() {
        return SearchReport::default();
    }
    let by_size = stop.evaluations_per_task.map(|each| each.saturating_mul(space.genes.len() as u64));
    let allowed = stop.evaluations.into_iter().chain(by_size).min().unwrap_or(u64::MAX);
    let range = |&(solver, improver): &(Solver, &dyn Improver)| {
        let mut runner = SearchRunner::new(
            state,
            &space,
            seed ^ solver as u64,
            allowed / improvers.len() as u64,
            stop.deadline,
            tuning.generations,
        );
        if tuning.random_start {
            // The constructive plan must not stand in for what the solver finds by itself.
            runner.best.score.objective = f64::MAX;
        }
        improver.improve(&mut runner, tuning);
        (runner.best, SearchReport { winner: solver, evaluations: runner.spent })
    };
    let results: Vec<_> = if allowed >= WORTH_THREADS && improvers.len() > 1 {
        improvers.par_iter().map(range).collect()
    } else {
        improvers.iter().map(range).collect()
    };
    let evaluations = results.iter().map(|(_, report)| report.evaluations).sum();
    let best = results.into_iter().reduce(|best, other| if other.0.score.beats(best.0.score) { other } else { best });
    let (best, report) = best.expect("there is an improver");
    let report = SearchReport { evaluations, ..report };
    if !tuning.random_start && !best.score.beats(state.score()) {
        return SearchReport { winner: Solver::Greedy, ..report };
    }
    for (&gene, host) in space.genes.iter().zip(best.hosts) {
        state.shift(gene, host);
    }
    report
}
