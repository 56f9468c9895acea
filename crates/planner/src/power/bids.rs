//! The held work that would start on a node, were it on.

use rustc_hash::FxHashMap;
use wattplan_model::{Node, NodeRules, PodSpec, Resources, obstacle};

use super::amount::Amount;
use crate::greedy::PRICE_TOLERANCE;
use crate::problem::Price;

/// Alike pods' bids, each with the work that makes it.
struct Bidders<'a> {
    spec: &'a PodSpec,
    bids: Vec<(Price, Amount)>,
    /// The work that would start at each price that has been asked. Nodes are of few kinds.
    known: FxHashMap<u64, Amount>,
}

#[derive(Default)]
pub(super) struct Bids<'a> {
    all: Vec<Bidders<'a>>,
    places: FxHashMap<(&'a NodeRules, &'a Resources), usize>,
}

impl<'a> Bids<'a> {
    pub fn add(&mut self, spec: &'a PodSpec, bid: Price, amount: Amount) {
        let place = *self.places.entry((&spec.nodes, &spec.requests)).or_insert_with(|| {
            self.all.push(Bidders { spec, bids: Vec::new(), known: FxHashMap::default() });
            self.all.len() - 1
        });
        self.all[place].bids.push((bid, amount));
    }

    /// The work that suits the node, and would pay its price.
    pub fn on(&mut self, node: &Node, price: Price) -> Amount {
        let willing = self.all.iter_mut().filter_map(|Bidders { spec, bids, known }| {
            let willing = bids.iter().filter(|&&(bid, _)| bid * PRICE_TOLERANCE >= price).map(|&(_, amount)| amount);
            let amount = *known.entry(price.to_bits()).or_insert_with(|| willing.sum());
            let admits = || obstacle(node, &spec.nodes).is_none() || node.admits_once_up(&spec.nodes);
            (!Amount::default().covers(amount) && node.allocatable.holds(&spec.requests) && admits()).then_some(amount)
        });
        willing.sum()
    }
}
