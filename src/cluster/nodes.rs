//! The nodes and the pods that hold room on them. A node is copied only when it changes while a snapshot shares it.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wattplan_planner::forecast::{Alarm, Gauge, Sample};
use wattplan_planner::model::{
    Estimate, Joules, Load, Millicores, Name, Node, NodeId, Resident, Residents, Seconds, Time, Usage, Watts,
};

use super::Key;
use wattplan_cache::convert::Profiles;

/// Counts changes to the nodes and their residents.
pub type Version = u64;

#[derive(Default)]
pub struct Nodes {
    nodes: Vec<Arc<Node>>,
    /// One for each of `nodes`.
    books: Vec<Book>,
    ids: FxHashMap<Name, NodeId>,
    /// Pods on nodes that we do not know, and since when. Watches keep no order between kinds.
    unhoused: FxHashMap<Name, (Time, Residents)>,
    profiles: Arc<Profiles>,
    version: Version,
    /// The last change to which nodes there are, or to their labels or profiles.
    reshaped: Version,
}

/// What is kept about a node that the planner has no use for.
struct Book {
    /// The last change that could make a planned pod a worse fit.
    tightened: Version,
    unready_since: Option<Time>,
    /// kube-scheduler has offered it to some pod since it last changed, so no setting of kube-scheduler's bars it.
    offered: bool,
    meter: Reading,
    gauge: Gauge,
    /// What history made of its threshold for this hour.
    learned: Load,
}

/// A node's running total of modelled energy for each millicore in use.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reading {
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

    /// How long a task is likely to take on a node, or on any if that is not known.
    pub fn duration(&self, estimate: &Estimate, node: Option<&str>) -> Seconds {
        node.and_then(|node| self.id(node))
            .map_or_else(|| estimate.expected(), |id| estimate.expected_on(&self.nodes[id]))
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
        self.id(name).is_some_and(|id| self.books[id].tightened <= version)
    }

    pub fn note_offer(&mut self, name: &str) {
        if let Some(id) = self.id(name) {
            self.books[id].offered = true;
        }
    }

    pub(super) fn was_offered(&self, id: NodeId) -> bool {
        self.books[id].offered
    }

    /// Looks at the nodes as they would be without one of this node's pods. That counts as no change.
    pub(super) fn without<T>(&mut self, id: NodeId, pod: &Key, look: impl FnOnce(&[Arc<Node>]) -> T) -> Option<T> {
        let pod = Arc::make_mut(&mut self.nodes[id]).residents.remove(&pod.namespace, &pod.name)?;
        let seen = look(&self.nodes);
        Arc::make_mut(&mut self.nodes[id]).residents.push(pod);
        Some(seen)
    }

    /// The nodes that hold tasks and are unready or gone, and since when.
    pub fn down(&self) -> FxHashMap<Name, Time> {
        let unready = self.nodes.iter().zip(&self.books);
        let unready = unready.filter_map(|(node, book)| Some((&node.name, book.unready_since?, &node.residents)));
        let gone = self.unhoused.iter().map(|(name, (since, residents))| (name, *since, residents));
        let down = unready.chain(gone).filter(|(.., residents)| residents.has_tasks());
        down.map(|(name, since, _)| (name.clone(), since)).collect()
    }

    /// Adds or updates a node, and says whether that changed anything.
    pub(super) fn put(&mut self, mut node: Node, now: Time) -> bool {
        let id = match self.id(&node.name) {
            Some(id) if is_alike(&self.nodes[id], &node) => return false,
            Some(id) => {
                let known = self.edit(id, now);
                (known.labels, known.taints, known.allocatable) = (node.labels, node.taints, node.allocatable);
                (known.ready, known.cordoned) = (node.ready, node.cordoned);
                id
            }
            None => {
                node.residents = self.unhoused.remove(&node.name).unwrap_or_default().1;
                self.ids.insert(node.name.clone(), self.nodes.len());
                self.nodes.push(Arc::new(node));
                let meter = Reading { at: now, per_millicore: 0.0 };
                self.books.push(Book {
                    tightened: 0,
                    unready_since: None,
                    offered: false,
                    meter,
                    gauge: Gauge::default(),
                    learned: 1.0,
                });
                self.nodes.len() - 1
            }
        };
        let book = &mut self.books[id];
        book.offered = false;
        book.unready_since = (!self.nodes[id].ready).then(|| book.unready_since.unwrap_or(now));
        self.appraise(id, now);
        true
    }

    pub(super) fn remove(&mut self, name: &str, now: Time) {
        let Some(id) = self.ids.remove(name) else { return };
        let (node, book) = (Arc::unwrap_or_clone(self.nodes.swap_remove(id)), self.books.swap_remove(id));
        if let Some(moved) = self.nodes.get(id) {
            self.ids.insert(moved.name.clone(), id);
        }
        if node.residents.iter().len() > 0 {
            self.unhoused.insert(node.name, (book.unready_since.unwrap_or(now), node.residents));
        }
        self.version += 1;
        self.reshaped = self.version;
    }

    pub(super) fn set_profiles(&mut self, profiles: Profiles, now: Time) {
        self.profiles = Arc::new(profiles);
        self.version += 1;
        self.reshaped = self.version;
        (0..self.nodes.len()).for_each(|id| self.appraise(id, now));
    }

    /// Sets all that a node's own object does not say: its profile and its threshold.
    fn appraise(&mut self, id: NodeId, now: Time) {
        let (profiles, learned) = (self.profiles.clone(), self.books[id].learned);
        let node = self.edit(id, now);
        (node.profile, node.threshold) = profiles.resolve(&node.labels, node.allocatable.cpu);
        node.threshold = node.threshold.min(learned);
        self.books[id].tightened = self.version;
        self.reshaped = self.version;
    }

    /// Applies a sample, or the lack of one, and the hour's threshold. `residents` have their new loads, if any do.
    pub(super) fn measure(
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
        let mut gauge = std::mem::take(&mut self.books[id].gauge);
        let node = self.edit(id, now);
        node.threshold = threshold;
        residents.into_iter().for_each(|residents| node.residents = residents);
        let outside = gauge.read(node, sample, alarm, now);
        (self.books[id].gauge, self.books[id].learned) = (gauge, threshold);
        outside
    }

    /// Moves a pod, or updates it where it is. Says whether that changes the room on any node.
    pub(super) fn reseat(&mut self, pod: &Key, from: Option<&Name>, to: Option<(Name, Resident)>, now: Time) -> bool {
        let before = from.and_then(|node| self.residents(node, now).remove(&pod.namespace, &pod.name));
        if let Some(node) = from
            && self.unhoused.get(node).is_some_and(|(_, residents)| residents.iter().len() == 0)
            && to.as_ref().is_none_or(|(to, _)| to != node)
        {
            self.unhoused.remove(node);
        }
        if let Some((before, id)) = before.as_ref().zip(from.and_then(|node| self.id(node)))
            && self.nodes[id].usage != Usage::Unknown
            && to.as_ref().is_none_or(|(_, after)| after.running_since != before.running_since)
        {
            self.books[id].gauge.note_departure(before, now);
        }
        let Some((node, resident)) = to else { return before.is_some() };
        let stayed = before.filter(|before| from == Some(&node) && before.spec.requests == resident.spec.requests);
        let changed = stayed.as_ref().is_none_or(|before| before.terminating != resident.terminating);
        self.residents(&node, now).push(resident);
        if let (None, Some(id)) = (stayed, self.id(&node)) {
            self.books[id].tightened = self.version;
        }
        changed
    }

    fn residents(&mut self, node: &Name, now: Time) -> &mut Residents {
        match self.id(node) {
            Some(id) => &mut self.edit(id, now).residents,
            None => &mut self.unhoused.entry(node.clone()).or_insert_with(|| (now, Residents::default())).1,
        }
    }

    fn edit(&mut self, id: NodeId, now: Time) -> &mut Node {
        self.version += 1;
        self.books[id].meter = self.read_by_id(id, now);
        Arc::make_mut(&mut self.nodes[id])
    }

    pub(super) fn read(&self, node: &str, now: Time) -> Option<Reading> {
        self.id(node).map(|id| self.read_by_id(id, now))
    }

    fn read_by_id(&self, id: NodeId, now: Time) -> Reading {
        let (node, last) = (&self.nodes[id], self.books[id].meter);
        let watts = if node.cpu_use() > 0 { node.watts() / node.cpu_use() as f64 } else { 0.0 };
        Reading { at: now, per_millicore: last.per_millicore + watts * (now - last.at).max(0.0) }
    }

    /// A pod's mean share of its node's power, by CPU, since a reading. Without one, the share it would have now.
    pub(super) fn share(&self, node: &str, load: Millicores, since: Option<Reading>, now: Time) -> Watts {
        let Some(id) = self.id(node) else { return 0.0 };
        let (node, until) = (&self.nodes[id], self.read_by_id(id, now));
        match since.filter(|since| since.at < now) {
            Some(since) => load as f64 * (until.per_millicore - since.per_millicore).max(0.0) / (now - since.at),
            None => {
                let cpu = (node.cpu_use() + load).max(1);
                node.profile.curve().watts(node.share(cpu)) * load as f64 / cpu as f64
            }
        }
    }
}

/// Most updates of a Node are heartbeats.
fn is_alike(a: &Node, b: &Node) -> bool {
    (&a.labels, &a.taints, &a.allocatable, a.ready, a.cordoned)
        == (&b.labels, &b.taints, &b.allocatable, b.ready, b.cordoned)
}
