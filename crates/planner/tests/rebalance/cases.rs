//! Small clusters whose right moves are known.

use std::sync::Arc;

use wattplan_model::*;
use wattplan_planner::{Outcome, Rebalance, Snapshot, check};

use crate::cluster::{Cluster, HOSTNAME, POWER_OFF, spec};

fn one(workload: &str, from: NodeId, to: NodeId) -> Vec<(String, NodeId, NodeId)> {
    vec![(workload.to_owned(), from, to)]
}

/// Node 0 is 10% over its threshold with whatever 1 core is added, node 1 is empty, and node 2 has no room.
fn hot() -> Cluster {
    let mut cluster = Cluster::new(3, None);
    cluster.add_foreign(0, 2200);
    cluster.add_foreign(2, 1500);
    cluster
}

fn hot_with_web() -> Cluster {
    let mut cluster = hot();
    cluster.add(&[0, 2], spec("web", 1000));
    cluster
}

fn budget(selector: Selector, allowed: u32) -> DisruptionBudget {
    DisruptionBudget { namespace: "default".into(), selector, allowed }
}

#[test]
fn a_pod_leaves_a_hot_node_for_a_cool_one_and_then_nothing_moves() {
    let mut cluster = hot_with_web();
    assert_eq!(cluster.moves(), one("web", 0, 1));
    assert_eq!(cluster.run(20), 1);
}

#[test]
fn nothing_moves_without_a_sustained_overload_or_when_rebalancing_is_off() {
    for usage in [Usage::Unknown, Usage::Measured] {
        let mut cluster = hot_with_web();
        cluster.node(0).usage = usage;
        assert_eq!(cluster.moves(), []);
    }
    let mut cluster = hot_with_web();
    cluster.policy.rebalance = Rebalance::Off;
    assert_eq!(cluster.moves(), []);
}

#[test]
fn a_workload_whose_replacement_strays_backs_off_for_longer_each_time() {
    let mut cluster = hot_with_web();
    let steps: Vec<_> = (0..600).filter(|_| !cluster.step(|planned| planned.from).is_empty()).collect();
    assert_eq!(steps, [0, 7, 32]);
    assert_eq!(cluster.refusals(), [Refusal::Resting]);
}

#[test]
fn a_pod_that_would_overload_any_node_stays_whether_or_not_it_has_a_sample_of_its_own() {
    for measured in [true, false] {
        let mut cluster = Cluster::new(3, None);
        cluster.node(0).outside_load = if measured { 0 } else { 2200 };
        cluster.add_with(0, spec("hog", 1000), |pod| {
            (pod.load, pod.measured) = (if measured { 3200 } else { 1000 }, measured)
        });
        cluster.add(&[1], spec("hog", 100));
        assert_eq!((cluster.run(20), cluster.refusals()), (0, vec![Refusal::NoDestination]));
    }
}

#[test]
fn small_pods_are_not_evicted_for_the_sake_of_a_large_one() {
    let mut cluster = Cluster::new(3, None);
    cluster.add_foreign(0, 3500);
    cluster.add(&[0, 0, 1], spec("small", 100));
    assert_eq!((cluster.moves(), cluster.refusals()), (vec![], vec![Refusal::LittleRelief]));
}

#[test]
fn one_move_that_is_enough_beats_several_and_the_smallest_such_is_cheapest() {
    let mut cluster = Cluster::new(3, None);
    for (workload, cpu) in [("large", 1800), ("medium", 700), ("a", 250), ("b", 250), ("c", 250)] {
        cluster.add(&[0], spec(workload, cpu));
        cluster.add(&[2], spec(workload, 500));
    }
    assert_eq!(cluster.moves(), one("medium", 0, 1));
}

#[test]
fn anti_affinity_leaves_another_victim_or_none_with_the_reason() {
    let mut cluster = hot();
    let (selector, namespaces) = (Selector::equal([("app", "db")]), vec!["default".into()]);
    let apart = PodAffinity {
        strength: Strength::Required,
        topology_key: HOSTNAME.into(),
        selector,
        namespaces,
        namespace_selector: None,
    };
    cluster.add(&[0, 1], PodSpec { anti_affinity: vec![apart], ..spec("db", 700) });
    cluster.add_foreign(2, 1200);
    assert_eq!((cluster.moves(), cluster.refusals()), (vec![], vec![Refusal::NoDestination]));
    cluster.add(&[0, 1], spec("web", 300));
    assert_eq!(cluster.moves(), one("web", 0, 1));
}

#[test]
fn a_last_replica_stays_and_so_do_those_of_an_unsettled_workload() {
    let mut cluster = hot();
    cluster.add(&[0], spec("web", 1000));
    cluster.add_with(2, spec("web", 100), |pod| pod.ready = false);
    assert_eq!(cluster.refusals(), [Refusal::LastReplica]);
    cluster.add(&[2], spec("web", 100));
    assert_eq!((cluster.moves(), cluster.refusals()), (vec![], vec![Refusal::Unsettled]));
}

/// Three hot nodes, each with a replica of its own workload, and three empty ones.
fn three_hot() -> Cluster {
    let mut cluster = Cluster::new(7, None);
    for (node, workload) in ["a", "b", "c"].into_iter().enumerate() {
        cluster.add_foreign(node, 2200);
        cluster.add(&[node, 6], spec(workload, 900));
    }
    cluster
}

#[test]
fn a_disruption_budget_bounds_the_moves_of_all_the_pods_that_it_covers() {
    let mut cluster = three_hot();
    assert_eq!(cluster.moves().len(), 3);
    cluster.snapshot.disruption_budgets = [budget(Selector::default(), 1)].into();
    assert_eq!((cluster.moves().len(), cluster.refusals()), (1, vec![Refusal::DisruptionBudget]));
}

#[test]
fn a_pod_under_two_budgets_stays_and_the_others_proceed() {
    let mut cluster = three_hot();
    cluster.snapshot.disruption_budgets =
        [budget(Selector::default(), 5), budget(Selector::equal([("app", "b")]), 5)].into();
    let moved: Vec<_> = cluster.moves().into_iter().map(|(workload, ..)| workload).collect();
    assert_eq!((moved, cluster.refusals()), (vec!["a".into(), "c".into()], vec![Refusal::SeveralBudgets]));
}

#[test]
fn moves_under_way_count_against_the_budgets() {
    let mut cluster = three_hot();
    cluster.policy.moves.in_cluster = 2;
    let moves = cluster.plan().moves;
    moves.iter().for_each(|planned| cluster.begin(planned));
    assert_eq!((moves.len(), cluster.moves(), cluster.refusals()), (2, vec![], vec![Refusal::MoveBudget]));
    cluster.end(&moves[0], Outcome::Refused);
    assert_eq!(cluster.moves().len(), 1);
}

#[test]
fn a_node_has_two_moves_under_way_and_a_workload_one() {
    for (workloads, moves) in [(["a", "b", "c"], 2), (["a", "a", "a"], 1)] {
        let mut cluster = Cluster::new(5, None);
        cluster.add_foreign(0, 2800);
        workloads.into_iter().for_each(|workload| cluster.add(&[0, 4], spec(workload, 300)));
        assert_eq!(cluster.moves().len(), moves);
        assert_eq!(cluster.run(20), 3);
    }
}

#[test]
fn one_good_destination_does_not_hold_up_the_moves_of_many_nodes() {
    let mut cluster = Cluster::new(12, None);
    for node in 0..5 {
        cluster.add_foreign(node, 2750);
        cluster.add(&[node, 11], spec(&format!("w{node}"), 100));
    }
    assert_eq!(cluster.moves().len(), 5);
}

#[test]
fn a_destination_must_have_room_after_the_plans_own_placements() {
    let mut cluster = hot_with_web();
    cluster.snapshot.pods.push(PendingPod::new("new", Arc::new(spec("new", 2000)), 0.0));
    assert_eq!((cluster.moves(), cluster.refusals()), (vec![], vec![Refusal::NoDestination]));
}

/// A hot node with a task of 10,000 seconds that has done this many.
fn with_task(done: Seconds, edit: impl FnOnce(&mut RunningTask)) -> Cluster {
    let (mut cluster, spec) = (hot(), Arc::new(PodSpec { replica_of: None, ..spec("task", 1500) }));
    let (estimate, locality, start) = (Estimate::stated(10_000.0), Locality::Required, cluster.snapshot.now - done);
    let mut task = RunningTask {
        workload: "job".into(),
        spec: spec.clone(),
        data: None,
        locality,
        estimate,
        due: None,
        restarts: 1,
    };
    edit(&mut task);
    cluster.add_with(0, spec, |pod| {
        (pod.role, pod.running_since) = (Role::Task { expected_end: start + 10_000.0 }, Some(start));
        pod.mobility = Mobility::Task(Arc::new(task));
    });
    cluster
}

#[test]
fn a_task_stays_if_it_is_nearly_done_has_little_slack_was_moved_twice_or_needs_its_data() {
    assert_eq!(with_task(1000.0, |task| task.due = Some(30_000.0)).moves(), one("task", 0, 1));
    for (cluster, refusal) in [
        (with_task(9000.0, |_| ()), Refusal::NearlyDone),
        (with_task(1000.0, |task| task.due = Some(15_000.0)), Refusal::LittleSlack),
        (with_task(1000.0, |task| task.restarts = 2), Refusal::MovedEnough),
        (with_task(1000.0, |task| task.data = Some(Data::Nodes(vec!["n0".into()]).into())), Refusal::NoDestination),
    ] {
        assert_eq!((cluster.moves(), cluster.refusals()), (vec![], vec![refusal]));
    }
}

#[test]
fn lost_work_makes_a_replica_cheaper_to_move_than_a_task() {
    let mut cluster = with_task(4000.0, |_| ());
    let foreign = cluster.snapshot.nodes[0].residents.iter().next().unwrap().name.clone();
    cluster.remove(0, &foreign);
    cluster.add(&[0], spec("web", 1600));
    cluster.add(&[2], spec("web", 100));
    assert_eq!(cluster.moves(), one("web", 0, 1));
}

/// Four nodes that can switch off, each 10% busy with one replica of the same workload.
fn idle() -> Cluster {
    let mut cluster = Cluster::new(4, POWER_OFF);
    cluster.add(&[0, 1, 2, 3], spec("web", 400));
    cluster
}

#[test]
fn as_many_nodes_are_emptied_as_replica_spread_allows_and_then_nothing_moves() {
    let mut cluster = idle();
    assert_eq!((cluster.run(50), cluster.empty_nodes()), (2, 2));
    assert_eq!(cluster.refusals(), [Refusal::WorsePlacement]);
}

#[test]
fn consolidation_leaves_alone_what_it_cannot_or_should_not_empty() {
    let removal =
        Taint { key: "ToBeDeletedByClusterAutoscaler".into(), value: "".into(), effect: TaintEffect::PreferNoSchedule };
    type Edit<'a> = &'a dyn Fn(&mut Cluster, NodeId);
    let edits: [Edit; 5] = [
        &|cluster, _| cluster.policy.rebalance = Rebalance::Overload,
        &|cluster, node| drop(cluster.add_foreign(node, 10)),
        &|cluster, node| cluster.node(node).usage = Usage::Unknown,
        &|cluster, node| cluster.node(node).labels = [("karpenter.sh/nodepool", "all")].into_iter().collect(),
        &|cluster, node| cluster.node(node).taints.push(removal.clone()),
    ];
    for (at, edit) in edits.into_iter().enumerate() {
        let mut cluster = idle();
        (0..4).for_each(|node| edit(&mut cluster, node));
        assert_eq!(cluster.moves(), [], "edit {at}");
    }
}

#[test]
fn a_node_is_not_emptied_onto_one_that_would_draw_more_for_the_work() {
    let mut cluster = Cluster::new(3, POWER_OFF);
    let thirsty = Profile::new(PowerCurve::new(vec![(0.0, 100.0), (1.0, 3000.0)]).unwrap(), None);
    (1..3).for_each(|node| cluster.node(node).profile = Arc::new(thirsty.clone()));
    cluster.add(&[0, 1], spec("web", 400));
    assert_eq!((cluster.moves(), cluster.refusals()), (vec![], vec![Refusal::LittleSaving]));
}

#[test]
fn the_checker_catches_a_forbidden_move() {
    let cluster = hot_with_web();
    let edits: [fn(&mut Snapshot, &mut wattplan_planner::Plan); 6] = [
        |_, plan| plan.moves[0].to = 2,
        |_, plan| plan.moves[0].to = 0,
        |_, plan| plan.moves.push(plan.moves[0].clone()),
        |_, plan| plan.moves[0].pod.name = "foreign-1".into(),
        |snapshot, _| Arc::make_mut(&mut snapshot.nodes[1]).cordoned = true,
        |snapshot, _| snapshot.disruption_budgets = [budget(Selector::default(), 0)].into(),
    ];
    for (at, edit) in edits.into_iter().enumerate() {
        let (mut snapshot, mut plan) = (cluster.snapshot.clone(), cluster.plan());
        edit(&mut snapshot, &mut plan);
        assert!(check(&snapshot, &cluster.policy, &plan).is_err(), "edit {at}");
    }
}
