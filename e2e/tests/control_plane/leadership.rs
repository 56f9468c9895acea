//! `--follow-lease`: wattplan acts only while its own kube-scheduler leads.

use std::time::Duration;

use serde_json::{Value, json};
use wattplan_e2e::{Link, Setup, holds_for, wait_until};

use crate::fixtures::*;

#[test]
fn a_replica_acts_only_while_its_kube_scheduler_holds_the_lease() {
    let cluster = two_node_cluster();
    let hold = |holder: &str, seconds: u32| {
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": seconds, "renewTime": format!("{:.6}", k8s_openapi::jiff::Timestamp::now())});
        let metadata = json!({"name": "wattplan", "namespace": "wattplan"});
        let lease =
            json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec});
        cluster.try_kubectl(&["apply", "--server-side", "--force-conflicts", "-f", "-"], lease).unwrap();
    };
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap().trim().to_owned();
    hold(&format!("{host}_from-an-earlier-life"), 3600);

    let link = Link::new(&cluster);
    let elect = |config: &mut Value| {
        let election = config["leaderElection"].as_object_mut().unwrap();
        election.insert("leaderElect".into(), json!(true));
        election.extend(
            [("leaseDuration", "6s"), ("renewDeadline", "4s"), ("retryPeriod", "500ms")]
                .map(|(key, time)| (key.into(), json!(time))),
        );
    };
    let wattplan = cluster.wattplan_with(Setup {
        args: &["--follow-lease=wattplan/wattplan"],
        scheduler: elect,
        link: Some(&link),
    });
    let leads = || wattplan.metric("wattplan_leader", &[]) == 1.0;
    let stands_by = |name: &str| {
        wait_until("it to stand by", || !leads());
        cluster.apply(job(name, json!({"map": stage(2, "1", Some(0.0))})));
        holds_for(Duration::from_secs(2), "a standby creates nothing", || pods(&cluster, name).is_empty());
        assert!(wattplan.get("/readyz").is_ok() && wattplan.get("/healthz").is_ok());
        assert_eq!(wattplan.metric("wattplan_nodes", &[]), 0.0);
    };

    // A Lease that has our name but is not renewed, and then one whose holder's name only begins like ours.
    stands_by("default/first");
    hold(&format!("{host}-2_other"), 3600);
    holds_for(Duration::from_secs(1), "another's Lease is not ours", || !leads());
    hold("", 1);
    finish(&cluster, "default/first");

    link.cut();
    stands_by("default/second");
    link.mend();
    finish(&cluster, "default/second");

    wattplan.scheduler.terminate();
    stands_by("default/third");
    wattplan.scheduler.start();
    finish(&cluster, "default/third");

    assert!(wattplan.terminate().success());
    assert_each_ran_once(&cluster.kubelets.runs(), 6);
}
