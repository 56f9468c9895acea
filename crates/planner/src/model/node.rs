use std::sync::Arc;

use super::{Labels, Load, Marks, Millicores, Mobility, Name, PodSpec, Profile, Refusal, Resources, Time, Watts};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TaintEffect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Taint {
    pub key: Name,
    pub value: Name,
    pub effect: TaintEffect,
}

/// What measurement says of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    /// There is no fresh sample: its load comes from requests, and nothing is evicted from it.
    Unknown,
    Measured,
    /// It has stayed over its threshold for long enough to be relieved.
    Overloaded,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub name: Name,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    pub ready: bool,
    pub cordoned: bool,
    pub profile: Arc<Profile>,
    /// The load above which the node counts as overloaded.
    pub threshold: Load,
    /// Bound pods, and those that are promised room here.
    pub residents: Residents,
    /// Measured CPU use beyond the residents' predicted loads. It is negative if they use less.
    pub outside_load: Millicores,
    pub usage: Usage,
    /// When its last pod left, if it is empty and that is known.
    pub empty_since: Option<Time>,
    /// When the boot that is under way ends.
    pub booting_until: Option<Time>,
    /// It has rejected or failed pods, so work keeps away from it until then.
    pub avoided_until: Option<Time>,
}

impl Node {
    /// The overload threshold of a node whose profile states none.
    pub const DEFAULT_THRESHOLD: Load = 0.9;

    /// A ready, empty node with no labels.
    pub fn new(name: impl Into<Name>, allocatable: Resources, profile: Arc<Profile>) -> Self {
        Self {
            name: name.into(),
            labels: Labels::default(),
            taints: Vec::new(),
            allocatable,
            ready: true,
            cordoned: false,
            profile,
            threshold: Self::DEFAULT_THRESHOLD,
            residents: Residents::default(),
            outside_load: 0,
            usage: Usage::Unknown,
            empty_since: None,
            booting_until: None,
            avoided_until: None,
        }
    }

    /// Predicted CPU use.
    pub fn cpu_use(&self) -> Millicores {
        (self.residents.load + self.outside_load).max(0)
    }

    /// `cpu` as a share of this node.
    pub fn share(&self, cpu: Millicores) -> Load {
        cpu as f64 / self.allocatable.cpu.max(1) as f64
    }

    pub fn load(&self) -> Load {
        self.share(self.cpu_use())
    }

    /// The CPU use above which it is overloaded.
    pub fn threshold_cpu(&self) -> Millicores {
        self.cpu_at(self.threshold)
    }

    /// The CPU use at its stated optimal point, or else no limit.
    pub fn optimal_cpu(&self) -> Millicores {
        self.profile.optimal.map_or(Millicores::MAX, |optimal| self.cpu_at(optimal))
    }

    /// The most CPU use that costs no penalty.
    pub fn ceiling(&self) -> Millicores {
        self.threshold_cpu().min(self.optimal_cpu()).min(self.allocatable.cpu)
    }

    fn cpu_at(&self, load: Load) -> Millicores {
        (load * self.allocatable.cpu.max(1) as f64).round() as Millicores
    }

    /// Holds nothing but DaemonSet and mirror pods.
    pub fn is_empty(&self) -> bool {
        self.residents.occupants == 0
    }

    /// Has been empty for long enough to be switched off.
    pub fn is_off(&self, now: Time) -> bool {
        let since = self.empty_since.filter(|_| self.is_empty());
        self.profile.power_off().zip(since).is_some_and(|(off, since)| now - since > off.after_idle)
    }

    /// When work that is placed now begins, after any boot.
    pub fn start_time(&self, now: Time) -> Time {
        match self.profile.power_off() {
            Some(off) if self.is_off(now) => now + off.boot_time,
            _ => self.booting_until.map_or(now, |until| until.max(now)),
        }
    }

    /// Modelled power, once the node has settled with the pods that it holds.
    pub fn watts(&self) -> Watts {
        self.profile.settled_watts(self.load(), !self.is_empty())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// A DaemonSet or mirror pod, which keeps no node on.
    Daemon,
    /// Runs for ever, as far as we know.
    Service,
    /// An EnergyJob's task.
    Task { expected_end: Time },
}

/// A pod that holds room on a node.
#[derive(Clone, Debug)]
pub struct Resident {
    pub name: Name,
    pub spec: Arc<PodSpec>,
    /// Predicted CPU use: the request, unless more is known.
    pub load: Millicores,
    /// That load is a sample of its own.
    pub measured: bool,
    pub role: Role,
    /// Being deleted: it still holds room, but no longer counts as a replica.
    pub terminating: bool,
    /// When its containers started. Unset until they have, and for room that is only promised.
    pub running_since: Option<Time>,
    pub ready: bool,
    pub mobility: Mobility,
}

impl Resident {
    /// A pod that uses what it requests, and is never moved.
    pub fn new(name: impl Into<Name>, spec: Arc<PodSpec>, role: Role) -> Self {
        let (name, load, mobility) = (name.into(), spec.requests.cpu, Mobility::Fixed(Refusal::NotOptedIn));
        Self {
            name,
            load,
            measured: false,
            spec,
            role,
            terminating: false,
            running_since: None,
            ready: false,
            mobility,
        }
    }

    /// Takes a sample of its use as its load. One for a pod that has yet to start is of an earlier pod of its name.
    pub fn measure(&mut self, sample: Option<Millicores>) {
        if let Some(cpu) = sample.filter(|_| self.running_since.is_some()) {
            (self.load, self.measured) = (cpu, true);
        }
    }

    /// Whether wattplan chose its node.
    pub fn is_opted_in(&self) -> bool {
        !matches!(self.mobility, Mobility::Fixed(Refusal::NotOptedIn | Refusal::Daemon))
    }
}

/// A node's pods, with their totals kept up to date so that a cycle need not visit them all.
#[derive(Clone, Debug, Default)]
pub struct Residents {
    pods: Vec<Resident>,
    /// One for each of `pods`.
    marks: Vec<Marks>,
    requested: Resources,
    load: Millicores,
    occupants: i32,
    tasks: i32,
    repelling: i32,
}

impl Residents {
    pub fn push(&mut self, pod: Resident) {
        self.requested.add(&pod.spec.requests);
        self.count(&pod, 1);
        self.marks.push(Marks::of(&pod.spec));
        self.pods.push(pod);
    }

    pub fn remove(&mut self, namespace: &str, name: &str) -> Option<Resident> {
        let at = self.pods.iter().position(|pod| &*pod.name == name && &*pod.spec.namespace == namespace)?;
        let pod = self.pods.swap_remove(at);
        self.marks.swap_remove(at);
        self.requested.subtract(&pod.spec.requests);
        self.count(&pod, -1);
        Some(pod)
    }

    fn count(&mut self, pod: &Resident, sign: i32) {
        self.load = self.load.saturating_add(pod.load * i64::from(sign));
        self.occupants += sign * i32::from(pod.role != Role::Daemon);
        self.tasks += sign * i32::from(matches!(pod.role, Role::Task { .. }));
        self.repelling += sign * i32::from(pod.spec.repels());
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Resident> {
        self.pods.iter()
    }

    /// Those that have one of these marks, and perhaps a few more.
    pub(crate) fn marked<'a>(&'a self, sought: &[Marks]) -> impl Iterator<Item = &'a Resident> {
        let pods = self.marks.iter().zip(&self.pods);
        pods.filter(|(marks, _)| sought.iter().any(|&one| marks.include(one))).map(|(_, pod)| pod)
    }

    pub fn requested(&self) -> &Resources {
        &self.requested
    }

    /// Whether any is a task, and so will end.
    pub fn has_tasks(&self) -> bool {
        self.tasks > 0
    }

    /// Whether any keeps the node on for ever.
    pub fn has_services(&self) -> bool {
        self.occupants > self.tasks
    }

    pub fn repel(&self) -> bool {
        self.repelling > 0
    }
}

impl FromIterator<Resident> for Residents {
    fn from_iter<I: IntoIterator<Item = Resident>>(pods: I) -> Self {
        let mut residents = Self::default();
        pods.into_iter().for_each(|pod| residents.push(pod));
        residents
    }
}
