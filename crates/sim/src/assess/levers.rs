//! The steps of adopting wattplan. Each includes those before it.

use std::sync::Arc;

use wattplan_forecast::catalogue::INSTANCE_TYPE;
use wattplan_model::{Control, CurveSource, Node, PowerOff};
use wattplan_planner::{Objective, Policy, Solver, Stop};

use crate::replay::replay_until_stuck;
use crate::{Scenario, Schedule, Scheduler};

/// For a server whose profile does not say how it goes off: a BMC's usual draw, and a NodeProfile's defaults.
const USUAL_POWER_OFF: PowerOff = PowerOff { after_idle: 600.0, boot_time: 300.0, watts: 10.0 };
const USUAL_CONTROL: Control = Control { max_cycles_per_day: 4, min_nodes_on: 0, spare_nodes: 1 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lever {
    Placement,
    Holding,
    PowerOff,
}

impl Lever {
    pub const ALL: [Self; 3] = [Self::Placement, Self::Holding, Self::PowerOff];

    pub fn name(self) -> &'static str {
        ["placement", "holding", "power-off"][self as usize]
    }

    /// Sets how the node is switched. One whose curve is unknown earns nothing, so it is left as it is.
    pub(super) fn node(self, node: &mut Node) {
        let profile = &node.profile;
        let is_rented = profile.source == CurveSource::Catalogue
            && node.labels.get(INSTANCE_TYPE).is_some_and(|name| name.contains('.'));
        let usual = PowerOff { watts: if is_rented { 0.0 } else { USUAL_POWER_OFF.watts }, ..USUAL_POWER_OFF };
        if self == Self::PowerOff && !profile.is_unknown() {
            node.profile = Arc::new(
                profile.switched(profile.power_off().or(Some(usual)), profile.control.or(Some(USUAL_CONTROL))),
            );
        } else if profile.power_off().is_some() {
            node.profile = Arc::new(profile.switched(None, None));
        }
        if node.profile.is_unknown() {
            node.allocatable.pods = 0;
        }
    }

    /// The searches would add little but time, and the levers are compared in kWh whatever signal there is.
    pub(super) fn policy(self) -> Policy {
        Policy {
            solver: Solver::Greedy,
            objective: Objective::Energy,
            hold: self != Self::Placement,
            ..Policy::default()
        }
    }

    pub(super) fn replay(self, scenario: &Scenario, progress: impl Fn(f64)) -> Schedule {
        let (scheduler, end, mut told) =
            (Scheduler::Planner { policy: &self.policy(), seed: 0, stop: &|| Stop::QUICK }, scenario.end(), 0.0);
        replay_until_stuck(scenario, scheduler, |now, _| {
            progress((now.min(end) - std::mem::replace(&mut told, now.min(end))) / end)
        })
        .0
    }
}
