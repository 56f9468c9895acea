//! All that outranks the objective. Fields are compared in order, so nothing is traded for what stands above it.

use std::ops::{Add, Sub};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Penalty {
    /// Pairs of pods that may not share a place. No state that is kept has any.
    pub conflicts: i64,
    /// Seconds by which tasks might overrun their deadlines.
    pub late: i64,
    /// Millicores above nodes' thresholds.
    pub overload: i64,
    /// Replicas beyond a node's or a zone's share, squared.
    pub crowding: i64,
    /// The weight of unmet preferences.
    pub soft: i64,
    /// Millicores above stated optimal points.
    pub over_optimal: i64,
}

impl Penalty {
    pub const NONE: Self = Self { conflicts: 0, late: 0, overload: 0, crowding: 0, soft: 0, over_optimal: 0 };

    #[inline]
    fn zip(self, other: Self, join: impl Fn(i64, i64) -> i64) -> Self {
        Self {
            conflicts: join(self.conflicts, other.conflicts),
            late: join(self.late, other.late),
            overload: join(self.overload, other.overload),
            crowding: join(self.crowding, other.crowding),
            soft: join(self.soft, other.soft),
            over_optimal: join(self.over_optimal, other.over_optimal),
        }
    }
}

impl Add for Penalty {
    type Output = Self;
    #[inline]
    fn add(self, other: Self) -> Self {
        self.zip(other, i64::wrapping_add)
    }
}

impl Sub for Penalty {
    type Output = Self;
    #[inline]
    fn sub(self, other: Self) -> Self {
        self.zip(other, i64::wrapping_sub)
    }
}
