//! The order of the objective: thresholds, availability, preferences, optimal points, and only then joules.

use std::sync::Arc;

use wattplan_model::*;
use wattplan_planner::{Objective, Stop, Wait, cycle};

use crate::build::*;

fn replicas(cpu: Millicores) -> PodSpec {
    PodSpec { replica_of: Some("web".into()), ..spec("web", cpu) }
}

fn with_profile(node: Node, edit: impl FnOnce(&mut Profile)) -> Node {
    let mut profile = (*node.profile).clone();
    edit(&mut profile);
    Node { profile: Arc::new(profile), ..node }
}

#[test]
fn pods_fill_the_cheapest_node_to_its_threshold_and_pass_it_rather_than_wait() {
    let nodes = || three().map(|node| Node { threshold: 0.75, ..node });
    assert_eq!(Case::on(nodes()).pods(8, spec("web", 1000)).counts(), [6, 2, 0]);
    assert_eq!(Case::on(nodes()).pods(24, spec("web", 1000)).counts(), [8, 8, 8]);
}

#[test]
fn pods_that_request_no_cpu_still_fill_a_node() {
    let nodes = three().map(|node| Node { threshold: 0.75, ..node });
    assert_eq!(Case::on(nodes).pods(80, spec("web", 0)).counts(), [60, 20, 0]);
}

#[test]
fn replicas_are_not_stacked_to_save_energy() {
    assert_eq!(Case::on(three()).pods(6, replicas(100)).counts(), [2, 2, 2]);
    assert_eq!(Case::on(three()).pods(4, replicas(100)).counts(), [2, 2, 0]);
    assert_eq!(Case::on(three().into_iter().take(2)).pods(8, replicas(100)).counts(), [4, 4]);
    let [a, b, c] = three();
    assert_eq!(Case::on([hosting(a, replicas(100), Role::Service), b, c]).pods(1, replicas(100)).counts(), [0, 1, 0]);
}

#[test]
fn replicas_are_shared_among_zones() {
    let nodes = (0..6)
        .map(|at| labelled(node(&format!("n{at}"), 8, 1.0 + f64::from(at)), ZONE, ["x", "y", "z"][at as usize / 2]));
    assert_eq!(Case::on(nodes).pods(3, replicas(100)).counts(), [1, 0, 1, 0, 1, 0]);
}

#[test]
fn preferences_outrank_energy_but_not_thresholds() {
    let prefers_c = NodeTerm { labels: Selector::equal([(HOSTNAME, "c")]), name: vec![] };
    let pod =
        PodSpec { nodes: NodeRules { preferred: vec![(1, prefers_c)], ..NodeRules::default() }, ..spec("web", 1000) };
    assert_eq!(Case::on(three().map(|node| Node { threshold: 0.5, ..node })).pods(6, pod).counts(), [2, 0, 4]);

    let [mut a, b, c] = three();
    a.taints.push(Taint { key: "spot".into(), value: "".into(), effect: TaintEffect::PreferNoSchedule });
    assert_eq!(Case::on([a, b, c]).pods(1, spec("web", 1000)).counts(), [0, 1, 0]);
}

#[test]
fn soft_rules_between_pods_outrank_energy() {
    let web = spec("web", 100);
    let apart = PodSpec { anti_affinity: vec![term("web", HOSTNAME, Strength::Preferred(1))], ..web.clone() };
    assert_eq!(Case::on(three()).pods(4, apart).counts(), [2, 1, 1]);
    let even = PodSpec { spread: vec![spread("web", HOSTNAME, false)], ..web.clone() };
    assert_eq!(Case::on(three()).pods(5, even).counts(), [2, 2, 1]);
    let [a, b, c] = three();
    let near = PodSpec { affinity: vec![term("db", HOSTNAME, Strength::Preferred(1))], ..web };
    assert_eq!(Case::on([a, b, hosting(c, spec("db", 100), Role::Service)]).pods(2, near).counts(), [0, 0, 2]);
}

#[test]
fn a_stated_optimal_point_outranks_energy_but_leaves_no_pod_waiting() {
    let nodes = || three().map(|node| with_profile(node, |profile| profile.optimal = Some(0.25)));
    assert_eq!(Case::on(nodes()).pods(5, spec("web", 1000)).counts(), [2, 2, 1]);
    assert_eq!(Case::on(nodes()).pods(9, spec("web", 1000)).counts(), [5, 2, 2]);
}

#[test]
fn a_batch_opens_a_node_that_no_single_pod_would() {
    let steep_start = Node { profile: Arc::new(profile(&[50.0, 90.0, 92.0, 94.0, 96.0])), ..node("big", 8, 1.0) };
    let nodes = [steep_start, node("plain", 8, 10.0)];
    assert_eq!(Case::on(nodes.clone()).pods(1, spec("web", 1000)).counts(), [0, 1]);
    let batch = Case::on(nodes.clone()).pods(8, spec("web", 1000));
    assert_eq!(batch.counts(), [8, 0]);

    // While pods keep coming, a lone one is taken for the first of more.
    let mut lone = Case::on(nodes).pods(1, spec("web", 1000));
    lone.snapshot.memory = batch.plan().memory;
    assert_eq!(lone.counts(), [1, 0]);
    lone.snapshot.now += 3600.0;
    assert_eq!(lone.counts(), [0, 1]);
}

#[test]
fn an_empty_node_that_switches_off_is_left_empty() {
    let off = Some(PowerOff { after_idle: 600.0, boot_time: 120.0, watts: 0.0 });
    let [a, b, _] =
        three().map(|node| Node { profile: Arc::new(Profile::new(node.profile.curve().clone(), off)), ..node });
    let nodes = [hosting(a, spec("agent", 100), Role::Daemon), hosting(b, spec("db", 100), Role::Service)];
    assert_eq!(Case::on(nodes).pods(2, spec("web", 1000)).counts(), [0, 2]);
}

#[test]
fn speed_matters_to_tasks_and_not_to_services() {
    let nodes = [node("slow", 8, 4.0), with_profile(node("fast", 8, 6.0), |profile| profile.speed = 2.0)];
    let case = Case::on(nodes).pods(1, spec("web", 1000)).workload(workload("task", 1, 1000, Some(60.0), None));
    assert_eq!(case.placed(), ["task on fast", "web on slow"]);
}

#[test]
fn a_deadline_outranks_energy() {
    let nodes = [with_profile(node("frugal", 8, 1.0), |profile| profile.speed = 0.25), node("fast", 8, 9.0)];
    assert_eq!(Case::on(nodes.clone()).workload(workload("task", 1, 1000, Some(600.0), Some(1000.0))).counts(), [0, 1]);
    assert_eq!(Case::on(nodes).workload(workload("task", 1, 1000, Some(600.0), None)).counts(), [1, 0]);
}

#[test]
fn optimal_point_wakes_every_node() {
    let mut case = Case::on(three().map(|node| with_profile(node, |profile| profile.optimal = Some(0.5))))
        .pods(6, spec("web", 1000));
    case.policy.objective = Objective::OptimalPoint;
    assert_eq!(case.counts(), [2, 2, 2]);
}

#[test]
fn makespan_waits_for_a_fast_node_rather_than_use_a_slow_one() {
    let nodes = [node("slow", 1, 1.0), with_profile(node("fast", 1, 9.0), |profile| profile.speed = 5.0)];
    let mut case = Case::on(nodes).workload(workload("task", 3, 1000, Some(600.0), None));
    case.policy.objective = Objective::Makespan;
    assert_eq!((case.counts(), case.waits()), (vec![0, 1], vec![(Wait::BetterNodeBusy, 2)]));
}

#[test]
fn under_makespan_late_work_uses_every_node() {
    let nodes = [node("slow", 1, 1.0), with_profile(node("fast", 1, 9.0), |profile| profile.speed = 1.1)];
    let mut case = Case::on(nodes).workload(workload("task", 4, 1000, Some(600.0), Some(1.0)));
    case.policy.objective = Objective::Makespan;
    assert_eq!(case.counts(), [1, 1]);
}

#[test]
fn under_makespan_a_long_line_keeps_slow_nodes_busy() {
    let nodes = [node("slow", 2, 1.0), with_profile(node("fast", 2, 9.0), |profile| profile.speed = 400.0)];
    let mut case = Case::on(nodes).workload(workload("task", 30_000, 1000, Some(600.0), None));
    case.policy.objective = Objective::Makespan;
    let plan = cycle(&case.snapshot, &case.policy, 1, Stop::QUICK);
    let mut nodes = Vec::from_iter(plan.placements.iter().map(|placement| placement.node));
    nodes.sort_unstable();
    assert_eq!(nodes, [0, 0, 1, 1]);
}
