//! How much a joule counts on each node and at each time.

use std::sync::Arc;

use wattplan_model::{DAY, Node, Seconds, Signal, SignalKind, Time};

use crate::policy::Objective;

/// A joule counts at least this share of its usual weight, so that no price, however negative, makes waste pay.
const LEAST_WEIGHT: f64 = 0.05;
/// What starts now is weighed over this long.
pub(crate) const PRESENT: Seconds = 900.0;

/// Weights are near 1, and are 1 on a node whose signal is missing or stale.
pub(crate) struct Weights<'a> {
    now: Time,
    /// Unset if no node's signal is current.
    pub kind: Option<SignalKind>,
    signals: Vec<&'a Arc<Signal>>,
    /// The signals' mean size over the next day.
    scale: f64,
}

/// A place among the signals, or one past them for no signal.
pub(crate) type SignalId = usize;

impl<'a> Weights<'a> {
    pub fn new(nodes: &'a [Arc<Node>], objective: Objective, now: Time) -> Self {
        let (kind, mut signals) = (objective.signal(nodes), Vec::<&Arc<Signal>>::new());
        for signal in kind.into_iter().flat_map(|kind| nodes.iter().filter_map(move |node| node.signals.get(kind))) {
            if !signals.iter().any(|known| Arc::ptr_eq(known, signal)) {
                signals.push(signal);
            }
        }
        signals.retain(|signal| signal.at(now).is_some());
        let size = |signal: &Signal| {
            (0..8)
                .map(|at| signal.mean(now + f64::from(at) * DAY / 8.0, now + f64::from(at + 1) * DAY / 8.0).abs())
                .sum::<f64>()
                / 8.0
        };
        let scale = signals.iter().map(|signal| size(signal)).sum::<f64>() / signals.len().max(1) as f64;
        signals.retain(|_| scale > 0.0);
        Self { now, kind: kind.filter(|_| !signals.is_empty()), signals, scale }
    }

    /// How many values a [`SignalId`] can have.
    pub fn count(&self) -> usize {
        self.signals.len() + 1
    }

    pub fn id(&self, node: &Node) -> SignalId {
        let own = self.kind.and_then(|kind| node.signals.get(kind));
        own.and_then(|own| self.signals.iter().position(|known| Arc::ptr_eq(known, own))).unwrap_or(self.signals.len())
    }

    /// The mean weight between two times from now.
    pub fn over(&self, signal: SignalId, from: Seconds, to: Seconds) -> f64 {
        self.signals
            .get(signal)
            .map_or(1.0, |signal| (signal.mean(self.now + from, self.now + to) / self.scale).max(LEAST_WEIGHT))
    }
}
