//! A fresh control plane with one of the two schedulers on it.

use std::collections::HashSet;
use std::thread::sleep;
use std::time::{Duration, Instant};

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::PartialObjectMeta;
use kube::runtime::watcher::{self, Event, watcher};
use serde_json::{Value, json};
use wattplan_e2e::{Cluster, Process, Setup, Wattplan, extra_flags, setting};

use crate::cost::cpu_seconds;
use crate::objects::{self, Maker};

/// Without a binding for this long, a run has stalled.
const STALL: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Stock,
    Wattplan,
}

impl Side {
    pub fn scheduler(self) -> &'static str {
        if self == Self::Stock { "default-scheduler" } else { "wattplan" }
    }

    pub fn address(self, pods: Vec<Value>) -> impl Iterator<Item = Value> {
        pods.into_iter().map(move |mut pod| {
            pod["spec"]["schedulerName"] = json!(self.scheduler());
            pod
        })
    }
}

pub struct Rig {
    pub scheduler: Process,
    pub wattplan: Option<Wattplan>,
    pub cluster: Cluster,
}

pub fn fleet(nodes: usize, maker: &mut Maker) -> Cluster {
    let cluster = Cluster::inert();
    cluster.create_all("nodeprofiles", objects::profiles());
    cluster.create_all("nodes", maker.nodes(nodes));
    cluster
}

/// Waits until a process has all but stopped working.
pub fn settle(process: &Process) {
    loop {
        let before = cpu_seconds(process.id());
        sleep(Duration::from_millis(500));
        if cpu_seconds(process.id()) - before < 0.05 {
            return;
        }
    }
}

impl Rig {
    /// Returns once the scheduler has read the cluster and bound a first pod.
    pub fn new(side: Side, nodes: usize, maker: &mut Maker) -> Self {
        let cluster = fleet(nodes, maker);
        let tuned = |config: &mut Value| {
            let offered = &mut config["percentageOfNodesToScore"];
            *offered = json!(setting("OFFERED", offered.as_u64().unwrap()));
            config["clientConnection"] = json!({"qps": 10_000, "burst": 10_000});
        };
        let flags = extra_flags();
        let setup = Setup { args: &Vec::from_iter(flags.split_whitespace()), scheduler: tuned, link: None };
        let wattplan = (side == Side::Wattplan).then(|| cluster.wattplan_with(setup));
        let scheduler = wattplan.as_ref().map_or_else(|| cluster.default_scheduler(), |it| it.scheduler.clone());
        let rig = Self { scheduler, wattplan, cluster };
        let first = objects::pod("first", "first", side.scheduler(), objects::pod_spec(1, 1));
        rig.bindings("").time(1, || rig.cluster.create_all("pods", [first]));
        settle(rig.cluster.api_server());
        rig
    }

    /// All that places pods.
    pub fn processes(&self) -> impl Iterator<Item = &Process> {
        [&self.scheduler].into_iter().chain(self.wattplan.as_deref())
    }

    /// Watches for pods with these labels that are bound from now on.
    pub fn bindings(&self, labels: &str) -> Bindings<'_> {
        let pods = kube::Api::<PartialObjectMeta<Pod>>::all(self.cluster.client.clone());
        let mut events = watcher(pods, watcher::Config::default().fields("spec.nodeName!=").labels(labels)).boxed();
        while !matches!(self.cluster.block_on(events.try_next()).unwrap(), Some(Event::InitDone)) {}
        Bindings { cluster: &self.cluster, events }
    }

    /// The watts that `wattplan plan` finds with these arguments.
    pub fn watts(&self, args: &[&str]) -> f64 {
        let plan = self.cluster.wattplan_cli(&[&["plan", "-o", "json"], args].concat());
        serde_json::from_str::<Value>(&plan).unwrap()["power"]["watts"].as_f64().unwrap()
    }
}

pub struct Bindings<'a> {
    cluster: &'a Cluster,
    events: BoxStream<'static, watcher::Result<Event<PartialObjectMeta<Pod>>>>,
}

impl Bindings<'_> {
    /// The seconds from the beginning of `start` until this many more pods are bound.
    pub fn time(&mut self, count: usize, start: impl FnOnce() + Send) -> f64 {
        let (began, mut bound) = (Instant::now(), HashSet::new());
        std::thread::scope(|scope| {
            // The API server drops a watch that is not read.
            scope.spawn(start);
            while bound.len() < count {
                match self.cluster.block_on(async { tokio::time::timeout(STALL, self.events.try_next()).await }) {
                    Ok(Ok(Some(Event::Apply(pod)))) => drop(bound.insert(pod.name_any())),
                    other => panic!("only {} of {count} pods were bound: {other:?}", bound.len()),
                }
            }
            began.elapsed().as_secs_f64()
        })
    }
}
