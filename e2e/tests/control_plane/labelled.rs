//! Jobs, CronJobs and pods that opt in by a label, under Kubernetes' own controllers.

use std::os::unix::fs::symlink;
use std::time::Duration;

use serde_json::{Value, json};
use wattplan_e2e::{Cluster, Ending, eventually, holds_for, run, tool, wait_until, wattplan_binary};

use crate::fixtures::*;

fn marks(name: &str, deadline: &str) -> Value {
    json!({"name": name, "labels": {"wattplan.dev/deadline": deadline}, "annotations": {"wattplan.dev/estimated-duration": "10m"}})
}

/// Four one-core pods, two at a time. One failure fails it.
fn batch_job(name: &str, deadline: &str) -> Value {
    let mut template = template("1", Some(1.0));
    template["spec"]["restartPolicy"] = json!("Never");
    let spec = json!({"completions": 4, "parallelism": 2, "completionMode": "Indexed", "backoffLimit": 0, "template": template});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": marks(name, deadline), "spec": spec})
}

fn lone_pod(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": marks(name, "1d"), "spec": template("1", Some(1.0))["spec"]})
}

/// Leaves room only on `hungry`, until [`free_frugal`].
fn fill_frugal(cluster: &Cluster) {
    let mut filler = estimated(stage(1, "8", None), "5m");
    filler["template"]["spec"]["nodeSelector"] = json!({"model": "frugal"});
    cluster.apply(job("default/filler", json!({"map": filler})));
    running(cluster, "default/filler", 1, 1);
}

fn free_frugal(cluster: &Cluster) {
    cluster.kubelets.end(&running(cluster, "default/filler", 1, 1)[0], Ending::Exited(0));
}

fn wait_until_held(cluster: &Cluster, resource: &str, name: &str) -> Value {
    cluster.wait_for(resource, name, "to be held", |it| {
        it["metadata"]["annotations"]["wattplan.dev/latest-start"].is_string()
    })
}

/// Waits for a Job to succeed, and returns the nodes of its pods.
fn complete(cluster: &Cluster, name: &str) -> Vec<String> {
    let job = cluster.wait_for("jobs", name, "to be Complete", |job| condition(job, "Complete")["status"] == "True");
    assert!(
        job["status"]["failed"].is_null() && job["metadata"]["annotations"]["wattplan.dev/held"].is_null(),
        "{job}"
    );
    let runs =
        cluster.kubelets.runs().into_iter().filter(|run| run.owner.as_deref() == job["metadata"]["uid"].as_str());
    runs.map(|run| run.node).collect()
}

#[test]
fn a_cron_job_with_one_label_learns_its_duration_and_waits_for_the_frugal_node() {
    let cluster = two_node_cluster();
    let default_scheduler = cluster.default_scheduler();
    cluster.apply_path("examples/nightly");
    for before_install in ["first", "second", "third"] {
        cluster.kubectl(&["create", "job", before_install, "--from=cronjob/nightly"]);
        complete(&cluster, &format!("default/{before_install}"));
    }
    default_scheduler.kill();
    let wattplan = cluster.wattplan_with_webhook(&[]);
    fill_frugal(&cluster);
    cluster.patch("cronjobs", "default/nightly", json!({"spec": {"schedule": "* * * * *"}}));
    cluster.apply(batch_job("indexed", "6h"));
    cluster.apply(lone_pod("step"));
    let cron_job =
        cluster.wait_for("cronjobs", "default/nightly", "to run", |it| it["status"]["lastScheduleTime"].is_string());
    cluster.patch("cronjobs", "default/nightly", json!({"spec": {"suspend": true}}));
    let nightly = format!("default/{}", cron_job["status"]["active"][0]["name"].as_str().unwrap());
    for (resource, name) in [("jobs", &*nightly), ("jobs", "default/indexed"), ("pods", "default/step")] {
        wait_until_held(&cluster, resource, name);
        wait_for_event(&cluster, name, "Held: held until an efficient node has room");
    }

    let plugin = cluster.sandbox.path("kubectl-wattplan");
    symlink(wattplan_binary(), plugin).unwrap();
    let explain = |subject| {
        run(cluster
            .command(tool("kubectl"))
            .env("PATH", cluster.sandbox.path(""))
            .args(["wattplan", "explain", subject]))
    };
    for subject in ["job/indexed", "cronjob/nightly", "pod/step"] {
        assert!(explain(subject).contains("as the operator recorded: held until"), "{}", explain(subject));
    }

    wattplan.restart();
    holds_for(Duration::from_secs(2), "the Job is held", || {
        cluster.get("jobs", "default/indexed")["spec"]["suspend"] == true
    });
    // Later rounds are admitted too.
    cluster.wait_for_webhook();
    free_frugal(&cluster);
    assert_eq!([complete(&cluster, &nightly), complete(&cluster, "default/indexed")].concat(), ["frugal"; 5]);
    assert_eq!(cluster.wait_for_phase("pods", "default/step", "Succeeded")["spec"]["nodeName"], "frugal");
    eventually(
        "three met deadlines",
        || wattplan.metric("wattplan_deadlines_total", &["outcome=\"met\""]),
        |&met| met >= 3.0,
    );
}

#[test]
fn a_namespace_opts_in_and_a_bad_deadline_holds_nothing() {
    let cluster = two_node_cluster();
    let _schedulers = (cluster.default_scheduler(), cluster.wattplan_with_webhook(&[]));
    cluster.create_namespace("team", json!({"wattplan.dev/managed": "true", "wattplan.dev/deadline": "1d"}));
    let mut web = deployment("web", 2, "1");
    (web["metadata"]["namespace"], web["spec"]["template"]["spec"]["schedulerName"]) = (json!("team"), Value::Null);
    let is_redirected = || {
        cluster
            .try_kubectl(&["-n=team", "run", "a", "--image=a", "--dry-run=server", "-o=yaml"], "")
            .unwrap()
            .contains("redirected")
    };
    wait_until("the namespace's label to be seen", is_redirected);
    cluster.apply(web);
    cluster.wait_for("deployments", "team/web", "to be Ready", |it| it["status"]["readyReplicas"] == 2);
    assert!(
        cluster
            .list("pods", "app=web")
            .iter()
            .all(|pod| pod["metadata"]["annotations"]["wattplan.dev/reason"].is_string())
    );
    assert!(cluster.wattplan_cli(&["explain", "deployment/web", "-n=team"]).contains("the runner-up"));
    cluster.delete("deployments", "team/web");

    fill_frugal(&cluster);
    let (mut unlabelled, mut declining) = (batch_job("unlabelled", ""), batch_job("declining", "none"));
    unlabelled["metadata"]["labels"] = Value::Null;
    for job in [&mut unlabelled, &mut declining] {
        job["metadata"]["namespace"] = json!("team");
        cluster.apply(job);
    }
    let file = cluster.sandbox.write("typo.json", batch_job("typo", "6hours"));
    let answer =
        cluster.command(tool("kubectl")).args(["create", "-f", &file, "-o=jsonpath={.spec.suspend}"]).output().unwrap();
    assert!(
        answer.stdout == b"false"
            && String::from_utf8_lossy(&answer.stderr).contains("wattplan.dev/deadline: must be a duration"),
        "{answer:?}"
    );
    wait_for_event(&cluster, "default/typo", "InvalidDeadline");
    assert_eq!([complete(&cluster, "default/typo"), complete(&cluster, "team/declining")].concat(), ["hungry"; 8]);
    wait_until_held(&cluster, "jobs", "team/unlabelled");
}

#[test]
fn nothing_is_stranded_when_the_operator_hangs_or_is_gone() {
    let cluster = two_node_cluster();
    let (_default_scheduler, wattplan) = (cluster.default_scheduler(), cluster.wattplan_with_webhook(&[]));
    fill_frugal(&cluster);
    let mut paused = batch_job("paused", "6h");
    paused["spec"]["suspend"] = json!(true);
    cluster.apply(paused);
    let hold = |name: &str| {
        cluster.apply(batch_job(name, "6h"));
        cluster.apply(lone_pod(name));
        for resource in ["jobs", "pods"] {
            wait_until_held(&cluster, resource, &format!("default/{name}"));
        }
    };
    let ends = |name: &str| {
        assert_eq!(complete(&cluster, &format!("default/{name}")).len(), 4);
        cluster.wait_for_phase("pods", &format!("default/{name}"), "Succeeded");
    };

    hold("frozen");
    let watchdog = cluster.watchdog("15s");
    wattplan.scheduler.kill();
    // Its pods are given to a scheduler that is gone.
    cluster.apply(batch_job("urgent", "1m"));
    wait_until("the urgent Job's pods", || cluster.list("pods", "job-name=urgent").len() == 2);
    wattplan.freeze();
    ends("frozen");
    assert_eq!(complete(&cluster, "default/urgent").len(), 4);
    watchdog.kill();

    wattplan.restart();
    cluster.wait_for_webhook();
    hold("killed");
    wattplan.kill();
    assert!(cluster.wattplan_cli(&["release"]).contains("Jobs resumed: 1, gates lifted: 1"));
    ends("killed");
    assert_eq!(cluster.get("jobs", "default/paused")["spec"]["suspend"], true);
}
