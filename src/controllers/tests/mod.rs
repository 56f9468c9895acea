//! The controllers against an API server of a few lines, with time under the test's control.

mod holds;
mod jobs;
mod moves;
mod power;

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::core::DeserializeGuard;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use wattplan_api::{EnergyJob, NodeProfile};
use wattplan_cache::convert::timestamp;
use wattplan_cache::{Cache, Key, Store};
use wattplan_model::Time;
use wattplan_planner::{Policy, Stop};

use super::*;

/// Two nodes of 8 cores: a core costs 10 W on `cheap` and 50 W on `dear`.
struct Rig {
    controllers: Controllers,
    now: Time,
    /// By name, as the API server has them.
    pods: BTreeMap<String, Value>,
    statuses: BTreeMap<String, Value>,
    status_writes: usize,
    /// Each write to an object and each Event, as its object's name and a text.
    log: Vec<(String, String)>,
    moves: Vec<MoveRecord>,
    timers: BTreeMap<Key, Time>,
    machine: power::Machine,
    /// What admission does to a pod.
    admit: fn(&mut Value) -> Result<(), ApiError>,
}

fn settings() -> Arc<Settings> {
    Arc::new(Settings {
        policy: Policy::default(),
        seed: 0,
        stop: Box::new(|| Stop::QUICK),
        shadow: false,
        finalizer: true,
        direct_start: false,
        lost_node_timeout: 300.0,
        move_timeout: 600.0,
    })
}

fn key(name: &str) -> Key {
    Key { namespace: "default".into(), name: name.into() }
}

/// A map stage of one-core tasks that state a minute.
fn stage(tasks: u32) -> Value {
    let container = json!({"name": "main", "resources": {"requests": {"cpu": "1"}}});
    json!({"tasks": tasks, "estimatedDuration": "1m", "template": {"spec": {"containers": [container]}}})
}

impl Rig {
    fn new() -> Self {
        let (pods, statuses, log, moves, timers, machine) = Default::default();
        let controllers = Controllers::new(Cache::default(), settings(), Arc::default(), 1e6);
        let mut rig = Self {
            controllers,
            now: 1e6,
            pods,
            statuses,
            status_writes: 0,
            log,
            moves,
            timers,
            machine,
            admit: |_| Ok(()),
        };
        for (name, peak) in [("cheap", 180), ("dear", 500)] {
            let curve = json!([{"cpuPercent": 0, "watts": 100}, {"cpuPercent": 100, "watts": peak}]);
            let spec = json!({"nodeSelector": {"matchLabels": {"model": name}}, "powerCurve": curve, "overload": {"cpuPercent": 100, "for": "1s"}});
            rig.store::<DeserializeGuard<NodeProfile>>(name, json!({"spec": spec}));
            rig.store::<Node>(
                name,
                json!({"metadata": {"labels": {"model": name}}, "status": {"allocatable": {"cpu": 8, "pods": 110}}}),
            );
        }
        rig
    }

    fn store<K: Store + DeserializeOwned>(&mut self, name: &str, mut object: Value) -> Value {
        let defaults = json!({"name": name, "namespace": "default", "uid": name, "resourceVersion": "1", "creationTimestamp": timestamp(self.now)});
        for (field, value) in defaults.as_object().unwrap() {
            if object["metadata"][field].is_null() {
                object["metadata"][field] = value.clone();
            }
        }
        K::store(
            self.controllers.cache(),
            &key(name),
            Some(&serde_json::from_value(object.clone()).unwrap()),
            self.now,
        )
        .unwrap();
        object
    }

    fn submit(&mut self, name: &str, spec: Value) {
        self.store::<DeserializeGuard<EnergyJob>>(name, json!({"spec": spec}));
        self.pass(2);
    }

    fn put_pod(&mut self, name: &str, pod: Value) {
        let pod = self.store::<Pod>(name, pod);
        self.pods.insert(name.to_owned(), pod);
    }

    /// Sets a pod's status, on the node that it is pinned to or has room on.
    fn set_status(&mut self, name: &str, status: Value) {
        let mut pod = self.pods[name].clone();
        let node = self.controllers.cache().reservation(&key(name)).map(|reservation| json!(reservation.node));
        if pod["spec"]["nodeName"].is_null() {
            pod["spec"]["nodeName"] = node.unwrap_or(pod["metadata"]["annotations"]["wattplan.dev/pinned-to"].clone());
        }
        pod["status"] = status;
        self.put_pod(name, pod);
    }

    fn run(&mut self, name: &str) {
        self.set_status(name, json!({"phase": "Running", "startTime": timestamp(self.now)}));
    }

    fn end(&mut self, name: &str, phase: &str) {
        self.set_status(name, json!({"phase": phase}));
        self.pass(3);
    }

    /// The pods of a job that have not ended, each with the node that it is pinned to, if any.
    fn live(&self, job: &str) -> Vec<(String, Option<String>)> {
        let is_live = |pod: &Value| {
            pod["metadata"]["labels"]["wattplan.dev/job"] == job
                && !["Succeeded", "Failed"].map(Value::from).contains(&pod["status"]["phase"])
        };
        let pin = |pod: &Value| pod["metadata"]["annotations"]["wattplan.dev/pinned-to"].as_str().map(str::to_owned);
        self.pods.iter().filter(|(_, pod)| is_live(pod)).map(|(name, pod)| (name.clone(), pin(pod))).collect()
    }

    fn pins(&self, job: &str) -> Vec<String> {
        self.live(job).into_iter().filter_map(|(_, pin)| pin).collect()
    }

    /// Submits a job, and runs those of its tasks that are given a node.
    fn start(&mut self, name: &str, spec: Value) -> Vec<String> {
        self.submit(name, spec);
        let pinned: Vec<_> = self.live(name).into_iter().filter_map(|(name, pin)| pin.map(|_| name)).collect();
        pinned.iter().for_each(|pod| self.run(pod));
        self.pass(2);
        pinned
    }

    fn logged(&self, object: &str, text: &str) -> usize {
        self.log.iter().filter(|(name, line)| name == object && line.contains(text)).count()
    }

    /// Lets some seconds pass, in which the controllers do all that is due.
    fn pass(&mut self, seconds: u32) {
        for _ in 0..seconds {
            self.now += 1.0;
            self.handle(Input::Tick);
            for (job, _) in Vec::from_iter(self.timers.extract_if(.., |_, at| *at <= self.now)) {
                self.handle(Input::Requeued(job));
            }
            self.handle(Input::Changes);
            if self.controllers.replan_at().is_some_and(|at| at <= self.now) {
                let cycle = self.controllers.begin_cycle(self.now).solve(&settings(), Stop::QUICK, &Metrics::default());
                self.handle(Input::Planned(cycle.into()));
                self.handle(Input::Changes);
            }
        }
    }

    fn handle(&mut self, input: Input) {
        for action in self.controllers.handle(input, self.now) {
            if let Some(reply) = self.execute(action) {
                self.handle(Input::Reply(reply));
            }
        }
    }

    fn execute(&mut self, action: Action) -> Option<Reply> {
        match action {
            Action::CreatePod(launch) => {
                let mut pod = launch.manifest(false);
                pod["status"] = json!({"phase": "Pending"});
                let result = (self.admit)(&mut pod).map(|()| self.put_pod(&launch.attempt.pod(&launch.job).name, pod));
                return Some(Reply::Created(
                    launch.job,
                    Created { attempt: launch.attempt, pod: result.map(|()| None), direct_refused: false },
                ));
            }
            Action::DryRun(job, pods) => {
                let admitted = |mut pod| (self.admit)(&mut pod).map(|()| serde_json::from_value(pod).unwrap());
                return Some(Reply::DryRun(job, pods.into_iter().map(admitted).collect()));
            }
            Action::WriteStatus(StatusWrite { job, status, .. }) => {
                self.status_writes += 1;
                self.statuses.insert(job.key.name.to_string(), json!(status));
                let result = WriteResult::Done(status.into(), (1 + self.status_writes).to_string());
                return Some(Reply::Written(job, Written { took: 0.0, result }));
            }
            Action::Evict { owner, pod, uid } => {
                self.log.push((pod.name.to_string(), "Evict".into()));
                return Some(Reply::Evicted { owner, uid, result: Ok(()) });
            }
            Action::Write(object, write) => self.log.push((object.name?, format!("{write:?}"))),
            Action::Publish(object, event) => {
                self.log.push((object.name?, format!("{}: {}", event.reason, event.note?)))
            }
            Action::Power(step, record) => return self.switch(step, record),
            Action::RecordMoves(moves) => self.moves = moves,
            Action::Requeue(job, Some(at)) => drop(self.timers.insert(job, at)),
            Action::Requeue(job, None) => drop(self.timers.remove(&job)),
        }
        None
    }
}
