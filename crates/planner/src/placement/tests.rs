//! Incremental cost must equal the cost of building the same placement afresh, and energy must be true joules.

use std::sync::Arc;

use proptest::prelude::*;
use wattplan_model::*;

use super::*;
use crate::snapshot::Snapshot;

fn snapshot(sizes: &[(Millicores, Seconds)]) -> Snapshot {
    let curve = PowerCurve::new(vec![(0.0, 50.0), (0.1, 110.0), (0.7, 200.0), (1.0, 350.0)]).unwrap();
    let spec = |cpu| {
        Arc::new(PodSpec { requests: Resources::pod(cpu, 0), replica_of: Some("web".into()), ..PodSpec::default() })
    };
    let node = |at: i64| {
        let off = (at % 2 == 0).then_some(PowerOff { after_idle: 600.0, boot_time: 0.0, watts: 5.0 });
        let mut profile = Profile::new(curve.clone(), off);
        (profile.speed, profile.optimal) = (0.5 + at as f64 / 2.0, Some(0.6));
        let mut node = Node::new(
            format!("n{at}"),
            Resources { pods: 99, ..Resources::pod(8000 * (1 + at), 0) },
            Arc::new(profile),
        );
        node.residents.push(Resident::new("old", spec(500), Role::Task { expected_end: 200.0 }));
        Arc::new(node)
    };
    let workload = |&(cpu, seconds): &(Millicores, Seconds)| {
        let tasks = (0..2).map(|index| Task::new(index, None)).collect();
        let pod_sets = vec![PodSet::new("map", spec(cpu), Estimate::stated(seconds), tasks)];
        let (namespace, name) = Default::default();
        Workload { namespace, name, created: 0.0, deadline: Some(900.0), suspended: false, parallelism: None, pod_sets }
    };
    Snapshot {
        nodes: (0..4).map(node).collect(),
        workloads: sizes.iter().map(workload).collect(),
        ..Snapshot::default()
    }
}

/// The cluster's joules over 2,000 seconds, second by second, if each node switched off with its last task.
fn metered(state: &PlacementState) -> f64 {
    let watts = |id: HostId, second: Seconds| {
        let host = state.problem.host(id);
        let members = state.members(id).iter().map(|&item| state.problem.group_of(item));
        let loads = members.map(|group| (group.duration(id, host), group.load)).chain([(200.0, 500)]);
        let cpu: Millicores = loads.filter(|&(end, _)| end > second).map(|(_, load)| load).sum();
        host.node.profile.settled_watts(host.node.share(cpu), cpu > 0)
    };
    (0..4).flat_map(|id| (0..2000).map(move |second| watts(id, f64::from(second)))).sum()
}

/// The penalty, counted pod by pod and node by node from what the snapshot says.
fn counted_penalty(state: &PlacementState) -> Penalty {
    let mut penalty = Penalty::NONE;
    for (id, host) in (0..).zip(&state.problem.hosts) {
        let groups = || state.members(id).iter().map(|&item| state.problem.group_of(item));
        let (cpu, cores) = (500 + groups().map(|group| group.load).sum::<i64>(), host.node.allocatable.cpu);
        let objective = state.problem.objective;
        let late = groups().map(|group| (2.0 * group.expected / host.node.profile.speed - 900.0).max(0.0) as i64);
        penalty.late += late.map(|late| if objective == Objective::Makespan { late.min(1) } else { late }).sum::<i64>();
        penalty.overload += if objective == Objective::Makespan { 0 } else { (cpu - cores * 9 / 10).max(0) };
        penalty.over_optimal += if objective == Objective::Energy { (cpu - cores * 6 / 10).max(0) } else { 0 };
        // A third of the 16 replicas may share a node.
        penalty.crowding += (1 + groups().count() as i64 - 6).max(0).pow(2);
    }
    penalty
}

fn assert_same(a: Cost, b: Cost) {
    assert_eq!(a.penalty, b.penalty);
    assert!((a.objective - b.objective).abs() <= 1e-6 * (1.0 + a.objective.abs()), "{a:?} {b:?}");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn incremental_cost_is_recomputed_cost(
        // Multiples of 6 s last whole seconds at every node's speed.
        sizes in prop::collection::vec((100..1500_i64, (1..100_u32).prop_map(|units| f64::from(6 * units))), 6),
        steps in prop::collection::vec((0..12_usize, 0..4_u32, any::<bool>()), 60),
        objective in prop::sample::select(Objective::ALL),
        refilled in any::<bool>(),
    ) {
        let snapshot = snapshot(&sizes);
        let mut problem = Problem::new(&snapshot, objective, false);
        problem.hosts.iter_mut().filter(|_| refilled).for_each(|host| host.expect_refill(0.01, 100.0));
        let mut state = PlacementState::new(&problem);
        (0..12).for_each(|item| state.place(item, item as HostId % 4));
        let mut exchanges = 0;
for (item, to, swaps) in steps {
            let (before, partner) = (state.cost(), state.members(to).first().copied().filter(|_| swaps));
            if state.host_of(item) != to && let Some(price) = state.price_exchange(item, to, partner) {
                let from = state.shift(item, to);
                partner.map(|partner| state.shift(partner, from));
                assert_same(state.cost(), before + price);
                exchanges += 1;
            }
        }
        prop_assert!(exchanges >= 20, "only {exchanges} exchanges were priced, and there is room for most");
        let mut fresh = PlacementState::new(&problem);
        let idle = metered(&fresh);
        (0..12).rev().for_each(|item| fresh.place(item, state.host_of(item)));
        assert_same(state.cost(), fresh.cost());
        prop_assert_eq!(state.cost().penalty, counted_penalty(&state));
        if objective == Objective::Energy && !refilled {
            assert_same(state.cost(), Cost { objective: metered(&state) - idle, ..state.cost() });
        }
    }
}
