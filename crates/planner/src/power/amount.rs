//! Room and demand, in the terms in which nodes are chosen.

use wattplan_model::{Millicores, Resources};

/// Requested CPU, memory and pods, and CPU use.
#[derive(Clone, Copy, Default)]
pub(super) struct Amount(pub [f64; 4]);

impl Amount {
    pub fn new(requests: &Resources, load: Millicores) -> Self {
        Self([requests.cpu, requests.memory, requests.pods, load].map(|amount| amount as f64))
    }

    pub fn plus(self, times: f64, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] + times * other.0[at]))
    }

    pub fn beyond(self, other: Self) -> Self {
        Self(self.plus(-1.0, other).0.map(|amount| amount.max(0.0)))
    }

    pub fn covers(self, need: Self) -> bool {
        self.0.iter().zip(need.0).all(|(&room, need)| room >= need)
    }
}

impl std::iter::Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), |sum, amount| sum.plus(1.0, amount))
    }
}
