//! What wattplan has learned.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wattplan_forecast::{DailyDemand, Durations, PowerSamples, Rises};
use wattplan_model::Name;
use wattplan_planner::MoveLog;

/// Each part is shared, so that saving it holds up nothing.
#[derive(Clone, Default)]
pub struct History {
    pub durations: Arc<Durations>,
    /// By node.
    pub rises: Arc<BTreeMap<Name, Rises>>,
    /// By profile.
    pub power: Arc<BTreeMap<Name, Metered>>,
    pub moves: Arc<MoveLog>,
    pub daily: Arc<DailyDemand>,
    /// Each node's percentages by hour. They are shown to users, and never read back.
    pub thresholds: Arc<BTreeMap<Name, [u8; 24]>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Metered {
    /// The selector and the query that gave the samples.
    pub basis: String,
    pub samples: PowerSamples,
}
