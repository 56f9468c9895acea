//! Nodes that go off at once when they are told to, and take their boot time to come back.

use std::sync::Arc;

use wattplan_model::{DAY, Node, PowerState};
use wattplan_planner::{PowerDecision, Switch};

use super::World;
use crate::Sleep;

pub(super) fn set_state(node: &mut Node, state: PowerState) {
    if state.is_up() != node.power.state.is_up() {
        node.ready = state.is_up();
        node.taints.retain(|taint| taint.is_lasting());
    }
    node.set_power_state(state);
}

impl World<'_> {
    pub(super) fn switch(&mut self, &PowerDecision { node: id, switch, .. }: &PowerDecision) {
        let Some(switch) = switch else { return };
        let (now, node) = (self.snapshot.now, Arc::make_mut(&mut self.snapshot.nodes[id]));
        let state = match switch {
            Switch::Drain => PowerState::Draining { since: now },
            Switch::Keep => PowerState::On,
            Switch::Off => {
                self.schedule.sleeps.push(Sleep { node: id, off: now, on: None });
                PowerState::Off { since: now }
            }
            Switch::Wake => {
                self.schedule.sleeps.iter_mut().rfind(|sleep| sleep.node == id).expect("it was switched off").on =
                    Some(now);
                self.waking.push((id, now + node.boot_time()));
                PowerState::Booting
            }
        };
        set_state(node, state);
    }

    /// Also brings each node's count of cycles up to date.
    pub(super) fn finish_boots(&mut self) {
        let now = self.snapshot.now;
        for (id, _) in self.waking.extract_if(.., |(_, at)| *at <= now + 1e-3) {
            let node = Arc::make_mut(&mut self.snapshot.nodes[id]);
            set_state(node, PowerState::On);
            (node.power.woken, node.empty_since) = (Some(now), Some(now));
        }
        if self.schedule.sleeps.is_empty() {
            return;
        }
        let mut cycles = vec![0; self.snapshot.nodes.len()];
        self.schedule
            .sleeps
            .iter()
            .rev()
            .take_while(|sleep| now - sleep.off < DAY)
            .for_each(|sleep| cycles[sleep.node] += 1);
        for (node, cycles) in
            self.snapshot.nodes.iter_mut().zip(cycles).filter(|(node, cycles)| node.power.cycles != *cycles)
        {
            Arc::make_mut(node).power.cycles = cycles;
        }
    }
}
