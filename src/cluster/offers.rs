//! What a pod finds when kube-scheduler offers it nodes.

use wattplan_planner::model::{Name, Time};
use wattplan_planner::{Objective, Offer};

use super::{Key, Promise, State};
use wattplan_cache::convert;

/// Of more nodes than this, a pod with no planned one looks at a sample, whose cheapest is among the cheapest of all.
const MOST_LOOKED_AT: usize = 1024;

/// kube-scheduler's question about one pod.
pub struct Question<'a> {
    pub key: Key,
    pub uid: Name,
    pub pod: convert::Pod,
    pub offered: &'a [&'a str],
    /// The answer may name a node that is not on offer.
    pub open: bool,
}

#[derive(Debug, PartialEq)]
pub enum Claimed {
    /// Its room, on a node that it may have.
    Node(Name),
    /// It had room on a node that it may not have, and has given that up.
    NotOffered,
    /// It has none, and no plan will find it any.
    Unplanned,
    /// It has none yet.
    Nothing,
}

impl State {
    pub fn claim(&mut self, question: &Question, now: Time) -> Claimed {
        let Question { key, uid, pod, offered, .. } = question;
        if self.is_sample(offered) {
            offered.iter().for_each(|node| self.nodes.note_offer(node));
        }
        self.steer(key, uid, pod, Some(offered), now);
        if self.drop_plan(question, now) {
            return Claimed::Unplanned;
        }
        let known = self.pods.get(key).filter(|known| known.uid == *uid);
        let Some(own) = self.promised(key).filter(|promise| promise.uid.as_ref() == Some(uid)).cloned() else {
            return match known.map(|known| (&known.heading, known.lapsed)) {
                Some((Some(node), _)) if offered.contains(&&**node) => Claimed::Node(node.clone()),
                Some((Some(_), _)) => Claimed::NotOffered,
                Some((None, true)) => Claimed::Unplanned,
                _ => Claimed::Nothing,
            };
        };
        let may_have = offered.contains(&&*own.node) || self.reaches(question, &own.node, now);
        let Some(node) = may_have.then(|| own.node.clone()).or_else(|| self.trade(&own, offered, now)) else {
            self.revoke(key, now);
            return Claimed::NotOffered;
        };
        self.promise(key, own.told(node.clone(), now), now);
        Claimed::Node(node)
    }

    /// Promises a pod the cheapest node that it may have.
    pub fn claim_cheapest(
        &mut self,
        question: &Question,
        objective: Objective,
        reason: &str,
        now: Time,
    ) -> Option<Name> {
        let mut ids = Vec::from_iter(looked_at(question.offered).filter_map(|name| self.nodes.id(name)));
        let first = *ids.first()?;
        if let Some(reach) = self.reach(question, now) {
            ids.extend((0..self.nodes.all().len()).filter(|&id| reach(id)));
            ids.sort();
            ids.dedup();
        }
        let (nodes, pod) = (self.nodes.all(), self.pending(&question.pod, now));
        let offer = Offer { now, nodes, namespaces: &self.namespaces, offered: &ids, following: self.backlog };
        // kube-scheduler has found room where we see none, and has the last word.
        let node = &nodes[offer.cheapest(&pod, objective).unwrap_or(first)];
        let (name, promise) =
            (node.name.clone(), Promise::new(&pod, Some(question.uid.clone()), node, reason.into(), now));
        self.promise(&question.key, promise.told(name.clone(), now), now);
        Some(name)
    }

    /// Gives this room to an alike pod whose own is on offer, which leaves the plan as good as it was.
    fn trade(&mut self, own: &Promise, offered: &[&str], now: Time) -> Option<Name> {
        let other = offered.iter().find_map(|node| self.promises.alike_on(node, &own.resident.spec))?.clone();
        let mut theirs = self.promised(&other)?.clone();
        let node = std::mem::replace(&mut theirs.node, own.node.clone());
        self.promise(&other, theirs, now);
        Some(node)
    }
}

/// Steps of a large prime favour no zone or pool, whatever the order of the nodes.
fn looked_at<'a>(offered: &[&'a str]) -> impl Iterator<Item = &'a str> {
    const PRIME: usize = 2_654_435_761;
    (0..offered.len().min(MOST_LOOKED_AT)).map(|step| offered[step * PRIME % offered.len()])
}
