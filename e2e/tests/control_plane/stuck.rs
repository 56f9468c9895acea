//! Whatever keeps a task from running shows, and no refusal is final.

use serde_json::{Value, json};
use wattplan_e2e::{Cluster, Wattplan, wait_until};

use crate::fixtures::*;

#[test]
fn work_that_cannot_run_says_why() {
    let cluster = two_node_cluster();
    let wattplan = cluster.wattplan(&[]);
    let patient = |name: &str, edit: &dyn Fn(&mut Value)| {
        let mut map = estimated(stage(1, "1", None), "1m");
        edit(&mut map);
        cluster.apply(job(&format!("default/{name}"), json!({"deadline": "10m", "map": map})));
    };
    for (name, provisioner) in [("unmatched", "kubernetes.io/no-provisioner"), ("unanswered", "example.com/silent")] {
        let (metadata, mode) = (json!({"name": name}), "WaitForFirstConsumer");
        cluster.apply(json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": metadata, "provisioner": provisioner, "volumeBindingMode": mode}));
        let spec = json!({"storageClassName": name, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        cluster.apply(json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}));
        patient(name, &|map| (map["tasks"], map["splits"]) = (Value::Null, json!([{"claim": name}])));
    }
    patient("image", &|map| {
        map["template"]["metadata"] = json!({"annotations": {"e2e.wattplan.dev/waits-with": "ImagePullBackOff"}})
    });
    patient("huge", &|map| map["template"] = template("64", None));
    patient("misspelt", &|map| map["template"]["spec"]["containers"][0]["resouces"] = json!({}));

    wait_for_event(&cluster, "default/misspelt", "spec.map.template.spec.containers[0].resouces");
    assert!(!assert_stuck(&cluster, "image", "ImagePullBackOff: no such image").contains("Running 1 pod"));
    assert_stuck(&cluster, "huge", "fits no node: insufficient cpu");
    assert_stuck(&cluster, "unanswered", "claim unanswered is not bound");
    assert_stuck(&cluster, "unmatched", "claim unmatched is not bound");
    wait_until("the metric to count them", || wattplan.metric("wattplan_jobs_blocked", &["pods-stuck"]) == 4.0);

    deny(&cluster, "CREATE", "pods/binding", "false");
    let args = json!({"PodName": "none", "PodNamespace": "default", "PodUID": "1", "Node": "frugal"});
    wait_until("the policy to hold", || wattplan.call("bind", &args).unwrap()["Error"].to_string().contains("denied"));
    patient("unbound", &|map| map["template"] = template("1", Some(0.0)));
    assert_stuck(&cluster, "unbound", "ValidatingAdmissionPolicy");
    lift_policy(&cluster);
    assert_eq!(condition(&finish(&cluster, "default/unbound"), "PodsStuck")["status"], "False");
}

/// Returns what `explain` says.
#[track_caller]
fn assert_stuck(cluster: &Cluster, name: &str, cause: &str) -> String {
    let key = format!("default/{name}");
    let job = cluster
        .wait_for("energyjobs", &key, cause, |job| condition(job, "PodsStuck")["message"].to_string().contains(cause));
    assert!(
        job["status"]["predictedFinish"].is_null() && job["status"]["waitingReason"].to_string().contains(cause),
        "{job}"
    );
    assert_eq!(condition(&job, "DeadlineAtRisk")["status"], "True");
    wait_for_event(cluster, &key, cause);
    let explained = cluster.wattplan_cli(&["explain", &format!("ejob/{name}")]);
    assert!(explained.contains(cause), "{explained}");
    explained
}

#[test]
fn a_write_that_is_refused_for_a_while_is_made_afterwards() {
    let cluster = two_node_cluster();
    let wattplan = cluster.wattplan(&[]);
    cluster.apply(job("default/guarded", json!({"map": stage(4, "1", None)})));
    let pod = running(&cluster, "default/guarded", 4, 4).remove(0).pod.replace("default/", "pod/");
    deny(&cluster, "UPDATE", "pods", "false");
    wait_until("the policy to hold", || cluster.try_kubectl(&["label", &pod, "a=b", "--dry-run=server"], "").is_err());
    cluster.delete("energyjobs", "default/guarded");
    lift_after_refusals(&cluster, &wattplan, "cannot update Pod");
    wait_until("its pods to go", || pods(&cluster, "default/guarded").is_empty());

    cluster.apply(job("default/expired", json!({"map": stage(1, "1", Some(0.0))})));
    deny(&cluster, "DELETE", "energyjobs", "false");
    wait_until("the policy to hold", || {
        cluster.try_kubectl(&["delete", "ejob/expired", "--dry-run=server"], "").is_err()
    });
    cluster.patch("energyjobs", "default/expired", json!({"spec": {"ttlSecondsAfterFinished": 0}}));
    lift_after_refusals(&cluster, &wattplan, "cannot update EnergyJob");
    wait_until("the job to go", || cluster.get("energyjobs", "default/expired").is_null());
}

fn lift_after_refusals(cluster: &Cluster, wattplan: &Wattplan, logged: &str) {
    wait_until("two refusals in the log", || wattplan.log().matches(logged).count() >= 2);
    lift_policy(cluster);
}
