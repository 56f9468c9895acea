//! The steps with work that was not written for wattplan.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use wattplan_e2e::{BRIDGE, Bmc, RealNodes, eventually, wait_until};

use crate::text;

pub fn last_node(cluster: &RealNodes) -> String {
    text(&cluster.list("nodes", "").last().unwrap()["metadata"]["name"]).to_owned()
}

fn profile(name: &str, selector: Value, peak: u32) -> Value {
    let spec = json!({"nodeSelector": {"matchLabels": selector}, "powerCurve": [{"cpuPercent": 0, "watts": 50}, {"cpuPercent": 100, "watts": peak}]});
    json!({"apiVersion": "wattplan.dev/v1alpha1", "kind": "NodeProfile", "metadata": {"name": name}, "spec": spec})
}

fn busybox(command: &[&str], cpu: &str) -> Value {
    let container =
        json!({"name": "main", "image": "busybox:1.37", "command": command, "resources": {"requests": {"cpu": cpu}}});
    json!({"containers": [container], "terminationGracePeriodSeconds": 0})
}

/// Makes the last node the frugal one, and has it expect room in some minutes. Returns a run that waits for that.
fn hold(cluster: &RealNodes, namespace: &str) -> String {
    let frugal = json!({"kubernetes.io/hostname": last_node(cluster)});
    cluster.apply(profile("hungry", json!({}), 500));
    let mut full = profile("frugal", frugal.clone(), 100);
    full["spec"]["overload"] = json!({"cpuPercent": 100});
    cluster.apply(full);
    let cores: u32 = text(&cluster.get("nodes", &last_node(cluster))["status"]["allocatable"]["cpu"]).parse().unwrap();
    let mut spec = busybox(&["sleep", "600"], &format!("{}m", cores * 1000 - 490));
    (spec["nodeSelector"], spec["restartPolicy"]) = (frugal, json!("Never"));
    let marks = json!({"namespace": namespace, "name": "filler", "labels": {"wattplan.dev/deadline": "6m"}, "annotations": {"wattplan.dev/estimated-duration": "5m"}});
    cluster.apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": marks, "spec": spec}));
    cluster.wait_for_phase("pods", &format!("{namespace}/filler"), "Running");
    cluster.kubectl(&["apply", "-n", namespace, "-f", "examples/nightly"]);
    let estimate =
        json!({"spec": {"jobTemplate": {"metadata": {"annotations": {"wattplan.dev/estimated-duration": "1m"}}}}});
    cluster.patch("cronjobs", &format!("{namespace}/nightly"), estimate);
    cluster.kubectl(&["create", "job", "run", "-n", namespace, "--from=cronjob/nightly"]);
    let job = format!("{namespace}/run");
    cluster.wait_for("jobs", &job, "to be held", |it| {
        it["metadata"]["annotations"]["wattplan.dev/latest-start"].is_string()
    });
    job
}

/// A replica that has only just started may not be trusted yet, so this waits until the webhook answers every time.
fn wait_for_every_replica(cluster: &RealNodes) {
    let is_listed = || {
        let bundle =
            &cluster.get("mutatingwebhookconfigurations", "wattplan")["webhooks"][0]["clientConfig"]["caBundle"];
        // One certificate is some 700 characters.
        bundle.as_str().is_some_and(|bundle| bundle.len() > 1000)
    };
    wait_until("both replicas' certificates", is_listed);
    cluster.wait_for_webhook();
}

pub fn hold_a_job(cluster: &RealNodes) -> String {
    cluster.kubectl(&["label", "namespace", "wordcount", "pod-security.kubernetes.io/enforce-"]);
    hold(cluster, "wordcount")
}

pub fn wait_for_success(cluster: &RealNodes, job: &str) {
    cluster
        .wait_for("jobs", job, "to succeed", |it| it["status"]["succeeded"] == 1 && it["status"]["failed"].is_null());
}

pub fn hold_a_cron_job(cluster: &RealNodes) {
    wait_for_every_replica(cluster);
    let job = hold(cluster, "default");
    cluster.delete("pods", "default/filler");
    wait_for_success(cluster, &job);
    assert_eq!(cluster.list("pods", "job-name=run")[0]["spec"]["nodeName"], last_node(cluster));
    cluster.kubectl(&["delete", "cronjobs,nodeprofiles", "--all"]);
}

pub fn switch_a_node(cluster: &RealNodes) {
    // Its nodes cannot reach an emulator on this machine.
    if cluster.is_kind() {
        return;
    }
    let (node, app) = (last_node(cluster), json!({"app": "web"}));
    let mut pod = busybox(&["httpd", "-f", "-p", "8080", "-h", "/etc"], "50m");
    pod["containers"][0]["readinessProbe"] = json!({"tcpSocket": {"port": 8080}, "periodSeconds": 1});
    let template = json!({"metadata": {"labels": {"app": "web", "wattplan.dev/managed": "true"}}, "spec": pod});
    let spec = json!({"replicas": 3, "selector": {"matchLabels": app}, "template": template});
    cluster.apply(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}));
    cluster.kubectl(&["expose", "deployment/web", "--port=8080"]);
    cluster.wait_for("deployments", "default/web", "to be Ready", |it| it["status"]["readyReplicas"] == 3);

    let bmc = Bmc::redfish(
        &cluster.sandbox,
        BRIDGE.into(),
        text(&cluster.get("nodes", &node)["status"]["nodeInfo"]["systemUUID"]),
    );
    cluster.apply(bmc.secret("bmc"));
    cluster.kubectl(&["delete", "persistentvolume", &node]);
    let (mut switched, mut control) =
        (profile("switched", json!({"kubernetes.io/hostname": node}), 500), bmc.control.clone());
    (control["credentialsSecret"], control["spareNodes"]) = (json!("bmc"), json!(0));
    switched["spec"]["powerOff"] = json!({"afterIdle": "1s", "control": control});
    cluster.apply(switched);
    let is_marked = |pod: &Value| pod["metadata"]["annotations"]["wattplan.dev/deletion-cost"].is_string();
    wait_until("its replica to be marked", || cluster.list("pods", "app=web").iter().any(is_marked));
    cluster.patch("deployments", "default/web", json!({"spec": {"replicas": 2}}));
    wait_until("that replica to go", || !cluster.list("pods", "app=web").iter().any(is_marked));
    cluster.wait_for("nodes", &node, "to be tainted", |it| it["spec"]["taints"].to_string().contains("powered-off"));

    let (url, is_done) = (
        format!("http://{}:8080/hostname", text(&cluster.get("services", "default/web")["spec"]["clusterIP"])),
        AtomicBool::new(false),
    );
    let other = text(&cluster.list("nodes", "")[0]["metadata"]["name"]).to_owned();
    std::thread::scope(|scope| {
        let asking = scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                cluster.on_node(
                    &other,
                    &["curl", "--fail", "--silent", "--show-error", "--noproxy", "*", "--max-time", "10", &url],
                );
                std::thread::sleep(std::time::Duration::from_millis(250));
            }
        });
        let outcome = scope.spawn(|| off_and_on(cluster, &node, &bmc)).join();
        is_done.store(true, Ordering::Relaxed);
        outcome.and(asking.join()).unwrap();
    });
    cluster.kubectl(&["delete", "deployment/web", "service/web", "pod/wants-it", "nodeprofile/switched"]);
    cluster.add_local_volumes();
}

fn off_and_on(cluster: &RealNodes, node: &str, bmc: &Bmc) {
    bmc.wait_until_on(false);
    cluster.stop_kubelet(node);
    let events = || cluster.events(&format!("default/{node}"));
    eventually("it to be known off", events, |all| all.iter().any(|event| event.starts_with("PoweredOff")));
    let mut spec = busybox(&["sleep", "600"], "50m");
    spec["nodeSelector"] = json!({"kubernetes.io/hostname": node});
    cluster.apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "wants-it"}, "spec": spec}));
    bmc.wait_until_on(true);
    cluster.start_kubelet(node);
    cluster.wait_for_phase("pods", "default/wants-it", "Running");
}
