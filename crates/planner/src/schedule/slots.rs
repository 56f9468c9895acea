//! The future in slots, with each signal's weight in them and what the hosts offer there.

use rustc_hash::FxHashMap;
use wattplan_model::{DAY, HOUR, Seconds};

use super::relaxation::Supply;
use crate::problem::{HostId, Price, Problem, SignalId};

/// Slots are short at first, then an hour long, and beyond two days each is half as long as the time before it.
const FIRST_ENDS: [Seconds; 7] = [60.0, 150.0, 300.0, 600.0, 900.0, 1800.0, 2700.0];
const HOURLY_UNTIL: Seconds = 2.0 * DAY;
/// Work that is due later counts as due then.
const FURTHEST: Seconds = 18.0 * DAY;

pub(super) struct Slots {
    /// Each slot's start, and then the end of the last.
    edges: Vec<Seconds>,
    /// By signal, and then by slot.
    pub weights: Vec<Vec<f64>>,
}

impl Slots {
    pub fn new(problem: &Problem, until: Seconds) -> Self {
        let later =
            std::iter::successors(Some(HOUR), |&end| Some(if end < HOURLY_UNTIL { end + HOUR } else { 1.5 * end }));
        let mut edges = vec![0.0];
        for end in FIRST_ENDS.into_iter().chain(later) {
            edges.push(end);
            if end > until.min(FURTHEST) {
                break;
            }
        }
        let of_signal = |signal| edges.windows(2).map(|slot| problem.weights.over(signal, slot[0], slot[1])).collect();
        Self { weights: (0..problem.weights.count()).map(of_signal).collect(), edges }
    }

    pub fn len(&self) -> usize {
        self.edges.len() - 1
    }

    pub fn start(&self, slot: usize) -> Seconds {
        self.edges[slot]
    }

    pub fn length(&self, slot: usize) -> Seconds {
        self.edges[slot + 1] - self.edges[slot]
    }

    pub fn end(&self) -> Seconds {
        self.edges[self.len()]
    }

    /// The slot that holds this time, or else the last.
    pub fn at(&self, time: Seconds) -> usize {
        self.edges[1..self.len()].partition_point(|&end| end <= time)
    }

    /// Adds to each slot its part of work that is done at `rate` between two times. The last takes all that is later.
    pub fn spread(&self, by_slot: &mut [f64], rate: f64, from: Seconds, until: Seconds) {
        for slot in self.at(from)..=self.at(until) {
            let end = if slot + 1 == self.len() { until } else { until.min(self.edges[slot + 1]) };
            by_slot[slot] += rate * (end - from.max(self.edges[slot])).max(0.0);
        }
    }

    /// What these hosts offer in each slot, in millicore-seconds at speed 1. Unless `as_if_empty`, that is beside the pods
    /// that they have.
    pub fn supply(&self, problem: &Problem, hosts: &[HostId], as_if_empty: bool) -> Vec<Supply> {
        // By signal and price, the change in the room from each slot to the next.
        let mut levels = FxHashMap::<(SignalId, u64), Vec<f64>>::default();
        let mut running = vec![0.0; self.len()];
        for host in hosts.iter().map(|&id| problem.host(id)) {
            let (mut lasting, mut busy_slots) = (if as_if_empty { 0 } else { host.node.cpu_use() }, 0);
            for (left, task) in host.tasks(problem.now).filter(|_| !as_if_empty) {
                let left = left.min(self.end());
                self.spread(&mut running, task.load as f64, 0.0, left);
                (lasting, busy_slots) = (lasting - task.load, busy_slots.max(self.at(left) + 1));
            }
            // A host that is asleep is as good as full until it could have booted.
            let boot = if host.node.power.state.is_up() || as_if_empty { 0.0 } else { host.node.boot_time() };
            if boot > 0.0 {
                self.spread(&mut running, host.ceiling as f64, 0.0, boot.min(self.end()));
                busy_slots = busy_slots.max(self.at(boot) + 1);
            }
            let (size, ceiling) = (1.0 / host.share, if as_if_empty { 1.0 / host.share } else { host.ceiling as f64 });
            for (from, to, price) in host.price_steps().filter(|&(from, ..)| from * size < ceiling) {
                let changes = levels
                    .entry((host.signal, (price / host.weight).to_bits()))
                    .or_insert_with(|| vec![0.0; self.len()]);
                let mut before = 0.0;
                for slot in 0..=busy_slots.min(self.len() - 1) {
                    let used = lasting.max(0) as f64 + running[slot] / self.length(slot);
                    let room = (ceiling.min(to * size) - used.max(from * size)).max(0.0) / host.slowness;
                    changes[slot] += room - std::mem::replace(&mut before, room);
                }
            }
            running[..busy_slots].fill(0.0);
        }
        let mut levels = Vec::from_iter(
            levels.into_iter().map(|((signal, price), changes)| (signal, Price::from_bits(price), changes, 0.0)),
        );
        levels.sort_by(|a, b| a.1.total_cmp(&b.1));
        let of_slot = |slot: usize| {
            Supply::new(levels.iter_mut().map(|(signal, price, changes, room)| {
                *room += changes[slot];
                // Less than a millicore is what rounding leaves.
                (*price * self.weights[*signal][slot], if *room < 1.0 { 0.0 } else { *room * self.length(slot) })
            }))
        };
        (0..self.len()).map(of_slot).collect()
    }
}
