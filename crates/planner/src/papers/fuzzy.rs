//! The fuzzy controller of a swarm's inertia, after Shi and Eberhart's "Fuzzy Adaptive Particle Swarm Optimization".

/// The ranges of the sets Low, Medium and High. Low falls across its range, Medium peaks in the middle, High rises.
type Sets = [(f64, f64); 3];

const COST: Sets = [(0.0, 0.06), (0.05, 0.4), (0.3, 1.0)];
const INERTIA: Sets = [(0.2, 0.6), (0.4, 0.9), (0.6, 1.1)];
const CHANGE: Sets = [(-0.12, -0.02), (-0.04, 0.04), (0.0, 0.05)];

/// The set of the change, by the set of the cost and then of the inertia.
const RULES: [[usize; 3]; 3] = [[1, 0, 0], [2, 1, 0], [2, 1, 0]];
/// Where each set's centroid lies in its range.
const CENTROIDS: [f64; 3] = [1.0 / 3.0, 0.5, 2.0 / 3.0];

fn memberships(sets: Sets, value: f64) -> [f64; 3] {
    let [low, medium, high] = sets.map(|(from, to)| (value - from) / (to - from));
    [1.0 - low, 1.0 - (2.0 * medium - 1.0).abs(), high].map(|degree| degree.clamp(0.0, 1.0))
}

/// The next inertia, given the best cost scaled from 0 at a lower bound to 1 at the worst acceptable.
pub(super) fn next_inertia(inertia: f64, cost: f64) -> f64 {
    let (mut moment, mut strength) = (0.0, 0.0);
    for (of_cost, rules) in memberships(COST, cost).into_iter().zip(RULES) {
        for (of_inertia, set) in memberships(INERTIA, inertia).into_iter().zip(rules) {
            let (from, to) = CHANGE[set];
            moment += of_cost.min(of_inertia) * (from + CENTROIDS[set] * (to - from));
            strength += of_cost.min(of_inertia);
        }
    }
    (inertia + moment / strength.max(f64::MIN_POSITIVE)).clamp(INERTIA[0].0, INERTIA[2].1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inertia_settles_low_near_the_bound_and_higher_far_from_it() {
        let settled = |start: f64, cost: f64| (0..200).fold(start, |inertia, _| next_inertia(inertia, cost));
        for start in [0.2, 0.7, 1.1] {
            assert!(settled(start, 0.01) <= 0.4);
            assert!((0.55..0.65).contains(&settled(start, 0.9)), "{}", settled(start, 0.9));
        }
    }
}
