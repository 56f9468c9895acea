//! Replays that can be worked out by hand, and the rules that every replay must keep.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use wattplan_model::{
    Data, Estimate, Node, PendingPod, PodSet, PodSpec, PowerCurve, PowerOff, Profile, Resident, Resources, Role, Task,
    Workload,
};
use wattplan_planner::{Policy, Snapshot, Stop};
use wattplan_sim::{Rule, Scenario, ScenarioError, Schedule, Scheduler, Stuck, Submission, Summary, replay};

const OFF: PowerOff = PowerOff { after_idle: 100.0, boot_time: 20.0, watts: 5.0 };

/// Four cores, and a straight curve from 100 W.
fn node(name: &str, peak: f64, speed: f64, power_off: Option<PowerOff>) -> Node {
    let mut profile = Profile::new(PowerCurve::new(vec![(0.0, 100.0), (1.0, peak)]).unwrap(), power_off);
    profile.speed = speed;
    let room = Resources { cpu: 4000, memory: 1 << 34, pods: 110, other: Vec::new() };
    Node { threshold: 1.0, ..Node::new(name, room, Arc::new(profile)) }
}

fn spec(cores: i64) -> Arc<PodSpec> {
    Arc::new(PodSpec { namespace: "ns".into(), requests: Resources::pod(cores * 1000, 1 << 20), ..PodSpec::default() })
}

/// Each set is its tasks, their cores and their seconds.
fn workload(name: &str, created: f64, deadline: Option<f64>, pod_sets: &[(u32, i64, f64)]) -> Submission {
    let set = |(kind, &(tasks, cores, seconds))| {
        let tasks = (0..tasks).map(|index| Task::new(index, None)).collect();
        let set = PodSet::new(kind, spec(cores), Estimate::stated(seconds), tasks);
        if kind == "reduce" { set.after(0) } else { set }
    };
    let pod_sets = ["map", "reduce"].into_iter().zip(pod_sets).map(set).collect();
    let (namespace, name) = ("ns".into(), name.into());
    let workload = Workload { namespace, name, created, deadline, suspended: false, parallelism: None, pod_sets };
    Submission { workload, duration_factor: 1.0, kinds: vec!["map".into(), "reduce".into()] }
}

fn cluster(nodes: impl IntoIterator<Item = Node>) -> Snapshot {
    Snapshot { nodes: nodes.into_iter().map(Arc::new).collect(), ..Snapshot::default() }
}

/// Under a rule, or with `None` under the planner.
fn run(scenario: &Scenario, rule: Option<Rule>) -> Result<Schedule, Stuck> {
    let planner = Scheduler::Planner { policy: &Policy::default(), seed: 0, stop: &|| Stop::QUICK };
    replay(scenario, rule.map_or(planner, Scheduler::Rule), |_| ())
}

fn times(schedule: &Schedule) -> Vec<(f64, f64)> {
    schedule.runs.iter().map(|run| (run.stay.start, run.stay.end)).collect()
}

#[test]
fn a_job_is_timed_and_metered_as_by_hand() {
    let slow = Submission { duration_factor: 1.5, ..workload("a", 10.0, Some(170.0), &[(3, 2, 100.0), (1, 4, 40.0)]) };
    let scenario = Scenario::new(cluster([node("n", 300.0, 2.0, None)]), vec![slow]).unwrap();
    let schedule = run(&scenario, Some(Rule::Spread)).unwrap();
    assert_eq!(times(&schedule), [(10.0, 85.0), (10.0, 85.0), (85.0, 160.0), (160.0, 190.0)]);
    let expected = Summary {
        kwh: (10.0 * 100.0 + 75.0 * 300.0 + 75.0 * 200.0 + 30.0 * 300.0) / 3.6e6,
        horizon_seconds: 190.0,
        missed: 1,
        late_core_seconds: 4.0 * 20.0,
        makespan_seconds: 180.0,
        utilisation: (75.0 + 37.5 + 30.0) / 190.0,
        mean_wait_seconds: 75.0 / 4.0,
        mean_turnaround_seconds: 180.0,
        ..Summary::default()
    };
    assert_eq!(Summary::of_all(&scenario, &[schedule])[0], expected);
}

#[test]
fn an_empty_node_idles_then_sleeps_then_boots() {
    let one = |name, created| workload(name, created, Some(2000.0), &[(1, 2, 50.0)]);
    let workloads = vec![one("warm", 100.0), one("cold", 1000.0), one("during-the-boot", 1005.0)];
    let scenario = Scenario::new(cluster([node("n", 300.0, 1.0, Some(OFF))]), workloads).unwrap();
    let schedule = run(&scenario, Some(Rule::Pack)).unwrap();
    assert_eq!(times(&schedule), [(100.0, 150.0), (1020.0, 1070.0), (1020.0, 1070.0)]);
    let (idle, asleep) = (100.0 + 100.0 + 20.0 + 100.0, 750.0 + 830.0);
    let joules = idle * 100.0 + asleep * 5.0 + 50.0 * 200.0 + 50.0 * 300.0;
    assert_eq!(Summary::of_all(&scenario, &[schedule])[0].kwh, joules / 3.6e6);
}

#[test]
fn each_rule_picks_its_own_node() {
    let nodes = [(900.0, 1.0, 0), (900.0, 1.0, 2800), (900.0, 1.0, 500), (150.0, 0.1, 1000), (400.0, 3.0, 1500)];
    let nodes = nodes.into_iter().enumerate().map(|(id, (peak, speed, busy))| {
        let mut node = node(&format!("n{id}"), peak, speed, None);
        let spec = Arc::new(PodSpec { requests: Resources::pod(busy, 0), ..PodSpec::default() });
        node.residents.push(Resident::new("old", spec, Role::Service));
        node
    });
    let snapshot = Snapshot { pods: vec![PendingPod::new("new", spec(1), 0.0)], ..cluster(nodes) };
    assert_eq!(Rule::ALL.map(|rule| rule.plan(&snapshot, false).placements[0].node), [0, 1, 2, 3, 4]);
}

#[test]
fn a_rule_wakes_a_node_only_for_what_fits_no_live_one() {
    let nodes = [node("a", 300.0, 1.0, Some(OFF)), node("b", 300.0, 1.0, Some(OFF))];
    let scenario = Scenario::new(cluster(nodes), vec![workload("j", 500.0, None, &[(5, 1, 50.0)])]).unwrap();
    let nodes: Vec<_> = run(&scenario, Some(Rule::Spread)).unwrap().runs.iter().map(|run| run.stay.node).collect();
    assert_eq!(nodes.chunk_by(|a, b| a == b).map(<[_]>::len).collect::<Vec<_>>(), [4, 1]);
}

#[test]
fn a_pending_pod_is_placed_and_stays() {
    let pods = vec![PendingPod::new("web", spec(2), 0.0)];
    let cluster = Snapshot { pods, ..cluster([node("n", 300.0, 1.0, Some(OFF))]) };
    let scenario = Scenario::new(cluster, vec![workload("j", 500.0, None, &[(2, 2, 50.0)])]).unwrap();
    let schedule = run(&scenario, None).unwrap();
    assert_eq!(times(&schedule), [(500.0, 550.0), (550.0, 600.0)]);
    assert_eq!(Summary::of_all(&scenario, &[schedule])[0].kwh, (500.0 * 200.0 + 100.0 * 300.0) / 3.6e6);
}

#[test]
fn the_planner_sees_neither_true_durations_nor_later_arrivals() {
    let decided_before_any_end = |factor, later: &[Submission]| {
        let first = Submission { duration_factor: factor, ..workload("a", 0.0, Some(2500.0), &[(12, 1, 1000.0)]) };
        let nodes = [node("good", 150.0, 1.0, None), node("fair", 300.0, 1.0, None), node("poor", 900.0, 1.0, None)];
        let scenario = Scenario::new(cluster(nodes), [&[first], later].concat()).unwrap();
        let early = run(&scenario, None).unwrap().runs.into_iter().filter(|run| run.stay.placed < 900.0);
        early.map(|run| (run.index, run.stay.node, run.stay.placed)).collect::<Vec<_>>()
    };
    let plain = decided_before_any_end(0.9, &[]);
    assert!(!plain.is_empty());
    assert_eq!(plain, decided_before_any_end(3.0, &[workload("b", 900.0, Some(1000.0), &[(50, 2, 90.0)])]));
}

#[test]
fn work_that_can_never_run_is_named() {
    let workloads = vec![
        workload("fine", 0.0, None, &[(1, 1, 5.0)]),
        workload("huge", 0.0, Some(9e3), &[(1, 64, 5.0), (1, 1, 5.0)]),
    ];
    let scenario = Scenario::new(cluster([node("n", 300.0, 1.0, None)]), workloads).unwrap();
    for (rule, name) in [(None, "wattplan"), (Some(Rule::Pack), "pack")] {
        let message = format!("ns/huge/map/0 can never run under {name}: fits no node: insufficient cpu (1)");
        assert_eq!(run(&scenario, rule).unwrap_err().to_string(), message);
    }
}

#[test]
fn jobs_that_cannot_be_replayed_are_refused() {
    let refusal = |change: fn(&mut Workload)| {
        let mut submission = workload("j", 0.0, None, &[(1, 1, 5.0), (1, 1, 5.0)]);
        change(&mut submission.workload);
        Scenario::new(cluster([node("n", 300.0, 1.0, None)]), vec![submission]).unwrap_err()
    };
    assert_eq!(refusal(|workload| workload.suspended = true), ScenarioError::Suspended { workload: "ns/j".into() });
    let no_estimate = ScenarioError::NoEstimate { workload: "ns/j".into(), set: "reduce".into() };
    assert_eq!(refusal(|workload| workload.pod_sets[1].estimate.stated = None), no_estimate);
}

fn any_scenario() -> impl Strategy<Value = Scenario> {
    let nodes = prop::collection::vec((150.0..600.0, 0.5..2.0, prop::option::of(Just(OFF))), 1..5);
    let pod_sets = prop::collection::vec((1..8u32, 1..=4i64, 1.0..300.0), 1..=2);
    let slack = prop::option::of(1.0..5000.0);
    let workloads =
        prop::collection::vec((0..2000u32, slack, pod_sets, 0.5..2.5, any::<bool>(), prop::option::of(1..4u32)), 1..8);
    (nodes, workloads).prop_map(|(nodes, workloads)| {
        let nodes =
            nodes.into_iter().enumerate().map(|(id, (peak, speed, off))| node(&format!("n{id}"), peak, speed, off));
        let workloads =
            workloads.into_iter().enumerate().map(|(id, (created, slack, pod_sets, duration_factor, local, cap))| {
                let created = f64::from(created);
                let mut submission =
                    workload(&format!("j{id}"), created, slack.map(|slack| created + slack), &pod_sets);
                submission.workload.parallelism = cap;
                submission.workload.pod_sets[0].waiting[0].data =
                    local.then(|| Arc::new(Data::Nodes(vec!["n0".into()])));
                Submission { duration_factor, ..submission }
            });
        Scenario::new(cluster(nodes), workloads.collect()).unwrap()
    })
}

fn assert_valid(scenario: &Scenario, schedule: &Schedule) {
    let names: std::collections::HashSet<_> = schedule.runs.iter().map(|run| run.name(scenario)).collect();
    assert_eq!((names.len(), schedule.runs.len()), (scenario.tasks(), scenario.tasks()), "each task runs once");
    for run in &schedule.runs {
        let (Submission { workload, duration_factor, .. }, stay) = (&scenario.submissions()[run.workload], run.stay);
        let (set, node) = (&workload.pod_sets[run.set], &scenario.cluster().nodes[stay.node]);
        let takes = set.estimate.stated.unwrap() * duration_factor / node.profile.speed;
        assert!(workload.created <= stay.placed && stay.placed <= stay.start);
        assert!((stay.end - stay.start - takes).abs() < 0.001);
        assert!(set.waiting[run.index as usize].data.as_ref().is_none_or(|data| data.is_on(node)));

        let unfinished = || schedule.runs.iter().filter(|other| other.stay.end > stay.placed);
        let running = || unfinished().filter(|other| other.stay.placed <= stay.placed);
        assert!(
            !unfinished().any(|other| other.workload == run.workload && other.set < run.set),
            "reduces wait for maps"
        );
        assert!(
            running().filter(|other| other.workload == run.workload).count()
                <= workload.parallelism.unwrap_or(99) as usize
        );
        assert!(
            running().filter(|other| other.stay.node == stay.node).map(|other| other.stay.load).sum::<i64>() <= 4000
        );

        let before =
            schedule.runs.iter().filter(|other| other.stay.node == stay.node && other.stay.placed < stay.placed);
        let empty_for = stay.placed - before.map(|other| other.stay.end).fold(0.0, f64::max);
        if node.profile.power_off().is_some() && empty_for > OFF.after_idle {
            assert!(stay.start - stay.placed > OFF.boot_time - 0.001, "a node that is off must boot");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn every_schedule_is_valid_and_repeatable(scenario in any_scenario()) {
        for rule in Rule::ALL.map(Some).into_iter().chain([None]) {
            let schedule = run(&scenario, rule).unwrap();
            assert_valid(&scenario, &schedule);
            prop_assert_eq!(schedule, run(&scenario, rule).unwrap());
        }
    }
}

#[test]
fn schedules_are_metered_over_the_same_time() {
    let nodes = [node("slow", 200.0, 1.0, None), node("fast", 900.0, 2.0, None)];
    let scenario = Scenario::new(cluster(nodes), vec![workload("a", 0.0, None, &[(1, 4, 100.0)])]).unwrap();
    let frugal = run(&scenario, Some(Rule::EfficientFirst)).unwrap();
    let mut quick = frugal.clone();
    (quick.runs[0].stay.node, quick.runs[0].stay.end) = (1, 50.0);
    let joules = Summary::of_all(&scenario, &[frugal, quick]).into_iter().map(|it| (it.kwh * 3.6e6).round());
    assert_eq!(Vec::from_iter(joules), [100.0 * (200.0 + 100.0), 50.0 * (900.0 + 100.0) + 100.0 * 100.0]);
}
