//! What holds of every plan, on seeded random clusters that use every rule.

use std::sync::Arc;
use std::time::Duration;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Random;
use wattplan_model::*;
use wattplan_planner::{Objective, Placement, Plan, Queue, Solver, Start, Stop, Wait, check, cycle, one_at_a_time};

use crate::build::*;

const APPS: [&str; 3] = ["web", "db", "cache"];

fn any_spec(random: &mut Random) -> PodSpec {
    let mut spec = spec(APPS.choose(random).unwrap(), *[0, 250, 1000, 3000].choose(random).unwrap());
    (spec.requests.memory, spec.priority) = (random.random_range(0..3) << 30, random.random_range(0..2));
    for _ in 0..random.random_range(0..3) {
        let (app, key) = (*APPS.choose(random).unwrap(), *[ZONE, HOSTNAME].choose(random).unwrap());
        let strength = if random.random() { Strength::Required } else { Strength::Preferred(10) };
        match random.random_range(0..8) {
            0 => spec.affinity.push(term(app, key, strength)),
            1 => spec.anti_affinity.push(term(app, key, strength)),
            2 => spec.spread.push(Spread { honour_taints: random.random(), ..spread(app, key, random.random()) }),
            3 => spec.host_ports = vec![HostPort { port: 80, protocol: "TCP".into(), address: None }],
            4 => spec.requests.other = vec![("gpu".into(), 1)],
            5 => spec.nodes.required.push(Selector::equal([(ZONE, "z0")]).into()),
            6 => spec.nodes.tolerations.push(Toleration::default()),
            _ => spec.replica_of = Some(app.into()),
        }
    }
    spec
}

fn any_node(at: usize, random: &mut Random) -> Node {
    let mut node = node(&format!("n{at}"), random.random_range(2..17), random.random_range(1.0..9.0));
    let off = random.random::<bool>().then_some(PowerOff { after_idle: 600.0, boot_time: 120.0, watts: 0.0 });
    node.profile = Arc::new(Profile::new(node.profile.curve().clone(), off));
    (node.cordoned, node.threshold) = (random.random_ratio(1, 10), random.random_range(0.6..1.0));
    node.allocatable.other.push(("gpu".into(), random.random_range(0..3)));
    if random.random_ratio(1, 8) {
        node.taints.push(Taint { key: "special".into(), value: "".into(), effect: TaintEffect::NoExecute });
    }
    for at in 0..random.random_range(0..3) {
        let role = if random.random() {
            Role::Service
        } else {
            Role::Task { expected_end: random.random_range(-100.0..900.0) }
        };
        let pod = Resident::new(format!("r{at}"), Arc::new(any_spec(random)), role);
        node.residents.push(Resident { terminating: random.random_ratio(1, 5), ..pod });
    }
    if random.random_ratio(9, 10) { labelled(node, ZONE, &format!("z{}", at % 3)) } else { node }
}

fn any_job(nodes: usize, random: &mut Random) -> Workload {
    let deadline = random.random::<bool>().then(|| random.random_range(-100.0..20_000.0));
    let mut workload = Workload {
        parallelism: random.random_ratio(1, 4).then_some(3),
        pod_sets: vec![],
        ..workload("job", 0, 0, None, deadline)
    };
    for kind in ["map", "reduce"].into_iter().take(random.random_range(1..3)) {
        let estimate = random.random_ratio(3, 4).then(|| random.random_range(1.0..900.0));
        let mut set = set(kind, any_spec(random), random.random_range(1..9), estimate);
        if random.random() {
            set.locality = if random.random() { Locality::Required } else { Locality::Preferred };
            for task in &mut set.waiting {
                let names = (0..2).map(|_| format!("n{}", random.random_range(0..=nodes)).into());
                task.data = Some(Arc::new(Data::Nodes(names.collect())));
            }
        }
        workload.pod_sets.push(set);
    }
    workload
}

fn any_case(seed: u64) -> Case {
    let random = &mut Random::seed_from_u64(seed);
    let nodes = *[0, 1, 3, 6, 12, 40, 150].choose(random).unwrap();
    let mut case = Case::on((0..nodes).map(|at| any_node(at, random)).collect::<Vec<_>>());
    for _ in 0..random.random_range(0..5) {
        case = case.pods(random.random_range(1..=1 + nodes / 2), any_spec(random)).workload(any_job(nodes, random));
    }
    case.policy.queue = *Queue::ALL.choose(random).unwrap();
    case.policy.solver = *Solver::ALL.choose(random).unwrap();
    case.policy.objective = *[Objective::Energy, Objective::Energy]
        .iter()
        .chain(Objective::ALL)
        .collect::<Vec<_>>()
        .choose(random)
        .copied()
        .unwrap();
    case.policy.all_at_once = random.random_ratio(1, 5);
    case
}

#[test]
fn plans_pass_the_checker_and_account_for_all_work() {
    for seed in 0..600 {
        let Case { snapshot, policy } = any_case(seed);
        let plan = cycle(&snapshot, &policy, seed, Stop::QUICK);
        assert_eq!(plan.violation, None, "seed {seed}");
        let mut work: Vec<_> = plan.placements.iter().map(|placement| placement.work).collect();
        work.extend(plan.waiting.iter().flat_map(|waiting| &waiting.work));
        let tasks: usize =
            snapshot.workloads.iter().flat_map(|workload| &workload.pod_sets).map(|set| set.waiting.len()).sum();
        assert_eq!(work.len(), snapshot.pods.len() + tasks, "seed {seed}");
        work.sort();
        assert!(work.is_sorted_by(|a, b| a < b), "seed {seed} lists work twice");
        let baseline = one_at_a_time(&snapshot, policy.all_at_once, |candidate, _| candidate.cpu_use);
        assert_eq!(check(&snapshot, &policy, &baseline), Ok(()), "seed {seed}");
    }
}

/// The checker is the oracle here: it must refuse such work on every node, unless the room is said to be kept.
#[test]
fn work_that_is_said_to_fit_nowhere_fits_nowhere() {
    let mut tried = 0;
    for seed in 600..1000 {
        let Case { snapshot, policy } = any_case(seed);
        let plan = cycle(&snapshot, &policy, seed, Stop::QUICK);
        for waiting in &plan.waiting {
            let Wait::NoRoom { obstacles } = &waiting.reason else { continue };
            let fits = |&node: &NodeId| {
                let more = Placement { work: waiting.work[0], node, reason: Start::AtOnce };
                let placements = plan.placements.iter().copied().chain([more]).collect();
                check(&snapshot, &policy, &Plan { placements, ..Plan::default() }).is_ok()
            };
            let kept = obstacles.iter().find(|(obstacle, _)| *obstacle == Obstacle::Kept);
            assert_eq!(
                (0..snapshot.nodes.len()).filter(fits).count(),
                kept.map_or(0, |&(_, nodes)| nodes),
                "seed {seed}"
            );
            assert_eq!(obstacles.iter().map(|(_, nodes)| nodes).sum::<usize>(), snapshot.nodes.len(), "seed {seed}");
            let has_tasks =
                !snapshot.workloads.is_empty() || snapshot.nodes.iter().any(|node| node.residents.has_tasks());
            assert!(kept.is_none() || has_tasks, "seed {seed} keeps room that will never fall free");
            tried += 1;
        }
    }
    assert!(tried > 300);
}

fn large_case() -> Case {
    let random = &mut Random::seed_from_u64(1);
    let curved = |at| {
        let watts = [50.0, random.random_range(90.0..120.0), 150.0, random.random_range(160.0..220.0), 300.0];
        Node { profile: Arc::new(profile(&watts)), ..node(&format!("n{at}"), 32, 1.0) }
    };
    let case = Case::on((0..60).map(curved).collect::<Vec<_>>());
    (0..200).fold(case, |case, _| case.pods(2, spec("web", random.random_range(500..5000))))
}

fn watts(case: &Case, plan: &Plan) -> Watts {
    assert_eq!(plan.placements.len(), case.snapshot.pods.len());
    plan.outcomes(&case.snapshot).iter().map(|outcome| outcome.watts).sum()
}

#[test]
fn a_seed_and_a_count_of_evaluations_fix_the_plan_on_any_number_of_threads() {
    let mut case = large_case();
    case.policy.solver = Solver::Greedy;
    let greedy = watts(&case, &case.plan());
    for &solver in Solver::ALL.iter().filter(|&&solver| solver != Solver::Greedy) {
        case.policy.solver = solver;
        let [one, three] = [1, 3].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| cycle(&case.snapshot, &case.policy, 5, Stop::evaluations(400_000)))
        });
        assert_eq!((&one.placements, one.search), (&three.placements, three.search), "{solver}");
        assert!(watts(&case, &one) < greedy && one.search.winner != Solver::Greedy, "{solver}");
        assert!((200_000..440_000).contains(&one.search.evaluations), "{solver} made {}", one.search.evaluations);
    }
}

#[test]
fn a_search_with_no_time_returns_the_constructive_plan() {
    let mut case = large_case();
    let hurried = cycle(&case.snapshot, &case.policy, 5, Stop::THOROUGH.within(Duration::ZERO));
    case.policy.solver = Solver::Greedy;
    assert_eq!(hurried.placements, case.plan().placements);
}

#[test]
fn the_baseline_gives_each_pod_its_best_node_in_a_large_cluster() {
    let random = &mut Random::seed_from_u64(3);
    let nodes: Vec<Node> = (0..150).map(|at| node(&format!("n{at}"), random.random_range(2..9), 1.0)).collect();
    let case =
        (0..900).fold(Case::on(nodes.clone()), |case, _| case.pods(1, spec("web", 300 * random.random_range(1..6))));
    let mut used = vec![0; nodes.len()];
    let expected = case.snapshot.pods.iter().filter_map(|pod| {
        let fullness = |&id: &NodeId| nodes[id].share(used[id] + pod.load);
        let best =
            (0..nodes.len()).filter(|id| fullness(id) <= 1.0).min_by(|a, b| fullness(a).total_cmp(&fullness(b)))?;
        used[best] += pod.load;
        Some(best)
    });
    let plan = one_at_a_time(&case.snapshot, false, |on, asked| on.node.share(on.cpu_use + asked.cpu));
    assert_eq!(
        plan.placements.iter().map(|placement| placement.node).collect::<Vec<_>>(),
        expected.collect::<Vec<_>>()
    );
}
