//! One pod, among the nodes that it is offered.

use std::sync::Arc;

use wattplan_model::*;
use wattplan_planner::{Offer, Snapshot};

use crate::build::*;

fn cheapest(case: &Case, offered: &[NodeId], following: Millicores) -> Option<NodeId> {
    let Snapshot { now, nodes, namespaces, pods, .. } = &case.snapshot;
    Offer { now: *now, nodes, namespaces, offered, following }.cheapest(&pods[0], case.policy.objective)
}

#[test]
fn only_an_offered_node_with_room_is_chosen() {
    let [a, b, c] = three();
    let full = hosting(a, spec("big", 8000), Role::Service);
    let case = Case::on([c, full, b, node("d", 8, 1.0)]).pods(1, spec("web", 1000));
    assert_eq!((cheapest(&case, &[0, 1, 2], 0), cheapest(&case, &[1], 0)), (Some(2), None));
}

#[test]
fn a_steep_start_is_paid_only_if_more_pods_follow() {
    let steep = Node { profile: Arc::new(profile(&[50.0, 90.0, 91.0, 92.0, 93.0])), ..node("steep", 8, 0.0) };
    let case = Case::on([steep, node("straight", 8, 10.0)]).pods(1, spec("web", 1000));
    assert_eq!((cheapest(&case, &[0, 1], 0), cheapest(&case, &[0, 1], 7000)), (Some(1), Some(0)));
}

#[test]
fn pods_on_nodes_that_are_not_offered_count_in_their_zones() {
    let replica = PodSpec { replica_of: Some("ReplicaSet/web".into()), ..spec("web", 1000) };
    let shy = PodSpec { anti_affinity: vec![term("db", ZONE, Strength::Preferred(1))], ..spec("web", 1000) };
    let repelling = PodSpec { anti_affinity: vec![term("web", ZONE, Strength::Required)], ..spec("db", 1000) };
    for (pod, resident, expected) in [
        (replica.clone(), replica.clone(), 1),
        (replica, spec("db", 1000), 0),
        (shy, spec("db", 1000), 1),
        (spec("web", 1000), repelling, 1),
    ] {
        let [a, b, c] = three();
        let unoffered = hosting(labelled(c, ZONE, "east"), resident, Role::Service);
        let case = Case::on([labelled(a, ZONE, "east"), labelled(b, ZONE, "west"), unoffered]).pods(1, pod);
        assert_eq!(cheapest(&case, &[0, 1], 0), Some(expected), "{:?}", case.snapshot.pods[0].spec);
    }
}

#[test]
fn among_thousands_the_cheapest_is_found_and_so_is_the_zone_that_needs_a_replica() {
    let replica = PodSpec { replica_of: Some("ReplicaSet/web".into()), ..spec("web", 1000) };
    let nodes = (0..3000).map(|index| match (index, node(&format!("n{index}"), 8, 2.0 + f64::from(index % 2))) {
        (0, node) => hosting(labelled(node, ZONE, "cheap"), replica.clone(), Role::Service),
        (1234, _) => labelled(self::node("best", 8, 1.0), ZONE, "cheap"),
        (_, node) => labelled(node, ZONE, ["cheap", "dear"][index as usize % 2]),
    });
    let (cluster, all) = (Case::on(nodes), Vec::from_iter(0..3000));
    assert_eq!(cheapest(&cluster.clone().pods(1, spec("lone", 1000)), &all, 0), Some(1234));
    assert_eq!(cheapest(&cluster.pods(1, replica), &all, 0).map(|id| id % 2), Some(1));
}
