//! Turns power into energy, for the operator and for a replay.

use crate::{Joules, Millicores, Node, PowerState, Role, Time, Watts};

/// The integral over time of a power that changes in steps.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Meter {
    at: Time,
    watts: Watts,
    joules: Joules,
}

impl Meter {
    /// From `now` on, the power is this.
    pub fn record(&mut self, now: Time, watts: Watts) {
        *self = Self { at: now.max(self.at), watts, joules: self.read(now) };
    }

    /// Since the last record, the power has been this.
    pub fn record_past(&mut self, now: Time, watts: Watts) {
        self.watts = watts;
        self.record(now, watts);
    }

    /// The energy so far.
    pub fn read(&self, now: Time) -> Joules {
        self.joules + self.watts * (now - self.at).max(0.0)
    }
}

impl Node {
    /// Whether it is known to be off: we have seen it go off, or else it is meant to when empty, is empty, and has
    /// stopped reporting.
    pub fn is_down(&self) -> bool {
        match self.profile.control {
            Some(_) => matches!(self.power.state, PowerState::Off { .. }),
            None => !self.ready && self.is_empty() && self.profile.power_off().is_some(),
        }
    }

    /// Modelled power as the node stands now. An empty node that still reports is on.
    pub fn drawn_watts(&self) -> Watts {
        self.cpu_watts() + if self.is_down() { 0.0 } else { self.gpu_watts() }
    }

    /// The same, but for busy GPUs.
    fn cpu_watts(&self) -> Watts {
        self.profile.settled_watts(self.load(), !self.is_down())
    }

    /// What it draws with no work, as it stands now.
    pub fn idle_watts(&self) -> Watts {
        self.profile.curve().idle().min(self.cpu_watts())
    }

    /// The part of its power above idle that is due to this much of its CPU use.
    pub fn added_watts(&self, cpu: Millicores) -> Watts {
        (self.cpu_watts() - self.idle_watts()) * cpu as f64 / self.residents.load().max(self.cpu_use()).max(1) as f64
    }

    /// The part of its power that a pod which uses this much CPU is billed for. All pods share what their use adds.
    /// Idle power falls on those that keep the node on, so on no DaemonSet.
    pub fn billed_watts(&self, role: Role, cpu: Millicores) -> Watts {
        let keeping_on = self.residents.load().max(self.cpu_use()) - self.residents.daemon_load();
        let idle = if role == Role::Daemon { 0.0 } else { self.idle_watts() * cpu as f64 / keeping_on.max(1) as f64 };
        self.added_watts(cpu) + idle
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use crate::*;

    fn node() -> Node {
        let off = PowerOff { after_idle: 600.0, boot_time: 60.0, watts: 5.0 };
        let profile = Profile::new(PowerCurve::new(vec![(0.0, 100.0), (1.0, 180.0)]).unwrap(), Some(off));
        let mut node = Node::new("n", Resources::pod(8000, 0), Arc::new(profile));
        node.residents.push(pod(1000, Role::Daemon));
        node
    }

    fn pod(cpu: Millicores, role: Role) -> Resident {
        Resident::new("", Arc::new(PodSpec { requests: Resources::pod(cpu, 0), ..PodSpec::default() }), role)
    }

    #[test]
    fn energy_is_the_area_under_the_steps() {
        let mut meter = Meter::default();
        meter.record(10.0, 100.0);
        meter.record(12.0, 50.0);
        assert_eq!([meter.read(11.0), meter.read(12.0), meter.read(16.0)], [200.0, 200.0, 400.0]);
    }

    #[test]
    fn an_empty_node_counts_as_off_only_once_it_has_stopped_reporting() {
        assert_eq!(node().drawn_watts(), 110.0);
        assert_eq!(Node { ready: false, ..node() }.drawn_watts(), 5.0);
    }

    #[test]
    fn a_daemon_is_billed_for_no_idle_power() {
        let mut node = node();
        assert_eq!(node.billed_watts(Role::Daemon, 1000), 10.0);
        node.residents.push(pod(3000, Role::Service));
        assert_eq!([node.billed_watts(Role::Daemon, 1000), node.billed_watts(Role::Service, 3000)], [10.0, 130.0]);
    }
}
