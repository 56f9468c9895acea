//! The extender's link to the operator's loop: the latest view, and its own answers that the view does not have yet.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::sync::{mpsc, watch};
use wattplan_cache::{Answer, Key, Reservation, View};
use wattplan_forecast::RecentLoad;
use wattplan_model::{Name, Node};

pub enum Request {
    Apply(Answer),
    /// Plan without resting, because kube-scheduler is waiting.
    Hurry,
}

pub struct Link {
    pub(super) views: watch::Receiver<Arc<View>>,
    /// Only the extender's own requests take this lock.
    overlay: Mutex<Overlay>,
}

/// A view, with the answers that have been given since it was made.
pub(super) struct Overlay {
    pub view: Arc<View>,
    /// The pods that no plan has placed.
    pub recent_pods: RecentLoad,
    requests: mpsc::UnboundedSender<Request>,
    sent: u64,
    /// The last of those that were sent.
    unapplied: VecDeque<Answer>,
    reservations: FxHashMap<Key, Option<Reservation>>,
    /// The view's nodes with those reservations made. Worked out only when a node has to be priced.
    nodes: Option<Vec<Arc<Node>>>,
}

impl Link {
    pub fn new(views: watch::Receiver<Arc<View>>, requests: mpsc::UnboundedSender<Request>) -> Self {
        let (view, (unapplied, reservations)) = (views.borrow().clone(), Default::default());
        Self {
            views,
            overlay: Mutex::new(Overlay {
                view,
                recent_pods: RecentLoad::default(),
                requests,
                sent: 0,
                unapplied,
                reservations,
                nodes: None,
            }),
        }
    }

    pub(super) fn with<T>(&self, work: impl FnOnce(&mut Overlay) -> T) -> T {
        let mut overlay = self.overlay.lock();
        overlay.move_on_to(self.views.borrow().clone());
        work(&mut overlay)
    }
}

impl Overlay {
    fn move_on_to(&mut self, view: Arc<View>) {
        if Arc::ptr_eq(&view, &self.view) {
            return;
        }
        self.unapplied.drain(..self.unapplied.len() - (self.sent - view.answers) as usize);
        self.reservations = self.unapplied.iter().filter_map(change).collect();
        (self.view, self.nodes) = (view, None);
    }

    pub fn send(&mut self, answer: Answer) {
        if let Some((pod, after)) = change(&answer) {
            let before = self.reservation(&pod).cloned();
            self.nodes.iter_mut().for_each(|nodes| shift(&self.view, nodes, &pod, before.as_ref(), after.as_ref()));
            self.reservations.insert(pod, after);
        }
        self.sent += 1;
        self.unapplied.push_back(answer.clone());
        // The loop has gone only if this replica has stopped leading.
        let _ = self.requests.send(Request::Apply(answer));
    }

    pub fn hurry(&self) {
        let _ = self.requests.send(Request::Hurry);
    }

    pub fn reservation(&self, pod: &Key) -> Option<&Reservation> {
        self.reservations.get(pod).map_or_else(|| self.view.reservations.get(pod), Option::as_ref)
    }

    /// The UID of the pod that replaces an evicted one of this owner, if one has appeared.
    pub fn replacement(&self, owner: &Name) -> Option<&Name> {
        let known = self.view.move_targets.get(owner)?.replacement.as_ref().map(|(_, uid)| uid);
        known.or_else(|| {
            self.unapplied.iter().find_map(|answer| match answer {
                Answer::Replaces { owner: other, uid, .. } if other == owner => Some(uid),
                _ => None,
            })
        })
    }

    pub fn nodes(&mut self) -> &[Arc<Node>] {
        self.nodes.get_or_insert_with(|| {
            let mut nodes = self.view.nodes.clone();
            for (pod, after) in &self.reservations {
                shift(&self.view, &mut nodes, pod, self.view.reservations.get(pod), after.as_ref());
            }
            nodes
        })
    }
}

/// The reservation that an answer leaves a pod with, if it changes one.
fn change(answer: &Answer) -> Option<(Key, Option<Reservation>)> {
    match answer {
        Answer::Reserved(pod, reservation) => Some((pod.clone(), Some(reservation.clone()))),
        Answer::Released(pod) => Some((pod.clone(), None)),
        _ => None,
    }
}

fn shift(view: &View, nodes: &mut [Arc<Node>], pod: &Key, before: Option<&Reservation>, after: Option<&Reservation>) {
    if before.map(|it| &it.node) == after.map(|it| &it.node) {
        return;
    }
    if let Some(id) = before.and_then(|it| view.id(&it.node)) {
        Arc::make_mut(&mut nodes[id]).residents.remove(&pod.namespace, &pod.name);
    }
    if let Some((id, after)) = after.and_then(|it| Some((view.id(&it.node)?, it))) {
        Arc::make_mut(&mut nodes[id]).residents.push(after.resident.clone());
    }
}
