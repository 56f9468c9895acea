//! What a pod finds when kube-scheduler offers it nodes.

use std::sync::Arc;

use wattplan_cache::{Answer, Key, LEAST_SAMPLE, Reservation, can_go_unplanned, convert};
use wattplan_model::{Name, Node, Time};
use wattplan_planner::{Objective, Offer};

use super::link::Overlay;

/// kube-scheduler's question about one pod.
pub struct Question<'a> {
    pub key: Key,
    pub pod: convert::Pod,
    pub offered: &'a [&'a str],
}

#[derive(Debug, PartialEq)]
pub enum Claimed {
    /// Its room, on a node that it was offered.
    Node(Name),
    /// It had room on a node that it was not offered, and has given that up.
    NotOffered,
    /// It has none, and no plan will find it any.
    Unplanned,
    /// It has none yet.
    Nothing,
}

impl Overlay {
    pub fn claim(&mut self, question: &Question, now: Time) -> Claimed {
        let Question { key, pod, offered } = question;
        self.take_move_target(question, now);
        self.take_kept_room(question, now);
        if self.is_better_off_unplanned(question) {
            if !self.view.parked.contains_key(&pod.uid) {
                self.send(Answer::Unplanned(pod.spec.clone()));
            }
            self.send(Answer::Released(key.clone()));
            return Claimed::Unplanned;
        }
        let Some(own) = self.own_reservation(question).cloned() else {
            return match self.view.parked.get(&pod.uid) {
                Some(Some(nominated)) if offered.contains(&&**nominated) => Claimed::Node(nominated.clone()),
                Some(Some(_)) => Claimed::NotOffered,
                Some(None) => Claimed::Unplanned,
                None if pod.task.is_some() && self.cannot_judge(question) => Claimed::Unplanned,
                None => Claimed::Nothing,
            };
        };
        let Some(node) = offered.contains(&&*own.node).then(|| own.node.clone()).or_else(|| self.trade(&own, offered))
        else {
            self.send(Answer::Released(key.clone()));
            return Claimed::NotOffered;
        };
        self.send(Answer::Reserved(key.clone(), own.told(node.clone(), now)));
        Claimed::Node(node)
    }

    /// Reserves a pod the cheapest node on offer.
    pub fn claim_cheapest(
        &mut self,
        question: &Question,
        objective: Objective,
        reason: &str,
        now: Time,
    ) -> Option<Name> {
        let view = self.view.clone();
        let ids = Vec::from_iter(question.offered.iter().filter_map(|name| view.id(name)));
        let (first, pod) = (*ids.first()?, view.pending(&question.pod, now));
        let following = view.backlog + self.recent_pods.expected(now);
        self.recent_pods.add(now, pod.load);
        let nodes = self.nodes();
        let offer = Offer { now, nodes, namespaces: view.namespaces(), offered: &ids, following };
        // kube-scheduler has found room where we see none, and has the last word.
        let node = nodes[offer.cheapest(&pod, objective).unwrap_or(first)].clone();
        let reservation = Reservation::new(&pod, Some(question.pod.uid.clone()), &node, reason.into(), now);
        self.send(Answer::Reserved(question.key.clone(), reservation.told(node.name.clone(), now)));
        Some(node.name.clone())
    }

    pub fn own_reservation(&self, Question { key, pod, .. }: &Question) -> Option<&Reservation> {
        self.reservation(key).filter(|reservation| reservation.uid.as_ref() == Some(&pod.uid))
    }

    /// Whether the model cannot tell where the pod fits, as when kube-scheduler offers a node on which it sees no way
    /// for it ever to run.
    fn cannot_judge(&self, Question { pod, offered, .. }: &Question) -> bool {
        let mut nodes = offered.iter().filter_map(|name| self.view.id(name)).peekable();
        pod.spec.unmodelled || nodes.peek().is_some() && !nodes.any(|id| self.view.nodes[id].could_hold(&pod.spec))
    }

    /// Gives the replacement of an evicted pod the room that is held for it. Its reservation lapses while it cannot be
    /// scheduled, as when it must wait for the evicted pod to stop.
    fn take_move_target(&mut self, question: &Question, now: Time) {
        let (Question { key, pod, offered }, view) = (question, self.view.clone());
        let Some(owner) = pod.owner().filter(|_| !view.move_targets.is_empty()) else { return };
        let Some(target) = view.move_targets.get(&owner) else { return };
        if self.replacement(&owner).is_some_and(|uid| *uid != pod.uid) {
            return;
        }
        let unsampled = self.is_sample(offered) && !offered.contains(&&**target.node());
        self.send(Answer::Replaces { owner, pod: key.clone(), uid: pod.uid.clone(), unsampled });
        if self.own_reservation(question).is_none() {
            self.send(Answer::Released(target.placeholder.clone()));
            self.send(Answer::Reserved(key.clone(), target.reservation_for(pod, now)));
        }
    }

    /// Gives a pod of work that has just been released some of the room that was planned for that work.
    fn take_kept_room(&mut self, question: &Question, now: Time) {
        let (Question { key, pod, offered }, view) = (question, self.view.clone());
        let room =
            pod.batch.as_ref().and_then(|id| view.rooms.get(id)).filter(|_| self.own_reservation(question).is_none());
        let kept =
            room.into_iter().flat_map(|(keys, _)| keys.iter()).filter_map(|name| Some((name, self.reservation(name)?)));
        let mut open = kept.filter(|(_, kept)| offered.contains(&&*kept.node));
        if let Some((name, reservation)) = open.next().map(|(name, kept)| (name.clone(), kept.passed_to(pod, now))) {
            self.send(Answer::Released(name));
            self.send(Answer::Reserved(key.clone(), reservation));
        }
    }

    /// Whether kube-scheduler may have stopped looking, which it does only if it is told to try a share of the nodes.
    fn is_sample(&self, offered: &[&str]) -> bool {
        (LEAST_SAMPLE..=self.view.nodes.len() / 2).contains(&offered.len())
    }

    /// Each pod is then offered another small sample. Pods that followed their plan whenever they could would leave its
    /// nodes half filled, so where room is plentiful they drop it, and fill the best nodes of each sample.
    fn is_better_off_unplanned(&self, Question { pod, offered, .. }: &Question) -> bool {
        let view = &self.view;
        let has_room =
            |node: &&Arc<Node>| node.allocatable.shortage(node.residents.requested(), &pod.spec.requests).is_none();
        let roomy =
            || offered.iter().filter_map(|name| view.id(name)).map(|id| &view.nodes[id]).filter(has_room).count();
        // A pod that only some nodes suit is offered few even when kube-scheduler tries them all.
        let suitable =
            || view.nodes.iter().filter(|node| has_room(node) && node.could_hold(&pod.spec)).nth(2 * offered.len() - 1);
        self.is_sample(offered)
            && can_go_unplanned(pod, &view.move_targets)
            && 2 * roomy() >= offered.len()
            && suitable().is_some()
    }

    /// Gives this room to an alike pod whose own is on offer, which leaves the plan as good as it was.
    fn trade(&mut self, own: &Reservation, offered: &[&str]) -> Option<Name> {
        let (other, mut theirs) = offered.iter().find_map(|&node| {
            let mut alike = self
                .view
                .reservations
                .alike_on(node, &own.resident.spec)
                .filter_map(|pod| Some((pod, self.reservation(pod)?)));
            alike
                .find(|(_, theirs)| !theirs.told && &*theirs.node == node)
                .map(|(pod, theirs)| (pod.clone(), theirs.clone()))
        })?;
        let node = std::mem::replace(&mut theirs.node, own.node.clone());
        self.send(Answer::Reserved(other, theirs));
        Some(node)
    }
}
