//! Which nodes are woken for batch work.

use std::sync::Arc;

use wattplan_model::*;
use wattplan_planner::Switch;

use crate::build::*;

fn switched(name: &str, watts: [Watts; 2], state: PowerState) -> Node {
    let control = Control { max_cycles_per_day: 4, min_nodes_on: 0, spare_nodes: 0 };
    let off = PowerOff { after_idle: 600.0, boot_time: 300.0, watts: 0.0 };
    let profile = Arc::new(profile(&watts).switched(Some(off), Some(control)));
    let mut node = Node { profile, ready: state.is_up(), ..labelled(node(name, 8, 1.0), "name", name) };
    node.set_power_state(state);
    node
}

fn asleep(name: &str, watts: [Watts; 2]) -> Node {
    switched(name, watts, PowerState::Off { since: 0.0 })
}

fn woken(case: &Case) -> Vec<&str> {
    let wakes = case.plan().power.into_iter().filter(|it| it.switch == Some(Switch::Wake));
    wakes.map(|it| &*case.snapshot.nodes[it.node].name).collect()
}

/// Ten full nodes that are always on, and a day's work that is held for them.
fn backlog(sleepers: [Node; 2], rules: NodeRules) -> Case {
    let full = |at| {
        let node = labelled(node(&format!("full-{at}"), 8, 10.0), "name", "full");
        hosting(node, spec("old", 8000), Role::Task { expected_end: HOUR })
    };
    let mut work = workload("backlog", 2000, 1000, Some(600.0), Some(DAY));
    Arc::make_mut(&mut work.pod_sets[0].spec).nodes = rules;
    Case::on((0..10).map(full).chain(sleepers)).workload(work)
}

#[test]
fn held_work_wakes_a_node_that_is_cheaper_than_waiting_and_no_other() {
    let sleepers = || [asleep("good", [10.0, 20.0]), asleep("poor", [200.0, 900.0])];
    assert_eq!(woken(&backlog(sleepers(), NodeRules::default())), ["good"]);

    let labels = Selector(vec![Requirement { key: "name".into(), operator: Operator::In(vec!["full".into()]) }]);
    let elsewhere = NodeSelector(vec![NodeTerm { labels, ..NodeTerm::default() }]);
    assert!(woken(&backlog(sleepers(), NodeRules { required: vec![elsewhere], ..NodeRules::default() })).is_empty());
}

#[test]
fn nodes_for_tasks_are_chosen_by_their_power_under_load() {
    let running =
        hosting(switched("on", [10.0, 20.0], PowerState::On), spec("old", 7000), Role::Task { expected_end: DAY });
    let nodes = [running, asleep("idles-low", [20.0, 300.0]), asleep("works-low", [40.0, 100.0])];
    let case = Case::on(nodes).workload(workload("soon", 4, 1000, Some(60.0), Some(800.0)));
    assert_eq!(woken(&case), ["works-low"]);
}
