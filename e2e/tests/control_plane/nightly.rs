//! examples/nightly. The stand-in kubelets run no containers, so the test runs their commands.

use std::process::Command;

use serde_json::{Value, json};
use wattplan_e2e::{eventually, run};

use crate::fixtures::*;

#[test]
fn a_cron_job_submits_one_energy_job_however_often_its_pod_runs() {
    let cluster = two_node_cluster();
    let _wattplan = cluster.wattplan(&[]);
    cluster.create_namespace("team", json!({"pod-security.kubernetes.io/enforce": "restricted"}));
    cluster.kubectl(&["apply", "--namespace=team", "-f", "examples/nightly"]);
    cluster.kubectl(&["create", "job", "nightly-1", "--namespace=team", "--from=cronjob/nightly"]);
    let submitters = || cluster.list("pods", "batch.kubernetes.io/job-name=nightly-1");
    let pod = eventually("the CronJob's pod", submitters, |pods| !pods.is_empty()).remove(0)["spec"].take();

    let template = &cluster.get("configmaps", "team/nightly")["data"]["job.yaml"];
    cluster.sandbox.write("template/job.yaml", template.as_str().unwrap());
    cluster.sandbox.write("scratch/job.yaml", "");
    let mounted = |words: &Value| -> Vec<String> {
        let mount = |word: String, name| word.replace(&format!("/{name}/"), &cluster.sandbox.path(&format!("{name}/")));
        let words: Vec<String> = serde_json::from_value(words.clone()).unwrap();
        words.into_iter().map(|word| ["template", "scratch"].into_iter().fold(word, mount)).collect()
    };
    let (name, submit) = (mounted(&pod["initContainers"][0]["command"]), mounted(&pod["containers"][0]["args"]));
    let account = format!("--as=system:serviceaccount:team:{}", pod["serviceAccountName"].as_str().unwrap());
    let run_pod = || {
        run(Command::new(&name[0]).args(&name[1..]).env("RUN", "nightly-1"));
        let args: Vec<_> = submit.iter().map(String::as_str).chain([&*account, "--namespace=team"]).collect();
        cluster.kubectl(&args);
    };

    run_pod();
    finish(&cluster, "team/nightly-1");
    run_pod();
    let jobs = cluster.list("energyjobs", "");
    assert!(jobs.len() == 1 && jobs[0]["status"]["phase"] == "Succeeded", "{jobs:?}");
}
