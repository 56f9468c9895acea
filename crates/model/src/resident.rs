//! The pods that hold room on a node.

use std::sync::Arc;

use crate::{Fingerprint, Millicores, Mobility, Name, PodSpec, Refusal, Resources, Time};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// A DaemonSet or mirror pod, which keeps no node on.
    Daemon,
    /// Runs for ever, as far as we know.
    Service,
    /// A workload's task.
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
    /// When its containers started. Unset until they have, and for room that is only reserved.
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

    /// What would recreate it, as `namespace/owner`.
    pub fn owner(&self) -> Option<Name> {
        let owner = match &self.mobility {
            Mobility::Batch(workload) => workload,
            Mobility::Task(task) => &task.workload,
            Mobility::Replica | Mobility::Fixed(_) => self.spec.replica_of.as_ref()?,
        };
        Some(format!("{}/{owner}", self.spec.namespace).into())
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
    fingerprints: Vec<Fingerprint>,
    requested: Resources,
    load: Millicores,
    daemon_load: Millicores,
    occupants: i32,
    tasks: i32,
    repelling: i32,
}

impl Residents {
    pub fn push(&mut self, pod: Resident) {
        self.requested.add(&pod.spec.requests);
        self.count(&pod, 1);
        self.fingerprints.push(Fingerprint::of(&pod.spec));
        self.pods.push(pod);
    }

    pub fn remove(&mut self, namespace: &str, name: &str) -> Option<Resident> {
        let at = self.pods.iter().position(|pod| &*pod.name == name && &*pod.spec.namespace == namespace)?;
        let pod = self.pods.swap_remove(at);
        self.fingerprints.swap_remove(at);
        self.requested.subtract(&pod.spec.requests);
        self.count(&pod, -1);
        Some(pod)
    }

    fn count(&mut self, pod: &Resident, sign: i32) {
        self.load = self.load.saturating_add(pod.load * i64::from(sign));
        if pod.role == Role::Daemon {
            self.daemon_load = self.daemon_load.saturating_add(pod.load * i64::from(sign));
        }
        self.occupants += sign * i32::from(pod.role != Role::Daemon);
        self.tasks += sign * i32::from(matches!(pod.role, Role::Task { .. }));
        self.repelling += sign * i32::from(pod.spec.repels());
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Resident> {
        self.pods.iter()
    }

    /// Those that have one of these marks, and perhaps a few more.
    pub fn with_fingerprint<'a>(&'a self, sought: &[Fingerprint]) -> impl Iterator<Item = &'a Resident> {
        let pods = self.fingerprints.iter().zip(&self.pods);
        pods.filter(|(fingerprints, _)| sought.iter().any(|&one| fingerprints.include(one))).map(|(_, pod)| pod)
    }

    pub fn requested(&self) -> &Resources {
        &self.requested
    }

    /// Their predicted CPU use.
    pub fn load(&self) -> Millicores {
        self.load
    }

    /// The part of it that DaemonSet and mirror pods have.
    pub fn daemon_load(&self) -> Millicores {
        self.daemon_load
    }

    /// Whether there are none but DaemonSet and mirror pods.
    pub fn are_all_daemons(&self) -> bool {
        self.occupants == 0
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
