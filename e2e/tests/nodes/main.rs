//! The chart on nodes that run real containers, under its own roles.
//!
//! It is one test, since a cluster takes a minute to build. Each step leaves it fit for the next.

mod ordinary;
mod word_count;

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use wattplan_e2e::{RealNodes, eventually, eventually_within, wait_until};
use word_count::WordCount;

const FAILOVER_LIMIT: Duration = Duration::from_secs(20);
const HANG_LIMIT: Duration = Duration::from_secs(30);

#[test]
#[ignore = "needs root or kind: run `make e2e-nodes` or `make e2e-kind`"]
fn word_counts_survive_what_happens_in_production() {
    let start = Instant::now();
    let cluster = RealNodes::start();
    let steps: [(_, fn(&RealNodes)); _] = [
        ("install the packaged chart", install),
        ("hold a CronJob's run for the frugal node", ordinary::hold_a_cron_job),
        ("switch a node off and on, behind a Service", ordinary::switch_a_node),
        ("count words where the splits are", count_words),
        ("lose a race for room, and a task to SIGTERM", disturb_tasks),
        ("delete the leader", delete_the_leader),
        ("freeze the leader's wattplan", freeze_the_leader),
        ("stop a kubelet", stop_a_kubelet),
        ("upgrade", upgrade),
        ("uninstall", uninstall),
    ];
    for (name, step) in steps {
        println!("{:>4} s  {name}", start.elapsed().as_secs());
        let _report = ReportOnFailure(&cluster);
        step(&cluster);
    }
}

fn install(cluster: &RealNodes) {
    cluster.apply_path("manifests/namespace.yaml");
    // wattplan's own pods would keep it on.
    let spare = ordinary::last_node(cluster);
    cluster.kubectl(&["cordon", &spare]);
    helm_upgrade(
        cluster,
        &["--install", "--set=image.tag=e2e,power.enabled=true", "--set=extraArgs={--lost-node-timeout=5s}"],
    );
    cluster.kubectl(&["uncordon", &spare]);
}

fn count_words(cluster: &RealNodes) {
    word_count::load_data(cluster);
    let job = WordCount::as_shipped(cluster);
    job.finish();

    let maps = cluster.list("pods", "wattplan.dev/job=wordcount,wattplan.dev/stage=map");
    assert_eq!(maps.len(), 6);
    for pod in maps {
        let split = text(&pod["metadata"]["labels"]["wattplan.dev/index"]).parse::<u32>().unwrap() / 2;
        let loader = cluster.get("pods", &format!("wordcount/load-{split}"));
        assert_eq!(pod["spec"]["nodeName"], loader["spec"]["nodeName"]);
    }
    // Had a role been too narrow, a retry could have hidden it.
    let logs = cluster.kubectl(&["-n=wattplan", "logs", "deployment/wattplan", "--all-pods", "--all-containers"]);
    assert!(!logs.to_lowercase().contains("forbidden"), "{logs}");
}

fn disturb_tasks(cluster: &RealNodes) {
    let submit = |name: &str, cpu: &str| {
        let mut template = cluster.get("energyjobs", "wordcount/wordcount")["spec"]["map"]["template"].take();
        let container = &mut template["spec"]["containers"][0];
        let script = "trap 'exit 0' TERM; echo ready; until [ -e /dev/shm/done ]; do sleep 0.2; done";
        container["command"] = json!(["sh", "-c", script]);
        (container["resources"], container["volumeMounts"]) = (json!({"requests": {"cpu": cpu}}), json!([]));
        let spec = json!({"backoffLimitPerTask": 0, "map": {"tasks": 1, "template": template}});
        let metadata = json!({"namespace": "wordcount", "name": name});
        cluster.apply(
            json!({"apiVersion": "wattplan.dev/v1alpha1", "kind": "EnergyJob", "metadata": metadata, "spec": spec}),
        );
        let pods =
            eventually("its pod", || cluster.list("pods", &format!("wattplan.dev/job={name}")), |it| it.len() == 1);
        text(&pods[0]["metadata"]["name"]).to_owned()
    };
    let is_retried_for_free = |name: &str| {
        let retries = json!([{"attempts": 1, "indexes": "0", "failures": 0}]);
        let job = format!("wordcount/{name}");
        cluster.wait_for("energyjobs", &job, "to try again", |job| job["status"]["map"]["retries"] == retries);
        cluster.delete("energyjobs", &job);
    };

    // A binding to a node that lacks the room is what the loser of two schedulers sends.
    let loser = submit("loser", "1000");
    let target = json!({"name": cluster.get("pods", "wordcount/store")["spec"]["nodeName"]});
    let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": loser}, "target": target});
    cluster.try_kubectl(&["create", "-n=wordcount", "-f", "-"], binding).unwrap();
    wait_until("the kubelet's verdict", || {
        cluster.events(&format!("wordcount/{loser}")).concat().contains("OutOfcpu: ")
    });
    is_retried_for_free("loser");

    let [polite, unseen, done] = ["polite", "unseen", "done"].map(|name| {
        let pod = submit(name, "10m");
        let log = || cluster.try_kubectl(&["logs", "-n=wordcount", &pod], "");
        wait_until("its trap", || log().is_ok_and(|log| log.contains("ready")));
        pod
    });
    cluster.delete("pods", &format!("wordcount/{polite}"));
    is_retried_for_free("polite");

    let scale = |replicas| cluster.kubectl(&["-n=wattplan", "scale", "deployment/wattplan", "--replicas", replicas]);
    scale("0");
    eventually("wattplan to be gone", || cluster.list("pods", "app.kubernetes.io/name=wattplan"), Vec::is_empty);
    cluster.kubectl(&["-n=wordcount", "exec", &done, "--", "touch", "/dev/shm/done"]);
    cluster.wait_for_phase("pods", &format!("wordcount/{done}"), "Succeeded");
    for pod in [done, unseen] {
        let pod = format!("wordcount/{pod}");
        cluster.delete("pods", &pod);
        cluster.wait_for("pods", &pod, "to end", |pod| pod["metadata"]["deletionGracePeriodSeconds"] == 0);
    }
    scale("2");
    wait_for_rollout(cluster);
    let job = cluster.wait_for_phase("energyjobs", "wordcount/done", "Succeeded");
    assert_eq!(job["status"]["map"]["retries"], Value::Null);
    // Before Kubernetes 1.34 nothing tells the two pods apart.
    if text(&cluster.list("nodes", "")[0]["status"]["nodeInfo"]["kubeletVersion"]) >= "v1.34" {
        is_retried_for_free("unseen");
    }
    eventually("their pods to go", || cluster.list("pods", "wattplan.dev/job in (loser,polite,unseen)"), Vec::is_empty);
}

fn delete_the_leader(cluster: &RealNodes) {
    let job = WordCount::half_done(cluster, "deleted-leader", |_| ());
    let old = leader(cluster);
    let start = Instant::now();
    cluster.delete("pods", &old.pod);
    let new = wait_for_new_leader(cluster, &old);
    let elected = start.elapsed();
    job.release();
    job.wait_for_progress();
    let acting = start.elapsed();
    println!("        {} had the Lease after {elected:.1?}, and had recorded a task after {acting:.1?}", new.pod);
    assert!(acting <= FAILOVER_LIMIT);
    job.finish();
    job.assert_ran_once_except(&[]);
}

fn freeze_the_leader(cluster: &RealNodes) {
    wait_for_rollout(cluster);
    let job = WordCount::half_done(cluster, "frozen-leader", |_| ());
    let old = leader(cluster);
    let pod = cluster.get("pods", &old.pod);
    let (_, id) = text(&wattplan_container(&pod)["containerID"]).split_once("://").unwrap();
    let start = Instant::now();
    cluster.on_node(text(&pod["spec"]["nodeName"]), &["ctr", "-n=k8s.io", "task", "kill", "--signal=SIGSTOP", id]);
    job.release();
    let burst = |at| {
        let spec = json!({"schedulerName": "wattplan", "containers": [{"name": "main", "image": "absent", "imagePullPolicy": "Never"}]});
        let metadata = json!({"namespace": "default", "name": format!("burst-{at}"), "labels": {"app": "burst"}});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    };
    cluster.create_all("pods", (0..40).map(burst));
    wait_until("a burst of pods to be bound", || {
        cluster.list("pods", "app=burst").iter().all(|pod| pod["spec"]["nodeName"].is_string())
    });
    println!("        40 pods were bound after {:.1?}", start.elapsed());
    assert!(start.elapsed() <= HANG_LIMIT);
    cluster.kubectl(&["delete", "pods", "--selector=app=burst", "--wait=false"]);
    wait_for_new_leader(cluster, &old);
    job.finish();
    job.assert_ran_once_except(&[]);
    cluster.wait_for("pods", &old.pod, "to be restarted and Ready", |pod| {
        wattplan_container(pod)["containerID"] != format!("containerd://{id}")
            && wattplan_container(pod)["ready"] == true
    });
}

fn stop_a_kubelet(cluster: &RealNodes) {
    let node_of = |pod: &str| text(&cluster.get("pods", &format!("wordcount/{pod}"))["spec"]["nodeName"]).to_owned();
    let lost = ["load-0", "load-1", "load-2"].map(node_of).into_iter().find(|node| *node != node_of("store")).unwrap();
    // These splits can be read anywhere, so that another node can take over.
    let job = WordCount::half_done(cluster, "lost-node", |spec| {
        let split = |part| json!({"name": format!("part-{part}"), "nodes": [lost], "count": 2});
        spec["map"]["splits"] = json!([split(0), split(1), split(2)]);
        spec["map"]["locality"] = json!("Preferred");
        spec["map"]["template"]["spec"]["volumes"] = json!([{"name": "split", "configMap": {"name": "text"}}]);
    });
    assert!(job.runs().iter().all(|run| run.node == lost), "{:?}", job.runs());

    let start = Instant::now();
    cluster.stop_kubelet(&lost);
    let elsewhere = || job.runs().into_iter().filter(|run| run.node != lost).count();
    eventually_within(Duration::from_secs(300), "its tasks to start elsewhere", elsewhere, |&count| count == 3);
    println!("        its tasks had started elsewhere after {:.1?}", start.elapsed());
    job.release();
    job.finish();

    cluster.start_kubelet(&lost);
    cluster.wait_for("nodes", &lost, "to be Ready", |node| node["spec"]["taints"].is_null());
    job.assert_ran_once_except(&word_count::HELD);
}

fn upgrade(cluster: &RealNodes) {
    let job = WordCount::half_done(cluster, "upgrade", |_| ());
    let mut left = cluster.get("energyjobs", "wordcount/done");
    left["metadata"] = json!({"namespace": "default", "name": "left"});
    cluster.try_kubectl(&["create", "-f", "-"], left).unwrap();
    let is_guarded =
        || cluster.list("pods", "wattplan.dev/job=left").iter().any(|pod| pod["metadata"]["finalizers"].is_array());
    wait_until("a pod outside the namespaces to come", is_guarded);
    let old = leader(cluster);
    helm_upgrade(cluster, &["--reuse-values", "--set=queue=edf,directStart=true", "--set=namespaces={wordcount}"]);
    assert!(!is_guarded());
    cluster.delete("energyjobs", "default/left");
    wait_until("the old leader to be gone", || cluster.get("pods", &old.pod).is_null());
    job.release();
    job.finish();
    job.assert_ran_once_except(&[]);
}

fn uninstall(cluster: &RealNodes) {
    let job = WordCount::half_done(cluster, "uninstall", |_| ());
    let guarded = || cluster.list("pods", "").iter().filter(|pod| pod["metadata"]["finalizers"].is_array()).count();
    eventually("only the running tasks to have finalizers", guarded, |&count| count == 3);
    let held = ordinary::hold_a_job(cluster);
    cluster.helm(&["uninstall", "wattplan", "--namespace=wattplan", "--wait"]);
    ordinary::wait_for_success(cluster, &held);
    eventually("its pods to be gone", || cluster.list("pods", "app.kubernetes.io/name=wattplan"), Vec::is_empty);
    assert_eq!(cluster.get("energyjobs", "wordcount/uninstall")["status"]["map"]["succeeded"], 3);

    assert_eq!(guarded(), 0);

    // Nothing that wattplan left may hold up a deletion.
    job.release();
    cluster.kubectl(&["delete", "namespace", "wordcount", "wattplan", "--timeout=3m"]);
}

fn helm_upgrade(cluster: &RealNodes, args: &[&str]) {
    let saved = cluster.helm(&["package", "charts/wattplan", "--destination", &cluster.sandbox.path("")]);
    let package = saved.split_whitespace().last().unwrap();
    cluster.helm(&[&["upgrade", "wattplan", package, "--namespace=wattplan"], args].concat());
    wait_for_rollout(cluster);
}

fn wait_for_rollout(cluster: &RealNodes) {
    cluster.kubectl(&["-n=wattplan", "rollout", "status", "deployment/wattplan", "--timeout=3m"]);
}

#[derive(Debug)]
struct Leader {
    /// kube-scheduler's: the pod's name, `_`, and an id that is new with each start.
    identity: String,
    pod: String,
}

fn leader(cluster: &RealNodes) -> Leader {
    let lease = cluster.wait_for("leases", "wattplan/wattplan", "to be held", |lease| {
        lease["spec"]["holderIdentity"].as_str().is_some_and(|holder| !holder.is_empty())
    });
    let identity = text(&lease["spec"]["holderIdentity"]).to_owned();
    Leader { pod: format!("wattplan/{}", identity.split_once('_').unwrap().0), identity }
}

fn wait_for_new_leader(cluster: &RealNodes, old: &Leader) -> Leader {
    eventually("a new leader", || leader(cluster), |new| new.identity != old.identity)
}

fn wattplan_container(pod: &Value) -> &Value {
    pod["status"]["containerStatuses"].as_array().unwrap().iter().find(|status| status["name"] == "wattplan").unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

struct ReportOnFailure<'a>(&'a RealNodes);

impl Drop for ReportOnFailure<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for args in [
                "get nodes,pods,energyjobs --all-namespaces -o=wide",
                "get events --all-namespaces --field-selector=type=Warning",
                "-n=wattplan logs -l=app.kubernetes.io/name=wattplan --all-containers --prefix --tail=30",
            ] {
                let (Ok(output) | Err(output)) = self.0.try_kubectl(&args.split(' ').collect::<Vec<_>>(), "");
                eprintln!("---- kubectl {args}\n{output}");
            }
        }
    }
}
