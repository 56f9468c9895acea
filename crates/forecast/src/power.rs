//! Fits a power curve to samples of load and watts.

use serde::{Deserialize, Serialize};
use wattplan_model::{Load, PowerCurve, Watts};

/// The curve is straight within each of this many equal ranges of load.
const PIECES: usize = 10;
const KNOTS: usize = PIECES + 1;
/// A piece with fewer samples is left out, so that a stray reading does not widen the range that is claimed.
const LEAST_SAMPLES: f64 = 5.0;
/// Each piece lets its own old samples fade beyond this many, so a rare load is not forgotten for a common one.
const SPAN: f64 = 10_000.0;
/// Over a narrower range of load, noise sets the slope.
const LEAST_RANGE: Load = 0.2;
/// How hard the curve is kept straight, in samples. It decides only where the samples don't.
const STIFFNESS: f64 = 0.05;
/// Beyond the samples, full load costs at least this share of the last known watts, so that it never looks free.
const LEAST_SLOPE: f64 = 0.5;

/// What is kept of the samples: enough for least squares, in constant space.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PowerSamples {
    pieces: [Piece; PIECES],
}

/// Means over one piece's samples, where `x` runs from 0 to 1 across the piece and `y` is watts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Piece {
    count: f64,
    lowest: Load,
    highest: Load,
    x: f64,
    y: f64,
    xx: f64,
    xy: f64,
    yy: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fit {
    /// It never falls as load rises. Outside `covered` it is a straight guess.
    pub curve: PowerCurve,
    /// The lowest and highest loads that were sampled.
    pub covered: (Load, Load),
    /// The root mean square distance of the samples from the curve.
    pub error: Watts,
    pub samples: u32,
}

impl PowerSamples {
    /// A reading of no watts comes from a broken meter, and is ignored like one that is not a number.
    pub fn add(&mut self, load: Load, watts: Watts) {
        if !(load.is_finite() && watts.is_finite() && watts > 0.0) {
            return;
        }
        let load = load.clamp(0.0, 1.0);
        let (index, x) = locate(load);
        let piece = &mut self.pieces[index];
        piece.lowest = if piece.count == 0.0 { load } else { piece.lowest.min(load) };
        piece.highest = piece.highest.max(load);
        piece.count = (piece.count + 1.0).min(SPAN);
        let means = [&mut piece.x, &mut piece.y, &mut piece.xx, &mut piece.xy, &mut piece.yy];
        for (mean, value) in means.into_iter().zip([x, watts, x * x, x * watts, watts * watts]) {
            *mean += (value - *mean) / piece.count;
        }
    }

    fn used(&self) -> impl DoubleEndedIterator<Item = (usize, &Piece)> {
        self.pieces.iter().enumerate().filter(|(_, piece)| piece.count >= LEAST_SAMPLES)
    }

    /// The curve, once the samples span enough load to show one.
    pub fn fit(&self) -> Option<Fit> {
        let covered = (self.used().next()?.1.lowest, self.used().next_back()?.1.highest);
        if covered.1 - covered.0 < LEAST_RANGE {
            return None;
        }
        let knots = self.knots();
        let samples: f64 = self.used().map(|(_, piece)| piece.count).sum();
        let squares: f64 = self.used().map(|(at, piece)| piece.count * piece.miss(knots[at], knots[at + 1])).sum();
        let curve = PowerCurve::new(points(&knots, covered)).ok()?;
        Some(Fit { curve, covered, error: (squares / samples).max(0.0).sqrt(), samples: samples as u32 })
    }

    /// The watts at the ends of the pieces: least squares, then levelled where that falls.
    fn knots(&self) -> [Watts; KNOTS] {
        let mut equations = [[0.0; KNOTS + 1]; KNOTS];
        for (at, &Piece { count, x, y, xx, xy, .. }) in self.used() {
            equations[at][at] += count * (1.0 - 2.0 * x + xx);
            equations[at][at + 1] += count * (x - xx);
            equations[at][KNOTS] += count * (y - xy);
            equations[at + 1][at] += count * (x - xx);
            equations[at + 1][at + 1] += count * xx;
            equations[at + 1][KNOTS] += count * xy;
        }
        const BEND: [f64; 3] = [1.0, -2.0, 1.0];
        for at in 0..KNOTS - 2 {
            for (row, column) in (0..9).map(|cell| (cell / 3, cell % 3)) {
                equations[at + row][at + column] += STIFFNESS * BEND[row] * BEND[column];
            }
        }
        let weights = std::array::from_fn(|at| equations[at][at]);
        rising(solve(equations), weights)
    }
}

impl Piece {
    /// The mean squared distance of its samples from the line between these watts.
    fn miss(&self, from: Watts, to: Watts) -> f64 {
        let rise = to - from;
        let line_squared = from * from + 2.0 * from * rise * self.x + rise * rise * self.xx;
        self.yy - 2.0 * (from * self.y + rise * self.xy) + line_squared
    }
}

impl Fit {
    /// The largest gap from `stated` within the covered range, as a share of its full power.
    /// It is positive where more was measured than stated.
    pub fn drift(&self, stated: &PowerCurve) -> f64 {
        let (low, high) = self.covered;
        let loads = self.curve.points().iter().chain(stated.points()).map(|&(load, _)| load.clamp(low, high));
        let gaps = loads.map(|load| self.curve.watts(load) - stated.watts(load));
        gaps.max_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap_or(0.0) / stated.peak()
    }
}

/// The piece that holds `load`, and how far across it that is.
fn locate(load: Load) -> (usize, f64) {
    let scaled = load * PIECES as f64;
    let piece = (scaled as usize).min(PIECES - 1);
    (piece, scaled - piece as f64)
}

/// The knots within the covered range, and straight lines from its ends to no load and full load.
fn points(knots: &[Watts; KNOTS], (low, high): (Load, Load)) -> Vec<(Load, Watts)> {
    let at = |load| {
        let (piece, x) = locate(load);
        (load, (knots[piece] + (knots[piece + 1] - knots[piece]) * x).max(0.0))
    };
    let (first, last) = (at(low), at(high));
    let slope = (last.1 - first.1) / (high - low);
    let idle = (0.0, (first.1 - slope * low).max(0.0));
    let full = (1.0, last.1 + slope.max(last.1 * LEAST_SLOPE) * (1.0 - high));
    let inner = (1..PIECES).map(|knot| knot as f64 / PIECES as f64).filter(|&load| low < load && load < high);

    let mut points: Vec<_> = [idle, first].into_iter().chain(inner.map(at)).chain([last, full]).collect();
    points.dedup_by_key(|point| point.0);
    points
}

/// Gauss-Jordan elimination. The matrix is positive definite, so it needs no pivoting.
fn solve(mut equations: [[f64; KNOTS + 1]; KNOTS]) -> [f64; KNOTS] {
    for at in 0..KNOTS {
        let pivot = equations[at].map(|value| value / equations[at][at]);
        for row in &mut equations {
            *row = std::array::from_fn(|column| row[column] - row[at] * pivot[column]);
        }
        equations[at] = pivot;
    }
    equations.map(|row| row[KNOTS])
}

/// The nearest values that never fall, by pooling adjacent violators.
fn rising(values: [f64; KNOTS], weights: [f64; KNOTS]) -> [f64; KNOTS] {
    let mut pools: Vec<(f64, f64, usize)> = Vec::new();
    for (mut value, mut weight) in values.into_iter().zip(weights) {
        let mut size = 1;
        while let Some((before, its_weight, its_size)) = pools.pop_if(|pool| pool.0 > value) {
            value = (before * its_weight + value * weight) / (its_weight + weight);
            (weight, size) = (weight + its_weight, size + its_size);
        }
        pools.push((value, weight, size));
    }
    let levelled: Vec<_> = pools.into_iter().flat_map(|(value, _, size)| std::iter::repeat_n(value, size)).collect();
    std::array::from_fn(|at| levelled[at])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rand::{RngExt, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    fn server() -> PowerCurve {
        PowerCurve::new(vec![(0.0, 60.0), (0.1, 120.0), (0.7, 240.0), (1.0, 400.0)]).unwrap()
    }

    /// With an even error of up to 20 W, whose standard deviation is 11.5 W.
    fn sampled(loads: std::ops::Range<Load>, scale: f64) -> PowerSamples {
        let (mut samples, mut rng) = (PowerSamples::default(), Xoshiro256PlusPlus::seed_from_u64(1));
        for _ in 0..2000 {
            let load = rng.random_range(loads.clone());
            samples.add(load, server().watts(load) * scale + rng.random_range(-20.0..20.0));
        }
        samples
    }

    #[test]
    fn noisy_samples_give_the_curve_its_optimal_point_and_their_error() {
        let fit = sampled(0.0..1.0, 1.0).fit().unwrap();
        assert!(fit.drift(&server()).abs() < 0.01, "{fit:?}");
        assert_eq!(fit.curve.most_efficient_load(), 0.7);
        assert!((fit.error - 11.5).abs() < 0.5 && fit.samples == 2000, "{fit:?}");
    }

    #[test]
    fn drift_is_judged_only_where_there_are_samples() {
        let fit = sampled(0.2..0.6, 1.0).fit().unwrap();
        assert!((fit.covered.0 - 0.2).abs() < 0.01 && (fit.covered.1 - 0.6).abs() < 0.01);
        assert!(fit.drift(&server()).abs() < 0.01);
        assert!((sampled(0.2..0.6, 1.2).fit().unwrap().drift(&server()) - 0.11).abs() < 0.01);
    }

    #[test]
    fn a_narrow_range_or_a_dead_meter_gives_no_curve() {
        assert_eq!(sampled(0.3..0.45, 1.0).fit(), None);
        let mut dead = PowerSamples::default();
        (0..100).for_each(|percent| dead.add(f64::from(percent) / 100.0, [0.0, f64::NAN][percent as usize % 2]));
        assert_eq!(dead.fit(), None);
    }

    #[test]
    fn load_beyond_flat_samples_is_not_free() {
        let mut samples = PowerSamples::default();
        (0..100).for_each(|at| samples.add([0.1, 0.4][at % 2], 100.0));
        assert!((samples.fit().unwrap().curve.peak() - 130.0).abs() < 1e-6);
    }

    proptest! {
        #[test]
        fn any_samples_give_a_curve_that_never_falls(readings in prop::collection::vec((0.0..1.2, 1.0..900.0), 200..400)) {
            let mut samples = PowerSamples::default();
            readings.into_iter().for_each(|(load, watts)| samples.add(load, watts));
            let fit = samples.fit().unwrap();
            prop_assert!(fit.curve.pieces().all(|(_, _, slope)| slope > -1e-6), "{fit:?}");
        }
    }
}
