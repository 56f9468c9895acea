//! What a search may change: which items, and onto which hosts.

use crate::placement::{PlacementState, UNPLACED};
use crate::problem::{HostId, ItemId};

pub(crate) struct Space {
    /// The items that may move, in order, so that each set's are together.
    pub genes: Vec<ItemId>,
    /// By item, its host in the constructive plan.
    anchors: Vec<HostId>,
    /// By host, whether it must be left as it is.
    closed: Vec<bool>,
    /// The genes that have many candidates, and by host those that have few.
    pub roaming: Vec<ItemId>,
    pub visitors: Vec<Vec<ItemId>>,
}

impl Space {
    pub fn new(state: &PlacementState, closed: Vec<bool>) -> Self {
        let problem = state.problem;
        let anchors: Vec<HostId> = (0..problem.items.len()).map(|item| state.host_of(item)).collect();
        let is_gene = |&item: &ItemId| anchors[item] != UNPLACED && !closed[anchors[item] as usize];
        let genes: Vec<ItemId> = (0..problem.items.len()).filter(is_gene).collect();
        let (mut roaming, mut visitors) = (Vec::new(), vec![Vec::new(); problem.hosts.len()]);
        for &gene in &genes {
            match problem.items[gene].host_set.is_small() {
                true => problem.candidates(gene).iter().for_each(|&host| visitors[host as usize].push(gene)),
                false => roaming.push(gene),
            }
        }
        Self { genes, anchors, closed, roaming, visitors }
    }

    /// Whether a gene may go to one of its candidates, room and conflicts aside.
    #[inline]
    pub fn is_open(&self, state: &PlacementState, gene: ItemId, host: HostId) -> bool {
        let (topology, group) = (&state.problem.topology, state.problem.items[gene].group);
        !self.closed[host as usize]
            && (!topology.involves(group) || topology.keeps_order(group, self.anchors[gene], host))
    }

    /// Whether the host holds genes.
    pub fn is_movable(&self, state: &PlacementState, host: HostId) -> bool {
        !self.closed[host as usize] && !state.members(host).is_empty()
    }

    /// Whether a gene may go to a host, which need not be one of its candidates.
    #[inline]
    pub fn allows(&self, state: &PlacementState, gene: ItemId, host: HostId) -> bool {
        state.problem.is_in(state.problem.items[gene].host_set, host) && self.is_open(state, gene, host)
    }
}
