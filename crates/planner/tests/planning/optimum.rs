//! Every search finds the optimum that brute force finds, on tiny instances, under each objective.

use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Random;
use wattplan_model::*;
use wattplan_planner::{Objective, Solver, Stop, Tuning, Work, assign};

use crate::build::*;

const NODES: usize = 3;
const ITEMS: usize = 7;

fn instance(objective: Objective, random: &mut Random) -> Case {
    let nodes = (0..NODES).map(|at| {
        let mut watts = vec![random.random_range(20.0..100.0)];
        (0..4).for_each(|at| watts.push(watts[at] + random.random_range(5.0..80.0)));
        let off = random.random::<bool>().then_some(PowerOff { after_idle: 600.0, boot_time: 60.0, watts: 0.0 });
        let mut profile = Profile::new(profile(&watts).curve().clone(), off);
        profile.speed = random.random_range(0.5..2.0);
        let cores = if objective == Objective::Makespan { 1 } else { random.random_range(8..16) };
        Node { profile: Arc::new(profile), ..node(&format!("n{at}"), cores, 1.0) }
    });
    let mut case = Case::on(nodes.collect::<Vec<_>>());
    case.policy.objective = objective;
    (0..ITEMS).fold(case, |case, _| match objective {
        Objective::Makespan => case.workload(workload("task", 1, 1000, Some(random.random_range(10.0..100.0)), None)),
        _ => case.pods(1, spec("web", random.random_range(200..3000))),
    })
}

/// Worked out from the model alone. Infinite if a node is overfull.
fn value(case: &Case, nodes: &[NodeId]) -> f64 {
    let snapshot = &case.snapshot;
    let each = snapshot.nodes.iter().enumerate().map(|(id, node)| {
        let here = (0..ITEMS).filter(|&item| nodes[item] == id);
        if case.policy.objective == Objective::Makespan {
            return here.map(|item| snapshot.workloads[item].pod_sets[0].estimate.expected_on(node)).sum();
        }
        match (node.share(here.map(|item| snapshot.pods[item].load).sum()), case.policy.objective) {
            (load, _) if load > 1.0 => f64::INFINITY,
            (load, Objective::Energy) => node.profile.settled_watts(load, load > 0.0),
            (load, _) => (load - node.profile.optimal_point()).powi(2),
        }
    });
    if case.policy.objective == Objective::Makespan { each.fold(0.0, f64::max) } else { each.sum() }
}

#[test]
fn every_search_finds_the_optimum() {
    let mut random = Random::seed_from_u64(7);
    let mut beyond_greedy = 0;
    for objective in [Objective::Energy, Objective::OptimalPoint, Objective::Makespan].into_iter().cycle().take(36) {
        let mut case = instance(objective, &mut random);
        let all =
            (0..NODES.pow(ITEMS as u32)).map(|code| (0..ITEMS as u32).map(|at| code / NODES.pow(at) % NODES).collect());
        let optimum = all.map(|nodes: Vec<NodeId>| value(&case, &nodes)).fold(f64::INFINITY, f64::min);
        for &solver in Solver::ALL {
            case.policy.solver = solver;
            let mut nodes = [NODES; ITEMS];
            for (work, node) in assign(&case.snapshot, &case.policy, 1, Stop::evaluations(200_000), &Tuning::default())
            {
                let (Work::Pod { pod: item } | Work::Task { workload: item, .. }) = work;
                nodes[item] = node;
            }
            assert!(!nodes.contains(&NODES));
            let excess = value(&case, &nodes) / optimum - 1.0;
            beyond_greedy += usize::from(excess > 1e-9);
            assert!(solver == Solver::Greedy || excess < 1e-9, "{solver} is {excess} over under {objective}");
        }
    }
    assert!(beyond_greedy >= 12, "these instances must need a search");
}
