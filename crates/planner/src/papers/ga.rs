//! The GA of "Energy-Efficient Multi-Job Scheduling Model for Cloud Computing and Its Genetic Algorithm".
//! One gene per task holds its host. Repair is `Worker::express`, and local search `Worker::level_extremes`.

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::selection;
use crate::problem::HostId;
use crate::search::{Improver, SearchRunner, Tuning};

pub(crate) struct EnergyGa;

impl Improver for EnergyGa {
    fn improve(&self, runner: &mut SearchRunner, tuning: &Tuning) {
        let mut population = if tuning.random_start {
            let genomes =
                (0..tuning.population).map(|_| (0..runner.space.genes.len()).map(|at| any_host(runner, at)).collect());
            let genomes: Vec<Vec<HostId>> = genomes.collect();
            runner.develop(genomes, |worker, hosts| worker.express(&hosts))
        } else {
            runner.descend();
            vec![runner.best.clone(); tuning.population]
        };
        while runner.next_generation() {
            let mut children = Vec::new();
            for (a, b) in selection::pairs(population.len(), tuning, &mut runner.random) {
                children.extend(crossover(runner, &population[a].hosts, &population[b].hosts));
            }
            for child in &mut children {
                if runner.random.random::<f64>() < tuning.mutation {
                    let at = runner.random.random_range(0..child.len());
                    child[at] = any_host(runner, at);
                }
            }
            // Ours: the best so far is searched further too, since crossover undoes much of a large, fine packing.
            children.extend((!runner.is_plain()).then(|| runner.best.hosts.clone()));
            children.reverse();
            population.extend(runner.develop(children, |worker, hosts| {
                worker.express(&hosts);
                worker.level_extremes();
            }));
            population = selection::survivors(population, |individual| individual.score, tuning, &mut runner.random);
        }
    }
}

fn any_host(runner: &mut SearchRunner, at: usize) -> HostId {
    let candidates = runner.start.problem.candidates(runner.space.genes[at]);
    *candidates.choose(&mut runner.random).expect("a placed item has a candidate")
}

/// Multipoint crossover, with one cut in the genes of each set.
fn crossover(runner: &mut SearchRunner, a: &[HostId], b: &[HostId]) -> [Vec<HostId>; 2] {
    let (mut first, mut second) = (a.to_vec(), b.to_vec());
    let items = &runner.start.problem.items;
    let (mut start, mut swapping) = (0, false);
    for set in runner.space.genes.chunk_by(|&a, &b| items[a].group == items[b].group) {
        let (cut, end) = (start + runner.random.random_range(0..=set.len()), start + set.len());
        let swapped = if swapping { start..cut } else { cut..end };
        first[swapped.clone()].swap_with_slice(&mut second[swapped]);
        (start, swapping) = (end, !swapping);
    }
    [first, second]
}
