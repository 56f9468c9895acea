//! The operator and `wattplan power`, with a BMC behind every node. No node is switched: all are spare.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use wattplan_e2e::{Cluster, eventually_within, setting, wattplan_binary};

use crate::cost::{Cost, peak_mebibytes};
use crate::full::idle;
use crate::objects::{self, Maker, node_name};
use crate::rig::settle;
use crate::server::serve;

/// Of the first node that a text names.
fn uuid(text: &str) -> String {
    let number = text.split_once("worker-").map_or("0000", |(_, rest)| &rest[..4]);
    format!("27946b59-9e44-4fa7-8e91-f3527a1e{number}")
}

/// One answer serves as a Redfish system, its chassis and its power.
fn redfish(request: &str) -> String {
    let link = json!({"@odata.id": "/redfish/v1/Chassis/1"});
    let system = json!({
        "UUID": uuid(request), "PowerState": "On", "Links": {"Chassis": [link]},
        "EnvironmentMetrics": link, "PowerWatts": {"Reading": 100},
    });
    system.to_string()
}

pub fn cluster() {
    let (nodes, cluster) = (setting("NODES", 1000) as usize, Cluster::inert());
    let address = serve(redfish) + "/redfish/v1/Systems/{node}";
    let control = json!({"driver": "Redfish", "address": address, "credentialsSecret": "bmc", "spareNodes": 9 * nodes});
    let switched = |mut profile: Value| {
        profile["spec"]["powerOff"] = json!({"control": control});
        profile
    };
    let identified = |mut node: Value| {
        node["status"]["nodeInfo"]["systemUUID"] = json!(uuid(&node["metadata"]["name"].to_string()));
        node
    };
    cluster.create_all("nodeprofiles", objects::profiles().map(switched));
    cluster.create_all("nodes", Maker::new(0).nodes(nodes).into_iter().map(identified));
    let credentials = ["--from-literal=username=wattplan", "--from-literal=password=none"];
    cluster.kubectl(&[&["--namespace=wattplan", "create", "secret", "generic", "bmc"][..], &credentials].concat());

    println!("| {nodes} nodes with BMCs | |\n|---|--:|");
    let (began, wattplan) = (Instant::now(), cluster.wattplan(&[]));
    let metered = || wattplan.metric("wattplan_node_measured_watts", &[]) / 100.0;
    eventually_within(Duration::from_secs(600), "every BMC to be read", metered, |&it| it == nodes as f64);
    println!("| until every BMC's watts are shown | {:.1} s |", began.elapsed().as_secs_f64());
    settle(cluster.api_server());
    idle(&cluster, &wattplan);
    println!("| memory, at its peak | {:.0} MiB |", peak_mebibytes(wattplan.id()).unwrap());
    wattplan.kill();
    let node = format!("node/{}", node_name(0));
    for args in [&["power", "status"][..], &["explain", &node], &["plan"], &["profiles"], &["assess"]] {
        println!("| `{}` | {} |", args.join(" "), Cost::of(cluster.command(wattplan_binary()).args(args)));
    }
}
