use super::*;

#[test]
fn a_stage_follows_the_last_and_a_pod_is_released_only_once_its_outcome_is_recorded() {
    let mut rig = Rig::new();
    let maps = rig.start("sum", json!({"map": stage(2), "reduce": stage(1), "ttlSecondsAfterFinished": 60}));
    assert_eq!((rig.pins("sum"), &rig.statuses["sum"]["phase"]), (vec!["cheap".to_owned(); 2], &json!("Running")));
    rig.end(&maps[0], "Succeeded");
    assert_eq!([&maps[0], &maps[1]].map(|pod| rig.logged(pod, "Finalizer(false)")), [1, 0]);
    assert_eq!((rig.live("sum").len(), &rig.statuses["sum"]["progress"]), (1, &json!("1/3")));
    rig.end(&maps[1], "Succeeded");
    rig.end("sum-sum-reduce-0-0", "Succeeded");
    assert_eq!((rig.logged("sum", "Complete"), rig.logged("sum", "Delete")), (1, 0));
    rig.pass(60);
    assert_eq!(rig.logged("sum", "Delete"), 1);
}

#[test]
fn freed_room_goes_to_the_urgent_task_though_the_backlog_had_pods_first() {
    let mut rig = Rig::new();
    let running = rig.start("backlog", json!({"map": stage(100)}));
    rig.submit("urgent", json!({"deadline": "3m", "map": stage(1)}));
    assert_eq!(
        (rig.live("backlog").len(), rig.live("urgent")),
        (16 + 50, vec![("urgent-urgent-map-0-0".into(), None)])
    );
    rig.end(&running[0], "Succeeded");
    assert_eq!(rig.log.iter().filter(|(_, line)| line.contains("planned-at")).count(), 1);
    assert_eq!(rig.logged("urgent-urgent-map-0-0", "planned-at"), 1);
}

#[test]
fn work_that_fits_nowhere_has_an_allowance_of_its_own() {
    let mut rig = Rig::new();
    rig.start("filler", json!({"map": stage(16)}));
    let mut lost = stage(50);
    lost["template"]["spec"]["nodeSelector"] = json!({"no": "where"});
    (0..5).for_each(|at| rig.submit(&format!("lost{at}"), json!({"map": lost})));
    rig.submit("valid", json!({"map": stage(1)}));
    assert_eq!(["lost3", "lost4", "valid"].map(|job| rig.live(job).len()), [50, 0, 1]);
    assert!(rig.logged("lost0", "PodsStuck: fits no node") == 1 && rig.statuses["lost0"]["predictedFinish"].is_null());
}

#[test]
fn a_retry_goes_elsewhere_and_a_task_that_fails_everywhere_fails_its_job() {
    let mut rig = Rig::new();
    rig.submit("bad", json!({"backoffLimitPerTask": 2, "map": stage(1)}));
    let nodes = [(); 3].map(|()| {
        let (pod, node) = rig.live("bad").remove(0);
        rig.end(&pod, "Failed");
        rig.pass(4);
        node.unwrap()
    });
    assert_eq!(
        (nodes, &rig.statuses["bad"]["phase"]),
        (["cheap", "dear", "cheap"].map(String::from), &json!("Failed"))
    );
    assert_eq!(rig.logged("cheap", "Avoided"), 0, "one job cannot shut a node out");
}

#[test]
fn a_node_that_rejects_pods_is_avoided_for_a_growing_time() {
    let mut rig = Rig::new();
    let try_with = |rig: &mut Rig, job: &str, tasks| {
        rig.submit(job, json!({"map": stage(tasks)}));
        let on_cheap = Vec::from_iter(rig.live(job).into_iter().filter(|(_, pin)| pin.as_deref() == Some("cheap")));
        on_cheap.iter().for_each(|(pod, _)| rig.set_status(pod, json!({"phase": "Failed", "reason": "OutOfcpu"})));
        rig.pass(1);
        on_cheap.len()
    };
    assert_eq!([try_with(&mut rig, "first", 3), try_with(&mut rig, "second", 1)], [3, 0]);
    rig.pass(60);
    assert_eq!(try_with(&mut rig, "third", 1), 1);
    rig.pass(60);
    assert_eq!(try_with(&mut rig, "fourth", 1), 0);
    assert_eq!([rig.logged("cheap", "for 1 min"), rig.logged("cheap", "for 2 min")], [1, 1]);
}

#[test]
fn a_hold_allows_for_what_admission_adds() {
    let is_held = |admit| {
        let mut rig = Rig::new();
        rig.start("filler", json!({"map": stage(8)}));
        rig.admit = admit;
        rig.submit("patient", json!({"deadline": "6m", "map": stage(8)}));
        rig.pass(2);
        rig.live("patient").is_empty()
    };
    assert!(is_held(|_| Ok(())));
    assert!(!is_held(|pod| {
        pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = json!("8");
        Ok(())
    }));
    assert!(!is_held(|pod| {
        pod["spec"]["volumes"] = json!([{"name": "scratch", "ephemeral": {}}]);
        Ok(())
    }));
}

#[test]
fn a_status_stays_still_while_nothing_new_happens() {
    let mut rig = Rig::new();
    rig.start("overdue", json!({"map": stage(1)}));
    rig.admit = |_| Err(ApiError { code: Some(403), message: "exceeded quota".into() });
    (0..5).for_each(|at| {
        rig.submit(&format!("refused{at}"), json!({"deadline": format!("{}m", 1 + 60 * at), "map": stage(3)}))
    });
    rig.pass(120);
    assert!(rig.statuses["overdue"]["predictedFinish"].is_null() && rig.logged("refused4", "exceeded quota") == 1);
    let before = rig.status_writes;
    for _ in 0..600 {
        rig.controllers.cache().changes.affect_plan = true;
        rig.pass(1);
    }
    assert_eq!(rig.status_writes, before);
}

#[test]
fn a_pod_that_cannot_start_is_reported_until_it_does() {
    let mut rig = Rig::new();
    rig.submit("sum", json!({"map": stage(1)}));
    let pod = rig.live("sum").remove(0).0;
    rig.set_status(&pod, json!({"phase": "Pending"}));
    rig.pass(100);
    assert_eq!(rig.logged("sum", "PodsStuck"), 0);
    rig.pass(30);
    assert!(rig.logged("sum", "has not started") == 1 && rig.statuses["sum"]["predictedFinish"].is_null());
    rig.run(&pod);
    rig.pass(3);
    assert!(rig.statuses["sum"]["waitingReason"].is_null() && rig.statuses["sum"]["predictedFinish"].is_string());
}

#[test]
fn a_stopping_operator_records_outcomes_and_starts_nothing() {
    let mut rig = Rig::new();
    let first = rig.start("sum", json!({"parallelism": 1, "map": stage(2)}));
    rig.controllers.stop();
    rig.end(&first[0], "Succeeded");
    assert_eq!((rig.live("sum").len(), &rig.statuses["sum"]["progress"]), (0, &json!("1/2")));
}
