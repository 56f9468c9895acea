//! What the cache does for moves: it says what may move and where, and keeps room for each replacement.

use std::cell::OnceCell;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use wattplan_model::{Mobility, Name, Node, NodeSelector, NodeTerm, Operator, PendingPod, Refusal, Resident, Time};
use wattplan_planner::Snapshot;

use crate::{Cache, Key, Reservation, convert};

/// Where the replacement of an evicted pod should run.
#[derive(Clone, Debug)]
pub struct MoveTarget {
    /// The name under which the room is held until the replacement appears. No pod can have it.
    pub placeholder: Key,
    reservation: Reservation,
    /// The replacement and its UID, once it has appeared.
    pub replacement: Option<(Key, Name)>,
    /// kube-scheduler offered only a sample of the nodes, and the destination was not in it.
    pub unsampled: bool,
}

impl MoveTarget {
    pub fn node(&self) -> &Name {
        &self.reservation.node
    }

    /// The same room, for the replacement.
    pub fn reservation_for(&self, pod: &convert::Pod, now: Time) -> Reservation {
        self.reservation.passed_to(pod, now)
    }
}

/// By node and CSI driver, the claims that are in use there.
type Attachments<'a> = FxHashMap<(&'a Name, &'a Name), FxHashSet<(&'a Name, &'a Name)>>;

impl Cache {
    /// Adds to a snapshot of this cache what moves are planned by: what may move on the sources, and the budgets.
    pub fn prepare_for_moves(&self, snapshot: &mut Snapshot, is_source: impl Fn(&Node) -> bool) {
        let attachments = OnceCell::new();
        for node in snapshot.nodes.iter_mut().filter(|node| is_source(node)) {
            let lacking_features = OnceCell::new();
            let mobilised = |resident: &Resident| {
                let mut resident = Resident { mobility: Mobility::Fixed(Refusal::NotRunning), ..resident.clone() };
                let Some(pod) = self.bound(&Key::of_resident(&resident)) else { return resident };
                resident.mobility = Mobility::Fixed(pod.refusal.unwrap_or(Refusal::Bare));
                pod.mobilise(&mut resident, self.catalog(), self.context.set_of(pod).map(|(workload, _)| workload));
                if !matches!(resident.mobility, Mobility::Fixed(_)) {
                    let lacking = lacking_features.get_or_init(|| self.nodes.lacking_features_of(&node.name));
                    self.keep_off(&mut resident, [&lacking[..], &self.unable_to_attach(pod, &attachments)].concat());
                }
                resident
            };
            *node = Arc::new(Node { residents: node.residents.iter().map(mobilised).collect(), ..Node::clone(node) });
        }
        snapshot.disruption_budgets = self.disruption_budgets.values().cloned().collect();
    }

    /// The nodes that lack the CSI driver of one of the pod's volumes, or have no attachment to spare for it.
    fn unable_to_attach<'a>(&'a self, pod: &convert::Pod, attachments: &OnceCell<Attachments<'a>>) -> Vec<Name> {
        let driver = |namespace: &Name, claim: &Name| self.catalog().volume(namespace, claim)?.csi_driver.as_ref();
        let drivers: Vec<&Name> = pod.claims.iter().filter_map(|claim| driver(&pod.spec.namespace, claim)).collect();
        if drivers.is_empty() {
            return Vec::new();
        }
        let attachments = attachments.get_or_init(|| {
            let mut all = Attachments::default();
            for (pod, claim) in self.pods.iter().flat_map(|pod| pod.claims.iter().map(move |claim| (pod, claim))) {
                if let Some(place) = pod.node.as_ref().zip(driver(&pod.spec.namespace, claim)) {
                    all.entry(place).or_default().insert((&pod.spec.namespace, claim));
                }
            }
            all
        });
        let is_short = |node: &Name, driver: &Name| {
            let used = attachments.get(&(node, driver)).map_or(0, FxHashSet::len);
            used + drivers.iter().filter(|&&other| other == driver).count() > self.nodes.attach_limit(node, driver)
        };
        let names = self.nodes.all().iter().map(|node| &node.name);
        names.filter(|node| drivers.iter().any(|driver| is_short(node, driver))).cloned().collect()
    }

    fn keep_off(&self, pod: &mut Resident, nodes: Vec<Name>) {
        if nodes.is_empty() {
            return;
        }
        let spec =
            if let Mobility::Task(task) = &mut pod.mobility { &mut Arc::make_mut(task).spec } else { &mut pod.spec };
        let mut confined = (**spec).clone();
        confined
            .nodes
            .volumes
            .push(NodeSelector(vec![NodeTerm { name: vec![Operator::NotIn(nodes)], ..NodeTerm::default() }]));
        *spec = self.catalog().share(confined);
    }

    /// Holds room on `node` for the next pod of this owner.
    pub fn begin_move(&mut self, owner: &Name, replacement: PendingPod, node: &Node, reason: String, now: Time) {
        let placeholder = Key { namespace: replacement.spec.namespace.clone(), name: owner.clone() };
        let reservation = Reservation::new(&PendingPod { name: owner.clone(), ..replacement }, None, node, reason, now);
        self.reserve(&placeholder, reservation.clone(), now);
        self.move_targets
            .insert(owner.clone(), MoveTarget { placeholder, reservation, replacement: None, unsampled: false });
    }

    /// Looks for a replacement that appeared while no operator ran.
    pub fn find_replacement(&mut self, owner: &Name, victim: &Name, since: Time, now: Time) {
        let is_new = |pod: &&convert::Pod| {
            pod.created >= Some(since.floor()) && pod.uid != *victim && pod.owner().as_ref() == Some(owner)
        };
        let first = self
            .pods
            .iter()
            .filter(is_new)
            .min_by(|a, b| a.created.unwrap_or(now).total_cmp(&b.created.unwrap_or(now)));
        if let Some((key, uid)) = first.map(|pod| (pod.key(), pod.uid.clone())) {
            self.hand_over(owner, &key, &uid, now);
        }
    }

    pub fn move_target(&self, owner: &str) -> Option<&MoveTarget> {
        self.move_targets.get(owner)
    }

    /// Gives up whatever room is still held under a placeholder.
    pub fn end_move(&mut self, owner: &str, now: Time) {
        if let Some(target) = self.move_targets.remove(owner) {
            self.release(&target.placeholder, now);
        }
    }

    /// Gives a pod that waits the room that is held for its owner, if any is.
    pub(crate) fn offer_move_target(&mut self, key: &Key, now: Time) {
        let pod = self.pod(key).filter(|_| !self.move_targets.is_empty());
        if let Some((owner, uid)) = pod.and_then(|pod| Some((pod.owner()?, pod.uid.clone()))) {
            self.hand_over(&owner, key, &uid, now);
        }
    }

    /// Takes the pod for the replacement, if it is the first. The watch or kube-scheduler may be the first to show it.
    pub(crate) fn hand_over(&mut self, owner: &Name, key: &Key, uid: &Name, now: Time) {
        let Some(target) = self.move_targets.get_mut(owner).filter(|target| target.replacement.is_none()) else {
            return;
        };
        target.replacement = Some((key.clone(), uid.clone()));
        let target = target.clone();
        self.release(&target.placeholder, now);
        if let Some(pod) = self.pod(key).filter(|pod| pod.uid == *uid && self.is_unplaced(key)) {
            self.reserve(key, target.reservation_for(pod, now), now);
        }
    }
}
