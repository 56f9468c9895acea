//! Builders for small clusters.

use std::sync::Arc;

use wattplan_model::Obstacle;
use wattplan_model::*;
use wattplan_planner::{Plan, Policy, Snapshot, Stop, Wait, Work, cycle};

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";

pub fn profile(watts: &[Watts]) -> Profile {
    let points = watts.iter().enumerate().map(|(at, &drawn)| (at as f64 / (watts.len() - 1) as f64, drawn));
    Profile::new(PowerCurve::new(points.collect()).unwrap(), None)
}

/// A node with a straight curve, a threshold of 100%, and as many GiB as cores.
pub fn node(name: &str, cores: i64, watts_per_core: Watts) -> Node {
    let room = Resources { pods: 110, ..Resources::pod(cores * 1000, cores << 30) };
    let node = Node::new(name, room, Arc::new(profile(&[50.0, 50.0 + watts_per_core * cores as f64])));
    Node { labels: [(HOSTNAME, name)].into_iter().collect(), threshold: 1.0, ..node }
}

pub fn labelled(mut node: Node, key: &str, value: &str) -> Node {
    node.labels = node.labels.iter().cloned().chain([(key.into(), value.into())]).collect();
    node
}

pub fn hosting(mut node: Node, spec: PodSpec, role: Role) -> Node {
    node.residents.push(Resident::new(format!("resident-{}", node.residents.iter().len()), Arc::new(spec), role));
    node
}

/// Three eight-core nodes, from the cheapest to the dearest.
pub fn three() -> [Node; 3] {
    [node("a", 8, 2.0), node("b", 8, 5.0), node("c", 8, 9.0)]
}

pub fn spec(app: &str, cpu: Millicores) -> PodSpec {
    let labels = [("app", app)].into_iter().collect();
    PodSpec { namespace: "default".into(), labels, requests: Resources::pod(cpu, 0), ..PodSpec::default() }
}

pub fn term(app: &str, key: &str, strength: Strength) -> PodAffinity {
    let (selector, namespaces) = (Selector::equal([("app", app)]), vec!["default".into()]);
    PodAffinity { strength, topology_key: key.into(), selector, namespaces, namespace_selector: None }
}

pub fn spread(app: &str, key: &str, required: bool) -> Spread {
    let (topology_key, selector) = (key.into(), Selector::equal([("app", app)]));
    Spread {
        required,
        topology_key,
        selector,
        max_skew: 1,
        min_domains: 1,
        honour_affinity: true,
        honour_taints: false,
    }
}

pub fn set(kind: &str, spec: PodSpec, tasks: u32, estimate: Option<Seconds>) -> PodSet {
    let waiting = (0..tasks).map(|index| Task::new(index, None)).collect();
    let set = PodSet::new(kind, Arc::new(spec), Estimate { stated: estimate, learned: None }, waiting);
    if kind == "reduce" { set.after(0) } else { set }
}

/// A workload of map tasks only, created at time 0.
pub fn workload(
    name: &str,
    tasks: u32,
    cpu: Millicores,
    estimate: Option<Seconds>,
    deadline: Option<Time>,
) -> Workload {
    let pod_sets = vec![set("map", spec(name, cpu), tasks, estimate)];
    let (namespace, name) = ("default".into(), name.into());
    Workload { namespace, name, created: 0.0, deadline, suspended: false, parallelism: None, pod_sets }
}

pub fn on_nodes(names: &[&str]) -> Option<Arc<Data>> {
    Some(Arc::new(Data::Nodes(names.iter().map(|&name| name.into()).collect())))
}

#[derive(Clone, Debug, Default)]
pub struct Case {
    pub snapshot: Snapshot,
    pub policy: Policy,
}

impl Case {
    pub fn on(nodes: impl IntoIterator<Item = Node>) -> Self {
        let snapshot = Snapshot { nodes: nodes.into_iter().map(Arc::new).collect(), ..Snapshot::default() };
        Self { snapshot, ..Self::default() }
    }

    pub fn pods(mut self, count: usize, spec: PodSpec) -> Self {
        let (spec, pods) = (Arc::new(spec), &mut self.snapshot.pods);
        (0..count).for_each(|_| pods.push(PendingPod::new(format!("pod-{}", pods.len()), spec.clone(), 0.0)));
        self
    }

    pub fn workload(mut self, workload: Workload) -> Self {
        self.snapshot.workloads.push(workload);
        self
    }

    pub fn plan(&self) -> Plan {
        let plan = cycle(&self.snapshot, &self.policy, 1, Stop::evaluations(20_000));
        assert_eq!(plan.violation, None);
        plan
    }

    /// How many pods the plan puts on each node.
    pub fn counts(&self) -> Vec<usize> {
        self.plan().outcomes(&self.snapshot).iter().map(|outcome| outcome.placed).collect()
    }

    /// The `app` label and node of each placement, sorted.
    pub fn placed(&self) -> Vec<String> {
        let describe = |work: Work, node: NodeId| format!("{} on {}", self.app(work), self.snapshot.nodes[node].name);
        let mut placed: Vec<_> = self.plan().placements.iter().map(|one| describe(one.work, one.node)).collect();
        placed.sort();
        placed
    }

    pub fn app(&self, work: Work) -> &str {
        work.spec(&self.snapshot).labels.get("app").unwrap()
    }

    /// Each reason for waiting, with how much work has it.
    pub fn waits(&self) -> Vec<(Wait, usize)> {
        self.plan().waiting.into_iter().map(|waiting| (waiting.reason, waiting.work.len())).collect()
    }

    pub fn obstacles(&self) -> Vec<(Obstacle, usize)> {
        match &self.waits()[..] {
            [(Wait::NoRoom { obstacles }, _)] => obstacles.clone(),
            other => panic!("expected one kind of work with no room, not {other:?}"),
        }
    }
}
