//! The life of one bound pod.

use std::future::{pending, ready};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::sleep;

use super::{Ending, Machine, RETRY, Run, Shared, cores};

/// The exit code of a process that SIGTERM ended.
const TERMINATED: i32 = 143;

/// What has happened to a pod from outside.
#[derive(Default)]
pub(super) struct News {
    pub deleting: bool,
    pub ordered: Option<Ending>,
}

/// Runs the pod and reports on it until it is deleted. `news` closes when the object is gone.
pub(super) async fn live(shared: Arc<Shared>, pod: Pod, mut news: watch::Receiver<News>) {
    let life = Life::new(shared, pod);
    let machine = life.shared.reachable(&life.node).await;
    if news.has_changed().is_ok() && !news.borrow().deleting {
        life.run(machine, &mut news).await;
    }
    if news.wait_for(|news| news.deleting).await.is_ok() {
        let preconditions = Some(Preconditions { uid: life.pod.uid(), resource_version: None });
        let at_once = DeleteParams { grace_period_seconds: Some(0), preconditions, ..DeleteParams::default() };
        let (pods, name) = (life.pods(), life.pod.name_any());
        life.write(|| pods.delete(&name, &at_once)).await;
    }
}

/// The controller manager marks the pods of a node that it has given up on.
pub(super) fn is_wrongly_unready(pod: &Pod) -> bool {
    let conditions = || pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let is = |kind: &str, status: &str| conditions().any(|it| it.type_ == kind && it.status == status);
    is("ContainersReady", "True") && is("Ready", "False")
}

pub(super) async fn restore_readiness(shared: Arc<Shared>, pod: Pod) {
    let (version, life) = (pod.resource_version(), Life::new(shared, pod));
    let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    let patch = Patch::Strategic(json!({"metadata": {"resourceVersion": version}, "status": status}));
    let (pods, name, params) = (life.pods(), life.pod.name_any(), PatchParams::default());
    life.write(|| pods.patch_status(&name, &params, &patch)).await;
}

struct Life {
    shared: Arc<Shared>,
    pod: Pod,
    node: String,
}

impl Life {
    fn new(shared: Arc<Shared>, pod: Pod) -> Self {
        Self { node: pod.spec.as_ref().and_then(|spec| spec.node_name.clone()).unwrap(), pod, shared }
    }

    async fn run(&self, Machine { speed, cores, fault, .. }: Machine, news: &mut watch::Receiver<News>) {
        if let Some(reason) = self.annotation("waits-with") {
            let waiting = json!({"waiting": {"reason": reason, "message": "no such image"}});
            return drop(self.report(self.status("Pending", false, waiting, Timestamp::now())).await);
        }
        let run = self.new_run();
        let start = run.start;
        let (index, attempt, fits) = {
            let mut runs = self.shared.runs.lock().unwrap();
            let attempt =
                runs.iter().filter(|earlier| earlier.owner == run.owner && earlier.task() == run.task()).count();
            runs.push(run);
            let taken = runs.iter().filter(|run| run.node == self.node && run.is_running()).map(|run| run.cores);
            (runs.len() - 1, attempt, taken.sum::<f64>() < cores + 1e-6)
        };
        let work = async {
            let ending = tokio::select! {
                biased;
                () = ready(()), if !fits => Ending::Rejected("OutOfcpu"),
                Some(ending) = ready(fault.clone()) => ending,
                ending = self.work(speed, attempt) => ending,
                ending = self.interruption(news) => ending,
            };
            let end = Timestamp::now();
            self.shared.runs.lock().unwrap()[index].end = Some((end, ending.clone()));
            (end, ending)
        };
        let is_ready = fits && fault.is_none() && self.annotation("ready") != Some("false");
        let running = self.status("Running", is_ready, json!({"running": {"startedAt": start}}), start);
        let ((end, ending), _) = tokio::join!(work, self.report(running));

        let code = match ending {
            Ending::Exited(code) => code,
            _ => self.annotation("stop-code").map_or(TERMINATED, |code| code.parse().expect("an integer")),
        };
        let (phase, reason) = if code == 0 { ("Succeeded", "Completed") } else { ("Failed", "Error") };
        let state = json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": start, "finishedAt": end}});
        let mut status = self.status(phase, false, state, start);
        if let Ending::Rejected(reason) = ending {
            status["reason"] = json!(reason);
        }
        let reported = self.report(status).await;
        self.shared.runs.lock().unwrap()[index].was_being_deleted =
            reported.is_none_or(|pod| pod.metadata.deletion_timestamp.is_some());
    }

    async fn work(&self, speed: f64, attempt: usize) -> Ending {
        let Some(seconds) = self.seconds("run-seconds").or_else(|| self.sleep_seconds()) else {
            return pending().await;
        };
        sleep(Duration::from_secs_f64(seconds / speed)).await;
        let codes = self.annotation("exit-codes").unwrap_or("0").split(',');
        Ending::Exited(codes.take(attempt + 1).last().unwrap().trim().parse().expect("exit-codes holds integers"))
    }

    async fn interruption(&self, news: &mut watch::Receiver<News>) -> Ending {
        let ordered =
            news.wait_for(|news| news.deleting || news.ordered.is_some()).await.map(|news| news.ordered.clone());
        if let Ok(Some(ending)) = ordered {
            return ending;
        }
        // A kubelet that is cut off does not hear of a deletion.
        self.shared.reachable(&self.node).await;
        sleep(Duration::from_secs_f64(self.seconds("stop-seconds").unwrap_or(0.0))).await;
        Ending::Deleted
    }

    fn new_run(&self) -> Run {
        let requests = self.pod.spec.iter().flat_map(|spec| &spec.containers);
        let requests = requests.filter_map(|container| container.resources.as_ref()?.requests.as_ref()?.get("cpu"));
        Run {
            pod: format!("{}/{}", self.pod.namespace().unwrap(), self.pod.name_any()),
            uid: self.pod.uid().unwrap(),
            owner: self
                .pod
                .owner_references()
                .iter()
                .find(|owner| owner.controller == Some(true))
                .map(|o| o.uid.clone()),
            labels: self.pod.labels().clone(),
            node: self.node.clone(),
            cores: requests.map(|cpu| cores(&cpu.0)).sum(),
            start: Timestamp::now(),
            end: None,
            was_being_deleted: false,
        }
    }

    fn status(&self, phase: &str, ready: bool, state: Value, start: Timestamp) -> Value {
        let containers = self.pod.spec.iter().flat_map(|spec| &spec.containers).map(|container| {
            json!({
                "name": container.name, "image": container.image, "imageID": "", "restartCount": 0,
                "ready": ready, "started": phase == "Running", "state": state,
            })
        });
        let condition = |kind, holds| json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": Timestamp::now()});
        json!({
            "phase": phase,
            "startTime": start,
            "conditions": [condition("Initialized", true), condition("ContainersReady", ready), condition("Ready", ready)],
            "containerStatuses": containers.collect::<Vec<_>>(),
        })
    }

    async fn report(&self, status: Value) -> Option<Pod> {
        // The UID keeps the patch off a later pod of the same name.
        let patch = Patch::Strategic(json!({"metadata": {"uid": self.pod.uid()}, "status": status}));
        let (pods, name, params) = (self.pods(), self.pod.name_any(), PatchParams::default());
        self.write(|| pods.patch_status(&name, &params, &patch)).await
    }

    /// Repeats a write until it is done, or the pod is gone or replaced.
    async fn write<T, F: Future<Output = kube::Result<T>>>(&self, request: impl Fn() -> F) -> Option<T> {
        loop {
            self.shared.reachable(&self.node).await;
            match self.shared.limited(request()).await {
                Ok(answer) => return Some(answer),
                Err(kube::Error::Api(status)) if [404, 409, 422].contains(&status.code) => return None,
                Err(_) => sleep(RETRY).await,
            }
        }
    }

    fn pods(&self) -> kube::Api<Pod> {
        kube::Api::namespaced(self.shared.client.clone(), &self.pod.namespace().unwrap())
    }

    fn annotation(&self, name: &str) -> Option<&str> {
        self.pod.annotations().get(&format!("e2e.wattplan.dev/{name}")).map(String::as_str)
    }

    fn seconds(&self, annotation: &str) -> Option<f64> {
        self.annotation(annotation).map(|seconds| seconds.parse().expect("a number of seconds"))
    }

    /// The N of a first container whose command is `sleep N`.
    fn sleep_seconds(&self) -> Option<f64> {
        match self.pod.spec.as_ref()?.containers[0].command.as_deref()? {
            [program, seconds] if program == "sleep" => {
                seconds.parse().ok().filter(|seconds: &f64| seconds.is_finite())
            }
            _ => None,
        }
    }
}
