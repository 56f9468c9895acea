//! The cheapest way to get fluid work done in slots of time, each piece within its window. It is a min-cost flow whose
//! only costs are on the slots, so its minimum cuts are runs of slots, and its prices are found exactly from those.

use crate::problem::Price;

/// What one slot offers, the cheapest first: each price, and all the work that it can do at that price or less.
#[derive(Clone, Default)]
pub(super) struct Supply(Vec<(Price, f64)>);

impl Supply {
    pub fn new(offers: impl Iterator<Item = (Price, f64)>) -> Self {
        let (mut offers, mut sum) = (Vec::from_iter(offers.filter(|offer| offer.1 > 0.0)), 0.0);
        offers.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (_, work) in &mut offers {
            sum += *work;
            *work = sum;
        }
        Self(offers)
    }

    /// The work that it can do at this price or less.
    pub fn at(&self, price: Price) -> f64 {
        self.0.partition_point(|offer| offer.0 <= price).checked_sub(1).map_or(0.0, |at| self.0[at].1)
    }
}

pub(super) struct Relaxation<'a> {
    supply: &'a [Supply],
    /// By first and then last slot, the work that has that window.
    work: Vec<f64>,
}

impl<'a> Relaxation<'a> {
    pub fn new(supply: &'a [Supply]) -> Self {
        Self { supply, work: vec![0.0; supply.len().pow(2)] }
    }

    pub fn add(&mut self, first: usize, last: usize, work: f64) {
        self.work[first * self.supply.len() + last] += work;
    }

    /// For each slot, what one more piece of work would cost that may be done from now until then. It is infinite
    /// where there is no room for it.
    pub fn prices(self) -> Vec<Price> {
        let (cuts, mut prices) = (Cuts::new(self), Vec::new());
        cuts.split(0, cuts.levels.len(), cuts.supply.len(), &mut prices);
        prices
    }

    /// What all the work costs, if it fits.
    pub fn cost(self) -> Option<f64> {
        let (cuts, mut cost, mut below) = (Cuts::new(self), 0.0, 0.0);
        let mut left = cuts.at(Price::NEG_INFINITY).1;
        // Each piece of work pays for every rise in price up to its own.
        for &level in &cuts.levels {
            cost += left * (level - std::mem::replace(&mut below, level));
            left = cuts.at(level).1;
        }
        (left <= 0.0).then_some(cost)
    }
}

struct Cuts<'a> {
    supply: &'a [Supply],
    /// By first and then last slot, all the work whose window lies within those.
    inside: Vec<f64>,
    /// Every price on offer, the lowest first.
    levels: Vec<Price>,
}

impl<'a> Cuts<'a> {
    fn new(Relaxation { supply, work: mut inside }: Relaxation<'a>) -> Self {
        let slots = supply.len();
        for first in (0..slots).rev() {
            let mut own = 0.0;
            for last in first..slots {
                own += inside[first * slots + last];
                inside[first * slots + last] =
                    own + if first < last { inside[(first + 1) * slots + last] } else { 0.0 };
            }
        }
        let mut levels = Vec::from_iter(supply.iter().flat_map(|slot| &slot.0).map(|offer| offer.0));
        levels.sort_unstable_by(f64::total_cmp);
        levels.dedup();
        Self { supply, inside, levels }
    }

    /// How many slots from now are used up at this price, and how much work in all must then pay more.
    fn at(&self, price: Price) -> (usize, f64) {
        let slots = self.supply.len();
        let mut room = vec![0.0; slots + 1];
        for (at, slot) in self.supply.iter().enumerate() {
            room[at + 1] = room[at] + slot.at(price);
        }
        // From each slot on, the most work that any runs of slots lack room for.
        let (mut excess, mut used_up) = (vec![0.0; slots + 1], 0);
        for first in (0..slots).rev() {
            (excess[first], used_up) = (excess[first + 1], 0);
            for last in first..slots {
                let lacking = self.inside[first * slots + last] - (room[last + 1] - room[first]) + excess[last + 1];
                if lacking >= excess[first] {
                    (excess[first], used_up) = (lacking, last + 1);
                }
            }
        }
        (used_up, excess[0])
    }

    /// Adds the prices of the slots before `end`, which are known to lie from level `low` to level `high`.
    fn split(&self, low: usize, high: usize, end: usize, prices: &mut Vec<Price>) {
        if low == high || prices.len() >= end {
            return prices.resize(end.max(prices.len()), self.levels.get(low).copied().unwrap_or(Price::INFINITY));
        }
        let middle = low.midpoint(high);
        self.split(middle + 1, high, self.at(self.levels[middle]).0.min(end), prices);
        self.split(low, middle, end, prices);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Each slot does 10 at its price, and 10 more at three times that.
    fn slots(prices: &[f64]) -> Vec<Supply> {
        prices.iter().map(|&price| Supply::new([(3.0 * price, 10.0), (price, 10.0)].into_iter())).collect()
    }

    fn with<'a>(supply: &'a [Supply], work: &[(usize, usize, f64)]) -> Relaxation<'a> {
        let mut relaxation = Relaxation::new(supply);
        work.iter().for_each(|&(first, last, work)| relaxation.add(first, last, work));
        relaxation
    }

    #[test]
    fn work_waits_for_a_cheap_slot_only_as_far_as_later_arrivals_leave_room_there() {
        let supply = slots(&[5.0, 1.0, 4.0]);
        assert_eq!(with(&supply, &[(0, 2, 5.0)]).prices(), [5.0, 1.0, 1.0]);
        assert_eq!(with(&supply, &[(0, 2, 5.0), (1, 1, 12.0)]).prices(), [5.0, 3.0, 3.0]);
        assert_eq!(with(&supply, &[(0, 1, 15.0), (1, 2, 12.0)]).prices(), [5.0, 4.0, 4.0]);
        assert_eq!(with(&supply, &[(0, 0, 25.0)]).prices(), [f64::INFINITY, 1.0, 1.0]);
        assert_eq!(
            [with(&supply, &[(0, 1, 15.0), (1, 2, 12.0)]).cost(), with(&supply, &[(0, 0, 25.0)]).cost()],
            [Some(68.0), None]
        );
    }

    /// Tries every slot for each piece of ten.
    fn by_trying_all(prices: &[f64], pieces: &[(usize, usize)], used: &mut [usize]) -> f64 {
        let Some((&(first, last), rest)) = pieces.split_first() else { return 0.0 };
        let mut least = f64::INFINITY;
        for slot in first..=last {
            let Some(factor) = [10.0, 30.0].get(used[slot]) else { continue };
            used[slot] += 1;
            least = least.min(factor * prices[slot] + by_trying_all(prices, rest, used));
            used[slot] -= 1;
        }
        least
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]
        #[test]
        fn cost_and_prices_are_those_of_trying_every_schedule(
            prices in prop::array::uniform5((1..9).prop_map(f64::from)),
            windows in prop::collection::vec((0..5usize, 0..5usize), 0..6),
        ) {
            let pieces = Vec::from_iter(windows.into_iter().map(|(a, b)| (a.min(b), a.max(b))));
            let (supply, work) = (slots(&prices), Vec::from_iter(pieces.iter().map(|&(first, last)| (first, last, 10.0))));
            let best = by_trying_all(&prices, &pieces, &mut [0; 5]);
            prop_assert_eq!(with(&supply, &work).cost().unwrap_or(f64::INFINITY), best);
            for (last, price) in with(&supply, &work).prices().into_iter().enumerate().filter(|_| best.is_finite()) {
                let one_more = by_trying_all(&prices, &[&pieces[..], &[(0, last)]].concat(), &mut [0; 5]);
                prop_assert_eq!(price, (one_more - best) / 10.0);
            }
        }
    }
}
