//! The moves that are under way or lately were: what keeps the rebalancer from going round in circles.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wattplan_model::{HOUR, Millicores, Name, Node, NodeId, PodSpec, Resident, Role, Seconds, Time};

use crate::policy::MoveLimits;

/// No pod of a workload is moved to a node that one of them left within this long.
const NO_RETURN: Seconds = 6.0 * HOUR;
/// The pause after the first, the second and any later failure in a row.
const BACKOFF: [Seconds; 3] = [0.5 * HOUR, 2.0 * HOUR, MEMORY];
/// A node that gets a new pod within this long of losing one was not left to switch off.
const REFILL: Seconds = HOUR;
const MEMORY: Seconds = 7.0 * 24.0 * HOUR;
/// Of workloads, and of nodes.
const MOST_RECORDS: usize = 5000;

/// A pod to evict, and where its replacement should run.
#[derive(Clone, Debug)]
pub struct Move {
    pub pod: Resident,
    pub from: NodeId,
    pub to: NodeId,
    /// What the replacement needs of its node.
    pub spec: Arc<PodSpec>,
    /// The replacement's predicted CPU use.
    pub load: Millicores,
    pub reason: MoveReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MoveReason {
    Overload,
    Consolidation,
}

impl MoveReason {
    pub fn name(self) -> &'static str {
        ["overload", "consolidation"][self as usize]
    }
}

impl fmt::Display for MoveReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Overload => "its node has stayed over its overload threshold",
            Self::Consolidation => "its node can be emptied and switched off",
        })
    }
}

/// How a move ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The replacement is Ready on the destination.
    Arrived,
    /// The pod was not evicted after all.
    Refused,
    /// The replacement went to another node.
    Strayed,
    /// No replacement became Ready.
    Failed,
}

impl Outcome {
    pub const ALL: [Self; 4] = [Self::Arrived, Self::Refused, Self::Strayed, Self::Failed];

    pub fn name(self) -> &'static str {
        ["arrived", "refused", "strayed", "failed"][self as usize]
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MoveLog {
    /// By owner. A driver that restarts puts back those that it can follow.
    #[serde(skip)]
    under_way: BTreeMap<Name, UnderWay>,
    owners: BTreeMap<Name, Owner>,
    /// By node.
    drains: BTreeMap<Name, Drain>,
}

#[derive(Clone, Debug, PartialEq)]
struct UnderWay {
    pod: Name,
    from: Name,
    to: Name,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Owner {
    rests_until: Time,
    evictions: u32,
    /// In a row.
    failures: usize,
    left: Vec<(Name, Time)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Drain {
    began: Time,
    last_move: Time,
    /// How often in a row the node was refilled before this.
    refills: usize,
}

impl MoveLog {
    /// Notes a move between two of these nodes, before its eviction.
    pub fn begin(&mut self, planned: &Move, nodes: &[Arc<Node>], now: Time, limits: &MoveLimits) {
        let Some(owner) = planned.pod.owner() else { return };
        let from = &nodes[planned.from];
        let record = self.owners.entry(owner.clone()).or_default();
        record.left.retain(|(node, at)| *node != from.name && now - at < NO_RETURN);
        record.left.push((from.name.clone(), now));
        record.rests_until = now + limits.cooldown;
        record.evictions += 1;
        if planned.reason == MoveReason::Consolidation {
            let (began, refills) = match self.drains.get(&from.name) {
                Some(drain) if drain.refilled_at(from).is_none() => (drain.began, drain.refills),
                Some(drain) if drain.was_undone(from) => (now, drain.refills + 1),
                _ => (now, 0),
            };
            self.drains.insert(from.name.clone(), Drain { began, last_move: now, refills });
        }
        self.resume(owner, planned.pod.name.clone(), from.name.clone(), nodes[planned.to].name.clone());
        forget(&mut self.owners, now, |owner| owner.rests_until);
        forget(&mut self.drains, now, |drain| drain.last_move);
    }

    /// Counts a move as under way that has already begun.
    pub fn resume(&mut self, owner: Name, pod: Name, from: Name, to: Name) {
        self.under_way.insert(owner, UnderWay { pod, from, to });
    }

    /// Notes the end of the move of a pod that had this [`Resident::owner`].
    pub fn end(&mut self, owner: &str, outcome: Outcome, now: Time, limits: &MoveLimits) {
        self.under_way.remove(owner);
        let Some(record) = self.owners.get_mut(owner) else { return };
        record.rests_until = now + limits.cooldown;
        match outcome {
            Outcome::Arrived => record.failures = 0,
            Outcome::Refused => record.evictions = record.evictions.saturating_sub(1),
            Outcome::Strayed | Outcome::Failed => {
                record.rests_until += backoff(record.failures);
                record.failures += 1;
            }
        }
    }

    /// The owner and both nodes of each move that is under way.
    pub fn under_way(&self) -> impl ExactSizeIterator<Item = (&Name, [&Name; 2])> {
        self.under_way.iter().map(|(owner, moving)| (owner, [&moving.from, &moving.to]))
    }

    /// Whether the pod is on its way out, even if its node does not show that yet.
    pub(crate) fn is_leaving(&self, pod: &Resident, node: &Node) -> bool {
        let is_this = |moving: &UnderWay| moving.pod == pod.name && moving.from == node.name;
        pod.terminating
            || self.under_way.iter().any(|(owner, moving)| is_this(moving) && pod.owner().as_ref() == Some(owner))
    }

    pub(crate) fn rests(&self, owner: &str, now: Time) -> bool {
        self.owners.get(owner).is_some_and(|record| now < record.rests_until)
    }

    pub(crate) fn evictions(&self, owner: &str) -> u32 {
        self.owners.get(owner).map_or(0, |record| record.evictions)
    }

    /// The nodes that no pod of this owner may be moved to.
    pub(crate) fn left(&self, owner: &str, now: Time) -> Vec<&Name> {
        let left = self.owners.get(owner).into_iter().flat_map(|record| &record.left);
        left.filter(|(_, at)| now - at < NO_RETURN).map(|(node, _)| node).collect()
    }

    /// Whether pods were lately moved to empty the node, and no other has come since.
    pub(crate) fn is_draining(&self, node: &Node, now: Time) -> bool {
        self.drains
            .get(&node.name)
            .is_some_and(|drain| now - drain.last_move < REFILL && drain.refilled_at(node).is_none())
    }

    /// Whether the node was refilled, too lately for another try.
    pub(crate) fn was_refilled(&self, node: &Node, now: Time) -> bool {
        let drain = self.drains.get(&node.name);
        drain.is_some_and(|drain| now - drain.last_move < backoff(drain.refills) && drain.was_undone(node))
    }
}

impl Drain {
    /// When the first pod started that came after the drain began.
    fn refilled_at(&self, node: &Node) -> Option<Time> {
        let starts = node.residents.iter().filter(|pod| pod.role != Role::Daemon).filter_map(|pod| pod.running_since);
        starts.filter(|&start| start >= self.began.floor()).min_by(f64::total_cmp)
    }

    fn was_undone(&self, node: &Node) -> bool {
        self.refilled_at(node).is_some_and(|at| at - self.last_move < REFILL)
    }
}

fn backoff(earlier_failures: usize) -> Seconds {
    BACKOFF[earlier_failures.min(BACKOFF.len() - 1)]
}

/// Drops the records that are old, and the oldest one too many.
fn forget<T>(records: &mut BTreeMap<Name, T>, now: Time, time: impl Fn(&T) -> Time) {
    let oldest = records.values().map(&time).min_by(f64::total_cmp).filter(|_| records.len() > MOST_RECORDS);
    records.retain(|_, record| now - time(record) < MEMORY && Some(time(record)) != oldest);
}
