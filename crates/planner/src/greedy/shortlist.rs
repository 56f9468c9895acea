//! Finds an item's best host without pricing every host for every item.

use crate::constraints::Penalty;
use crate::placement::Cost;
use crate::problem::{HostId, HostSet, ItemId};

/// Up to this many hosts are all priced each time.
const ALWAYS_SCAN: usize = 16;
/// Up to this many are all priced again for each group. Above it, groups share a shortlist.
const SCAN_PER_GROUP: usize = 128;

/// The best hosts of the last full scan. They serve until the first host that was left out would do better.
#[derive(Default)]
pub(super) struct Shortlist {
    scanned_for: Option<(HostSet, Option<usize>)>,
    hosts: Vec<HostId>,
    runner_up: Option<HostId>,
    /// The best penalty of that scan. A worse one calls for another look.
    penalty: Option<Penalty>,
}

pub(super) fn cheapest(hosts: &[HostId], price: impl Fn(HostId) -> Option<Cost>) -> Option<(Cost, HostId)> {
    hosts.iter().filter_map(|&host| Some((price(host)?, host))).min_by(|a, b| a.0.order(&b.0))
}

impl Shortlist {
    pub fn forget(&mut self) {
        self.scanned_for = None;
    }

    pub fn best(
        &mut self,
        problem: &crate::problem::Problem,
        item: ItemId,
        price: impl Fn(HostId) -> Option<Cost>,
    ) -> Option<HostId> {
        let (candidates, item) = (problem.candidates(item), &problem.items[item]);
        if candidates.len() <= ALWAYS_SCAN {
            return cheapest(candidates, price).map(|(_, host)| host);
        }
        let key = Some((item.host_set, (candidates.len() <= SCAN_PER_GROUP).then_some(item.group)));
        // Data makes an item unlike the others, so its own few hosts are always looked at.
        let near = cheapest(problem.hosts_in(item.near), &price);
        if let Some((_, host)) = near.filter(|(cost, _)| cost.penalty <= Penalty::NONE) {
            return Some(host);
        }
        if self.scanned_for == key
            && let Some((cost, host)) = cheapest(&self.hosts, &price)
            && Some(cost.penalty) <= self.penalty
            && self.runner_up.is_none_or(|other| price(other).is_none_or(|other| cost <= other))
        {
            return Some(near.filter(|near| near.0 < cost).map_or(host, |near| near.1));
        }
        let mut offers: Vec<_> = candidates.iter().filter_map(|&host| Some((price(host)?, host))).collect();
        let order = |a: &(Cost, HostId), b: &(Cost, HostId)| a.0.order(&b.0).then(a.1.cmp(&b.1));
        let size = candidates.len().isqrt();
        // With too few offers there is no runner-up to judge the list by, and it would mislead a smaller item.
        self.scanned_for = key.filter(|_| offers.len() > size);
        self.runner_up = (offers.len() > size).then(|| offers.select_nth_unstable_by(size, order).1.1);
        offers.truncate(size);
        offers.sort_unstable_by(order);
        self.hosts = offers.iter().map(|&(_, host)| host).collect();
        self.penalty = offers.first().map(|(cost, _)| cost.penalty);
        self.hosts.first().copied()
    }
}
