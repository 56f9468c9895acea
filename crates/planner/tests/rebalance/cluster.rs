//! A cluster of four-core nodes in which evicted pods come back at once.

use std::sync::Arc;

use wattplan_forecast::UsageTracker;
use wattplan_model::*;
use wattplan_planner::{Move, Outcome, Plan, Policy, Rebalance, Snapshot, Solver, Stop, check, cycle};

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const POWER_OFF: Option<PowerOff> = Some(PowerOff { after_idle: 600.0, boot_time: 120.0, watts: 0.0 });

pub struct Cluster {
    pub snapshot: Snapshot,
    pub policy: Policy,
    pods: u32,
}

pub fn spec(workload: &str, cpu: Millicores) -> PodSpec {
    let (namespace, labels) = ("default".into(), [("app", workload)].into_iter().collect());
    PodSpec {
        namespace,
        labels,
        requests: Resources::pod(cpu, 0),
        replica_of: Some(workload.into()),
        ..PodSpec::default()
    }
}

impl Cluster {
    /// Nodes with a threshold of 70%. Those that switch off are consolidated.
    pub fn new(nodes: usize, power_off: Option<PowerOff>) -> Self {
        let profile = Arc::new(Profile::new(PowerCurve::new(vec![(0.0, 100.0), (1.0, 300.0)]).unwrap(), power_off));
        let node = |id| {
            let (name, room) = (format!("n{id}"), Resources { pods: 110, ..Resources::pod(4000, 0) });
            let labels = [(HOSTNAME, &*name)].into_iter().collect();
            Arc::new(Node { labels, threshold: 0.7, usage: Usage::Measured, ..Node::new(name, room, profile.clone()) })
        };
        let snapshot = Snapshot { now: 1000.0, nodes: (0..nodes).map(node).collect(), ..Snapshot::default() };
        let rebalance = if power_off.is_some() { Rebalance::Consolidate } else { Rebalance::Overload };
        Self { snapshot, policy: Policy { rebalance, solver: Solver::Greedy, ..Policy::default() }, pods: 0 }
    }

    pub fn node(&mut self, id: NodeId) -> &mut Node {
        Arc::make_mut(&mut self.snapshot.nodes[id])
    }

    /// Adds a Ready replica that uses what it requests, unless `edit` says otherwise. Returns its name.
    pub fn add_with(&mut self, node: NodeId, spec: impl Into<Arc<PodSpec>>, edit: impl FnOnce(&mut Resident)) -> Name {
        let spec = spec.into();
        self.pods += 1;
        let name: Name = format!("{}-{}", spec.labels.get("app").unwrap(), self.pods).into();
        let mut pod = Resident::new(name.clone(), spec, Role::Service);
        (pod.running_since, pod.ready, pod.measured) = (Some(self.snapshot.now), true, true);
        pod.mobility = Mobility::Replica;
        edit(&mut pod);
        self.node(node).residents.push(pod);
        self.sample(node);
        name
    }

    pub fn add(&mut self, nodes: &[NodeId], spec: PodSpec) {
        let spec = Arc::new(spec);
        nodes.iter().for_each(|&node| drop(self.add_with(node, spec.clone(), |_| ())));
    }

    /// Adds a pod of the default scheduler.
    pub fn add_foreign(&mut self, node: NodeId, cpu: Millicores) -> Name {
        self.add_with(node, spec("foreign", cpu), |pod| pod.mobility = Mobility::Fixed(Refusal::NotOptedIn))
    }

    pub fn remove(&mut self, node: NodeId, pod: &str) -> Option<Resident> {
        let pod = self.node(node).residents.remove("default", pod);
        self.sample(node);
        pod
    }

    fn sample(&mut self, node: NodeId) {
        let cpu = self.snapshot.nodes[node].cpu_use();
        UsageTracker::read_steady(self.node(node), cpu);
    }

    pub fn plan(&self) -> Plan {
        let plan = cycle(&self.snapshot, &self.policy, 1, Stop::QUICK);
        check(&self.snapshot, &self.policy, &plan).unwrap();
        plan
    }

    /// Each move as its workload, its source and its destination.
    pub fn moves(&self) -> Vec<(String, NodeId, NodeId)> {
        let app = |planned: &Move| planned.pod.spec.labels.get("app").unwrap().to_string();
        self.plan().moves.iter().map(|planned| (app(planned), planned.from, planned.to)).collect()
    }

    /// The distinct refusals, but for that of the default scheduler's pods.
    pub fn refusals(&self) -> Vec<Refusal> {
        let mut reasons: Vec<_> = self.plan().refused.iter().map(|refused| refused.reason).collect();
        reasons.retain(|&reason| reason != Refusal::NotOptedIn);
        reasons.sort();
        reasons.dedup();
        reasons
    }

    pub fn begin(&mut self, planned: &Move) {
        Arc::make_mut(&mut self.snapshot.moves).begin(
            planned,
            &self.snapshot.nodes,
            self.snapshot.now,
            &self.policy.moves,
        );
    }

    pub fn end(&mut self, planned: &Move, outcome: Outcome) {
        let (owner, now) = (planned.pod.owner().unwrap(), self.snapshot.now);
        Arc::make_mut(&mut self.snapshot.moves).end(&owner, outcome, now, &self.policy.moves);
    }

    /// Lets five minutes pass, and carries out a plan. Gives each move with the name of its replacement.
    pub fn step(&mut self, mut lands_on: impl FnMut(&Move) -> NodeId) -> Vec<(Move, Name)> {
        self.snapshot.now += 300.0;
        let moves = self.plan().moves;
        moves.iter().for_each(|planned| self.begin(planned));
        let carry_out = |planned: Move| {
            let (pod, node) = (self.remove(planned.from, &planned.pod.name).unwrap(), lands_on(&planned));
            self.end(&planned, if node == planned.to { Outcome::Arrived } else { Outcome::Strayed });
            (planned, self.add_with(node, pod.spec, |replacement| replacement.load = pod.load))
        };
        moves.into_iter().map(carry_out).collect()
    }

    /// How many moves this many steps make, when every replacement is steered.
    pub fn run(&mut self, steps: usize) -> usize {
        (0..steps).map(|_| self.step(|planned| planned.to).len()).sum()
    }

    pub fn empty_nodes(&self) -> usize {
        self.snapshot.nodes.iter().filter(|node| node.is_empty()).count()
    }
}
