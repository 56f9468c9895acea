//! Who gets the only free slot, under each queue.

use wattplan_model::*;
use wattplan_planner::{Level, Queue};

use crate::build::*;

fn waiting(name: &str, created: Time, estimate: Seconds, deadline: Option<Time>) -> Workload {
    Workload { created, ..workload(name, 1, 1000, Some(estimate), deadline) }
}

/// The order in which one slot would serve the workloads.
fn order(queue: Queue, workloads: &[Workload]) -> Vec<String> {
    let mut case = workloads.iter().cloned().fold(Case::on([node("only", 1, 2.0)]), Case::workload);
    (case.policy.queue, case.policy.hold) = (queue, false);
    let next = |_| {
        let first = case.app(case.plan().placements[0].work).to_owned();
        case.snapshot.workloads.retain(|workload| *workload.name != first);
        first
    };
    (0..workloads.len()).map(next).collect()
}

#[test]
fn the_plain_queues_follow_their_one_criterion() {
    let workloads = [
        waiting("a", -30.0, 200.0, None),
        waiting("b", -20.0, 300.0, Some(9000.0)),
        waiting("c", -10.0, 100.0, Some(9500.0)),
    ];
    assert_eq!(order(Queue::Fcfs, &workloads), ["a", "b", "c"]);
    assert_eq!(order(Queue::Edf, &workloads), ["b", "c", "a"]);
    assert_eq!(order(Queue::Sjf, &workloads), ["c", "a", "b"]);
    assert_eq!(order(Queue::Ljf, &workloads), ["b", "a", "c"]);
}

#[test]
fn chs_serves_the_cluster_of_the_lowest_quantum_and_in_it_the_oldest() {
    let bursts = [("a", 900.0), ("b", 20.0), ("c", 800.0), ("d", 10.0), ("e", 300.0), ("f", 200.0)];
    let workloads: Vec<_> =
        bursts.iter().zip(-6..).map(|(&(name, burst), at)| waiting(name, f64::from(at), burst, None)).collect();
    assert_eq!(order(Queue::Chs, &workloads)[..2], ["b", "d"]);
}

#[test]
fn eatsd_puts_a_threatened_deadline_first_and_then_short_work() {
    let workloads = [
        waiting("long", 0.0, 3000.0, None),
        waiting("short", 0.0, 10.0, None),
        waiting("due", 0.0, 3000.0, Some(5000.0)),
    ];
    assert_eq!(order(Queue::Eatsd, &workloads), ["due", "short", "long"]);
    let plan = workloads.into_iter().fold(Case::on([node("only", 1, 2.0)]), Case::workload).plan();
    let levels: Vec<_> = plan.outlooks.iter().map(|outlook| outlook.level.unwrap()).collect();
    assert_eq!(levels, [Level::Medium, Level::High, Level::VeryHigh]);
}

#[test]
fn under_eatsd_long_waiting_outranks_any_newcomer_whose_deadline_is_safe() {
    let first = |waited: Seconds| {
        let workloads = [waiting("long", -waited, 3000.0, None), waiting("short", 0.0, 10.0, Some(HOUR))];
        order(Queue::Eatsd, &workloads).swap_remove(0)
    };
    assert_eq!(first(60.0), "short");
    assert_eq!(first(48.0 * HOUR), "long");
}
