//! When work waits for cheaper room, and when it must not.

use wattplan_model::Obstacle;
use wattplan_model::*;
use wattplan_planner::{Start, Wait};

use crate::build::*;

/// An efficient node that is full for the next ten minutes, and a wasteful one that is idle.
fn busy() -> Case {
    Case::on([
        hosting(node("good", 8, 2.0), spec("old", 8000), Role::Task { expected_end: 600.0 }),
        node("bad", 8, 10.0),
    ])
}

fn held_until(case: &Case) -> Time {
    match case.waits()[..] {
        [(Wait::Held { until, .. }, _), ..] => until,
        ref other => panic!("expected held work, not {other:?}"),
    }
}

#[test]
fn work_with_slack_waits_for_the_efficient_node_until_its_latest_start() {
    let mut case = busy().workload(workload("report", 2, 1000, Some(600.0), Some(4.0 * HOUR)));
    let until = held_until(&case);
    assert!((3.0 * HOUR..4.0 * HOUR - 1200.0).contains(&until), "twice the estimate must fit after {until}");
    assert!(case.plan().wake_at.is_some_and(|at| at <= until));

    let outlook = case.plan().outlooks[0];
    assert!(!outlook.at_risk && outlook.predicted_finish.is_some_and(|finish| finish < 4.0 * HOUR));

    case.snapshot.now = until;
    assert_eq!(case.counts(), [0, 2]);
    assert_eq!(case.plan().placements[0].reason, Start::LatestStart);
}

#[test]
fn work_is_not_held_if_it_might_not_all_start_together_later() {
    let report = |name| workload(name, 2, 1000, Some(600.0), Some(4.0 * HOUR));
    let under_quota = |namespace: &str, millicores| {
        let mut case = busy().workload(report("one")).workload(report("another"));
        case.snapshot.quotas =
            [Quota { namespace: namespace.into(), left: vec![("cpu".into(), millicores)], ..Quota::default() }].into();
        case.counts()
    };
    assert_eq!(under_quota("default", 3999), [0, 4]);
    assert_eq!([under_quota("default", 4000), under_quota("other", 0)], [[0, 0], [0, 0]]);

    let shy = PodSpec { anti_affinity: vec![term("shy", HOSTNAME, Strength::Required)], ..spec("shy", 1000) };
    for (shy_stage, started) in [(0, 1), (1, 2)] {
        let mut workload = report("shy");
        workload.pod_sets.push(set("reduce", spec("sum", 1000), 2, Some(60.0)));
        workload.pod_sets[shy_stage].spec = shy.clone().into();
        assert_eq!(busy().workload(workload).counts(), [0, started]);
    }
}

#[test]
fn a_job_that_starts_whole_waits_only_while_more_cheap_room_can_come() {
    let counts = |busy_millicores, tasks| {
        let good = hosting(node("good", 8, 2.0), spec("old", busy_millicores), Role::Task { expected_end: 600.0 });
        let mut job = workload("report", tasks, 1000, Some(600.0), Some(24.0 * HOUR));
        job.pod_sets[0].is_released_whole = true;
        Case::on([good, node("bad", 32, 10.0)]).workload(job).counts()
    };
    assert_eq!([counts(4000, 4), counts(4000, 8), counts(4000, 20)], [[4, 0], [0, 0], [0, 0]]);
    assert_eq!([counts(0, 8), counts(0, 20)], [[8, 0], [8, 12]]);
}

#[test]
fn held_work_starts_once_there_is_efficient_room() {
    let case = Case::on([node("good", 8, 2.0), node("bad", 8, 10.0)]).workload(workload(
        "report",
        12,
        1000,
        Some(600.0),
        Some(4.0 * HOUR),
    ));
    assert_eq!(case.counts(), [8, 0]);
    assert_eq!(case.plan().placements[0].reason, Start::CheapRoom);
}

#[test]
fn work_without_a_deadline_or_a_stated_estimate_is_never_held() {
    assert_eq!(busy().workload(workload("report", 2, 1000, Some(600.0), None)).counts(), [0, 2]);
    let mut unstated = workload("report", 2, 1000, None, Some(4.0 * HOUR));
    unstated.pod_sets[0].estimate.learned = Some(Learned { expected: 60.0, upper: 70.0, on_node: None });
    assert_eq!(busy().workload(unstated).counts(), [0, 2]);

    let mut unknown_reduce = workload("report", 2, 1000, Some(600.0), Some(4.0 * HOUR));
    unknown_reduce.pod_sets.push(set("reduce", spec("sum", 1000), 1, None));
    assert_eq!(busy().workload(unknown_reduce).counts(), [0, 2]);

    let mut switched_off = busy().workload(workload("report", 2, 1000, Some(600.0), Some(4.0 * HOUR)));
    switched_off.policy.hold = false;
    assert_eq!(switched_off.counts(), [0, 2]);
}

#[test]
fn the_latest_start_leaves_time_for_reduces_rounds_and_what_history_knows() {
    let until = |edit: fn(&mut Workload)| {
        let mut workload = workload("report", 4, 1000, Some(600.0), Some(8.0 * HOUR));
        edit(&mut workload);
        held_until(&busy().workload(workload))
    };
    let plain = until(|_| ());
    assert!(
        until(|workload| workload.pod_sets.push(set("reduce", spec("sum", 1000), 1, Some(900.0)))) <= plain - 1800.0
    );
    assert!(until(|workload| workload.parallelism = Some(1)) <= plain - 3.0 * 1200.0);
    fn learned(upper: Seconds) -> Option<Learned> {
        Some(Learned { expected: upper / 2.0, upper, on_node: None })
    }
    assert!(until(|workload| workload.pod_sets[0].estimate.learned = learned(3000.0)) <= plain - 1800.0);
    assert!(
        until(|workload| workload.pod_sets[0].estimate.learned = learned(10.0)) < 8.0 * HOUR - 600.0,
        "never bolder than stated"
    );
}

#[test]
fn holding_ends_when_other_held_work_would_need_the_same_room() {
    let with_jobs = |count: usize| {
        (0..count).fold(busy(), |case, _| case.workload(workload("report", 4, 2000, Some(600.0), Some(2.0 * HOUR))))
    };
    assert_eq!(with_jobs(2).counts(), [0, 0]);
    assert_eq!(with_jobs(20).counts(), [0, 4]);
}

#[test]
fn work_that_no_node_can_take_is_not_held_and_is_at_risk() {
    let case = busy().workload(workload("huge", 1, 64_000, Some(600.0), Some(4.0 * HOUR)));
    assert_eq!(case.obstacles(), [(Obstacle::Insufficient("cpu".into()), 2)]);
    let outlook = case.plan().outlooks[0];
    assert!(outlook.at_risk && outlook.predicted_finish.is_none());
}

#[test]
fn a_job_that_cannot_end_in_time_is_at_risk_and_still_runs() {
    let case = busy().workload(workload("report", 1, 1000, Some(600.0), Some(300.0)));
    assert_eq!(case.counts(), [0, 1]);
    assert_eq!((case.plan().outlooks[0].at_risk, case.plan().outlooks[0].predicted_finish), (true, Some(600.0)));
}

#[test]
fn room_is_kept_for_a_whole_node_task_and_only_work_that_ends_in_time_backfills() {
    let half_full = hosting(node("only", 8, 2.0), spec("old", 4000), Role::Task { expected_end: 600.0 });
    for deadline in [1500.0, 3000.0] {
        let case = Case::on([half_full.clone()])
            .workload(workload("whole", 1, 8000, Some(600.0), Some(deadline)))
            .workload(workload("long", 2, 1000, Some(2000.0), None))
            .workload(workload("unknown", 1, 1000, None, None))
            .workload(workload("short", 2, 1000, Some(100.0), None));
        assert_eq!(case.placed(), ["short on only", "short on only"]);
        let kept = Wait::NoRoom { obstacles: vec![(Obstacle::Kept, 1)] };
        assert_eq!(case.waits().iter().filter(|(reason, _)| *reason == kept).count(), 2);
    }
}

fn report(tasks: u32) -> Workload {
    workload("report", tasks, 1000, Some(300.0), Some(8.0 * HOUR))
}

fn with_curve(name: &str, watts: &[Watts]) -> Node {
    Node { profile: profile(watts).into(), ..node(name, 8, 0.0) }
}

#[test]
fn work_that_gains_nothing_by_waiting_starts_at_once() {
    let running = |node| hosting(node, spec("old", 1000), Role::Task { expected_end: 600.0 });
    for watts in [[100.0, 100.0, 300.0], [100.0, 95.0, 300.0], [100.0, 200.0, 300.0]] {
        assert_eq!(Case::on([running(with_curve("only", &watts))]).workload(report(2)).counts(), [2], "{watts:?}");
    }
    let alone = Case::on([with_curve("steep", &[100.0, 280.0, 300.0])]).workload(report(2));
    assert_eq!((alone.counts(), alone.plan().placements[0].reason), (vec![2], Start::NoGain));
}

#[test]
fn work_is_not_held_if_its_driver_is_in_doubt_or_it_is_under_way() {
    let edits: [fn(&mut PodSet); 5] = [
        |set| set.holdable = false,
        |set| set.spec = PodSpec { unmodelled: true, ..spec("report", 1000) }.into(),
        |set| set.min_count = 2,
        |set| set.waiting.iter_mut().for_each(|task| task.has_pod = true),
        |set| set.waiting.iter_mut().for_each(|task| task.failed_on = Some(["good".into()].into())),
    ];
    assert_eq!(busy().workload(report(2)).counts(), [0, 0]);
    for edit in edits {
        let mut report = report(2);
        edit(&mut report.pod_sets[0]);
        assert_eq!(busy().workload(report).counts(), [0, 2]);
    }
}

#[test]
fn a_quota_counts_limits_and_only_the_pods_in_its_scopes() {
    let is_held = |resource: &str, class: &str| {
        let mut report = report(2);
        let (limits, quota_scopes) = (Resources::pod(4000, 0), [("PriorityClass", "batch")].into_iter().collect());
        report.pod_sets[0].spec = PodSpec { limits, quota_scopes, ..spec("report", 1000) }.into();
        let (mut case, scopes) = (busy().workload(report), Selector::equal([("PriorityClass", class)]));
        case.snapshot.quotas =
            [Quota { namespace: "default".into(), scopes, left: vec![(resource.into(), 4000)] }].into();
        case.counts() == [0, 0]
    };
    assert_eq!(
        [is_held("cpu", "batch"), is_held("limits.cpu", "batch"), is_held("limits.cpu", "web")],
        [true, false, true]
    );
}

#[test]
fn the_latest_start_leaves_twenty_seconds_and_a_fiftieth_of_at_most_a_day() {
    let guard = |hours: f64| {
        let case = busy().workload(workload("report", 1, 1000, Some(600.0), Some(hours * HOUR)));
        (hours * HOUR - 2.0 * 600.0 - held_until(&case)).round()
    };
    assert_eq!([5.0, 24.0, 100.0].map(guard), [20.0 + 360.0, 20.0 + 1728.0, 20.0 + 1728.0]);
}

#[test]
fn held_work_takes_a_node_that_is_nearly_as_cheap_as_the_one_that_it_waits_for() {
    let starts_at = |watts_per_core| {
        let mut case = busy().workload(report(2));
        case.snapshot.nodes[1] = node("near", 8, watts_per_core).into();
        case.counts() == [0, 2]
    };
    assert_eq!([2.05, 2.07].map(starts_at), [true, false]);
}

#[test]
fn a_finish_is_predicted_only_where_one_can_be() {
    let outlook = |edit: fn(&mut Workload)| {
        let mut report = report(1);
        edit(&mut report);
        let outlook = busy().workload(report).plan().outlooks[0];
        (outlook.predicted_finish.is_some(), outlook.at_risk, outlook.fits_nowhere)
    };
    assert_eq!(outlook(|_| ()), (true, false, false));
    assert_eq!(outlook(|it| it.pod_sets[0].spec = spec("huge", 64_000).into()), (false, true, true));
    assert_eq!(outlook(|it| it.pod_sets.push(set("reduce", spec("huge", 64_000), 1, Some(1.0)))), (false, true, false));
    let overdue = |it: &mut Workload| {
        let set = &mut it.pod_sets[0];
        (set.waiting, set.active, set.active_until) = (Vec::new(), 1, Some(-1.0));
    };
    assert_eq!(outlook(overdue), (false, false, false));
}
