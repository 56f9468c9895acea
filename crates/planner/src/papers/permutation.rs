//! The GA of the dynamic online scheduling paper. A chromosome is an order of tasks, each of which goes to
//! the next free node.

use rand::RngExt;
use rand::seq::SliceRandom;

use super::selection;
use crate::placement::Cost;
use crate::policy::Objective;
use crate::problem::ItemId;
use crate::search::{Improver, Random, SearchRunner, Tuning, Worker};

pub(crate) struct PermutationGa;

impl Improver for PermutationGa {
    fn improve(&self, runner: &mut SearchRunner, tuning: &Tuning) {
        if !tuning.random_start {
            runner.descend();
        }
        let mut orders = vec![runner.space.genes.clone(); tuning.population];
        orders.iter_mut().for_each(|order| order.shuffle(&mut runner.random));
        let mut population = rate(runner, orders);
        while runner.next_generation() {
            let mut children = Vec::new();
            for (a, b) in selection::pairs(population.len(), tuning, &mut runner.random) {
                for (first, second) in [(a, b), (b, a)] {
                    let mut child = crossover(&population[first].1, &population[second].1, &mut runner.random);
                    if runner.random.random::<f64>() < tuning.mutation {
                        let [here, there] = [(); 2].map(|()| runner.random.random_range(0..child.len()));
                        child.swap(here, there);
                    }
                    children.push(child);
                }
            }
            population.extend(rate(runner, children));
            population = selection::survivors(population, |&(score, _)| score, tuning, &mut runner.random);
        }
    }
}

fn rate(runner: &mut SearchRunner, orders: Vec<Vec<ItemId>>) -> Vec<(Cost, Vec<ItemId>)> {
    let individuals = runner.develop(orders.iter().collect(), |worker, order| decode(worker, order));
    individuals.into_iter().map(|individual| individual.score).zip(orders).collect()
}

/// Only under `makespan` do tasks wait their turn. Otherwise every host with room is free, and the cheapest is next.
fn decode(worker: &mut Worker, order: &[ItemId]) {
    let in_turn = worker.state.problem.objective == Objective::Makespan;
    let settle = |worker: &mut Worker, gene: ItemId| {
        worker.settle(gene, |worker, host| {
            let cost = worker.state.price(gene, host, false)?;
            Some(if in_turn { Cost { objective: worker.state.busy(host), ..cost } } else { cost })
        })
    };
    worker.replace(order, |worker| order.iter().all(|&gene| settle(worker, gene)));
}

/// Order crossover: a slice of the first parent stays in place, and the rest follow in the second parent's order.
fn crossover(first: &[ItemId], second: &[ItemId], random: &mut Random) -> Vec<ItemId> {
    let start = random.random_range(0..first.len());
    let slice = &first[start..random.random_range(start..=first.len())];
    let kept: rustc_hash::FxHashSet<ItemId> = slice.iter().copied().collect();
    let mut child: Vec<ItemId> = second.iter().copied().filter(|gene| !kept.contains(gene)).collect();
    child.splice(start..start, slice.iter().copied());
    child
}
