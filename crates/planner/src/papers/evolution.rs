//! Differential evolution (DE/rand/1/bin) over weights that sum to 1.

use rand::RngExt;
use rand::seq::index::sample;

use crate::search::Random;

const POPULATION: usize = 8;
const GENERATIONS: usize = 6;
/// Storn and Price's usual differential weight and crossover rate.
const DIFFERENTIAL: f64 = 0.6;
const CROSSOVER: f64 = 0.9;
/// No criterion is ever switched off. In particular, waiting always raises rank.
const LEAST_WEIGHT: f64 = 0.03;

/// Weights whose `cost` is no higher than that of `start`.
pub(super) fn tune<const N: usize>(start: [f64; N], random: &mut Random, cost: impl Fn(&[f64; N]) -> f64) -> [f64; N] {
    let rated = |weights: [f64; N]| (cost(&weights), weights);
    let mut population = vec![rated(start)];
    population
        .extend((1..POPULATION).map(|_| rated(normalised(std::array::from_fn(|_| random.random::<f64>().powi(2))))));
    for target in (0..POPULATION).cycle().take(GENERATIONS * POPULATION) {
        let others = sample(random, POPULATION - 1, 3);
        let [base, plus, minus] = [0, 1, 2].map(|at| population[(target + 1 + others.index(at)) % POPULATION].1);
        let forced = random.random_range(0..N);
        let trial = rated(normalised(std::array::from_fn(|at| match at == forced || random.random_bool(CROSSOVER) {
            true => base[at] + DIFFERENTIAL * (plus[at] - minus[at]),
            false => population[target].1[at],
        })));
        if trial.0 < population[target].0 {
            population[target] = trial;
        }
    }
    population.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).map_or(start, |(_, weights)| weights)
}

fn normalised<const N: usize>(weights: [f64; N]) -> [f64; N] {
    let above = weights.map(|weight| (weight - LEAST_WEIGHT).max(1e-9));
    let scale = (1.0 - N as f64 * LEAST_WEIGHT) / above.iter().sum::<f64>();
    above.map(|weight| LEAST_WEIGHT + weight * scale)
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn repeated_tuning_finds_the_best_weights() {
        let best = [0.1, 0.6, 0.05, 0.25];
        let distance = |weights: &[f64; 4]| weights.iter().zip(best).map(|(a, b)| (a - b).abs()).sum::<f64>();
        let mut random = Random::seed_from_u64(1);
        let found = (0..20).fold([0.25; 4], |weights, _| tune(weights, &mut random, distance));
        assert!(distance(&found) < 0.1, "{found:?}");
        assert!((found.iter().sum::<f64>() - 1.0).abs() < 1e-9);
    }
}
