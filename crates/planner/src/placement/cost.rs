use std::ops::Add;

use crate::constraints::Penalty;

/// What placements add to the cost of the cluster as it stood.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) struct Cost {
    pub penalty: Penalty,
    /// In the objective's unit: joules, squared load, or seconds.
    pub objective: f64,
}

impl Cost {
    pub const ZERO: Self = Self { penalty: Penalty::NONE, objective: 0.0 };

    /// Lower by more than the rounding that incremental sums gather.
    pub fn beats(self, other: Self) -> bool {
        Self { objective: self.objective + 1e-9 * other.objective.abs(), ..self } < other
    }

    pub fn order(&self, other: &Self) -> std::cmp::Ordering {
        self.penalty.cmp(&other.penalty).then(self.objective.total_cmp(&other.objective))
    }
}

impl Add for Cost {
    type Output = Self;
    #[inline]
    fn add(self, other: Self) -> Self {
        Self { penalty: self.penalty + other.penalty, objective: self.objective + other.objective }
    }
}

impl Add<Penalty> for Cost {
    type Output = Self;
    #[inline]
    fn add(self, penalty: Penalty) -> Self {
        Self { penalty: self.penalty + penalty, ..self }
    }
}
