use std::sync::Arc;

use crate::{Labels, Load, Millicores, Name, Power, Profile, Residents, Resources, Signals, Time, Watts};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TaintEffect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Taint {
    pub key: Name,
    pub value: Name,
    pub effect: TaintEffect,
}

/// What measurement says of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    /// There is no fresh sample: its load comes from requests, and nothing is evicted from it.
    Unknown,
    Measured,
    /// It has stayed over its threshold for long enough to be relieved.
    Overloaded,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub name: Name,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    /// Its capacity beyond what is allocatable, which a sample of the whole machine covers too.
    pub reserved_cpu: Millicores,
    pub ready: bool,
    pub cordoned: bool,
    pub profile: Arc<Profile>,
    /// The load above which the node counts as overloaded.
    pub threshold: Load,
    /// Bound pods, and those that are reserved room here.
    pub residents: Residents,
    /// Measured CPU use beyond the residents' predicted loads. It is negative if they use less.
    pub outside_load: Millicores,
    pub usage: Usage,
    /// When its last pod left, if it is empty and that is known.
    pub empty_since: Option<Time>,
    /// When the boot that is under way ends.
    pub booting_until: Option<Time>,
    /// It has rejected or failed pods, so work keeps away from it until then.
    pub avoided_until: Option<Time>,
    pub unready_since: Option<Time>,
    pub power: Power,
    /// What its GPUs report that they draw in all.
    pub gpu_reading: Option<Watts>,
    pub signals: Signals,
}

impl Node {
    /// The overload threshold of a node whose profile states none.
    pub const DEFAULT_THRESHOLD: Load = 0.9;

    /// A ready, empty node with no labels.
    pub fn new(name: impl Into<Name>, allocatable: Resources, profile: Arc<Profile>) -> Self {
        Self {
            name: name.into(),
            labels: Labels::default(),
            taints: Vec::new(),
            allocatable,
            reserved_cpu: 0,
            ready: true,
            cordoned: false,
            profile,
            threshold: Self::DEFAULT_THRESHOLD,
            residents: Residents::default(),
            outside_load: 0,
            usage: Usage::Unknown,
            empty_since: None,
            booting_until: None,
            avoided_until: None,
            unready_since: None,
            power: Power::default(),
            gpu_reading: None,
            signals: Signals::default(),
        }
    }

    /// Predicted CPU use.
    pub fn cpu_use(&self) -> Millicores {
        (self.residents.load() + self.outside_load).max(0)
    }

    /// The CPU that its load is a share of: what a sample was measured on, or else what pods can request.
    pub fn full_load(&self) -> Millicores {
        (self.allocatable.cpu + if self.usage == Usage::Unknown { 0 } else { self.reserved_cpu }).max(1)
    }

    /// `cpu` as a share of this node.
    pub fn share(&self, cpu: Millicores) -> Load {
        cpu as f64 / self.full_load() as f64
    }

    pub fn load(&self) -> Load {
        self.share(self.cpu_use())
    }

    /// The CPU use above which it is overloaded.
    pub fn threshold_cpu(&self) -> Millicores {
        self.cpu_at(self.threshold)
    }

    /// The CPU use at its stated optimal point, or else no limit.
    pub fn optimal_cpu(&self) -> Millicores {
        self.profile.optimal.map_or(Millicores::MAX, |optimal| self.cpu_at(optimal))
    }

    /// The most CPU use that costs no penalty.
    pub fn ceiling(&self) -> Millicores {
        self.threshold_cpu().min(self.optimal_cpu()).min(self.full_load())
    }

    fn cpu_at(&self, load: Load) -> Millicores {
        (load * self.full_load() as f64).round() as Millicores
    }

    /// Holds nothing but DaemonSet and mirror pods.
    pub fn is_empty(&self) -> bool {
        self.residents.are_all_daemons()
    }

    /// Has been empty for long enough that something else has switched it off.
    pub fn is_off(&self, now: Time) -> bool {
        let since = self.empty_since.filter(|_| self.is_empty() && self.profile.control.is_none());
        self.profile.power_off().zip(since).is_some_and(|(off, since)| now - since > off.after_idle)
    }

    /// The fewest joules in which it does a millicore-second of work at speed 1, over time.
    pub fn least_price(&self) -> f64 {
        let slope = self.profile.hull().pieces().next().map_or(0.0, |(.., slope)| slope);
        slope * (1.0 / self.full_load() as f64) * (1.0 / self.profile.speed)
    }

    /// When work that is placed now begins, after any boot.
    pub fn start_time(&self, now: Time) -> Time {
        match self.profile.power_off() {
            Some(off) if self.is_off(now) => now + off.boot_time,
            _ => self.booting_until.map_or(now, |until| until.max(now)),
        }
    }

    /// Modelled power, once the node has settled with the pods that it holds.
    pub fn watts(&self) -> Watts {
        self.profile.settled_watts(self.load(), !self.is_empty() || !self.goes_off_when_empty()) + self.gpu_watts()
    }
}
