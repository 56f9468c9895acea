//! What is replayed: a cluster, and the workloads that will arrive at it.

use std::sync::Arc;

use wattplan_model::{DAY, Millicores, Mobility, Name, Node, PodSet, PodSpec, Seconds, Signals, Time, Workload};
use wattplan_planner::Snapshot;

use crate::Stay;

/// A plan visits every node, so on a large cluster events that are close together share one.
const UNPACED_NODES: usize = 100;
const PACE_PER_NODE: Seconds = 0.004;
const SLOWEST_PACE: Seconds = 10.0;

/// A scenario's times count from the start of its first workload's day.
pub fn midnight_before(time: Time) -> Time {
    time - time.rem_euclid(DAY)
}

/// A workload, with what only the replay knows about it.
#[derive(Clone, Debug)]
pub struct Submission {
    /// It arrives when it is created.
    pub workload: Workload,
    /// How many times its stated estimate each task really takes.
    pub duration_factor: f64,
    /// For each set, its kind. Sets of one kind share a history.
    pub kinds: Vec<Name>,
}

/// A Deployment, with what only the replay knows about it.
#[derive(Clone, Debug)]
pub struct Service {
    pub name: Name,
    pub spec: Arc<PodSpec>,
    pub mobility: Mobility,
    /// From each time on, this many replicas are wanted. The times rise.
    pub replicas: Vec<(Time, u32)>,
    /// What a replica uses.
    pub loads: Loads,
    /// Its use is known before its first replicas are placed.
    pub is_measured: bool,
}

/// CPU use from each time on. The times rise, and the first use counts before its time too.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Loads(pub Vec<(Time, Millicores)>);

impl Loads {
    pub fn steady(load: Millicores) -> Self {
        Self(vec![(0.0, load)])
    }

    fn place(&self, time: Time) -> usize {
        self.0.partition_point(|step| step.0 <= time).saturating_sub(1)
    }

    pub fn at(&self, time: Time) -> Millicores {
        self.0.get(self.place(time)).map_or(0, |step| step.1)
    }

    /// A stay, in parts of one use each.
    pub(crate) fn split(&self, stay: Stay) -> impl Iterator<Item = Stay> {
        let later = self.0.iter().skip(self.place(stay.start) + 1).take_while(move |step| step.0 < stay.end);
        let starts = [(stay.start, self.at(stay.start))].into_iter().chain(later.clone().copied());
        let ends = later.map(|step| step.0).chain([stay.end]);
        starts.zip(ends).map(move |((start, load), end)| Stay {
            placed: if start > stay.start { start } else { stay.placed },
            start,
            end,
            load,
            ..stay
        })
    }
}

impl Submission {
    /// How long a task of one of its sets really takes.
    pub(crate) fn duration(&self, set: &PodSet, node: &Node) -> Seconds {
        let stated = set.estimate.stated.expect("a scenario's stages all have an estimate");
        stated * self.duration_factor / node.profile.speed
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ScenarioError {
    #[error("there are no nodes to run on")]
    NoNodes,
    #[error("there are no jobs or Deployments to replay")]
    NoJobs,
    #[error("{workload} has no {}, so a replay cannot know how long its tasks take", estimate_field(set))]
    NoEstimate { workload: String, set: Name },
    #[error("{workload} is suspended, so it would never end")]
    Suspended { workload: String },
}

/// Times count from 0, when every node is on.
#[derive(Clone, Debug)]
pub struct Scenario {
    cluster: Snapshot,
    submissions: Vec<Submission>,
    services: Vec<Service>,
    until: Option<Time>,
    /// A scheduler plans no more often than this, once the replay is well under way.
    pub pace: Seconds,
    /// By node, what a scheduler is told of its signals, a day ahead. If empty, it knows the signals themselves.
    pub forecasts: Vec<Signals>,
}
impl Scenario {
    /// The cluster's bound pods stay for ever, and so do its pending pods once they are placed. It must hold no workloads.
    pub fn new(cluster: Snapshot, submissions: Vec<Submission>) -> Result<Self, ScenarioError> {
        Self::with_services(cluster, submissions, Vec::new(), None)
    }

    /// Nothing arrives or scales after `until`. Work that is unfinished then still runs to its end.
    pub fn with_services(
        cluster: Snapshot,
        mut submissions: Vec<Submission>,
        services: Vec<Service>,
        until: Option<Time>,
    ) -> Result<Self, ScenarioError> {
        submissions.retain(|submission| until.is_none_or(|until| submission.workload.created < until));
        if cluster.nodes.is_empty() {
            return Err(ScenarioError::NoNodes);
        }
        if submissions.is_empty() && services.is_empty() && until.is_none() {
            return Err(ScenarioError::NoJobs);
        }
        for Submission { workload, .. } in &submissions {
            let name = || format!("{}/{}", workload.namespace, workload.name);
            if workload.suspended {
                return Err(ScenarioError::Suspended { workload: name() });
            }
            if let Some(set) = workload.pod_sets.iter().find(|set| set.estimate.stated.is_none()) {
                return Err(ScenarioError::NoEstimate { workload: name(), set: set.name.clone() });
            }
        }
        submissions.sort_by(|a, b| a.workload.created.total_cmp(&b.workload.created));
        let pace = (cluster.nodes.len().saturating_sub(UNPACED_NODES) as f64 * PACE_PER_NODE).min(SLOWEST_PACE);
        Ok(Self { cluster, submissions, services, until, pace, forecasts: Vec::new() })
    }

    pub fn cluster(&self) -> &Snapshot {
        &self.cluster
    }

    /// In order of arrival.
    pub fn submissions(&self) -> &[Submission] {
        &self.submissions
    }

    pub fn services(&self) -> &[Service] {
        &self.services
    }

    /// Until when energy is counted, unless a task ends later.
    pub fn end(&self) -> Time {
        let last_change = self.services.iter().filter_map(|service| Some(service.replicas.last()?.0)).reduce(f64::max);
        let whole_days = last_change.map(|time| midnight_before(time) + DAY);
        self.until.or(whole_days.into_iter().chain(self.last_deadline()).reduce(f64::max)).unwrap_or(0.0)
    }

    /// Whether the scheduler switches any node.
    pub fn has_control(&self) -> bool {
        self.cluster.nodes.iter().any(|node| node.profile.control.is_some())
    }

    pub fn workloads(&self) -> impl Iterator<Item = &Workload> {
        self.submissions.iter().map(|submission| &submission.workload)
    }

    pub fn tasks(&self) -> usize {
        self.workloads().flat_map(|workload| &workload.pod_sets).map(|set| set.waiting.len()).sum()
    }

    pub fn last_deadline(&self) -> Option<Time> {
        self.workloads().filter_map(|workload| workload.deadline).reduce(f64::max)
    }

    /// Whether any node switches off by itself. The replay wakes the very node that was chosen, which no autoscaler does.
    pub fn is_idealised(&self) -> bool {
        self.cluster.nodes.iter().any(|node| node.profile.power_off().is_some() && node.profile.control.is_none())
    }
}

fn estimate_field(set: &str) -> String {
    if set.is_empty() {
        "annotation wattplan.dev/estimated-duration".into()
    } else {
        format!("spec.{set}.estimatedDuration")
    }
}
