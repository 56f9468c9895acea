//! Checks that no node goes off which something needs.

use wattplan_model::PowerState;

use crate::plan::{Fault, Plan, Violation};
use crate::power::forbids_off;
use crate::power_plan::{PowerDecision, PowerReason, Switch};
use crate::snapshot::Snapshot;

pub(super) fn check_power(snapshot: &Snapshot, plan: &Plan) -> Result<(), Violation> {
    plan.power.iter().zip(plan.placements.len() + plan.moves.len()..).try_for_each(|(decision, place)| {
        admit(snapshot, plan, decision).map_err(|fault| Violation {
            place,
            work: format!("node {}", snapshot.nodes[decision.node].name),
            fault,
        })
    })
}

fn admit(
    snapshot: &Snapshot,
    plan: &Plan,
    &PowerDecision { node: id, switch, .. }: &PowerDecision,
) -> Result<(), Fault> {
    let node = &snapshot.nodes[id];
    match (switch, node.power.state) {
        (None, _)
        | (Some(Switch::Wake), PowerState::Off { .. })
        | (Some(Switch::Keep), PowerState::Draining { .. }) => Ok(()),
        (Some(Switch::Drain), PowerState::On) => Ok(()),
        (Some(Switch::Off), PowerState::Draining { .. }) => {
            let gets_a_pod = plan.placements.iter().any(|it| it.node == id) || plan.moves.iter().any(|it| it.to == id);
            let occupied = (!node.is_empty() || gets_a_pod).then_some(PowerReason::UnmovablePod);
            occupied.or(forbids_off(node, snapshot.now)).map_or(Ok(()), |reason| Err(Fault::MustStayOn(reason)))
        }
        (Some(_), state) => Err(Fault::WrongPowerState(state.name())),
    }
}
