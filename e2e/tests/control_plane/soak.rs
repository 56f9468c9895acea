//! Every fault, in a seeded order, while jobs and Deployments keep arriving. `make soak` runs many rounds.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::thread::sleep;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::{Value, json};
use wattplan_e2e::{Cluster, Ending, Node, Run, Wattplan, eventually, extra_flags, setting, wait_until};

use crate::fixtures::*;
use crate::metrics_api::MetricsApi;

const NODES: usize = 8;
const CORES: u32 = 8;
const THRESHOLD_CORES: f64 = 0.9 * CORES as f64;
const REPLICAS: usize = 3;
/// The oldest Deployment goes when there are more than this.
const DEPLOYMENTS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    KillOperator,
    KillScheduler,
    RestartApiServer,
    ExpireWatches,
    DeleteNode,
    CordonNode,
    DeleteTaskPods,
    RivalPods,
    OverloadNode,
}
use Fault::*;

const FAULTS: [Fault; 9] = [
    KillOperator,
    KillScheduler,
    RestartApiServer,
    ExpireWatches,
    DeleteNode,
    CordonNode,
    DeleteTaskPods,
    RivalPods,
    OverloadNode,
];

struct Soak<'a> {
    cluster: &'a Cluster,
    wattplan: &'a Wattplan,
    metrics: &'a MetricsApi<'a>,
    random: Xoshiro256PlusPlus,
    /// Each job's name and number of tasks.
    jobs: Vec<(String, usize)>,
    /// Each Deployment's name, and when it was deleted.
    deployments: Vec<(String, Option<Timestamp>)>,
    /// When each deleted node was away.
    absences: Vec<(String, Range<Timestamp>)>,
    survived: BTreeMap<Fault, usize>,
}

fn node(index: usize) -> Node {
    Node::new(format!("n{index}")).cpu(&CORES.to_string()).label("model", ["frugal", "hungry"][index % 2])
}

#[test]
fn no_fault_loses_or_repeats_work() {
    let cluster = Cluster::start();
    for mut profile in [profile("frugal", 40, 120), profile("hungry", 100, 500)] {
        profile["spec"]["overload"] = json!({"for": "1s"});
        cluster.apply(profile);
    }
    cluster.add_nodes((0..NODES).map(node));
    cluster.default_scheduler();
    let metrics = MetricsApi::install(&cluster);
    let flags = format!("--lost-node-timeout=2s --sample-interval=1s --move-cooldown=1s {}", extra_flags());
    let wattplan = cluster.wattplan(&Vec::from_iter(flags.split_whitespace()));
    let (jobs, deployments, absences, survived) = Default::default();
    let random = Xoshiro256PlusPlus::seed_from_u64(setting("SEED", 1));
    let mut soak = Soak {
        cluster: &cluster,
        wattplan: &wattplan,
        metrics: &metrics,
        random,
        jobs,
        deployments,
        absences,
        survived,
    };

    metrics.sampling(|| {
        (0..NODES).for_each(|index| metrics.set_outside(&format!("n{index}"), 0.0));
        for round in (0..setting("ROUNDS", 1)).rev() {
            let mut faults = FAULTS;
            faults.shuffle(&mut soak.random);
            // A restart would forget a leaked reservation, so the last one comes before each other fault.
            faults.sort_by_key(|&fault| round > 0 || fault != KillOperator);
            faults.into_iter().for_each(|fault| soak.inflict(fault));
        }
        soak.jobs.iter().for_each(|(name, _)| drop(finish(&cluster, name)));
    });
    soak.every_task_succeeded_once();
    let evictions = soak.no_budget_was_broken();
    soak.no_room_is_still_reserved();
    let (jobs, tasks) = (soak.jobs.len(), soak.jobs.iter().map(|(_, tasks)| tasks).sum::<usize>());
    let is_rejected = |run: &&Run| matches!(run.end, Some((_, Ending::Rejected(_))));
    let rejected = cluster.kubelets.runs().iter().filter(is_rejected).count();
    println!("{jobs} jobs of {tasks} tasks and {} Deployments survived {:?}", soak.deployments.len(), soak.survived);
    println!("{evictions} replicas were evicted, and kubelets rejected {rejected} pods that had raced for room");
}

impl Soak<'_> {
    fn inflict(&mut self, fault: Fault) {
        let Self { cluster, wattplan, .. } = *self;
        self.arrive();
        self.pause();
        let index = self.random.random_range(0..NODES);
        let name = format!("n{index}");
        match fault {
            KillOperator => {
                wattplan.kill();
                self.arrive();
                wattplan.start_again();
            }
            KillScheduler => {
                wattplan.scheduler.kill();
                self.arrive();
                wattplan.scheduler.start();
            }
            RestartApiServer => self.restart_api_server(),
            ExpireWatches => {
                // A new API server remembers no event from before its start.
                let expiries = || wattplan.log().matches("too old resource version").count();
                let before = expiries();
                wattplan.freeze();
                self.arrive();
                self.delete_task_pods();
                self.restart_api_server();
                wattplan.thaw();
                wait_until("a watch to expire", || expiries() > before);
            }
            DeleteNode => {
                let left = Timestamp::now();
                cluster.kubelets.disconnect(&name);
                cluster.delete("nodes", &name);
                self.arrive();
                sleep(Duration::from_secs(3));
                cluster.add_nodes([node(index)]);
                self.absences.push((name, left..Timestamp::now()));
            }
            CordonNode => {
                cluster.kubectl(&["cordon", &name]);
                self.arrive();
                self.pause();
                cluster.kubectl(&["uncordon", &name]);
            }
            DeleteTaskPods => self.delete_task_pods(),
            RivalPods => {
                let spec =
                    json!({"restartPolicy": "Never", "containers": template("3", Some(1.0))["spec"]["containers"]});
                let metadata = json!({"namespace": "default", "generateName": "rival-"});
                self.submit_job();
                cluster.create_all("pods", vec![json!({"metadata": metadata, "spec": spec}); 2 * NODES]);
            }
            OverloadNode => self.overload_a_node(),
        }
        *self.survived.entry(fault).or_default() += 1;
    }

    fn pause(&mut self) {
        sleep(Duration::from_millis(self.random.random_range(0..1500)));
    }

    fn arrive(&mut self) {
        self.submit_job();
        if self.deployments.is_empty() || self.random.random_bool(0.4) {
            self.deploy();
        }
    }

    fn submit_job(&mut self) {
        let (maps, reduces) = (self.random.random_range(4..24), self.random.random_range(1..4));
        let mut any_stage = |tasks| {
            let mut stage =
                stage(tasks, ["1", "2"].choose(&mut self.random).unwrap(), Some(self.random.random_range(0.2..2.0)));
            stage["estimatedDuration"] = json!("2s");
            stage
        };
        // No task fails by itself, so no fault may use up a retry.
        let mut spec = json!({"backoffLimitPerTask": 0, "map": any_stage(maps), "reduce": any_stage(reduces)});
        spec["deadline"] = json!(self.random.random_bool(0.5).then_some("30s"));
        let name = format!("default/job-{}", self.jobs.len());
        self.cluster.create_all("energyjobs", [job(&name, spec)]);
        self.jobs.push((name, (maps + reduces) as usize));
    }

    /// Every other Deployment's budget allows no eviction at all.
    fn deploy(&mut self) {
        let (index, name) = (self.deployments.len(), format!("web-{}", self.deployments.len()));
        self.cluster.apply(budget(&name, json!({"matchLabels": {"app": name}}), least_available(index) as u32));
        self.cluster.apply(deployment(&name, REPLICAS as u32, "500m"));
        self.deployments.push((name, None));
        if let Some(oldest) = index.checked_sub(DEPLOYMENTS) {
            self.undeploy(oldest);
        }
    }

    fn undeploy(&mut self, index: usize) {
        let (name, deleted) = &mut self.deployments[index];
        if deleted.replace(deleted.unwrap_or_else(Timestamp::now)).is_none() {
            self.cluster.delete("deployments", &format!("default/{name}"));
        }
    }

    fn restart_api_server(&self) {
        self.cluster.api_server().kill();
        self.cluster.start_api_server();
    }

    /// Some have a node, and some do not yet.
    fn delete_task_pods(&mut self) {
        let mut pods = self.cluster.list("pods", "wattplan.dev/job");
        pods.retain(|pod| pod["status"]["phase"] != "Succeeded");
        for pod in pods.sample(&mut self.random, 4) {
            let name = pod["metadata"]["name"].as_str().unwrap();
            self.cluster.kubectl(&["delete", "pod", name, "--wait=false", "--ignore-not-found"]);
        }
    }

    /// Heats the node of a replica that may move, until some pod is evicted.
    fn overload_a_node(&mut self) {
        let movable = (0..self.deployments.len()).rfind(|&index| least_available(index) < REPLICAS).unwrap();
        let (app, _) = &self.deployments[movable];
        let running = || Vec::from_iter(self.replicas(app).into_iter().filter(Run::is_running));
        let node = eventually("its replicas", running, |runs| runs.len() == REPLICAS).remove(0).node;
        let is_replica = |run: &Run| run.labels.contains_key("app");
        let is_moved = |run: &Run| is_replica(run) && run.node == node && !run.is_running();
        let moved = || self.cluster.kubelets.runs().into_iter().filter(is_moved).count();
        let before = moved();
        wait_until("a replica to be evicted", || {
            // By half a replica, since nothing is moved where that would do little.
            let staying = self.cluster.kubelets.running().into_iter().filter(|run| run.node == node && is_replica(run));
            self.metrics.set_outside(&node, THRESHOLD_CORES + 0.25 - staying.map(|run| run.cores).sum::<f64>());
            moved() > before
        });
        self.metrics.set_outside(&node, 0.0);
    }

    fn replicas(&self, app: &str) -> Vec<Run> {
        let is_replica = |run: &Run| run.labels.get("app").is_some_and(|label| label == app);
        self.cluster.kubelets.runs().into_iter().filter(is_replica).collect()
    }

    /// Its node went away while it ran, or before it could report.
    fn was_lost(&self, run: &Run) -> bool {
        let reported = run.end.as_ref().map_or(Timestamp::MAX, |(end, _)| *end + Duration::from_secs(1));
        self.absences.iter().any(|(node, away)| *node == run.node && run.start < away.end && away.start < reported)
    }

    fn every_task_succeeded_once(&self) {
        for (name, tasks) in &self.jobs {
            let runs = runs(self.cluster, name);
            let succeeded = BTreeSet::from_iter(runs.iter().filter(|run| run.succeeded()).map(Run::task));
            assert_eq!(succeeded.len(), *tasks, "{name} lost a task: {runs:?}");
            for (at, run) in runs.iter().enumerate().filter(|(_, run)| !self.was_lost(run)) {
                let Some(next) = runs[at + 1..].iter().find(|next| next.task() == run.task()) else { continue };
                assert!(run.end.as_ref().is_some_and(|(end, _)| *end <= next.start), "{run:?} overlaps {next:?}");
                assert!(!run.succeeded() || run.was_being_deleted, "{run:?} ran again as {next:?}");
            }
            let is_map = |run: &&Run| run.labels["wattplan.dev/stage"] == "map";
            let first_reduce = runs.iter().find(|run| !is_map(run)).unwrap().start;
            let is_early = |run: &&Run| run.succeeded() && run.end.as_ref().unwrap().0 <= first_reduce;
            let early = BTreeSet::from_iter(runs.iter().filter(is_map).filter(is_early).map(Run::task));
            assert!(runs.iter().filter(is_map).all(|run| early.contains(&run.task())), "{name} reduced too soon");
        }
    }

    /// Returns how many replicas were evicted.
    fn no_budget_was_broken(&self) -> usize {
        let mut evictions = 0;
        for (index, (app, deleted)) in self.deployments.iter().enumerate() {
            let runs = self.replicas(app);
            for run in runs.iter().filter(|run| !self.was_lost(run)) {
                let Some((at, Ending::Deleted)) = run.end.as_ref().filter(|(at, _)| deleted.is_none_or(|it| *at < it))
                else {
                    continue;
                };
                let is_up = |other: &&Run| other.start <= *at && other.end.as_ref().is_none_or(|(end, _)| end > at);
                assert!(runs.iter().filter(is_up).count() >= least_available(index), "{run:?} among {runs:?}");
                evictions += 1;
            }
        }
        evictions
    }

    /// A task that needs a whole node can start there only if nothing holds any of it.
    fn no_room_is_still_reserved(&mut self) {
        (0..self.deployments.len()).for_each(|index| self.undeploy(index));
        let is_guarded = |pod: &Value| pod["metadata"]["finalizers"].is_array();
        eventually("no finalizer", || self.cluster.list("pods", ""), |pods| !pods.iter().any(is_guarded));
        self.cluster.kubelets.wait_for_running(0);
        self.cluster.apply(job("default/whole", json!({"map": stage(NODES as u32, &CORES.to_string(), None)})));
        self.cluster.kubelets.wait_for_running(NODES);
    }
}

fn least_available(deployment: usize) -> usize {
    REPLICAS - 1 + deployment % 2
}
