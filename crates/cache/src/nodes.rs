//! The nodes and the pods that hold room on them. A node is copied only when it changes while a snapshot shares it.

use std::sync::Arc;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::storage::v1::CSINode;
use rustc_hash::FxHashMap;
use wattplan_forecast::{Alarm, Sample, UsageTracker};
use wattplan_model::{
    Estimate, Joules, Labels, Load, Meter, Millicores, Name, Node, NodeId, PendingPod, Power, Resident, Residents,
    Role, Seconds, Time, Usage, Watts,
};
use wattplan_planner::{Objective, Offer};

use crate::convert::{Profiles, SignalSet};
use crate::{Key, Machine};

/// Counts changes to the nodes and their residents.
pub type Version = u64;

#[derive(Default)]
pub struct Nodes {
    nodes: Vec<Arc<Node>>,
    /// One for each of `nodes`.
    records: Vec<NodeRecord>,
    ids: Arc<FxHashMap<Name, NodeId>>,
    /// By node that has a CSINode, how many volumes each of its drivers can attach.
    attach_limits: FxHashMap<Name, Vec<(Name, usize)>>,
    /// Pods on nodes that we do not know, and since when. Watches keep no order between kinds.
    on_unknown_nodes: FxHashMap<Name, (Time, Residents)>,
    some_declare_features: bool,
    profiles: Arc<Profiles>,
    signals: SignalSet,
    version: Version,
    /// The last change to which nodes there are, or to their labels or profiles.
    reshaped: Version,
}

/// What is kept about a node that the planner has no use for.
#[derive(Default)]
struct NodeRecord {
    addresses: Vec<String>,
    declared_features: Vec<String>,
    /// The last change that could make a planned pod a worse fit.
    tightened: Version,
    machine: Machine,
    /// kube-scheduler has offered it to some pod since it last changed, so no setting of kube-scheduler's bars it.
    offered: bool,
    /// What a millicore of a task has been billed for.
    meter: Meter,
    usage: UsageTracker,
    /// What history made of its threshold for this hour.
    learned: Option<Load>,
}

/// A node's running total of modelled energy for each millicore in use.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reading {
    pub at: Time,
    per_millicore: Joules,
}

impl Nodes {
    pub fn all(&self) -> &[Arc<Node>] {
        &self.nodes
    }

    pub fn id(&self, name: &str) -> Option<NodeId> {
        self.ids.get(name).copied()
    }

    /// How long a task is likely to take on a node, or on any if that one is not known.
    pub fn duration(&self, estimate: &Estimate, node: &str) -> Seconds {
        self.get(node).map_or_else(|| estimate.expected(), |node| estimate.expected_on(node))
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Node>> {
        self.id(name).map(|id| &self.nodes[id])
    }

    pub(crate) fn ids(&self) -> &Arc<FxHashMap<Name, NodeId>> {
        &self.ids
    }

    pub fn addresses(&self) -> impl Iterator<Item = (&Name, &[String])> {
        self.nodes.iter().zip(&self.records).map(|(node, record)| (&node.name, &record.addresses[..]))
    }

    /// The nodes that lack a feature which this one declares. Only kube-scheduler knows whether a pod needs it.
    pub(crate) fn lacking_features_of(&self, name: &str) -> Vec<Name> {
        let wanted = self.id(name).map_or(&[][..], |id| &self.records[id].declared_features);
        let lacks = |record: &NodeRecord| !wanted.iter().all(|feature| record.declared_features.contains(feature));
        self.nodes
            .iter()
            .zip(&self.records)
            .filter(|(_, record)| lacks(record))
            .map(|(node, _)| node.name.clone())
            .collect()
    }

    pub(crate) fn set_attach_limits(&mut self, name: &Name, node: Option<&CSINode>) {
        let limits = node.map(|node| {
            node.spec.drivers.iter().map(|driver| {
                let count =
                    driver.allocatable.as_ref().and_then(|allocatable| usize::try_from(allocatable.count?).ok());
                (driver.name[..].into(), count.unwrap_or(usize::MAX))
            })
        });
        crate::put(&mut self.attach_limits, name.clone(), limits.map(Iterator::collect));
    }

    pub(crate) fn attach_limit(&self, node: &str, driver: &Name) -> usize {
        let of_driver =
            |limits: &Vec<(Name, usize)>| limits.iter().find(|(name, _)| name == driver).map_or(0, |&(_, count)| count);
        self.attach_limits.get(node).map_or(usize::MAX, of_driver)
    }

    pub fn machine(&self, name: &str) -> Option<&Machine> {
        Some(&self.records[self.id(name)?].machine)
    }

    /// Says whether that changed anything.
    pub fn set_power(&mut self, name: &str, power: Power, empty_since: Option<Time>, now: Time) -> bool {
        let changed =
            self.id(name).filter(|&id| (self.nodes[id].power, self.nodes[id].empty_since) != (power, empty_since));
        changed.map(|id| self.edit(id, now)).map(|node| (node.power, node.empty_since) = (power, empty_since)).is_some()
    }

    /// Has work keep away from a node until then.
    pub fn set_avoided(&mut self, name: &str, until: Option<Time>, now: Time) {
        if let Some(id) = self.id(name) {
            self.edit(id, now).avoided_until = until;
            self.records[id].tightened = self.version;
        }
    }

    pub(crate) fn set_gpu_reading(&mut self, id: NodeId, watts: Option<Watts>, now: Time) {
        if self.nodes[id].gpu_reading != watts {
            self.edit(id, now).gpu_reading = watts;
        }
    }

    pub(crate) fn measure_as_steady(&mut self, name: &str, cpu: Millicores, now: Time) {
        if let Some(id) = self.id(name) {
            UsageTracker::read_steady(self.edit(id, now), cpu);
        }
    }

    pub fn profiles(&self) -> &Arc<Profiles> {
        &self.profiles
    }

    pub fn version(&self) -> Version {
        self.version
    }

    pub fn reshaped(&self) -> Version {
        self.reshaped
    }

    /// Whether all that fitted this node at `version` still does.
    pub fn is_as_roomy(&self, name: &str, version: Version) -> bool {
        self.id(name).is_some_and(|id| self.records[id].tightened <= version)
    }

    pub(crate) fn note_offer(&mut self, name: &str) {
        if let Some(id) = self.id(name) {
            self.records[id].offered = true;
        }
    }

    /// Whether a pod that holds room on a node may take it without kube-scheduler's check. The node may have changed
    /// or filled since the plan.
    pub fn vouches_for(&self, pod: &PendingPod, name: &str, namespaces: &FxHashMap<Name, Labels>, now: Time) -> bool {
        let Some(id) = self.id(name).filter(|&id| self.records[id].offered) else { return false };
        let features = &self.records[id].declared_features;
        if self.some_declare_features && self.records.iter().any(|other| other.declared_features != *features) {
            return false;
        }
        let mut node = Node::clone(&self.nodes[id]);
        if node.residents.remove(&pod.spec.namespace, &pod.name).is_none() {
            return false;
        }
        // Other nodes matter only through rules between pods.
        let others = self
            .nodes
            .iter()
            .filter(|other| other.name != node.name && (pod.spec.minds_others() || other.residents.repel()));
        let others = Vec::from_iter(others.cloned());
        let nodes = [vec![Arc::new(node)], others].concat();
        Offer { now, nodes: &nodes, namespaces, offered: &[0], following: 0 }.cheapest(pod, Objective::Energy).is_some()
    }

    /// The nodes that hold tasks and are unready or gone, and since when.
    pub fn down(&self) -> FxHashMap<Name, Time> {
        let unready = self.nodes.iter().filter_map(|node| Some((&node.name, node.unready_since?, &node.residents)));
        let gone = self.on_unknown_nodes.iter().map(|(name, (since, residents))| (name, *since, residents));
        let down = unready.chain(gone).filter(|(.., residents)| residents.has_tasks());
        down.map(|(name, since, _)| (name.clone(), since)).collect()
    }

    /// Adds or updates a node, and says whether that changed anything.
    pub(crate) fn put(&mut self, node: Node, object: &core::Node, now: Time) -> bool {
        let (name, status) = (node.name.clone(), object.status.as_ref());
        let changed = self.update(node, now);
        let record = &mut self.records[self.ids[&name]];
        record.addresses =
            status.iter().flat_map(|status| status.addresses.iter().flatten()).map(|it| it.address.clone()).collect();
        let features = status.and_then(|status| status.declared_features.clone()).unwrap_or_default();
        self.some_declare_features |= !features.is_empty();
        record.declared_features = features;
        record.machine = Machine::of(object);
        changed
    }

    fn update(&mut self, mut node: Node, now: Time) -> bool {
        let id = match self.id(&node.name) {
            Some(id) if is_alike(&self.nodes[id], &node) => return false,
            Some(id) => {
                let known = self.edit(id, now);
                (known.labels, known.taints, known.allocatable) = (node.labels, node.taints, node.allocatable);
                (known.ready, known.cordoned, known.reserved_cpu) = (node.ready, node.cordoned, node.reserved_cpu);
                id
            }
            None => {
                node.residents = self.on_unknown_nodes.remove(&node.name).unwrap_or_default().1;
                Arc::make_mut(&mut self.ids).insert(node.name.clone(), self.nodes.len());
                self.nodes.push(Arc::new(node));
                self.records.push(NodeRecord::default());
                self.nodes.len() - 1
            }
        };
        self.records[id].offered = false;
        let node = self.edit(id, now);
        node.unready_since = (!node.ready).then(|| node.unready_since.unwrap_or(now));
        self.apply_profile(id, now);
        true
    }

    /// Says whether there was such a node.
    pub(crate) fn remove(&mut self, name: &str, now: Time) -> bool {
        let Some(id) = Arc::make_mut(&mut self.ids).remove(name) else { return false };
        let node = Arc::unwrap_or_clone(self.nodes.swap_remove(id));
        self.records.swap_remove(id);
        if let Some(moved) = self.nodes.get(id) {
            Arc::make_mut(&mut self.ids).insert(moved.name.clone(), id);
        }
        if node.residents.iter().len() > 0 {
            self.on_unknown_nodes.insert(node.name, (node.unready_since.unwrap_or(now), node.residents));
        }
        self.version += 1;
        self.reshaped = self.version;
        true
    }

    pub(crate) fn set_profiles(&mut self, profiles: Profiles, now: Time) {
        self.profiles = Arc::new(profiles);
        self.version += 1;
        self.reshaped = self.version;
        (0..self.nodes.len()).for_each(|id| self.apply_profile(id, now));
    }

    pub fn signals(&self) -> &SignalSet {
        &self.signals
    }

    /// Says whether they differ from the last.
    pub(crate) fn set_signals(&mut self, signals: SignalSet, now: Time) -> bool {
        let differ = self.signals != signals;
        if differ {
            self.signals = signals;
            (0..self.nodes.len())
                .for_each(|id| self.edit(id, now).signals = self.signals.resolve(&self.nodes[id].labels));
        }
        differ
    }

    /// Sets all that a node's own object does not say: its profile, its threshold and its signals.
    fn apply_profile(&mut self, id: NodeId, now: Time) {
        let (profiles, learned) = (self.profiles.clone(), self.records[id].learned);
        let signals = self.signals.resolve(&self.nodes[id].labels);
        let node = self.edit(id, now);
        node.signals = signals;
        (node.profile, node.threshold) = profiles.resolve(&node.labels, &node.allocatable, node.reserved_cpu);
        node.threshold = node.threshold.min(learned.unwrap_or(1.0));
        self.records[id].tightened = self.version;
        self.reshaped = self.version;
    }

    /// Applies a sample, or the lack of one, and the hour's threshold. `residents` have their new loads, if any do.
    pub(crate) fn measure(
        &mut self,
        id: NodeId,
        residents: Option<Residents>,
        sample: Option<Sample>,
        threshold: Load,
        alarm: Alarm,
        now: Time,
    ) -> Option<Load> {
        let node = &self.nodes[id];
        if residents.is_none() && node.usage == Usage::Unknown && node.threshold == threshold {
            return None;
        }
        let mut usage = std::mem::take(&mut self.records[id].usage);
        let node = self.edit(id, now);
        node.threshold = threshold;
        residents.into_iter().for_each(|residents| node.residents = residents);
        let outside = usage.read(node, sample, alarm, now);
        (self.records[id].usage, self.records[id].learned) = (usage, Some(threshold));
        outside
    }

    /// Moves a pod, or updates it where it is. Says whether that changes the room on any node.
    pub(crate) fn move_resident(
        &mut self,
        pod: &Key,
        from: Option<&Name>,
        to: Option<(Name, Resident)>,
        now: Time,
    ) -> bool {
        let before = from.and_then(|node| self.residents(node, now).remove(&pod.namespace, &pod.name));
        if let Some(node) = from
            && self.on_unknown_nodes.get(node).is_some_and(|(_, residents)| residents.iter().len() == 0)
            && to.as_ref().is_none_or(|(to, _)| to != node)
        {
            self.on_unknown_nodes.remove(node);
        }
        if let Some((before, id)) = before.as_ref().zip(from.and_then(|node| self.id(node)))
            && self.nodes[id].usage != Usage::Unknown
            && to.as_ref().is_none_or(|(_, after)| after.running_since != before.running_since)
        {
            self.records[id].usage.note_departure(before, now);
        }
        let Some((node, resident)) = to else { return before.is_some() };
        let stayed = before.filter(|before| from == Some(&node) && before.spec.requests == resident.spec.requests);
        let changed = stayed.as_ref().is_none_or(|before| before.terminating != resident.terminating);
        self.residents(&node, now).push(resident);
        if let (None, Some(id)) = (stayed, self.id(&node)) {
            self.records[id].tightened = self.version;
        }
        changed
    }

    fn residents(&mut self, node: &Name, now: Time) -> &mut Residents {
        match self.id(node) {
            Some(id) => &mut self.edit(id, now).residents,
            None => &mut self.on_unknown_nodes.entry(node.clone()).or_insert_with(|| (now, Residents::default())).1,
        }
    }

    fn edit(&mut self, id: NodeId, now: Time) -> &mut Node {
        self.version += 1;
        self.records[id].meter = self.metered(id, now);
        Arc::make_mut(&mut self.nodes[id])
    }

    pub(crate) fn read(&self, node: &str, now: Time) -> Option<Reading> {
        self.id(node).map(|id| Reading { at: now, per_millicore: self.metered(id, now).read(now) })
    }

    /// The node's meter, run on to now. The node has stood as it is since its last edit.
    fn metered(&self, id: NodeId, now: Time) -> Meter {
        let (node, mut meter) = (&self.nodes[id], self.records[id].meter);
        let is_in_use = node.cpu_use() > node.residents.daemon_load();
        meter.record_past(now, if is_in_use { node.billed_watts(Role::Service, 1) } else { 0.0 });
        meter
    }

    /// A pod's mean share of its node's power, by CPU, since a reading. Without one, the share it would have now.
    pub(crate) fn share(&self, node: &str, load: Millicores, since: Option<Reading>, now: Time) -> Watts {
        let Some(id) = self.id(node) else { return 0.0 };
        let (node, until) = (&self.nodes[id], self.metered(id, now).read(now));
        match since.filter(|since| since.at < now) {
            Some(since) => load as f64 * (until - since.per_millicore).max(0.0) / (now - since.at),
            None => {
                let cpu = (node.cpu_use() + load).max(1);
                node.profile.curve().watts(node.share(cpu)) * load as f64 / cpu as f64
            }
        }
    }
}

/// Most updates of a Node are heartbeats.
fn is_alike(a: &Node, b: &Node) -> bool {
    (&a.labels, &a.taints, &a.allocatable, a.ready, a.cordoned, a.reserved_cpu)
        == (&b.labels, &b.taints, &b.allocatable, b.ready, b.cordoned, b.reserved_cpu)
}
