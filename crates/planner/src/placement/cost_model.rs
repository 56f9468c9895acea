//! What each objective must say about a placement.

use wattplan_model::{Millicores, Seconds};

use super::timeline::Span;
use super::{Cost, PlacementState};
use crate::problem::{Group, HostId, ItemId};

/// What a search minimises.
pub(super) trait CostModel {
    /// The change in a host's cost when one pod leaves and another joins. Either may be absent.
    fn change(state: &PlacementState, host: HostId, leaving: Stay, joining: Stay) -> Cost;

    /// A rough lower bound on the objective of these items.
    fn floor(state: &PlacementState, items: &[ItemId]) -> f64;

    /// Adds to a stay what does not depend on the pod's neighbours.
    fn complete(_state: &PlacementState, _group: &Group, _host: HostId, _stay: &mut Stay) {}

    /// How much less an item would cost if `following` more CPU could join it on the host.
    fn rebate(_state: &PlacementState, _item: ItemId, _host: HostId, _following: Millicores) -> f64 {
        0.0
    }
}

/// An item's stay on a host.
#[derive(Clone, Copy, Default)]
pub(super) struct Stay {
    pub span: Span,
    /// How long it keeps the whole host busy, under `makespan`.
    pub busy: Seconds,
    /// The parts of its cost that do not depend on its neighbours.
    pub objective: f64,
    pub late: i64,
    pub soft: i64,
}

/// How much further above a limit a change of CPU use goes.
#[inline]
pub(super) fn rise_above(limit: Millicores, [before, after]: [Millicores; 2]) -> i64 {
    after.max(limit) - before.max(limit)
}
