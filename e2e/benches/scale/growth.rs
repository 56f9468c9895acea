//! How time and memory grow with the input, in its usual shape and in awkward ones.

use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};
use wattplan_e2e::{Sandbox, wattplan_binary};

use crate::cost::{Cost, cpu_seconds, peak_mebibytes};
use crate::objects;
use crate::objects::Maker;
use crate::rig::{Rig, Side};

struct Shape {
    name: &'static str,
    resource: &'static str,
    /// At full size, which is on 5,000 nodes.
    pods: usize,
    /// Takes the numbers of pods and of nodes.
    make: fn(&mut Maker, usize, usize) -> Vec<Value>,
}

const SHAPES: [Shape; 4] = [
    Shape { name: "plain pods", resource: "pods", pods: 10_000, make: |it, pods, _| it.plain_pods(pods, "wattplan") },
    Shape {
        name: "pods with anti-affinity",
        resource: "pods",
        pods: 5000,
        make: |it, pods, _| it.repelling_pods(pods),
    },
    Shape { name: "one-task jobs", resource: "energyjobs", pods: 10_000, make: |it, jobs, _| it.jobs(jobs, 1) },
    Shape {
        name: "splits of one job",
        resource: "energyjobs",
        pods: 20_000,
        make: |it, splits, nodes| vec![it.job_of_splits(splits, nodes)],
    },
];
const NODES: usize = 5000;

/// Writes a fleet and its work, which arrives over an hour and is due in two.
pub fn scenario(sandbox: &Sandbox, maker: &mut Maker, nodes: usize, mut work: Vec<Value>) -> String {
    let (midnight, count) = (k8s_openapi::jiff::Timestamp::from_second(1_900_022_400).unwrap(), work.len() as f64);
    for (index, object) in work.iter_mut().enumerate() {
        let created = midnight + k8s_openapi::jiff::SignedDuration::from_secs((3600.0 * index as f64 / count) as i64);
        object["metadata"]["creationTimestamp"] = json!(created);
        if object["kind"] == "EnergyJob" {
            object["spec"]["deadline"] = json!("2h");
        }
    }
    let items = Value::from_iter(objects::profiles().chain(maker.nodes(nodes)).chain(work));
    sandbox.write("scenario.json", json!({"kind": "List", "items": items}))
}

/// The commands that read files. Searches get a count of evaluations, since a time limit would hide their growth.
pub fn files() {
    println!("| work | command | a tenth of both | all nodes | all nodes and work |\n|---|---|--:|--:|--:|");
    for shape in SHAPES {
        let sandbox = Sandbox::default();
        let sizes = [(shape.pods / 10, NODES / 10), (shape.pods / 10, NODES), (shape.pods, NODES)];
        let [tenth, wide, full] = sizes.map(|(pods, nodes)| {
            let mut maker = Maker::new(0);
            let work = (shape.make)(&mut maker, pods, nodes);
            let subject = format!("{}/{}", shape.resource, work[0]["metadata"]["name"].as_str().unwrap());
            let (file, effort) = (scenario(&sandbox, &mut maker, nodes, work), format!("--evaluations={}", 200 * pods));
            let mut commands = vec![vec!["plan", "--output=json", &effort], vec!["explain", &subject, &effort]];
            commands.extend((shape.resource == "energyjobs").then(|| vec!["simulate", "--against=spread"]));
            let run = |args: Vec<&str>| {
                (args[0].to_owned(), Cost::of(Command::new(wattplan_binary()).args(args).args(["-f", &file])))
            };
            Vec::from_iter(commands.into_iter().map(run))
        });
        for (((command, tenth), (_, wide)), (_, full)) in tenth.iter().zip(&wide).zip(&full) {
            println!("| {} {} | `{command}` | {tenth} | {wide} | {full} |", shape.pods, shape.name);
        }
    }
}

/// `wattplan run`, from the first object's creation until every pod is bound.
pub fn shapes() {
    println!("| work | a tenth: time, wattplan's CPU and memory | full size |\n|---|--:|--:|");
    for shape in SHAPES {
        let [tenth, full] = [10, 1].map(|divisor| {
            let (mut maker, pods, nodes) = (Maker::new(0), shape.pods / divisor, NODES / divisor);
            let rig = Rig::new(Side::Wattplan, nodes, &mut maker);
            let work = (shape.make)(&mut maker, pods, nodes);
            let seconds = rig.bindings("").time(pods, || rig.cluster.create_all(shape.resource, work));
            let id = rig.wattplan.as_ref().unwrap().id();
            format!("{seconds:.1} s, {:.1} s, {:.0} MiB", cpu_seconds(id), peak_mebibytes(id).unwrap())
        });
        println!("| {} {} | {tenth} | {full} |", shape.pods, shape.name);
    }
}

/// What a small job waits while the largest that there can be is starting.
pub fn tenants() {
    let mut maker = Maker::new(0);
    let rig = Rig::new(Side::Wattplan, NODES, &mut maker);
    let job = |name: &str, tasks: u32| {
        objects::energy_job(name, json!({"map": {"tasks": tasks, "template": {"spec": objects::pod_spec(100, 64)}}}))
    };
    let small = |index: u32| {
        let name = format!("small-{index}");
        let mut bindings = rig.bindings(&format!("wattplan.dev/job={name}"));
        let seconds = bindings.time(1, || rig.cluster.create_all("energyjobs", [job(&name, 1)]));
        sleep(Duration::from_secs(3));
        format!("{seconds:.2}")
    };
    println!("| a one-task job | seconds until it is bound |\n|---|--:|\n| on a quiet cluster | {} |", small(0));
    rig.cluster.create_all("energyjobs", [job("huge", 100_000)]);
    println!("| behind 100,000 tasks, every 3 s | {} |", Vec::from_iter((1..=8).map(small)).join(", "));
}
