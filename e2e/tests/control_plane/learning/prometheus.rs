//! Usage and power from a real Prometheus, which scrapes stand-ins for the exporters.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::Command;
use std::thread;
use std::time::Instant;

use serde_json::{Value, json};
use wattplan_e2e::{Cluster, Node, Prometheus, Wattplan, eventually, tool};

use super::{EVERY_SECOND, apply_profile, wait_for_condition};

/// The first target's `cluster` label.
const ODD_NAME: &str = "e\"a\\s\nt\u{1}é$OURS\"} or vector(1) #";

/// What a node's exporters would serve after this many seconds at this load, on 4 cores. Its wall power is
/// 100 W + 200 W × load, and its processors and memory draw half of that.
fn page(node: &str, seconds: f64, load: f64, metered: bool) -> Vec<String> {
    let mut lines = Vec::new();
    for cpu in 0..4 {
        for (mode, share) in [("user", load * 0.75), ("system", load * 0.25), ("iowait", 0.05), ("idle", 0.95 - load)] {
            lines.push(format!(r#"node_cpu_seconds_total{{cpu="{cpu}",mode="{mode}"}} {}"#, seconds * share));
        }
    }
    let watts = if metered { 100.0 + 200.0 * load } else { 0.0 };
    let (half, eighth) = (watts / 2.0, watts / 8.0);
    lines.extend([
        format!("ipmi_dcmi_power_consumption_watts {watts}"),
        format!(r#"node_hwmon_power_average_watt{{chip="lnxsybus:00_acpi000d:00",sensor="power1"}} {watts}"#),
        format!(r#"node_hwmon_power_average_watt{{chip="pci0000:00_0000:03:00_0",sensor="power1"}} {half}"#),
    ]);
    for (at, mode) in ["idle", "dynamic"].into_iter().enumerate() {
        let node = format!(r#"node_name="{node}""#);
        lines.push(format!(r#"kepler_platform_watts{{{node},chassis_id="1",source_id="PS{at}"}} {half}"#));
        lines.push(format!(r#"kepler_platform_watts{{{node},chassis_id="sled",source_id="PS{at}"}} {eighth}"#));
        lines.push(format!(r#"kepler_node_platform_joules_total{{mode="{mode}",source="acpi"}} {}"#, half * seconds));
        for zone in ["package", "dram", "core"] {
            lines.push(format!(r#"kepler_node_cpu_watts{{{node},zone="{zone}",path="rapl:{at}"}} {eighth}"#));
            lines.push(format!(
                r#"node_rapl_{zone}_joules_total{{index="{at}",path="rapl:{at}"}} {}"#,
                eighth * seconds
            ));
        }
    }
    lines
}

/// Serves a node's page on a loopback address of its own, until the test's process ends.
fn exporter(host: Ipv4Addr, node: &'static str, load: f64, metered: bool) -> SocketAddr {
    let listener = TcpListener::bind((host, 0)).unwrap();
    let (address, start, epoch) = (listener.local_addr().unwrap(), Instant::now(), k8s_openapi::jiff::Timestamp::now());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let millis = start.elapsed().as_millis() as i64;
            let lines = page(node, millis as f64 / 1000.0, load, metered);
            // With its own time on each sample, a late scrape does not bend a rate.
            let body: String =
                lines.iter().map(|line| format!("{line} {}\n", epoch.as_millisecond() + millis)).collect();
            let _ = write!(stream, "HTTP/1.0 200 OK\r\nContent-Type: text/plain; version=0.0.4\r\n\r\n{body}");
        }
    });
    address
}

/// Starts a Prometheus that serves HTTPS with the API server's certificate. Returns the flags that reach it.
fn start_prometheus(cluster: &Cluster, targets: &[SocketAddr]) -> [String; 2] {
    let (sandbox, address) = (&cluster.sandbox, cluster.sandbox.free_address());
    let group =
        |(at, target)| json!({"targets": [target], "labels": {"cluster": if at == 0 { ODD_NAME } else { "west" }}});
    let groups = Value::from_iter(targets.iter().enumerate().map(group));
    let scrape = json!({"job_name": "nodes", "scrape_interval": "1s", "static_configs": groups});
    let tls = json!({"cert_file": sandbox.path("pki/apiserver.crt"), "key_file": sandbox.path("pki/apiserver.key")});
    let mut command = Command::new(tool("prometheus"));
    command.args(["--config.file", &sandbox.write("prometheus.yml", json!({"scrape_configs": [scrape]}))]);
    command.args(["--web.config.file", &sandbox.write("web.yml", json!({"tls_server_config": tls}))]);
    command.args(["--storage.tsdb.path", &sandbox.path("prometheus"), "--web.listen-address", &address.to_string()]);
    sandbox.spawn("prometheus", command);
    [
        format!("--prometheus-url=https://{address}"),
        format!("--prometheus-ca-file={}", sandbox.path("pki/apiserver.crt")),
    ]
}

fn watts(wattplan: &Wattplan, name: &str, node: &str) -> f64 {
    wattplan.metric(name, &[&format!("node=\"{node}\"")]).round()
}

#[test]
fn usage_and_power_are_matched_to_nodes_and_a_curve_is_fitted() {
    let cluster = Cluster::start();
    let nodes = [("cool", 0.15, true), ("warm", 0.75, true), ("unmetered", 0.45, false), ("unscraped", 0.0, false)];
    cluster.add_nodes(nodes.map(|(name, ..)| Node::new(name)));
    let mut targets = Vec::new();
    for (&(name, load, metered), last) in nodes[..3].iter().zip(2..) {
        let host = Ipv4Addr::new(127, 0, 0, last);
        let status = json!({"status": {"addresses": [{"type": "InternalIP", "address": host}]}}).to_string();
        cluster.kubectl(&["patch", "node", name, "--subresource=status", "--patch", &status]);
        targets.push(exporter(host, name, load, metered));
    }
    apply_profile(&cluster, "all", json!({}));
    let [url, ca] = start_prometheus(&cluster, &targets);
    let with = |flags: &[&str], test: &dyn Fn(&Wattplan)| {
        let wattplan = cluster.wattplan(&[&[EVERY_SECOND, &url], flags].concat());
        wattplan.scheduler.kill();
        test(&wattplan);
        wattplan.kill();
    };
    let condition = |kind, status, text| wait_for_condition(&cluster, "all", kind, status, text);
    let modelled = |wattplan: &Wattplan| nodes.map(|(node, ..)| watts(wattplan, "wattplan_node_modelled_watts", node));

    with(&[], &|_| drop(condition("UsageMeasured", "False", "certificate")));
    with(&[&ca, "--power-query=sum("], &|_| drop(condition("PowerMeasured", "False", "parse error")));
    with(&[&ca, "--power-query=no_such_series"], &|wattplan| {
        condition("UsageMeasured", "True", "3 of 4 nodes matched");
        assert_eq!(condition("PowerMeasured", "False", "0 of 4 nodes matched")["fit"], Value::Null);
        assert!(!wattplan.get("/metrics").unwrap().contains("wattplan_node_measured_watts{"));
    });
    let by_name = r#"--power-query=label_replace(vector(80), "node", "unscraped", "", "")"#;
    with(&[&ca, by_name], &|_| drop(condition("PowerMeasured", "True", "1 of 4 nodes matched")));
    let one_cluster = format!("--prometheus-label=cluster={ODD_NAME}");
    with(&[&ca, &one_cluster, "--power-source=kepler"], &|_| {
        condition("UsageMeasured", "True", "1 of 4 nodes matched");
        condition("PowerMeasured", "True", "1 of 4 nodes matched");
    });
    for (source, share) in [
        ("kepler", 1.0),
        ("kepler-legacy", 1.0),
        ("node-exporter", 1.0),
        ("kepler-cpu", 0.5),
        ("node-exporter-rapl", 0.5),
    ] {
        with(&[&ca, "--shadow", "--power-source", source], &|wattplan| {
            let measured = || nodes.map(|(node, ..)| watts(wattplan, "wattplan_node_measured_watts", node));
            eventually(source, measured, |watts| *watts == [130.0 * share, 250.0 * share, 0.0, 0.0]);
        });
    }

    with(&[&ca, "--power-source=ipmi"], &|wattplan| {
        condition("PowerMeasured", "True", "2 of 4 nodes matched");
        let fit = cluster.wait_for("nodeprofiles", "all", "a fit", |all| all["status"]["fit"]["inUse"] == true)["status"]["fit"].take();
        assert_eq!(
            [&fit["fromCpuPercent"], &fit["toCpuPercent"], &fit["errorWatts"]].map(Value::as_f64),
            [15.0, 75.0, 0.0].map(Some)
        );
        eventually(
            "unmetered nodes to cost the same",
            || modelled(wattplan),
            |watts| *watts == [130.0, 250.0, 190.0, 100.0],
        );
        assert!(!cluster.wattplan_cli(&["plan"]).contains("estimated"));

        apply_profile(
            &cluster,
            "all",
            json!({"powerCurve": [{"cpuPercent": 0, "watts": 100}, {"cpuPercent": 100, "watts": 200}]}),
        );
        let fit = &condition("CurveDrifted", "True", "more")["fit"];
        assert_eq!((&fit["inUse"], fit["driftPercent"].as_f64()), (&json!(false), Some(37.5)));
        eventually("the stated curve to win", || modelled(wattplan), |watts| *watts == [115.0, 175.0, 145.0, 100.0]);
    });

    with(&[&ca, "--power-source=kepler-cpu"], &|_| {
        let all = cluster.wait_for("nodeprofiles", "all", "a new fit", |all| all["status"]["fit"]["scope"] == "cpu");
        assert_eq!(
            (&all["status"]["fit"]["driftPercent"], &all["status"]["fit"]["inUse"]),
            (&Value::Null, &json!(false))
        );
        apply_profile(&cluster, "all", json!({}));
        cluster.wait_for("nodeprofiles", "all", "its fit in use", |all| all["status"]["fit"]["inUse"] == true);
        apply_profile(
            &cluster,
            "other",
            json!({"nodeSelector": {"matchLabels": {"kubernetes.io/hostname": "unscraped"}}}),
        );
        cluster.wait_for("nodeprofiles", "all", "it set aside", |all| all["status"]["fit"]["inUse"] == false);
    });
}

#[test]
fn a_series_that_has_ended_counts_no_more() {
    let cluster = Cluster::start();
    cluster.add_nodes([Node::new("n1")]);
    apply_profile(&cluster, "all", json!({}));
    let (busy, calm) =
        (exporter(Ipv4Addr::LOCALHOST, "n1", 0.75, true), exporter(Ipv4Addr::LOCALHOST, "n1", 0.15, true));
    let list = |target| cluster.sandbox.write("targets.json", json!([{"targets": [target], "labels": {"node": "n1"}}]));
    let discovery = json!([{"files": [list(busy)], "refresh_interval": "1s"}]);
    // Only samples that Prometheus dates itself are marked as stale, as real exporters' are.
    let scrape = json!({"job_name": "nodes", "honor_timestamps": false, "file_sd_configs": discovery});
    let prometheus =
        Prometheus::start(&cluster, json!({"global": {"scrape_interval": "1s"}, "scrape_configs": [scrape]}));
    let wattplan =
        cluster.wattplan(&[EVERY_SECOND, "--prometheus-url", &prometheus.url, "--power-source=kepler-legacy"]);
    let read =
        || (wattplan.metric("wattplan_node_load_ratio", &[]), watts(&wattplan, "wattplan_node_measured_watts", "n1"));

    eventually("the first exporter's figures", read, |&(load, watts)| load > 0.6 && watts > 200.0);
    assert!(!wattplan.log().contains("their usage is unknown"), "the query for pods is valid");
    list(calm);
    eventually("only the second's", read, |&(load, watts)| {
        (0.1..0.3).contains(&load) && (100.0..180.0).contains(&watts)
    });
}
