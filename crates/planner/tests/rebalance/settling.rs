//! On a steady cluster the moves stop, and no pod returns to a node that it left.

use std::collections::HashMap;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use wattplan_model::{Mobility, Name, NodeId, PowerCurve, Profile, Resident};

use crate::cluster::{Cluster, POWER_OFF, spec};

/// Two days, of which the second must be quiet.
const STEPS: usize = 576;

fn random_cluster(rng: &mut Xoshiro256PlusPlus, consolidate: bool) -> Cluster {
    let (nodes, power_off) = (rng.random_range(2..10), POWER_OFF.filter(|_| consolidate));
    let mut cluster = Cluster::new(nodes, power_off);
    for node in 0..nodes {
        let watts = [(0.0, 50.0..150.0), (0.5, 150.0..250.0), (1.0, 250.0..450.0)];
        let curve = PowerCurve::new(watts.map(|(load, watts)| (load, rng.random_range(watts))).to_vec()).unwrap();
        cluster.node(node).profile = Arc::new(Profile::new(curve, power_off));
        if rng.random_bool(0.3) {
            cluster.add_foreign(node, rng.random_range(500..3000));
        }
    }
    for workload in 0..rng.random_range(1..=nodes) {
        let spec = Arc::new(spec(&format!("w{workload}"), rng.random_range(50..400)));
        for _ in 0..rng.random_range(1..7) {
            cluster.add_with(rng.random_range(0..nodes), spec.clone(), |pod| pod.load = rng.random_range(0..900));
        }
    }
    cluster
}

/// The default scheduler, which prefers the emptiest node.
fn emptiest(cluster: &Cluster) -> NodeId {
    let nodes = &cluster.snapshot.nodes;
    (0..nodes.len()).min_by_key(|&node| nodes[node].residents.requested().cpu).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    /// With `refills`, the default scheduler gives an emptied node a pod for a while. With `unsteered`, it also
    /// places the replacements, as it does while the extender is down.
    #[test]
    fn moves_stop_and_no_pod_is_sent_back(seed: u64, consolidate: bool, refills: bool, unsteered: bool) {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut cluster = random_cluster(&mut rng, consolidate);
        let (mut left, mut visitors) = (HashMap::<Name, Vec<NodeId>>::new(), Vec::new());
        for step in 0..STEPS {
            let stock_choice = emptiest(&cluster);
            for (planned, replacement) in cluster.step(|planned| if unsteered { stock_choice } else { planned.to }) {
                prop_assert!(step < STEPS / 2, "still moving at step {step}: {planned:?}");
                let mut past = left.remove(&planned.pod.name).unwrap_or_default();
                prop_assert!(!past.contains(&planned.to), "sent back at step {step}: {planned:?}");
                past.push(planned.from);
                left.insert(replacement, past);
                if refills && cluster.snapshot.nodes[planned.from].is_empty() {
                    visitors.push((step + rng.random_range(1..12), planned.from, cluster.add_foreign(planned.from, 300)));
                }
            }
            for (_, node, pod) in visitors.extract_if(.., |(leaves, ..)| *leaves <= step) {
                cluster.remove(node, &pod); } } }

/// Moving nothing would settle too, so the moves must also do their job.
#[test]
fn moves_end_every_overload_that_one_move_could_end(seed: u64) {
 let mut cluster = random_cluster(&mut Xoshiro256PlusPlus::seed_from_u64(seed), false);
 cluster.run(STEPS / 2);
 let nodes = &cluster.snapshot.nodes;
 let has_a_peer = |pod: &Resident| nodes.iter().flat_map(|node| node.residents.iter()).filter(|it| it.spec == pod.spec).count() > 1;
 let fits = |pod: &Resident| nodes.iter().any(|to| to.cpu_use() + pod.load <= to.threshold_cpu() && to.allocatable.shortage(to.residents.requested(), &pod.spec.requests).is_none());
 for node in nodes.iter().filter(|node| node.cpu_use() > node.threshold_cpu()) {
  let would_do = |pod: &&Resident| pod.mobility == Mobility::Replica && node.cpu_use() - pod.load <= node.threshold_cpu();
  let stays = node.residents.iter().filter(would_do).find(|pod| has_a_peer(pod) && fits(pod));
  prop_assert!(stays.is_none(), "{} is still overloaded, though {stays:?} could leave", node.name);
 }
}
}
