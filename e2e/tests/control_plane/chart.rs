//! The chart and manifests/, as far as they can be checked without running their containers.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use wattplan_e2e::{Cluster, Sandbox, repository, run, tool, wait_until};

const CHART: &str = "charts/wattplan";
const WATTPLAN: &str = "system:serviceaccount:wattplan:wattplan";

/// A cluster without wattplan's CRDs, whose namespace `wattplan` enforces the `restricted` level.
fn cluster() -> Cluster {
    let cluster = Cluster::bare();
    cluster.apply_path("manifests/namespace.yaml");
    cluster
}

fn install(cluster: &Cluster, chart: &str, values: Value) {
    let values = cluster.sandbox.write("values.json", values);
    cluster.helm(&["upgrade", "--install", "wattplan", chart, "--namespace=wattplan", "--values", &values]);
}

fn may(cluster: &Cluster, user: &str, action: &str) -> bool {
    let args: Vec<_> = ["auth", "can-i", "--as", user].into_iter().chain(action.split(' ')).collect();
    let (Ok(answer) | Err(answer)) = cluster.try_kubectl(&args, "");
    assert!(answer.ends_with("yes\n") || answer.ends_with("no\n"), "{answer}");
    answer.ends_with("yes\n")
}

fn wait_until_pods_are_admitted(cluster: &Cluster) {
    cluster.wait_for("deployments", "wattplan/wattplan", "to have its pods", |it| it["status"]["replicas"] == 2);
}

pub fn render(args: &[&str]) -> Result<String, String> {
    let output = Command::new(tool("helm"))
        .arg("template")
        .arg(repository(CHART))
        .arg("--kube-version=1.34.3")
        .args(args)
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
fn an_upgrade_adds_a_crd_field_and_an_uninstall_keeps_users_objects() {
    let cluster = cluster();
    let older = cluster.sandbox.path("older");
    run(Command::new("cp").arg("-r").arg(repository(CHART)).arg(&older));
    for file in fs::read_dir(format!("{older}/files/crds")).unwrap().map(|entry| entry.unwrap().path()) {
        fs::write(&file, fs::read_to_string(&file).unwrap().replace("ttlSecondsAfterFinished", "olderName")).unwrap();
    }
    install(&cluster, &older, json!({}));
    cluster.wait_for_crds();
    cluster.apply_path("examples");
    let ttl_persists = || {
        cluster.patch("energyjobs", "default/render", json!({"spec": {"ttlSecondsAfterFinished": 60}}));
        cluster.get("energyjobs", "default/render")["spec"]["ttlSecondsAfterFinished"] == 60
    };
    assert!(!ttl_persists());

    install(&cluster, CHART, json!({}));
    wait_until("the new field to persist", ttl_persists);

    // The hook needs a real node, and is tested on one.
    cluster.helm(&["uninstall", "wattplan", "--namespace=wattplan", "--no-hooks"]);
    assert!(cluster.get("deployments", "wattplan/wattplan").is_null());
    assert_eq!((cluster.list("energyjobs", "").len(), cluster.list("nodeprofiles", "").len()), (1, 2));

    install(&cluster, CHART, json!({}));
    let second = cluster.try_helm(&["install", "second", CHART, "--namespace=default", "--set=crds.install=false"]);
    assert!(second.unwrap_err().contains("cannot be imported into the current release"));
}

#[test]
fn every_option_passes_the_restricted_level_and_rights_are_narrow() {
    let cluster = cluster();
    cluster.create_namespace("team", json!({}));
    let url = "https://prometheus.example/a path?x=1: #2";
    let values = json!({
        "namespaces": ["team"],
        "shadow": true,
        "finalizer": false,
        "prometheus": {"url": url, "powerSource": "kepler", "headers": {"X-Scope-OrgID": "team"}, "labels": {"cluster": "a"}, "tokenSecret": {"name": "token"}, "caConfigMap": {"name": "authority"}},
        "networkPolicy": {"enabled": true, "metricsFrom": [{"podSelector": {}}]},
        "tolerations": [{"operator": "Exists"}],
        "podLabels": {"team": "007"},
        "commonLabels": {"owner": "platform"},
        "global": {"imageRegistry": "mirror.example"},
        "serviceAccount": {"annotations": {"role": "reader"}},
        "extraVolumes": [{"name": "scratch", "emptyDir": {}}],
        "extraVolumeMounts": [{"name": "scratch", "mountPath": "/scratch"}],
        "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}],
        "energy": {"price": 0.2, "carbon": 350, "pue": 1.4},
        "signals": {"secrets": ["feed"]},
        "podAnnotations": {"note": "true"},
        "extraEnv": [{"name": "TZ", "value": "UTC"}],
        "scheduler": {"config": {"clientConnection": {"qps": 7}}},
    });
    install(&cluster, CHART, values);
    wait_until_pods_are_admitted(&cluster);
    let pod = &cluster.list("pods", "team=007")[0];
    assert!(
        pod["spec"]["containers"][0]["args"].as_array().unwrap().contains(&json!(format!("--prometheus-url={url}")))
    );
    assert_eq!(pod["metadata"]["labels"]["owner"], "platform");
    assert!(
        pod["spec"]["containers"]
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["image"].as_str().unwrap().starts_with("mirror.example/")),
        "{pod:#}"
    );
    assert_eq!(cluster.get("serviceaccounts", "wattplan/wattplan")["metadata"]["annotations"]["role"], "reader");
    assert!(may(&cluster, WATTPLAN, "get secrets/feed -n wattplan"));
    // The binary knows every flag that the chart gives it, or it would refuse before it came to `--help`.
    let args = pod["spec"]["containers"][0]["args"].as_array().unwrap().iter().filter_map(Value::as_str);
    cluster.wattplan_cli(&args.chain(["--help"]).collect::<Vec<_>>());
    let config = &cluster.get("configmaps", "wattplan/wattplan")["data"]["scheduler-config.yaml"];
    let config: Value = serde_saphyr::from_str(config.as_str().unwrap()).unwrap();
    assert_eq!(config["clientConnection"], json!({"qps": 7, "burst": 1000}));

    assert!(may(&cluster, WATTPLAN, "create pods -n team"));
    for action in ["create pods -n default", "create pods --subresource=eviction -n default", "get secrets -n wattplan"]
    {
        assert!(!may(&cluster, WATTPLAN, action), "{action}");
    }

    for role in ["admin", "edit", "view"] {
        cluster.kubectl(&[
            "create",
            "clusterrolebinding",
            &format!("as-{role}"),
            "--clusterrole",
            role,
            "--user",
            role,
        ]);
        wait_until("the roles to be aggregated", || may(&cluster, role, "list energyjobs"));
        assert_eq!(may(&cluster, role, "create energyjobs"), role != "view");
        assert!(
            !may(&cluster, role, "patch nodeprofiles") && !may(&cluster, role, "patch energyjobs --subresource=status")
        );
    }
}

#[test]
fn node_profiles_come_with_the_first_install_and_follow_upgrades() {
    let cluster = cluster();
    for speed in [2, 3] {
        install(&cluster, CHART, json!({"nodeProfiles": {"all": {"nodeSelector": {}, "speed": speed}}}));
        assert_eq!(cluster.get("nodeprofiles", "all")["spec"]["speed"], speed);
    }
    install(&cluster, CHART, json!({"nodeProfiles": {}}));
    assert!(cluster.list("nodeprofiles", "").is_empty());
}

#[test]
fn the_manifests_install_with_kustomize() {
    let cluster = Cluster::bare();
    cluster.kubectl(&["apply", "-k", "manifests"]);
    wait_until_pods_are_admitted(&cluster);
    assert!(may(&cluster, WATTPLAN, "create pods -n default"));
}

#[test]
fn kube_scheduler_follows_the_clusters_version() {
    for version in ["v1.33.5", "v1.33.5-eks-3025e55", "v1.33.5-gke.1080000", "v1.33.5+k3s1"] {
        assert!(render(&["--kube-version", version]).unwrap().contains("/kube-scheduler:v1.33.5\""), "{version}");
    }
}

#[test]
fn a_bad_value_is_refused_by_name() {
    for (value, name) in [
        ("queue=lifo", "queue"),
        ("replicaCount=3", "replicaCount"),
        ("prometheus.url=http://p,prometheus.powerSource=rapl", "powerSource"),
        ("prometheus.powerSource=kepler", "need prometheus.url"),
        ("prometheus.tokenSecret.name=t", "need prometheus.url"),
        ("prometheus.url=http://me@p,prometheus.tokenSecret.name=t", "either"),
        ("namespaces={A B}", "namespaces"),
        ("energy.pue=0", "pue"),
        ("objective=green", "objective"),
        ("prometheus.powerQuery=watts", "need prometheus.url"),
        ("prometheus.url=http://p,prometheus.powerSource=ipmi,prometheus.powerQuery=watts", "either"),
    ] {
        assert!(render(&["--set", value]).unwrap_err().contains(name), "{value}");
    }
}

#[test]
fn rebalance_can_be_turned_off_without_quotes() {
    let sandbox = Sandbox::default();
    let values = sandbox.write("values.yaml", "rebalance: off");
    assert!(render(&["--values", &values]).unwrap().contains("--rebalance=off"));
}

#[test]
fn filters_of_the_users_own_are_never_passed_by() {
    let both = render(&["--set=directStart=true,scheduler.config.extenders[0].weight=1"]);
    assert!(both.unwrap_err().contains("directStart would pass by"));
}

#[test]
fn a_service_monitor_selects_the_service() {
    let rendered = render(&["--set=serviceMonitor.enabled=true", "--set=serviceMonitor.labels.release=mine"]).unwrap();
    let objects: Vec<Value> = serde_saphyr::from_multiple(&rendered).unwrap();
    let [service, monitor] =
        ["Service", "ServiceMonitor"].map(|kind| objects.iter().find(|it| it["kind"] == kind).unwrap());
    let selector = monitor["spec"]["selector"]["matchLabels"].as_object().unwrap();
    assert!(selector.iter().all(|(key, value)| service["metadata"]["labels"][key] == *value));
    assert_eq!(monitor["spec"]["endpoints"][0]["port"], service["spec"]["ports"][0]["name"]);
    assert_eq!(monitor["metadata"]["labels"]["release"], "mine");
}
