//! wattplan beside stock Kubernetes. The two take turns, each time on a fresh control plane with the same fleet.

use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};
use wattplan_e2e::{Process, setting};

use crate::cost::cpu_seconds;
use crate::objects::Maker;
use crate::rig::{Rig, Side, settle};
use crate::{objects, quantile};

const PODS: usize = 3000;
const LONE_PODS: usize = 200;

/// Runs `PAIRS` pairs, and prints each figure's median and range on both sides.
fn race<const N: usize>(nodes: usize, figures: [&str; N], trial: impl Fn(Side, &Rig, &mut Maker) -> [f64; N]) {
    let run = |side, round| {
        let mut maker = Maker::new(round);
        trial(side, &Rig::new(side, nodes, &mut maker), &mut maker)
    };
    let pairs =
        Vec::from_iter((0..setting("PAIRS", 5)).map(|round| [run(Side::Stock, round), run(Side::Wattplan, round)]));
    println!("| {nodes} nodes | stock | wattplan | ratio of medians |\n|---|--:|--:|--:|");
    for (figure, name) in figures.iter().enumerate() {
        let at = |side: usize, share| quantile(pairs.iter().map(|pair| pair[side][figure]), share);
        let shown = |side| format!("{:.2} ({:.2}–{:.2})", at(side, 0.5), at(side, 0.0), at(side, 1.0));
        let ratio = Some(at(1, 0.5) / at(0, 0.5)).filter(|ratio| ratio.is_finite()).map(|ratio| format!("{ratio:.2}"));
        println!("| {name} | {} | {} | {} |", shown(0), shown(1), ratio.unwrap_or_default());
    }
    println!();
}

const SPEEDS: [&str; 4] =
    ["pods a second", "kube-scheduler's CPU, ms a pod", "wattplan's CPU, ms a pod", "the API server's CPU, ms a pod"];

/// The `SPEEDS` of binding `PODS` pods.
fn speeds(rig: &Rig, start: impl FnOnce() + Send) -> [f64; 4] {
    let cpu = || {
        let processes = [Some(&rig.scheduler), rig.wattplan.as_deref(), Some(rig.cluster.api_server())];
        processes.map(|process| process.map_or(0.0, |process| cpu_seconds(process.id())))
    };
    let (mut bindings, before) = (rig.bindings(""), cpu());
    let (seconds, after) = (bindings.time(PODS, start), cpu());
    let spent = |process: usize| (after[process] - before[process]) * 1e3 / PODS as f64;
    [PODS as f64 / seconds, spent(0), spent(1), spent(2)]
}

/// An EnergyJob against an Indexed Job, from its creation until every pod is bound.
pub fn tasks() {
    race(5000, SPEEDS, |side, rig, _| {
        let mut template = json!({"spec": objects::pod_spec(1000, 1024)});
        let (resource, job) = if side == Side::Wattplan {
            ("energyjobs", objects::energy_job("job", json!({"map": {"tasks": PODS, "template": template}})))
        } else {
            template["spec"]["restartPolicy"] = json!("Never");
            let spec =
                json!({"completionMode": "Indexed", "completions": PODS, "parallelism": PODS, "template": template});
            let metadata = json!({"namespace": "default", "name": "job"});
            ("jobs", json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}))
        };
        speeds(rig, || rig.cluster.create_all(resource, [job]))
    });
}

const EXCESS: [&str; 2] = ["watts over the plan's, %", "the same, of watts above idle"];

/// The cluster's watts as it is, and with some pods placed as `wattplan plan` would.
struct Best {
    idle: f64,
    planned: f64,
}

impl Best {
    fn of(rig: &Rig, pods: &[Value]) -> Self {
        let file = rig.cluster.kubectl(&["get", "nodes,nodeprofiles", "-o", "json"]);
        let files = [("fleet.json", file), ("pods.json", json!({"kind": "List", "items": pods}).to_string())];
        let [fleet, waiting] = files.map(|(name, text)| rig.cluster.sandbox.write(name, text));
        Self { idle: rig.watts(&[]), planned: rig.watts(&["-f", &fleet, "-f", &waiting]) }
    }

    /// The `EXCESS` once those pods are bound.
    fn excess(&self, rig: &Rig) -> [f64; 2] {
        let excess = 100.0 * (rig.watts(&[]) - self.planned);
        [excess / self.planned, excess / (self.planned - self.idle)]
    }
}

/// Pods are created while the schedulers are frozen, so the time includes hearing of them and planning them.
pub fn pods() {
    let [rate, scheduler, wattplan, api] = SPEEDS;
    let figures = [rate, scheduler, wattplan, api, EXCESS[0], EXCESS[1]];
    for nodes in [1000, 5000] {
        race(nodes, figures, |side, rig, maker| {
            let pods = maker.plain_pods(PODS, "wattplan");
            let best = Best::of(rig, &pods);
            rig.processes().for_each(Process::freeze);
            rig.cluster.create_all("pods", side.address(pods));
            settle(rig.cluster.api_server());
            let [rate, scheduler, wattplan, api] = speeds(rig, || rig.processes().for_each(Process::thaw));
            let [excess, excess_above_idle] = best.excess(rig);
            [rate, scheduler, wattplan, api, excess, excess_above_idle]
        });
    }
}

/// One pod at a time on a quiet cluster, from its creation until it is bound.
pub fn lone() {
    race(1000, ["median, ms", "99th percentile, ms", EXCESS[1]], |side, rig, maker| {
        let pods = maker.plain_pods(LONE_PODS, "wattplan");
        let (best, mut bindings) = (Best::of(rig, &pods), rig.bindings(""));
        let times = side.address(pods).map(|pod| {
            sleep(Duration::from_millis(50));
            1e3 * bindings.time(1, || rig.cluster.create_all("pods", [pod]))
        });
        let times = Vec::from_iter(times);
        let [median, worst] = [0.5, 0.99].map(|share| quantile(times.iter().copied(), share));
        [median, worst, best.excess(rig)[1]]
    });
}
