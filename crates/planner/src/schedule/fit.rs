//! How well a request suits a set of hosts, once the tasks that run there have ended.

use rustc_hash::FxHashMap;
use wattplan_model::{Resources, Seconds};

use crate::problem::{Host, HostSet, Problem};

/// A deadline must be safe on the most efficient hosts that together have this share of the capacity.
const PLANNED_SHARE: f64 = 0.5;

/// Remembers the fits to large host sets, since a queue has few sizes of request.
#[derive(Default)]
pub(super) struct Fits(FxHashMap<(HostSet, Resources), Fit>);

impl Fits {
    pub fn get(&mut self, problem: &Problem, host_set: HostSet, request: &Resources) -> Fit {
        let measure = || Fit::new(request, problem.hosts_in(host_set).iter().map(|&host| problem.host(host)));
        if host_set.is_small() { measure() } else { *self.0.entry((host_set, request.clone())).or_insert_with(measure) }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Fit {
    /// How many fit side by side.
    pub slots: usize,
    /// The slowness to plan for: that of the slowest among the cheap hosts that would do most of the work.
    pub slowness: f64,
    /// The longest boot.
    pub boot: Seconds,
    /// No host takes two, so it must wait for one to drain.
    pub bulky: bool,
}

impl Fit {
    /// `hosts` must come with the most efficient first.
    fn new<'h>(request: &Resources, hosts: impl Iterator<Item = &'h Host<'h>> + Clone) -> Self {
        let fitting =
            hosts.map(|host| (host.room.times(request).min(1 << 20) as usize, host)).filter(|&(slots, _)| slots > 0);
        let mut fit = Self { slots: 0, slowness: 0.0, boot: 0.0, bulky: true };
        let mut capacity = 0.0;
        for (slots, host) in fitting.clone() {
            fit.slots += slots;
            fit.boot = fit.boot.max(host.node.boot_time());
            fit.bulky &= slots == 1;
            capacity += slots as f64 / host.slowness;
        }
        let mut wanted = capacity * PLANNED_SHARE;
        for (slots, host) in fitting {
            if wanted <= 0.0 {
                break;
            }
            fit.slowness = fit.slowness.max(host.slowness);
            wanted -= slots as f64 / host.slowness;
        }
        fit
    }

    /// How many rounds it takes to run `tasks`, no more than `parallelism` at once.
    pub fn waves(&self, tasks: usize, parallelism: Option<u32>) -> f64 {
        let width = parallelism.map_or(self.slots, |cap| self.slots.min(cap as usize));
        tasks.div_ceil(width.max(1)) as f64
    }
}
