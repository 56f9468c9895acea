//! The planner alone, on one large batch of pods. `FILE` names another.

use std::time::Duration;

use wattplan_e2e::Sandbox;
use wattplan_model::Watts;
use wattplan_planner::{Policy, Snapshot, Solver, Stop, cycle};

use crate::cost::cpu_seconds;
use crate::growth::scenario;
use crate::objects::Maker;

const REPEATS: u64 = 5;

pub fn cpu() {
    let (sandbox, mut maker) = (Sandbox::default(), Maker::new(0));
    let file = std::env::var("FILE").unwrap_or_else(|_| {
        let pods = maker.plain_pods(50_000, "wattplan");
        scenario(&sandbox, &mut maker, 5000, pods)
    });
    let objects = wattplan::files::read(&[file.into()]).unwrap();
    let snapshot = objects.snapshot(objects.moment()).unwrap();
    let (pods, nodes) = (snapshot.pods.len(), snapshot.nodes.len());
    println!("| {pods} pods on {nodes} nodes | CPU, µs a pod | watts over the bound, at worst |\n|---|--:|--:|");
    for (name, solver, stop, milliseconds) in [
        ("no search", Solver::Greedy, Stop::QUICK, 0),
        ("the search of `run`", Solver::Auto, Stop::QUICK, 250),
        ("the search of `plan`", Solver::Auto, Stop::THOROUGH, 1000),
    ] {
        let (policy, before) = (Policy { solver, ..Policy::default() }, cpu_seconds(std::process::id()));
        let plan = |seed| cycle(&snapshot, &policy, seed, stop.within(Duration::from_millis(milliseconds)));
        let plans = Vec::from_iter((0..REPEATS).map(plan));
        let each = (cpu_seconds(std::process::id()) - before) * 1e6 / (REPEATS as usize * pods) as f64;
        assert!(plans.iter().all(|plan| plan.placements.len() == pods));
        let watts = plans.iter().map(|plan| plan.outcomes(&snapshot).iter().map(|node| node.watts).sum());
        println!("| {name} | {each:.1} | {:.2}% |", 100.0 * (watts.fold(0.0, f64::max) / bound(&snapshot) - 1.0));
    }
}

/// As if the pods could be cut up at will, and poured into the flattest pieces of the empty nodes' convex hulls.
fn bound(snapshot: &Snapshot) -> Watts {
    let mut pieces = Vec::new();
    for node in &snapshot.nodes {
        let size = node.allocatable.cpu as f64;
        pieces.extend(node.profile.hull().pieces().map(|(from, to, slope)| (slope / size, (to - from) * size)));
    }
    pieces.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut left = snapshot.pods.iter().map(|pod| pod.load as f64).sum::<f64>();
    let added = pieces.into_iter().map(|(slope, room)| {
        let taken = room.min(left);
        left -= taken;
        slope * taken
    });
    added.chain(snapshot.nodes.iter().map(|node| node.watts())).sum()
}
