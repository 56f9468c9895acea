//! The dashboard and the alerts, against a real Prometheus.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use wattplan_e2e::{Cluster, Prometheus, eventually, repository, run, tool};

use crate::chart::render;
use crate::fixtures::*;

const DASHBOARD: &str = "charts/wattplan/files/dashboard.json";
const ALERTS: &str = "charts/wattplan/files/alerts.yaml";
const ALERT_TESTS: &str = "e2e/alerts-test.yaml";
/// Stands in for a meter on one node.
const METER: &str = r#"label_replace(vector(85), "node", "frugal", "", "")"#;

/// What Grafana would put in. A name comes before any that begins it, and the ranges outlast the test.
const VARIABLES: [(&str, &str); 6] = [
    ("$cluster", ""),
    ("$node", "frugal"),
    ("$__range", "10m"),
    ("$__rate_interval", "10m"),
    ("$__interval_ms", "1000"),
    ("$__interval", "1s"),
];

fn read(path: &str) -> String {
    fs::read_to_string(repository(path)).unwrap()
}

/// The text between each `open` and the `close` that follows it.
fn between<'a>(text: &'a str, open: &'a str, close: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(open).skip(1).map(move |rest| rest.split_once(close).unwrap().0)
}

struct Query {
    panel: String,
    legend: String,
    promql: String,
}

fn queries(dashboard: &Value) -> Vec<Query> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut queries = Vec::new();
    for panel in dashboard["panels"].as_array().unwrap().iter().filter(|panel| panel["type"] != "row") {
        assert_eq!(panel["datasource"]["uid"], "${datasource}", "{}", panel["title"]);
        queries.extend(panel["targets"].as_array().unwrap().iter().map(|target| Query {
            panel: text(&panel["title"]),
            legend: text(&target["legendFormat"]),
            promql: VARIABLES.iter().fold(text(&target["expr"]), |promql, (name, value)| promql.replace(name, value)),
        }));
    }
    queries
}

impl Query {
    /// Whether some series has a number, and the labels that the legend shows.
    fn has_data(&self, prometheus: &Prometheus) -> bool {
        prometheus.query(&self.promql).iter().any(|(labels, value)| {
            value.is_finite() && between(&self.legend, "{{", "}}").all(|label| labels[label].is_string())
        })
    }
}

/// Leaves one task running on `frugal`, after a job that meets its deadline, and one whose pods are refused.
fn run_work(cluster: &Cluster) {
    for (name, kind, value) in [("grid", "Carbon", 500.0), ("tariff", "Price", 0.25)] {
        let spec = json!({"type": kind, "currency": (kind == "Price").then_some("EUR"), "weekly": {"value": value}});
        cluster.apply(json!({"apiVersion": "wattplan.dev/v1alpha1", "kind": "EnergySignal", "metadata": {"name": name}, "spec": spec}));
    }
    cluster.apply(job("default/quick", json!({"deadline": "1h", "map": stage(4, "1", Some(1.0))})));
    finish(cluster, "default/quick");
    cluster.apply(job("default/long", json!({"map": stage(1, "4", None)})));
    let mut refused = stage(1, "1", None);
    refused["template"]["spec"]["serviceAccountName"] = json!("missing");
    cluster.apply(job("default/refused", json!({"map": refused})));
}

#[test]
fn every_panel_has_data_from_a_leader_and_a_standby() {
    let cluster = two_node_cluster();
    let address = r#"--patch={"status": {"addresses": [{"type": "Hostname", "address": "frugal"}]}}"#;
    cluster.kubectl(&["patch", "node", "frugal", "--subresource=status", address]);
    let standby = cluster.wattplan(&["--follow-lease=wattplan/wattplan"]);
    standby.scheduler.kill();
    // The leader reads power from the Prometheus that scrapes it, which so must start before it knows its targets.
    let list = |targets: Value| cluster.sandbox.write("targets.json", json!([{"targets": targets}]));
    let discovery = json!({"files": [list(json!([]))], "refresh_interval": "1s"});
    let scrape = json!({"job_name": "wattplan", "scrape_interval": "1s", "file_sd_configs": [discovery]});
    let prometheus = Prometheus::start(&cluster, json!({"scrape_configs": [scrape]}));
    let leader =
        cluster.wattplan(&["--prometheus-url", &prometheus.url, "--power-query", METER, "--sample-interval=1s"]);
    list(json!([leader.metrics_addr, standby.metrics_addr]));
    // A rate needs a sample from before the work.
    eventually("both to be scraped", || prometheus.query("wattplan_leader").len(), |&replicas| replicas == 2);
    run_work(&cluster);

    let queries = queries(&serde_json::from_str(&read(DASHBOARD)).unwrap());
    let empty = || queries.iter().filter(|query| !query.has_data(&prometheus)).map(|query| &query.promql).collect();
    eventually("every query to have data", empty, Vec::is_empty);

    let shown = |panel: &str| -> Vec<f64> {
        let series = queries.iter().filter(|query| query.panel == panel).flat_map(|it| prometheus.query(&it.promql));
        series.map(|(_, value)| (value * 1e3).round() / 1e3).collect()
    };
    // Half of `frugal` is 80 W, and an idle `hungry` 100 W.
    for (panel, expected) in [
        ("Acting replicas", &[1.0][..]),
        ("Standby replicas", &[1.0]),
        ("Modelled power", &[180.0]),
        ("Measured power", &[85.0]),
        ("Measured against modelled, on metered nodes", &[85.0, 80.0]),
        ("Nodes by load", &[2.0, 0.0, 0.0]),
        ("Load of $node", &[0.5, 1.0, 0.9]),
        ("Blocked jobs", &[1.0]),
        ("Deadlines missed", &[0.0]),
        ("Carbon signals", &[500.0]),
    ] {
        eventually(panel, || shown(panel), |values| values == expected);
    }

    // The nodes idle at 140 W, and the task adds the rest.
    for (team, grams) in [("(idle)", 70.0), ("default", 20.0)] {
        assert_eq!(
            leader.metric("wattplan_team_hourly_carbon_grams", &[&format!("team=\"{team}\"")]).round(),
            grams,
            "{team}"
        );
    }

    // The alerts' own tests make up their series, and so would not notice a metric that is renamed.
    let alerts = read(ALERTS);
    let words = alerts.split(|letter: char| !letter.is_ascii_lowercase() && letter != '_');
    for metric in words.filter(|word| word.starts_with("wattplan_")).collect::<BTreeSet<_>>() {
        assert!(!prometheus.query(metric).is_empty(), "an alert uses {metric}");
    }
    let page = fs::File::open(cluster.sandbox.write("metrics", leader.get("/metrics").unwrap())).unwrap();
    let lint = Command::new(tool("promtool")).args(["check", "metrics"]).stdin(page).output().unwrap();
    assert!(lint.status.success(), "{lint:?}");
}

#[test]
fn every_alert_fires_when_it_should_and_has_a_runbook() {
    run(Command::new(tool("promtool")).args(["test", "rules"]).arg(repository(ALERT_TESTS)));

    let (alerts, tests): (Value, _) = (serde_saphyr::from_str(&read(ALERTS)).unwrap(), read(ALERT_TESTS));
    let (tested, manual) = (between(&tests, "alertname=\"", "\"").collect::<Vec<_>>(), read("docs/operating.md"));
    for rule in alerts["groups"][0]["rules"].as_array().unwrap() {
        let name = rule["alert"].as_str().unwrap();
        assert!(tested.contains(&name), "no test makes {name} fire");
        assert!(rule["annotations"]["runbook"].is_string() && manual.contains(name), "{name} is not documented");
    }
}

#[test]
fn the_chart_embeds_both_unchanged() {
    let values = "--set=dashboard.enabled=true,prometheusRule.enabled=true,prometheusRule.labels.release=mine";
    let objects: Vec<Value> = serde_saphyr::from_multiple(&render(&[values]).unwrap()).unwrap();

    let rule = objects.iter().find(|it| it["kind"] == "PrometheusRule").unwrap();
    assert_eq!(rule["spec"], serde_saphyr::from_str::<Value>(&read(ALERTS)).unwrap());
    assert_eq!(rule["metadata"]["labels"]["release"], "mine");
    let dashboard = objects.iter().find(|it| it["metadata"]["labels"]["grafana_dashboard"] == "1").unwrap();
    assert_eq!(dashboard["data"]["wattplan.json"], read(DASHBOARD));
}
