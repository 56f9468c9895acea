//! The energy GA's three experiments: two MapReduce jobs on 200 servers, each of which has an optimal load.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rand::seq::index::sample;
use rand::{RngExt, SeedableRng};
use wattplan_model::{
    Data, Estimate, Millicores, Node, NodeId, PodSet, PodSpec, PowerCurve, Profile, Resident, Resources, Role, Task,
};
use wattplan_planner::{Objective, Plan, Policy, Snapshot, Solver, Stop, Work, assign, cycle, one_at_a_time};

use crate::batch::job;
use crate::table::{heading, row, section};
use crate::{Rng, as_published};

const SERVERS: usize = 200;
/// The paper's shares of a server become millicores.
const SERVER: Millicores = 100_000;
const REPLICAS: usize = 3;
/// Each job's map and reduce tasks.
const JOBS: [[u32; 2]; 2] = [[8000, 180], [12_000, 270]];
/// For each experiment and job, the CPU of a map and of a reduce task.
const REQUESTS: [[[Millicores; 2]; 2]; 3] =
    [[[550, 170], [460, 220]], [[420, 150], [400, 200]], [[650, 200], [540, 300]]];
const PUBLISHED_GA: [f64; 3] = [0.240227, 1.12455, 1.93834];
const PUBLISHED_HADOOP: [f64; 3] = [6.79271, 8.61073, 7.37484];

pub fn run() {
    section(
        "Energy GA",
        &[
            "The sum of squared distances between each server's load and its optimal point.",
            "The paper's starting loads are random and unpublished. Ours are another draw, so compare with its bound, \
             which ignores locality and cuts tasks up at will.",
            "Hadoop-style gives each task to the server with the fewest tasks, among those that it may run on.",
            "The paper's settings: population 100, crossover 0.6, mutation 0.02, 5 elite, 2,000 generations.",
            "Our defaults are those of `wattplan plan`, which searches for a second.",
        ],
    );
    let snapshots = REQUESTS.map(experiment);
    let policy = |solver| Policy { solver, objective: Objective::OptimalPoint, all_at_once: true, ..Policy::default() };
    let figures = |name: &str, figures: [f64; 3], took: String| {
        row(name, figures.map(|figure| format!("{figure:.4}")).into_iter().chain([took]));
    };
    let measure = |name: &str, place: &dyn Fn(&Snapshot) -> Vec<(Work, NodeId)>| {
        let start = Instant::now();
        let distances = snapshots.each_ref().map(|snapshot| distance(snapshot, &place(snapshot)));
        figures(name, distances, format!("{:.1} s", start.elapsed().as_secs_f64() / 3.0));
    };
    let pairs = |plan: Plan| plan.placements.iter().map(|placement| (placement.work, placement.node)).collect();

    heading(["", "experiment 1", "experiment 2", "experiment 3", "time for each"]);
    figures("published Hadoop", PUBLISHED_HADOOP, String::new());
    figures("published GA", PUBLISHED_GA, String::new());
    measure("Hadoop-style", &|snapshot| pairs(one_at_a_time(snapshot, true, |server, _| server.requested.pods)));
    measure("`ga`, the paper's settings, random start", &|snapshot| {
        assign(snapshot, &policy(Solver::Ga), 0, Stop::evaluations(u64::MAX), &as_published(2000))
    });
    for solver in [Solver::Greedy, Solver::Ga, Solver::Auto] {
        measure(&format!("`{solver}`, our defaults"), &|snapshot| {
            pairs(cycle(snapshot, &policy(solver), 0, Stop::THOROUGH.within(Duration::from_secs(1))))
        });
    }
    figures("lower bound", snapshots.each_ref().map(bound), String::new());
}

/// The three experiments differ only in what their tasks request.
fn experiment(requests: [[Millicores; 2]; 2]) -> Snapshot {
    let rng = &mut Rng::seed_from_u64(1);
    let spec = |cpu| Arc::new(PodSpec { requests: Resources::pod(cpu, 0), ..PodSpec::default() });
    let nodes: Vec<_> =
        (1..=SERVERS).map(|number| Arc::new(server(number, spec(starting_load(number, rng))))).collect();
    let mut stage = |kind, size: u32, cpu| {
        let mut replicas = || sample(rng, SERVERS, REPLICAS).iter().map(|id| nodes[id].name.clone()).collect();
        let task = |index| Task::new(index, (kind == "map").then(|| Arc::new(Data::Nodes(replicas()))));
        PodSet::new(kind, spec(cpu), Estimate::default(), (0..size).map(task).collect())
    };
    let jobs = (0..JOBS.len()).map(|id| {
        let ([maps, reduces], [map_cpu, reduce_cpu]) = (JOBS[id], requests[id]);
        job(id, vec![stage("map", maps, map_cpu), stage("reduce", reduces, reduce_cpu).after(0)])
    });
    Snapshot { workloads: jobs.collect(), nodes, ..Snapshot::default() }
}

fn starting_load(server: usize, rng: &mut Rng) -> Millicores {
    let percent = SERVER / 100;
    match server {
        5 | 75 | 145 => 50 * percent,
        25 | 95 | 165 => 70 * percent,
        45 | 115 | 195 => 90 * percent,
        _ => rng.random_range(0..=35 * percent),
    }
}

fn server(number: usize, load: Arc<PodSpec>) -> Node {
    // The paper gives no watts, and its objective needs none.
    let mut profile = Profile::new(PowerCurve::new(vec![(0.0, 1.0), (1.0, 2.0)]).expect("it rises"), None);
    profile.optimal = Some([0.9, 0.7, 0.5][(number - 1) / SERVERS.div_ceil(3)]);
    let room = Resources { cpu: SERVER, pods: 1000, ..Resources::default() };
    let residents = [Resident::new("load", load, Role::Service)].into_iter().collect();
    Node { threshold: 1.0, residents, ..Node::new(format!("server-{number}"), room, Arc::new(profile)) }
}

fn distance(snapshot: &Snapshot, placed: &[(Work, NodeId)]) -> f64 {
    assert_eq!(placed.len() as u32, JOBS.as_flattened().iter().sum(), "every task must be placed");
    let mut cpu: Vec<_> = snapshot.nodes.iter().map(|node| node.cpu_use()).collect();
    placed.iter().for_each(|&(work, node)| cpu[node] += work.load(snapshot));
    assert!(cpu.iter().all(|&cpu| cpu <= SERVER), "no server may be overfull");
    snapshot.nodes.iter().zip(cpu).map(|(node, cpu)| (node.share(cpu) - node.profile.optimal_point()).powi(2)).sum()
}

/// At the best, every server lies equally far from its optimal point, unless it starts further up or is full.
fn bound(snapshot: &Snapshot) -> f64 {
    let pod_sets = snapshot.workloads.iter().flat_map(|job| &job.pod_sets);
    let work = pod_sets.map(|stage| f64::from(stage.size) * stage.load as f64).sum::<f64>() / SERVER as f64;
    let load = |node: &Node, offset: f64| (node.profile.optimal_point() + offset).clamp(node.load(), 1.0);
    let (mut low, mut high) = (-1.0, 1.0);
    while high - low > 1e-12 {
        let offset = (low + high) / 2.0;
        let taken: f64 = snapshot.nodes.iter().map(|node| load(node, offset) - node.load()).sum();
        if taken < work { low = offset } else { high = offset }
    }
    snapshot.nodes.iter().map(|node| (load(node, low) - node.profile.optimal_point()).powi(2)).sum()
}
