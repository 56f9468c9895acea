use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::Namespace;

use super::*;

/// A held Job of two one-core pods, on a cluster whose cheap node is full for another minute.
fn hold(prepare: impl Fn(&mut Rig), edit: impl Fn(&mut Value)) -> Rig {
    let mut rig = Rig::new();
    rig.start("filler", json!({"map": stage(8)}));
    prepare(&mut rig);
    let annotations = json!({"wattplan.dev/held": "true", "wattplan.dev/estimated-duration": "10m"});
    let spec = json!({"suspend": true, "completions": 2, "parallelism": 2, "template": stage(1)["template"]});
    let mut job =
        json!({"metadata": {"labels": {"wattplan.dev/deadline": "6h"}, "annotations": annotations}, "spec": spec});
    edit(&mut job);
    rig.store::<Job>("report", job);
    rig.pass(3);
    rig
}

fn is_held(rig: &Rig) -> bool {
    !rig.log.contains(&("report".into(), "Release".into()))
}

fn of_cron_job(job: &mut Value) {
    job["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "batch/v1", "kind": "CronJob", "name": "nightly", "uid": "c", "controller": true}]);
}

fn cron_job(rig: &mut Rig, schedule: &str, policy: &str) {
    rig.store::<CronJob>(
        "nightly",
        json!({"spec": {"schedule": schedule, "concurrencyPolicy": policy, "jobTemplate": {}}}),
    );
}

#[test]
fn a_job_waits_for_the_cheap_node_and_its_pods_are_kept_room_there() {
    let mut rig = hold(|_| (), |_| ());
    assert!(is_held(&rig) && rig.logged("report", "Held: ") == 1 && rig.logged("report", "latest-start") == 1);
    rig.live("filler").iter().for_each(|(pod, _)| rig.end(pod, "Succeeded"));
    assert!(!is_held(&rig) && rig.logged("report", "Released: planned on cheap") == 1);
    rig.pass(20);
    assert!(rig.controllers.cache().nodes.get("cheap").unwrap().is_empty(), "room that no pod came for is given up");
}

#[test]
fn whatever_cannot_be_planned_is_released_at_once() {
    let edits: [fn(&mut Value); 6] = [
        |job| job["metadata"]["annotations"] = json!({"wattplan.dev/held": "true"}),
        |job| job["metadata"]["labels"]["wattplan.dev/deadline"] = json!("soon"),
        |job| job["metadata"]["labels"]["wattplan.dev/deadline"] = json!("15m"),
        |job| job["spec"]["completions"] = json!(40),
        |job| job["spec"]["template"]["spec"]["nodeSelector"] = json!({"no": "where"}),
        |job| job["spec"]["suspend"] = json!(false),
    ];
    assert_eq!(edits.map(|edit| is_held(&hold(|_| (), edit))), [false; 6]);
    assert_eq!(hold(|_| (), edits[1]).logged("report", "InvalidDeadline"), 1);
    assert!(!is_held(&hold(|rig| rig.admit = |_| Err(ApiError { code: Some(403), message: "no".into() }), |_| ())));
}

#[test]
fn a_job_that_its_author_suspended_stays_so() {
    let mut rig = hold(|_| (), |job| job["metadata"]["annotations"] = json!({"wattplan.dev/estimated-duration": "1m"}));
    rig.live("filler").iter().for_each(|(pod, _)| rig.end(pod, "Succeeded"));
    assert!(rig.log.iter().all(|(object, _)| object != "report"));
}

#[test]
fn a_namespaces_deadline_is_the_default() {
    let labelled = |rig: &mut Rig| {
        drop(rig.store::<Namespace>("default", json!({"metadata": {"labels": {"wattplan.dev/deadline": "1d"}}})))
    };
    assert!(is_held(&hold(labelled, |job| job["metadata"]["labels"] = json!({}))));
    assert!(!is_held(&hold(labelled, |job| job["metadata"]["labels"]["wattplan.dev/deadline"] = json!("none"))));
}

#[test]
fn a_run_that_excludes_the_next_ends_before_that_is_due() {
    let held = |schedule, policy| is_held(&hold(|rig| cron_job(rig, schedule, policy), of_cron_job));
    assert_eq!(
        [
            held("*/15 * * * *", "Allow"),
            held("*/15 * * * *", "Forbid"),
            held("@every 15m", "Replace"),
            held("@weekly", "Forbid")
        ],
        [true, false, false, true]
    );
}

#[test]
fn a_cron_job_is_held_once_three_of_its_runs_have_ended() {
    let held_after = |runs: u32| {
        let prepare = |rig: &mut Rig| {
            cron_job(rig, "@daily", "Allow");
            for run in 0..runs {
                let status = json!({"startTime": timestamp(1e3), "completionTime": timestamp(1.6e3)});
                let mut job = json!({"spec": {"template": stage(1)["template"]}, "status": status});
                of_cron_job(&mut job);
                // A second sight of a run teaches nothing more.
                (0..2).for_each(|_| drop(rig.store::<Job>(&format!("run-{run}"), job.clone())));
                rig.pass(1);
            }
        };
        is_held(&hold(prepare, |job| {
            of_cron_job(job);
            job["metadata"]["annotations"] = json!({"wattplan.dev/held": "true"});
        }))
    };
    assert_eq!([2, 3].map(held_after), [false, true]);
}
