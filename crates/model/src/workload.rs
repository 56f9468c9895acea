use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{Millicores, Name, Node, NodeSelector, NodeTerm, Operator, PodSpec, Seconds, Time};

/// Unfinished batch work: a deadline, and the sets of pods that must run by then.
#[derive(Clone, Debug)]
pub struct Workload {
    pub namespace: Name,
    pub name: Name,
    pub created: Time,
    pub deadline: Option<Time>,
    pub suspended: bool,
    /// A cap on active tasks.
    pub parallelism: Option<u32>,
    /// Each stands after those that it waits for.
    pub pod_sets: Vec<PodSet>,
}

/// How far one task has got.
pub enum Progress {
    Done,
    /// It has a pod that is placed, and expected to end then, or it backs off before a retry.
    Active(Option<Time>),
    Waiting(Task),
}

impl Workload {
    /// `namespace/workload/set`, or `namespace/workload` for a set with no name.
    pub fn set_name(&self, set: usize) -> String {
        let set = &self.pod_sets[set].name;
        format!("{}/{}{}{set}", self.namespace, self.name, if set.is_empty() { "" } else { "/" })
    }

    /// An unfinished set that this one waits for.
    pub fn awaited_by(&self, set: usize) -> Option<&PodSet> {
        self.pod_sets[set].after.iter().map(|&earlier| &self.pod_sets[earlier]).find(|earlier| !earlier.is_done())
    }

    /// The places of the sets that wait for this one, directly or not.
    pub fn followers(&self, set: usize) -> Vec<usize> {
        let mut followers = Vec::new();
        for (at, later) in self.pod_sets.iter().enumerate().skip(set + 1) {
            if later.after.iter().any(|earlier| *earlier == set || followers.contains(earlier)) {
                followers.push(at);
            }
        }
        followers
    }

    /// What is left of a workload whose tasks all wait, given how far each has got in the set at each place.
    pub fn remaining(&self, mut progress: impl FnMut(usize, &Task) -> Progress) -> Self {
        let pod_sets = self.pod_sets.iter().enumerate().map(|(at, whole)| {
            let (mut waiting, mut active, mut active_until) = (Vec::new(), 0, None);
            for task in &whole.waiting {
                match progress(at, task) {
                    Progress::Done => {}
                    Progress::Active(end) => {
                        active += 1;
                        active_until = end.into_iter().chain(active_until).reduce(Time::max);
                    }
                    Progress::Waiting(task) => waiting.push(task),
                }
            }
            // Room goes first to the pods that exist.
            waiting.sort_by_key(|task| !task.has_pod);
            let (name, after, spec, estimate) =
                (whole.name.clone(), whole.after.clone(), whole.spec.clone(), whole.estimate.clone());
            PodSet { name, after, spec, estimate, waiting, active, active_until, ..*whole }
        });
        Self { namespace: self.namespace.clone(), name: self.name.clone(), pod_sets: pod_sets.collect(), ..*self }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Locality {
    #[default]
    Required,
    Preferred,
}

impl Locality {
    /// Preferred locality weighs as much as the strongest preference.
    pub const WEIGHT: u32 = 100;
}

/// Alike tasks of one workload.
#[derive(Clone, Debug)]
pub struct PodSet {
    /// Empty for the only set of a kind of workload that has no others.
    pub name: Name,
    /// The places, in its workload, of the sets that must be done before it starts.
    pub after: Vec<usize>,
    /// How many of its pods must start together, if none runs yet.
    pub min_count: u32,
    pub spec: Arc<PodSpec>,
    /// Predicted CPU use of one task: the request, unless more is known.
    pub load: Millicores,
    pub estimate: Estimate,
    pub locality: Locality,
    /// Unset if something that the planner cannot see may keep its tasks from starting together later.
    pub holdable: bool,
    /// Once any task starts, a controller that is not ours makes as many pods as the parallelism allows.
    pub is_released_whole: bool,
    /// How many tasks it has in all.
    pub size: u32,
    /// The tasks that may be given a node.
    pub waiting: Vec<Task>,
    /// How many more like the last wait behind them. A driver may leave out those that the parallelism cannot reach yet.
    pub unlisted: usize,
    /// How many other tasks are unfinished: those with a node, and those backing off before a retry.
    pub active: u32,
    /// When the last of the running tasks is expected to end.
    pub active_until: Option<Time>,
}

impl PodSet {
    /// A set of which nothing has started, whose tasks use what they request.
    pub fn new(name: impl Into<Name>, spec: Arc<PodSpec>, estimate: Estimate, waiting: Vec<Task>) -> Self {
        let (load, size) = (spec.load(), waiting.len() as u32);
        Self {
            name: name.into(),
            after: Vec::new(),
            min_count: 1,
            spec,
            load,
            estimate,
            locality: Locality::Required,
            holdable: true,
            is_released_whole: false,
            size,
            waiting,
            unlisted: 0,
            active: 0,
            active_until: None,
        }
    }

    /// The same set, to start once the set at this place is done.
    pub fn after(mut self, earlier: usize) -> Self {
        self.after.push(earlier);
        self
    }

    pub fn waiting_count(&self) -> usize {
        self.waiting.len() + self.unlisted
    }

    /// How many of its waiting tasks must start now, if any does.
    pub fn least_to_start(&self) -> usize {
        if self.active > 0 { 1 } else { self.waiting.len().min(self.min_count as usize) }
    }

    pub fn is_done(&self) -> bool {
        self.waiting.is_empty() && self.active == 0
    }
}

#[derive(Clone, Debug)]
pub struct Task {
    pub index: u32,
    /// Where its split is. The tasks of one split entry should share this.
    pub data: Option<Arc<Data>>,
    /// The nodes on which its earlier attempts failed, with an entry for each failure.
    pub failed_on: Option<Arc<[Name]>>,
    /// Its pod exists already, and waits for a node.
    pub has_pod: bool,
}

impl Task {
    /// A task that has never run.
    pub fn new(index: u32, data: Option<Arc<Data>>) -> Self {
        Self { index, data, failed_on: None, has_pod: false }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Data {
    /// On these nodes, by name.
    Nodes(Vec<Name>),
    /// On the nodes that match.
    Selected(NodeSelector),
    /// On a bound volume with this node affinity. That binds even where locality is only preferred.
    Volume(NodeSelector),
}

impl Data {
    pub fn is_on(&self, node: &Node) -> bool {
        match self {
            Self::Nodes(names) => names.contains(&node.name),
            Self::Selected(selector) | Self::Volume(selector) => selector.matches(node),
        }
    }

    /// Selects the nodes that it is on.
    pub fn selector(&self) -> NodeSelector {
        match self {
            Self::Nodes(names) => {
                NodeSelector(vec![NodeTerm { name: vec![Operator::In(names.clone())], ..NodeTerm::default() }])
            }
            Self::Selected(selector) | Self::Volume(selector) => selector.clone(),
        }
    }

    /// Whether a task may run only where this data is.
    pub fn binds(&self, locality: Locality) -> bool {
        locality == Locality::Required || matches!(self, Self::Volume(_))
    }
}

/// How long one task of a set takes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Estimate {
    /// The workload's own `estimatedDuration`, at speed 1. Without it the task is never held.
    pub stated: Option<Seconds>,
    pub learned: Option<Learned>,
}

/// What history says of a kind of task.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Learned {
    /// The likely duration, at speed 1.
    pub expected: Seconds,
    /// A duration, at speed 1, that it is unlikely to exceed.
    pub upper: Seconds,
    /// The likely duration on particular nodes, by name, where it is not `expected` over the node's speed.
    pub on_node: Option<Arc<FxHashMap<Name, Seconds>>>,
}

impl Estimate {
    /// What a task is taken to last when nothing is known. It weighs nodes against each other, and holds nothing.
    const UNKNOWN: Seconds = 600.0;
    /// Estimates are rough: a task is given at least this many times its stated duration to finish in.
    const LEAST_MARGIN: f64 = 1.25;
    /// The margin until history shows how good a workload's estimates are.
    const FIRST_MARGIN: f64 = 2.0;

    pub fn stated(seconds: Seconds) -> Self {
        Self { stated: Some(seconds), learned: None }
    }

    pub fn is_known(&self) -> bool {
        self.stated.is_some() || self.learned.is_some()
    }

    /// The likely duration at speed 1.
    pub fn expected(&self) -> Seconds {
        self.learned.as_ref().map(|learned| learned.expected).or(self.stated).unwrap_or(Self::UNKNOWN)
    }

    pub fn expected_on(&self, node: &Node) -> Seconds {
        let known = self.on_node().and_then(|durations| durations.get(&node.name));
        known.copied().unwrap_or_else(|| self.expected() / node.profile.speed)
    }

    pub fn on_node(&self) -> Option<&FxHashMap<Name, Seconds>> {
        self.learned.as_ref()?.on_node.as_deref()
    }

    /// The duration at speed 1 that a deadline must leave room for. History can never take it below
    /// the stated estimate and its least margin.
    pub fn safe(&self) -> Seconds {
        match &self.learned {
            Some(learned) => learned.upper.max(self.stated.unwrap_or(0.0) * Self::LEAST_MARGIN).max(learned.expected),
            None => self.expected() * Self::FIRST_MARGIN,
        }
    }
}
