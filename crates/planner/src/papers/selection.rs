//! How both genetic algorithms pair and select their individuals.

use rand::RngExt;
use rand::seq::SliceRandom;

use crate::placement::Cost;
use crate::search::{Random, Tuning};

/// Each member joins the crossover pool by chance, and the pool is paired off. There is always one pair.
pub(super) fn pairs(population: usize, tuning: &Tuning, random: &mut Random) -> Vec<(usize, usize)> {
    let mut members: Vec<usize> = (0..population).collect();
    members.shuffle(random);
    let pooled = (0..population).filter(|_| random.random::<f64>() < tuning.crossover).count();
    members.as_chunks().0.iter().take((pooled / 2).max(1)).map(|&[one, other]| (one, other)).collect()
}

/// The next population: the elite, and then by roulette. Costs are ordered but cannot be added up,
/// so the wheel's sectors go by rank.
pub(super) fn survivors<T: Clone>(
    mut all: Vec<T>,
    score: impl Fn(&T) -> Cost,
    tuning: &Tuning,
    random: &mut Random,
) -> Vec<T> {
    all.sort_by(|a, b| score(a).order(&score(b)));
    let mut spin = || ((1.0 - random.random::<f64>().sqrt()) * all.len() as f64) as usize;
    let ranks = (0..tuning.population).map(|place| if place < tuning.elite { place } else { spin() });
    ranks.map(|rank| all[rank.min(all.len() - 1)].clone()).collect()
}
