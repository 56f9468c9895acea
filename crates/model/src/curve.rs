use crate::{Load, Watts};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum CurveError {
    #[error("a power curve must start at 0% and end at 100%")]
    Range,
    #[error("a power curve's loads must rise from each point to the next")]
    Order,
    #[error("a power curve's watts must be finite, not negative, and above zero at 100%")]
    Watts,
}

/// Whole-node watts by load, linear between points.
#[derive(Clone, Debug, PartialEq)]
pub struct PowerCurve {
    points: Vec<(Load, Watts)>,
    /// Watts per unit of load, from each point to the next.
    slopes: Vec<f64>,
    /// For each of `CELLS` equal ranges of load, the piece in which it begins. Searches ask for watts
    /// millions of times a second, and this spares them a bisection.
    pieces: [u8; CELLS],
}

const CELLS: usize = 100;

impl PowerCurve {
    pub fn new(points: Vec<(Load, Watts)>) -> Result<Self, CurveError> {
        let ([(0.0, _), ..], [.., (1.0, peak)]) = (&points[..], &points[..]) else {
            return Err(CurveError::Range);
        };
        if !points.is_sorted_by(|a, b| a.0 < b.0) {
            return Err(CurveError::Order);
        }
        if *peak <= 0.0 || points.iter().any(|&(_, watts)| !watts.is_finite() || watts < 0.0) {
            return Err(CurveError::Watts);
        }
        Ok(Self::through(points))
    }

    fn through(points: Vec<(Load, Watts)>) -> Self {
        let slopes = points.windows(2).map(|pair| slope(pair[0], pair[1])).collect();
        let pieces = std::array::from_fn(|cell| {
            let piece = points.partition_point(|&(load, _)| load <= cell as f64 / CELLS as f64) - 1;
            u8::try_from(piece).unwrap_or(u8::MAX)
        });
        Self { points, slopes, pieces }
    }

    pub fn points(&self) -> &[(Load, Watts)] {
        &self.points
    }

    /// Beyond full load the last piece continues, so that more work never looks free.
    #[inline]
    pub fn watts(&self, load: Load) -> Watts {
        let mut piece = usize::from(self.pieces[((load * CELLS as f64) as usize).min(CELLS - 1)]);
        while piece + 1 < self.slopes.len() && load > self.points[piece + 1].0 {
            piece += 1;
        }
        let (from, watts) = self.points[piece];
        watts + self.slopes[piece] * (load - from)
    }

    pub fn idle(&self) -> Watts {
        self.points[0].1
    }

    pub fn peak(&self) -> Watts {
        self.points[self.points.len() - 1].1
    }

    /// The load that does the most work per joule. On a piecewise linear curve that is one of its points.
    pub fn most_efficient_load(&self) -> Load {
        let loaded = self.points[1..].iter().rev();
        loaded.min_by(|a, b| (a.1 / a.0).total_cmp(&(b.1 / b.0))).map_or(1.0, |&(load, _)| load)
    }

    /// The lower convex hull, for a node that draws `empty` watts with no work: the least average power
    /// at each average load, reached by sharing time, or alike nodes, between the hull's corners.
    pub fn hull(&self, empty: Watts) -> Self {
        let mut corners = vec![(0.0, empty)];
        for &point in &self.points[1..] {
            while let [.., before, last] = corners[..]
                && slope(before, last) >= slope(last, point)
            {
                corners.pop();
            }
            corners.push(point);
        }
        Self::through(corners)
    }

    /// Each straight piece: the loads at which it starts and ends, and its watts per unit of load.
    pub fn pieces(&self) -> impl Iterator<Item = (Load, Load, f64)> {
        self.points.windows(2).zip(&self.slopes).map(|(pair, &slope)| (pair[0].0, pair[1].0, slope))
    }
}

fn slope(from: (Load, Watts), to: (Load, Watts)) -> f64 {
    (to.1 - from.1) / (to.0 - from.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn curve() -> PowerCurve {
        PowerCurve::new(vec![(0.0, 100.0), (0.105, 163.0), (0.7, 240.0), (1.0, 450.0)]).unwrap()
    }

    #[test]
    fn watts_are_linear_between_points_and_beyond_the_last() {
        for (load, watts) in [(0.0, 100.0), (0.05, 130.0), (0.105, 163.0), (0.85, 345.0), (1.0, 450.0), (1.1, 520.0)] {
            assert!((curve().watts(load) - watts).abs() < 1e-9, "at {load}");
        }
        assert!(curve().watts(0.109) < 163.6, "a load just past a point uses the next piece");
    }

    #[test]
    fn the_hull_skips_concave_points_and_starts_at_the_empty_watts() {
        assert_eq!(curve().hull(100.0).points(), [(0.0, 100.0), (0.7, 240.0), (1.0, 450.0)]);
        assert_eq!(curve().hull(0.0).watts(0.35), 120.0);
        assert_eq!(curve().most_efficient_load(), 0.7);
    }

    #[test]
    fn bad_curves_are_refused() {
        assert_eq!(PowerCurve::new(vec![]), Err(CurveError::Range));
        assert_eq!(PowerCurve::new(vec![(0.0, 1.0), (0.9, 2.0)]), Err(CurveError::Range));
        assert_eq!(PowerCurve::new(vec![(0.0, 1.0), (0.0, 1.0), (1.0, 2.0)]), Err(CurveError::Order));
        assert_eq!(PowerCurve::new(vec![(0.0, f64::NAN), (1.0, 2.0)]), Err(CurveError::Watts));
        assert_eq!(PowerCurve::new(vec![(0.0, 0.0), (1.0, 0.0)]), Err(CurveError::Watts));
    }
}
