//! Deployments, scaled as the ReplicaSet controller would.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use wattplan_model::{Name, PendingPod, PowerState, Resident, Role, Seconds, Time, Usage};
use wattplan_planner::{Move, MoveLimits, Outcome};

use super::World;
use crate::{Scenario, Stay};

/// How long a node stays over its threshold before it counts as overloaded, as by default in a profile.
const OVERLOAD_TIME: Seconds = 180.0;

pub(super) struct Services {
    /// When which service is to have how many replicas, the latest first.
    changes: Vec<(Time, usize, u32)>,
    /// By service, its running replicas, as places in the schedule.
    running: Vec<Vec<usize>>,
    /// The service of each replica that has no node, by the replica's name.
    pending: HashMap<Name, usize>,
    /// By service, how many of those it has.
    waiting: Vec<usize>,
    /// When the use of some replicas changes, the latest first.
    load_changes: Vec<Time>,
    made: usize,
    /// By node.
    hot_since: Vec<Option<Time>>,
}

impl Services {
    pub fn new(scenario: &Scenario) -> Self {
        let all = scenario.services().iter().enumerate();
        let mut changes = Vec::from_iter(
            all.flat_map(|(at, service)| service.replicas.iter().map(move |&(time, count)| (time, at, count))),
        );
        changes.retain(|&(time, ..)| time < scenario.end());
        changes.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (running, hot_since) =
            (vec![Vec::new(); scenario.services().len()], vec![None; scenario.cluster().nodes.len()]);
        let mut load_changes = Vec::from_iter(
            scenario.services().iter().flat_map(|service| service.loads.0.iter().skip(1).map(|step| step.0)),
        );
        load_changes.sort_by(|a, b| b.total_cmp(a));
        load_changes.dedup();
        Self {
            changes,
            waiting: vec![0; running.len()],
            running,
            pending: HashMap::new(),
            load_changes,
            made: 0,
            hot_since,
        }
    }

    pub fn next_change(&self) -> Option<Time> {
        self.changes.last().map(|&(time, ..)| time)
    }

    pub fn pending(&self) -> usize {
        self.pending.len()
    }

    pub fn take_pending(&mut self, pod: &Name) -> Option<usize> {
        self.pending.remove(pod).inspect(|&service| self.waiting[service] -= 1)
    }
}

/// No real pod's name has a `#` in it.
fn replica_name(stay: usize) -> String {
    format!("#r{stay}")
}

fn stay_of(replica: &Resident) -> Option<usize> {
    replica.name.strip_prefix("#r")?.parse().ok()
}

impl World<'_> {
    pub(super) fn scale_services(&mut self) {
        let now = self.snapshot.now;
        while let Some((_, at, wanted)) = self.services.changes.pop_if(|(time, ..)| *time <= now) {
            // Replicas that have no node go first, and those that are still wanted come back.
            if std::mem::take(&mut self.services.waiting[at]) > 0 {
                self.snapshot.pods.retain(|pod| self.services.pending.get(&pod.name) != Some(&at));
                self.services.pending.retain(|_, service| *service != at);
            }
            while self.services.running[at].len() > wanted as usize {
                self.stop_replica(self.first_to_go(at));
            }
            for _ in self.services.running[at].len()..wanted as usize {
                self.services.made += 1;
                let name = Name::from(format!("#p{}", self.services.made));
                self.services.pending.insert(name.clone(), at);
                self.services.waiting[at] += 1;
                let service = &self.scenario.services()[at];
                let pod = PendingPod::new(name, service.spec.clone(), now);
                self.snapshot.pods.push(PendingPod {
                    load: if service.is_measured && now == 0.0 { service.loads.at(now) } else { pod.load },
                    ..pod
                });
            }
        }
    }

    /// Gives the replicas the use that they have by now.
    pub(super) fn follow_loads(&mut self) {
        let (now, changes) = (self.snapshot.now, &mut self.services.load_changes);
        if changes.last().is_none_or(|&next| next > now) {
            return;
        }
        changes.retain(|&time| time > now);
        let reloaded = |pod: &Resident| {
            let service = stay_of(pod).map(|id| &self.scenario.services()[self.schedule.replicas[id].0]);
            Resident { load: service.map_or(pod.load, |service| service.loads.at(now)), ..pod.clone() }
        };
        for node in &mut self.snapshot.nodes {
            Arc::make_mut(node).residents = node.residents.iter().map(reloaded).collect();
        }
    }

    /// The lowest deletion cost goes first, then a replica that shares its node with the most others, then the newest.
    fn first_to_go(&self, service: usize) -> usize {
        let (running, node) = (&self.services.running[service], |stay: usize| self.schedule.replicas[stay].1.node);
        let mut sharing = HashMap::<_, usize>::new();
        running.iter().for_each(|&stay| *sharing.entry(node(stay)).or_default() += 1);
        let rank = |&stay: &usize| {
            let cost = self.snapshot.nodes[node(stay)].deletion_cost().filter(|_| self.history.is_some());
            (cost.unwrap_or(0), Reverse(sharing[&node(stay)]), Reverse(stay))
        };
        running.iter().copied().min_by_key(rank).expect("it has more replicas than are wanted")
    }

    pub(super) fn start_replica(&mut self, at: usize, stay: Stay) {
        let (service, id) = (&self.scenario.services()[at], self.schedule.replicas.len());
        let (load, gpus) = (service.loads.at(stay.start), self.snapshot.nodes[stay.node].profile.gpus);
        self.schedule.replicas.push((at, Stay { load, gpu_watts: gpus.watts(&service.spec.requests), ..stay }));
        self.services.running[at].push(id);
        let node = Arc::make_mut(&mut self.snapshot.nodes[stay.node]);
        node.empty_since = None;
        node.residents.push(Resident {
            load,
            measured: true,
            running_since: Some(stay.start),
            ready: true,
            mobility: service.mobility.clone(),
            ..Resident::new(replica_name(id), service.spec.clone(), Role::Service)
        });
    }

    /// Returns its service.
    fn stop_replica(&mut self, id: usize) -> usize {
        let (now, (service, stay)) = (self.snapshot.now, &mut self.schedule.replicas[id]);
        stay.end = now;
        self.services.running[*service].retain(|&other| other != id);
        let node = Arc::make_mut(&mut self.snapshot.nodes[stay.node]);
        node.residents.remove(&self.scenario.services()[*service].spec.namespace, &replica_name(id));
        node.empty_since = node.is_empty().then_some(now);
        *service
    }

    /// The replacement runs at once.
    pub(super) fn evict(&mut self, planned: &Move, limits: &MoveLimits) {
        let Some(id) = stay_of(&planned.pod) else { return };
        let (now, log) = (self.snapshot.now, Arc::make_mut(&mut self.snapshot.moves));
        log.begin(planned, &self.snapshot.nodes, now, limits);
        planned.pod.owner().into_iter().for_each(|owner| log.end(&owner, Outcome::Arrived, now, limits));
        let service = self.stop_replica(id);
        self.start_replica(
            service,
            Stay { node: planned.to, placed: now, start: now, end: Time::INFINITY, load: 0, gpu_watts: 0.0 },
        );
        self.schedule.evictions += 1;
    }

    /// Gives the planner a sample of each node, without which it moves nothing.
    pub(super) fn measure(&mut self) {
        if self.scenario.services().is_empty() {
            return;
        }
        for (node, hot_since) in self.snapshot.nodes.iter_mut().zip(&mut self.services.hot_since) {
            *hot_since = (node.cpu_use() > node.threshold_cpu()).then(|| hot_since.unwrap_or(self.snapshot.now));
            let is_sustained = hot_since.is_some_and(|since| self.snapshot.now - since >= OVERLOAD_TIME);
            let usage = if is_sustained { Usage::Overloaded } else { Usage::Measured };
            if node.usage != usage && !matches!(node.power.state, PowerState::Off { .. }) {
                Arc::make_mut(node).usage = usage;
            }
        }
    }
}
