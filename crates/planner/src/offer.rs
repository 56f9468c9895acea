//! The choice for one pod, among the nodes that kube-scheduler offers it.

use std::cmp::Ordering;
use std::sync::Arc;

use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rustc_hash::FxHashMap;
use wattplan_model::{Labels, Millicores, Name, Node, NodeId, PendingPod, Time, dislike};

use crate::placement::PlacementState;
use crate::policy::Objective;
use crate::problem::{Cluster, Problem};
use crate::search::Random;

/// kube-scheduler waits for the answer, so no more nodes than this are priced in full.
const MOST_PRICED: usize = 256;

pub struct Offer<'a> {
    pub now: Time,
    /// The whole cluster.
    pub nodes: &'a [Arc<Node>],
    pub namespaces: &'a FxHashMap<Name, Labels>,
    /// The nodes on which the pod's required affinity and spread are known to hold.
    pub offered: &'a [NodeId],
    /// The load of the pods that will be offered nodes after this one, here or elsewhere in the cluster.
    pub following: Millicores,
}

impl Offer<'_> {
    /// The node that adds least to the cost that `cycle` minimises. `None` if none seems to have room.
    pub fn cheapest(&self, pod: &PendingPod, objective: Objective) -> Option<NodeId> {
        let Self { now, nodes, namespaces, offered, following } = *self;
        let following = following.saturating_mul(offered.len() as i64) / nodes.len().max(1) as i64;
        let shortlist = (offered.len() > MOST_PRICED).then(|| self.shortlist(pod, following));
        let cluster = Cluster { now, nodes, namespaces, usable: Some(shortlist.as_deref().unwrap_or(offered)) };
        let problem = Problem::of(cluster, std::slice::from_ref(pod), &[], objective, false);
        let state = PlacementState::new(&problem);
        let prices = problem.candidates(0).iter().filter_map(|&host| {
            let mut cost = state.price(0, host, false)?;
            cost.objective -= state.rebate(0, host, following);
            Some((cost, host))
        });
        prices.min_by(|a, b| a.0.order(&b.0)).map(|(_, host)| problem.host(host).id)
    }

    /// The nodes that look best on their own, and a sample of the rest, where rules between pods may be met.
    fn shortlist(&self, pod: &PendingPod, following: Millicores) -> Vec<NodeId> {
        let glance = |&id: &NodeId| {
            let node = &self.nodes[id];
            let (before, ceiling) = (node.cpu_use(), node.ceiling());
            let watts = |cpu| node.profile.settled_watts(node.share(cpu), cpu > before || !node.is_empty());
            let slope = |cpu: Millicores| (watts(cpu) - watts(before)) / (cpu - before).max(1) as f64;
            let least = before + pod.load;
            let shared = slope((least + following).min(ceiling).max(least));
            let has_room = node.allocatable.shortage(node.residents.requested(), &pod.spec.requests).is_none();
            let spreads = node.profile.is_unknown() && node.profile.power_off().is_none();
            let price = if spreads { node.share(least) } else { slope(least).min(shared) };
            let doubts = [node.is_avoided(&pod.spec.nodes, self.now), least > ceiling, node.profile.is_unknown()];
            has_room.then(|| (dislike(node, &pod.spec.nodes), doubts, price, id))
        };
        let mut looks: Vec<_> = self.offered.iter().filter_map(glance).collect();
        let half = MOST_PRICED / 2;
        let mut chosen: Vec<_> = looks.sample(&mut Random::seed_from_u64(0), half).map(|look| look.3).collect();
        if looks.len() > half {
            looks.select_nth_unstable_by(half, |a, b| a.partial_cmp(b).unwrap_or(Ordering::Equal));
            chosen.extend(looks[..half].iter().map(|look| look.3));
        }
        chosen
    }
}
