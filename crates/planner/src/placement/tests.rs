//! Incremental cost must equal the cost of building the same placement afresh, and energy must be true joules.

use std::sync::Arc;

use proptest::prelude::*;

use super::*;
use crate::model::*;

fn snapshot(sizes: &[(Millicores, Seconds)]) -> Snapshot {
    let curve = PowerCurve::new(vec![(0.0, 50.0), (0.1, 110.0), (0.7, 200.0), (1.0, 350.0)]).unwrap();
    let spec = |cpu| {
        Arc::new(PodSpec { requests: Resources::pod(cpu, 0), workload: Some("web".into()), ..PodSpec::default() })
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
    let job = |&(cpu, seconds): &(Millicores, Seconds)| {
        let tasks = (0..2).map(|index| Task::new(index, None)).collect();
        let stages = vec![Stage::new(StageKind::Map, spec(cpu), Estimate::stated(seconds), tasks)];
        let (namespace, name) = Default::default();
        Job { namespace, name, created: 0.0, deadline: Some(900.0), suspended: false, parallelism: None, stages }
    };
    Snapshot { nodes: (0..4).map(node).collect(), jobs: sizes.iter().map(job).collect(), ..Snapshot::default() }
}

/// The cluster's joules over 2,000 seconds, second by second, if each node switched off with its last task.
fn metered(state: &State) -> f64 {
    let watts = |id: HostId, second: Seconds| {
        let host = state.batch.host(id);
        let members = state.members(id).iter().map(|&item| state.batch.group_of(item));
        let loads = members.map(|group| (group.duration(id, host), group.load)).chain([(200.0, 500)]);
        let cpu: Millicores = loads.filter(|&(end, _)| end > second).map(|(_, load)| load).sum();
        host.node.profile.settled_watts(host.node.share(cpu), cpu > 0)
    };
    (0..4).flat_map(|id| (0..2000).map(move |second| watts(id, f64::from(second)))).sum()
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
        let mut batch = Batch::new(&snapshot, objective, false);
        batch.hosts.iter_mut().filter(|_| refilled).for_each(|host| host.expect_refill(0.01, 100.0));
        let mut state = State::new(&batch);
        (0..12).for_each(|item| state.place(item, item as HostId % 4));
        for (item, to, swaps) in steps {
            let (before, partner) = (state.cost(), state.members(to).first().copied().filter(|_| swaps));
            if state.host_of(item) != to && let Some(price) = state.price_exchange(item, to, partner) {
                let from = state.shift(item, to);
                partner.map(|partner| state.shift(partner, from));
                assert_same(state.cost(), before + price);
            }
        }
        let mut fresh = State::new(&batch);
        let idle = metered(&fresh);
        (0..12).rev().for_each(|item| fresh.place(item, state.host_of(item)));
        assert_same(state.cost(), fresh.cost());
        if objective == Objective::Energy && !refilled {
            assert_same(state.cost(), Cost { objective: metered(&state) - idle, ..state.cost() });
        }
    }
}
