//! What the API server accepts and refuses. Files must get the same verdict from `wattplan plan`.

use serde_json::{Value, json};
use wattplan_e2e::{Cluster, wattplan_binary};

fn template() -> Value {
    json!({"spec": {"containers": [{"name": "main", "image": "busybox"}]}})
}

fn job() -> Value {
    json!({
        "apiVersion": "wattplan.dev/v1alpha1", "kind": "EnergyJob", "metadata": {"name": "job"},
        "spec": {"map": {"splits": [{"nodes": ["n1"]}], "template": template()}, "reduce": {"tasks": 1, "template": template()}},
    })
}

fn profile() -> Value {
    json!({
        "apiVersion": "wattplan.dev/v1alpha1", "kind": "NodeProfile", "metadata": {"name": "profile"},
        "spec": {"nodeSelector": {}, "powerCurve": curve(&[(0.0, 100.0), (100.0, 300.0)])},
    })
}

fn curve(points: &[(f64, f64)]) -> Value {
    points.iter().map(|(percent, watts)| json!({"cpuPercent": percent, "watts": watts})).collect()
}

fn expressions(operator: &str, values: &[&str], count: usize) -> Value {
    json!({"matchExpressions": vec![json!({"key": "k", "operator": operator, "values": values}); count]})
}

/// `object` with `value` at a dotted path.
fn with(mut object: Value, path: &str, value: Value) -> Value {
    let step = |at: &'_ mut Value, step: &str| step.parse::<usize>().ok().filter(|_| at.is_array());
    *path.split('.').fold(&mut object, |at, name| match step(at, name) {
        Some(index) => &mut at[index],
        None => &mut at[name],
    }) = value;
    object
}

/// The API server's verdict, then that of `wattplan plan`.
fn verdicts(cluster: &Cluster, object: &Value) -> [Result<(), String>; 2] {
    let served = cluster.try_kubectl(&["create", "--dry-run=server", "-f", "-"], object).map(drop);
    let file = cluster.sandbox.path("object.json");
    std::fs::write(&file, object.to_string()).unwrap();
    let output = cluster.command(wattplan_binary()).args(["plan", "-f"]).arg(file).output().unwrap();
    [served, if output.status.success() { Ok(()) } else { Err(String::from_utf8(output.stderr).unwrap()) }]
}

/// Each case is a path, the value to put there, and the field that both refusals must name.
fn assert_refused(cluster: &Cluster, valid: &Value, cases: Vec<(&str, Value, &str)>) {
    for (path, value, field) in cases {
        let shown: String = value.to_string().chars().take(100).collect();
        for verdict in verdicts(cluster, &with(valid.clone(), path, value)) {
            let refusal = verdict.expect_err(&format!("{path} = {shown} was accepted"));
            assert!(refusal.contains(field), "the refusal of {path} = {shown} does not name {field}: {refusal}");
            assert!(!refusal.contains("evaluating rule"), "a rule broke on {path} = {shown}: {refusal}");
        }
    }
}

fn assert_accepted(cluster: &Cluster, valid: &Value, cases: Vec<(&str, Value)>) {
    for (path, value) in cases {
        assert_eq!(verdicts(cluster, &with(valid.clone(), path, value.clone())), [Ok(()), Ok(())], "{path} = {value}");
    }
}

#[test]
fn bad_jobs_are_refused_by_field() {
    let cluster = Cluster::start();
    let mut cases = vec![
        ("metadata.name", json!("j".repeat(64)), "metadata.name"),
        ("metadata.name", json!("j".repeat(253)), "metadata.name"),
        ("metadata.name", json!("Job_1"), "metadata.name"),
        ("spec.deadlin", json!("2h"), "spec.deadlin"),
        ("spec.parallelism", json!(0), "spec.parallelism"),
        ("spec.backoffLimitPerTask", json!(-1), "spec.backoffLimitPerTask"),
        ("spec.backoffLimitPerTask", json!(101), "spec.backoffLimitPerTask"),
        ("spec.ttlSecondsAfterFinished", json!(1u64 << 32), "spec.ttlSecondsAfterFinished"),
        ("spec.map.tasks", json!(3), "spec.map: "),
        ("spec.map.splits", json!(null), "spec.map: "),
        ("spec.map.splits", json!([]), "spec.map.splits"),
        ("spec.map.splits", json!(vec![json!({}); 25_001]), "spec.map.splits"),
        ("spec.map.splits", json!([{"count": 60_000}, {"count": 40_000}]), "at most 100000 tasks"),
        ("spec.map.splits.0.count", json!(0), "spec.map.splits[0].count"),
        ("spec.map.splits.0.name", json!(""), "spec.map.splits[0].name"),
        ("spec.map.splits.0.nodes", json!([]), "spec.map.splits[0].nodes"),
        ("spec.map.splits.0.nodes", json!(["n1, n2"]), "spec.map.splits[0].nodes[0]"),
        ("spec.map.splits.0.claim", json!("data"), "spec.map.splits[0]: "),
        ("spec.map.splits.0", json!({"claim": "../data"}), "spec.map.splits[0].claim"),
        ("spec.map.splits.0", json!({"nodeSelector": {"disk": "ssd"}}), "spec.map.splits[0].nodeSelector.disk"),
        ("spec.map.splits.0", json!({"nodeSelector": expressions("In", &[], 1)}), "matchExpressions[0].values"),
        ("spec.map.locality", json!("required"), "spec.map.locality"),
        ("spec.map.estimatedDuration", json!("0s"), "spec.map.estimatedDuration"),
        ("spec.map.estimatedDuration", json!(300), "spec.map.estimatedDuration"),
        ("spec.reduce.estimatedDuration", json!("5 minutes"), "spec.reduce.estimatedDuration"),
        ("spec.reduce.tasks", json!(0), "spec.reduce.tasks"),
        ("spec.map.template", json!({}), "spec.map.template.spec"),
        ("spec.map.template.spec.containers", json!([]), "spec.map.template.spec.containers"),
        ("spec.map.template.spec.nodeName", json!("n1"), "spec.map.template.spec.nodeName"),
        ("spec.reduce.template.spec.restartPolicy", json!("Always"), "spec.reduce.template.spec.restartPolicy"),
    ];
    let deadlines = ["", "0s", "-1h", "2w", "24:00", "30m1h", "9999999h", "2030-01-31", "2030-02-30T00:00:00Z"];
    cases.extend(deadlines.map(|deadline| ("spec.deadline", json!(deadline), "spec.deadline")));
    assert_refused(&cluster, &job(), cases);

    let mut cases = vec![
        ("metadata.name", json!("j".repeat(63))),
        ("spec.suspend", json!(null)),
        ("spec.backoffLimitPerTask", json!(0)),
        ("spec.map.splits", json!([{"count": 99_997, "name": "s3://bucket/día 1"}, {"claim": "data"}, {}])),
        ("spec.map.splits.0", json!({"nodeSelector": expressions("Exists", &[], 16)})),
    ];
    let deadlines =
        ["90s", "1d", "06:00", "06:00 Europe/Berlin", "1h30m", "1.5h", "500ms", "2030-01-31T06:00:00.5+05:30"];
    cases.extend(deadlines.map(|deadline| ("spec.deadline", json!(deadline))));
    assert_accepted(&cluster, &job(), cases);
}

#[test]
fn bad_profiles_are_refused_by_field() {
    let cluster = Cluster::start();
    let mut cases = vec![
        ("spec.nodeSelector", json!(null), "nodeSelector"),
        ("spec.nodeSelector", expressions("Equals", &["v"], 1), "spec.nodeSelector.matchExpressions[0].operator"),
        ("spec.nodeSelector", expressions("Exists", &["v"], 1), "spec.nodeSelector.matchExpressions[0].values"),
        ("spec.nodeSelector", expressions("In", &["v"], 17), "spec.nodeSelector.matchExpressions"),
        ("spec.powerCurve.0.watts", json!(-1), "spec.powerCurve[0].watts"),
        ("spec.powerCurve.1.cpuPercent", json!(101), "spec.powerCurve[1].cpuPercent"),
        ("spec.optimalCpuPercent", json!(0.7), "spec.optimalCpuPercent"),
        ("spec.speed", json!(0), "spec.speed"),
        ("spec.powerOff.watts", json!(101), "spec.powerOff.watts"),
        ("spec.powerOff.bootTime", json!("soon"), "spec.powerOff.bootTime"),
        ("spec.overload.cpuPercent", json!(0), "spec.overload.cpuPercent"),
        ("spec.overload.minCpuPercent", json!(95), "spec.overload.minCpuPercent"),
        ("spec.overload.for", json!("3"), "spec.overload.for"),
        ("spec.overload.history.days", json!(0), "spec.overload.history.days"),
        ("spec.overload.history.percentile", json!(0.95), "spec.overload.history.percentile"),
    ];
    let curves: [&[_]; 6] = [
        &[],
        &[(10.0, 100.0), (100.0, 300.0)],
        &[(0.0, 100.0), (90.0, 300.0)],
        &[(0.0, 100.0), (50.0, 200.0), (50.0, 210.0), (100.0, 300.0)],
        &[(0.0, 100.0), (70.0, 200.0), (30.0, 210.0), (100.0, 300.0)],
        &[(0.0, 0.0), (100.0, 0.0)],
    ];
    cases.extend(curves.map(|points| ("spec.powerCurve", curve(points), "spec.powerCurve")));
    assert_refused(&cluster, &profile(), cases);

    let every_percent = (0..=100).map(|percent| json!({"cpuPercent": percent, "watts": 100 + percent})).collect();
    let cases = vec![
        ("spec.powerCurve", json!(null)),
        ("spec.powerCurve", every_percent),
        ("spec.powerOff", json!({})),
        ("spec.overload", json!({"cpuPercent": 50, "for": "0s"})),
    ];
    assert_accepted(&cluster, &profile(), cases);
}

#[test]
fn tasks_may_be_edited_only_while_a_job_is_suspended_and_unstarted() {
    let cluster = Cluster::start();
    let edit = |path, value| {
        let patch = with(json!({}), path, value).to_string();
        cluster.try_kubectl(&["patch", "ejob", "job", "--type=merge", "-p", &patch], "")
    };
    let assert_frozen = || {
        for (path, value, field) in [
            ("spec.map.splits", json!([{"count": 9}]), "spec.map: "),
            ("spec.map.template.spec.fieldOfTheFuture", json!(3), "spec.map: "),
            ("spec.map.template.spec.containers", json!([{"name": "main", "image": "other"}]), "spec.map: "),
            ("spec.reduce.tasks", json!(9), "spec.reduce: "),
            ("spec.reduce", json!(null), "spec.reduce: "),
        ] {
            let refusal = edit(path, value).expect_err(path);
            assert!(refusal.contains(field) && refusal.contains("suspended"), "{refusal}");
        }
    };
    cluster.apply(with(job(), "spec.map.template.spec.fieldOfTheFuture", json!(1)));
    assert_eq!(cluster.get("energyjobs", "default/job")["spec"]["map"]["template"]["spec"]["fieldOfTheFuture"], 1);
    assert_frozen();

    edit("spec.suspend", json!(true)).unwrap();
    edit("spec.reduce.tasks", json!(2)).unwrap();
    let started = json!({"status": {"startTime": "2030-01-01T00:00:00Z"}}).to_string();
    cluster.kubectl(&["patch", "ejob", "job", "--subresource=status", "--type=merge", "-p", &started]);
    assert_frozen();
    edit("spec.deadline", json!("3h")).unwrap();
    edit("spec.parallelism", json!(5)).unwrap();
}

#[test]
fn the_largest_jobs_and_their_worst_status_are_stored() {
    let cluster = Cluster::start();
    let replicated = |at: u32| json!({"nodes": ([0, 1, 2].map(|copy| format!("node-{:04}", (at + copy) % 5000)))});
    let counted = |at: u32| json!({"count": if at == 0 { 3 } else { 4 }, "nodes": ["n1"]});
    let jobs = [
        ("replicated", (0..20_000).map(replicated).collect(), 20_000),
        ("counted", (0..25_000).map(counted).collect(), 99_999),
    ];
    for (name, splits, tasks) in jobs {
        let job = with(with(job(), "spec.map.splits", splits), "metadata.name", json!(name));
        cluster.try_kubectl(&["apply", "--server-side", "-f", "-"], job).unwrap();

        // No two neighbours share a range.
        let every_other =
            |first| (first..tasks).step_by(2).map(|index: u32| index.to_string()).collect::<Vec<_>>().join(",");
        let retries = json!([{"attempts": 1, "failures": 1, "indexes": every_other(1)}]);
        let status = json!({"status": {"map": {"succeededIndexes": every_other(0), "retries": retries}}});
        let patch = ["patch", "ejob", name, "--subresource=status", "--type=merge", "--patch-file=/dev/stdin"];
        cluster.try_kubectl(&patch, status).unwrap();
    }
}

#[test]
fn a_signal_has_one_source_that_suits_its_type() {
    let cluster = Cluster::start();
    let spec = json!({"type": "Carbon", "provider": {"name": "GreatBritain"}});
    let signal = json!({"apiVersion": "wattplan.dev/v1alpha1", "kind": "EnergySignal", "metadata": {"name": "grid"}, "spec": spec});
    assert_eq!(verdicts(&cluster, &signal), [Ok(()), Ok(())]);
    let cases = vec![
        ("spec.type", json!("Water"), "type"),
        ("spec.type", json!("Price"), "currency"),
        ("spec", json!({"type": "Carbon", "weekly": {"value": -1}}), "negative"),
        ("spec.weekly", json!({"value": 1}), "one of"),
        ("spec.provider.name", json!("ElectricityMaps"), "zone"),
        ("spec", json!({"type": "Carbon"}), "one of"),
        (
            "spec",
            json!({"type": "Carbon", "weekly": {"value": 1, "periods": [{"from": "7", "to": "09:00", "value": 2}]}}),
            "from",
        ),
    ];
    assert_refused(&cluster, &signal, cases);
}
