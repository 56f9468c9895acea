//! What a cluster was seen to do, and the scenario that asks the same of a scheduler.

use std::collections::BTreeMap;
use std::sync::Arc;

use wattplan_model::{
    DAY, Estimate, Millicores, Mobility, Name, Node, NodeId, PodSet, PodSpec, Refusal, Resident, Role, Seconds, Task,
    Time, Workload,
};
use wattplan_planner::Snapshot;

use crate::{Loads, Scenario, Service, Stay, Submission};

/// A week of 100 nodes is planned once a minute, and more work as much more rarely, so that the time stays in proportion.
const PACE_PER_NODE_DAY: Seconds = 60.0 / 700.0;
const PACES: [Seconds; 2] = [10.0, 900.0];

/// Times count from 0.
pub struct Observation {
    /// Its nodes hold no pods.
    pub cluster: Snapshot,
    /// By node, its mean CPU use, if that was measured.
    pub node_use: Vec<Option<Millicores>>,
    pub pods: Vec<ObservedPod>,
    /// Runs of CronJobs that have not been seen, but will come.
    pub scheduled: Vec<(Arc<Run>, Submission)>,
    pub until: Time,
}

#[derive(Clone, Debug)]
pub struct ObservedPod {
    pub name: Name,
    pub spec: Arc<PodSpec>,
    pub node: NodeId,
    pub start: Time,
    pub end: Time,
    /// Empty if its use was not measured.
    pub loads: Loads,
    pub kind: PodKind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PodKind {
    Daemon,
    Fixed(Refusal),
    Replica,
    Task(Arc<Run>),
}

/// A Job, or a pod that ran to its end alone.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub name: Name,
    pub cron_job: Option<Name>,
    /// How long after its start it must have ended.
    pub deadline: Option<Seconds>,
    /// Nobody gave it that deadline.
    pub is_assumed: bool,
}

impl ObservedPod {
    pub(super) fn stay(&self, nodes: &[Arc<Node>]) -> Stay {
        let gpu_watts = nodes[self.node].profile.gpus.watts(&self.spec.requests);
        Stay { node: self.node, placed: self.start, start: self.start, end: self.end, load: 0, gpu_watts }
    }

    /// In millicore-seconds.
    pub(super) fn work(&self) -> f64 {
        let stay =
            Stay { node: self.node, placed: self.start, start: self.start, end: self.end, load: 0, gpu_watts: 0.0 };
        self.loads.split(stay).map(|part| part.work_until(self.end)).sum()
    }

    pub(super) fn seconds(&self) -> Seconds {
        (self.end - self.start).max(1.0)
    }

    pub(super) fn resident(&self, load: Millicores) -> Resident {
        let (role, refusal) = match self.kind {
            PodKind::Daemon => (Role::Daemon, Refusal::Daemon),
            PodKind::Fixed(refusal) => (Role::Service, refusal),
            PodKind::Replica | PodKind::Task(_) => (Role::Service, Refusal::NotOptedIn),
        };
        let resident = Resident::new(self.name.clone(), self.spec.clone(), role);
        Resident {
            load,
            measured: true,
            running_since: Some(0.0),
            ready: true,
            mobility: Mobility::Fixed(refusal),
            ..resident
        }
    }
}

impl Observation {
    /// Gives each pod a use. Those that were not measured share what their node's measure leaves, or else use their requests.
    pub(super) fn calibrate(&mut self) {
        let mut by_node = vec![(0.0, 0.0); self.node_use.len()];
        for pod in &self.pods {
            let (measured, unmeasured) = &mut by_node[pod.node];
            *measured += pod.work() / self.until;
            *unmeasured +=
                if pod.loads.0.is_empty() { pod.spec.load() as f64 * pod.seconds() / self.until } else { 0.0 };
        }
        let left = |node: NodeId| Some((self.node_use[node]? as f64 - by_node[node].0).max(0.0));
        for pod in self.pods.iter_mut().filter(|pod| pod.loads.0.is_empty()) {
            let share = |left: f64| (left * pod.spec.load() as f64 / by_node[pod.node].1).round() as Millicores;
            // A brief pod that no sample caught must not be given all that the system itself uses.
            let most = if pod.end - pod.start < self.until { pod.spec.load() } else { Millicores::MAX };
            pod.loads = Loads::steady(left(pod.node).map_or(pod.spec.requests.cpu, |left| share(left).min(most)));
        }
        let mut outside = Vec::from_iter(self.node_use.iter().map(|cpu| cpu.unwrap_or(0) as f64));
        self.pods.iter().for_each(|pod| outside[pod.node] -= pod.work() / self.until);
        self.cluster
            .nodes
            .iter_mut()
            .zip(outside)
            .for_each(|(node, cpu)| Arc::make_mut(node).outside_load = cpu.max(0.0).round() as Millicores);
    }

    /// Whether a replay places the pod afresh.
    pub(super) fn is_replayed(&self, pod: &ObservedPod) -> bool {
        matches!(pod.kind, PodKind::Replica | PodKind::Task(_)) && !self.cluster.nodes[pod.node].profile.is_unknown()
    }

    pub(super) fn has_deadlines(&self) -> bool {
        self.runs().any(|(run, _)| run.deadline.is_some()) || !self.scheduled.is_empty()
    }

    /// The nodes, with some pods on them for the whole time at their mean use. Of one that has gone only the use is left.
    pub(super) fn nodes(&self, stays: impl Fn(&ObservedPod) -> bool, prepare: impl Fn(&mut Node)) -> Vec<Arc<Node>> {
        let mut nodes = Vec::from_iter(self.cluster.nodes.iter().map(|node| Node::clone(node)));
        for pod in self.pods.iter().filter(|pod| stays(pod)) {
            let load = (pod.work() / self.until).round() as Millicores;
            match pod.end >= self.until {
                true => nodes[pod.node].residents.push(pod.resident(load)),
                false => nodes[pod.node].outside_load += load,
            }
        }
        nodes.iter_mut().for_each(prepare);
        nodes.into_iter().map(Arc::new).collect()
    }

    fn scenario_of(&self, nodes: Vec<Arc<Node>>, submissions: Vec<Submission>, services: Vec<Service>) -> Scenario {
        let pace = (PACE_PER_NODE_DAY * nodes.len() as f64 * self.until / DAY).clamp(PACES[0], PACES[1]);
        let mut submissions = submissions;
        submissions.extend(self.scheduled.iter().map(|(_, submission)| submission.clone()));
        // Work that is held past the end would seem to cost nothing.
        submissions
            .iter_mut()
            .for_each(|it| it.workload.deadline = it.workload.deadline.map(|deadline| deadline.min(self.until)));
        let scenario = Scenario::with_services(
            Snapshot { nodes, ..self.cluster.clone() },
            submissions,
            services,
            Some(self.until),
        );
        let mut scenario = scenario.expect("there are nodes, and every run has a duration");
        scenario.pace = pace;
        scenario
    }

    /// Every pod stays where it is, and only the scheduled runs arrive.
    pub(super) fn as_it_stands(&self) -> Scenario {
        let nodes = self.nodes(|_| !self.scheduled.is_empty(), |node| super::Lever::Placement.node(node));
        self.scenario_of(nodes, Vec::new(), Vec::new())
    }

    pub(super) fn scenario(&self, prepare: impl Fn(&mut Node)) -> Scenario {
        let submissions = self.runs().map(|(run, pods)| self.submission(run, &pods)).collect();
        self.scenario_of(self.nodes(|pod| !self.is_replayed(pod), prepare), submissions, self.services())
    }

    /// The pods that are replayed and have a key, gathered by it, in the order of their first.
    fn gather<'a, K: Ord>(&'a self, key: impl Fn(&'a ObservedPod) -> Option<K>) -> Vec<Vec<&'a ObservedPod>> {
        let (mut places, mut groups) = (BTreeMap::new(), Vec::<Vec<_>>::new());
        for (key, pod) in self.pods.iter().filter(|pod| self.is_replayed(pod)).filter_map(|pod| Some((key(pod)?, pod)))
        {
            let place = *places.entry(key).or_insert(groups.len());
            groups.resize_with(groups.len().max(place + 1), Vec::new);
            groups[place].push(pod);
        }
        groups
    }

    pub(super) fn runs(&self) -> impl Iterator<Item = (&Run, Vec<&ObservedPod>)> {
        fn run(pod: &ObservedPod) -> Option<&Run> {
            if let PodKind::Task(run) = &pod.kind { Some(run) } else { None }
        }
        self.gather(|pod| Some((&pod.spec.namespace, &run(pod)?.name)))
            .into_iter()
            .filter_map(|pods| Some((run(pods[0])?, pods)))
    }

    pub(super) fn turnarounds(&self) -> impl Iterator<Item = Seconds> {
        self.runs().map(|(_, pods)| pods.iter().map(|pod| pod.end).fold(0.0, f64::max) - first_start(&pods))
    }

    fn submission(&self, run: &Run, pods: &[&ObservedPod]) -> Submission {
        let (spec, created) = (pods[0].spec.clone(), first_start(pods));
        let total = |of: &dyn Fn(&ObservedPod) -> f64| {
            pods.iter().map(|pod| of(pod) * self.cluster.nodes[pod.node].profile.speed).sum::<f64>()
        };
        let (seconds, work) = (total(&ObservedPod::seconds), total(&ObservedPod::work));
        let tasks = (0..pods.len() as u32).map(|index| Task::new(index, None)).collect();
        let set = PodSet::new("", spec.clone(), Estimate::stated(seconds / pods.len() as f64), tasks);
        let workload = Workload {
            namespace: spec.namespace.clone(),
            name: run.name.clone(),
            created,
            deadline: run.deadline.map(|deadline| created + deadline),
            suspended: false,
            parallelism: counts(pods, Time::INFINITY).into_iter().map(|(_, count)| count.max(1)).max(),
            pod_sets: vec![PodSet { load: (work / seconds).round() as Millicores, is_released_whole: true, ..set }],
        };
        let kind = format!("{}/{}", spec.namespace, run.cron_job.as_ref().unwrap_or(&run.name));
        Submission { workload, duration_factor: 1.0, kinds: vec![kind.into()] }
    }

    /// Pods that share a spec are one service, whose replicas all use their mean.
    fn services(&self) -> Vec<Service> {
        let service = |pods: Vec<&ObservedPod>| {
            let mut sums = BTreeMap::<i64, (Millicores, Millicores)>::new();
            for &(time, load) in pods.iter().flat_map(|pod| &pod.loads.0) {
                let (sum, count) = sums.entry(time as i64).or_default();
                (*sum, *count) = (*sum + load, *count + 1);
            }
            let loads =
                Loads(sums.into_iter().map(|(time, (sum, count))| (time as Time, (sum + count / 2) / count)).collect());
            let (name, spec) = (pods[0].name.clone(), pods[0].spec.clone());
            Service {
                name,
                spec,
                mobility: Mobility::Replica,
                replicas: counts(&pods, self.until),
                loads,
                is_measured: true,
            }
        };
        self.gather(|pod| (pod.kind == PodKind::Replica).then_some(Arc::as_ptr(&pod.spec)))
            .into_iter()
            .map(service)
            .collect()
    }
}

fn first_start(pods: &[&ObservedPod]) -> Time {
    pods.iter().map(|pod| pod.start).fold(Time::INFINITY, f64::min)
}

/// How many of the pods run from each time on, before `until`.
fn counts(pods: &[&ObservedPod], until: Time) -> Vec<(Time, u32)> {
    let mut changes =
        Vec::from_iter(pods.iter().flat_map(|pod| [(pod.start, 1), (pod.end, -1)]).filter(|change| change.0 < until));
    changes.sort_by(|a, b| a.0.total_cmp(&b.0));
    let steps = changes.chunk_by(|a, b| a.0 == b.0).scan(0, |count: &mut i32, together| {
        *count += together.iter().map(|change| change.1).sum::<i32>();
        Some((together[0].0, count.unsigned_abs()))
    });
    steps.collect()
}
