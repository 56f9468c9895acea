//! Waiting work, gathered into groups of alike pods.

use std::ops::Range;

use wattplan_model::{Estimate, Millicores, PodSpec, Seconds, Time};

use super::{Host, HostId, HostSet};
use crate::snapshot::Work;

/// An index into `Problem::items`.
pub(crate) type ItemId = usize;

/// What a service is taken to last, when it is weighed against tasks that end.
const FOR_EVER: Seconds = 86_400.0;

/// The waiting tasks of one set, or pending pods with one spec.
pub(crate) struct Group<'a> {
    pub spec: &'a PodSpec,
    pub load: Millicores,
    /// `None` for services.
    pub estimate: Option<&'a Estimate>,
    /// The likely duration at speed 1.
    pub expected: Seconds,
    /// The duration that a deadline must leave room for, over the likely one.
    pub margin: f64,
    /// The likely duration by host, where history has one. Otherwise empty.
    pub on_host: Vec<Seconds>,
    /// The workload and the set.
    pub set: Option<(usize, usize)>,
    pub created: Time,
    /// How long from now it has to end, leaving time for the sets after it. Infinite without a deadline.
    pub due: Seconds,
    /// How many of its items may start.
    pub limit: usize,
    /// How many must start together.
    pub least: usize,
    /// How many more like its last item wait, beyond its `limit`.
    pub unlisted: usize,
    /// It cannot be held in part.
    pub is_released_whole: bool,
    pub class: usize,
    /// The place and the class of each set that waits for it.
    pub later: Vec<(usize, usize)>,
    /// Its requests among `Problem::extras`, by index.
    pub extras: Vec<(usize, i64)>,
    pub items: Range<ItemId>,
    /// Indexes into `Problem::ranges`.
    pub ranges: Range<usize>,
}

impl<'a> Group<'a> {
    pub(super) fn new(spec: &'a PodSpec, load: Millicores, estimate: Option<&'a Estimate>, hosts: &[Host]) -> Self {
        let expected = estimate.map_or(FOR_EVER, Estimate::expected).max(f64::MIN_POSITIVE);
        let by_node = estimate.filter(|estimate| estimate.on_node().is_some());
        Self {
            spec,
            load,
            estimate,
            expected,
            margin: estimate.map_or(1.0, |estimate| estimate.safe() / expected),
            on_host: by_node
                .map_or_else(Vec::new, |known| hosts.iter().map(|host| known.expected_on(host.node)).collect()),
            set: None,
            created: 0.0,
            due: Seconds::INFINITY,
            limit: usize::MAX,
            class: 0,
            later: Vec::new(),
            least: 1,
            unlisted: 0,
            is_released_whole: false,
            extras: Vec::new(),
            items: 0..0,
            ranges: 0..0,
        }
    }

    #[inline]
    pub fn duration(&self, id: HostId, host: &Host) -> Seconds {
        match self.on_host.get(id as usize) {
            Some(&known) => known,
            None if self.estimate.is_some() => self.expected * host.slowness,
            None => self.expected,
        }
    }

    pub fn size(&self) -> usize {
        self.items.len() + self.unlisted
    }

    /// One item's work, in millicore-seconds at speed 1.
    pub fn work(&self) -> f64 {
        self.load as f64 * self.expected
    }

    /// The requests that every host has a figure for: CPU, memory and pods.
    #[inline]
    pub fn request(&self) -> [i64; 3] {
        [self.spec.requests.cpu, self.spec.requests.memory, self.spec.requests.pods]
    }
}

/// One pod to place.
#[derive(Clone, Copy)]
pub(crate) struct Item {
    pub work: Work,
    pub group: usize,
    /// Where it may run.
    pub host_set: HostSet,
    /// Where it would rather run, near its data. Empty if it has no such preference.
    pub near: HostSet,
    /// Where it has failed before.
    pub shunned: HostSet,
    /// It is a retry, or its pod exists, so it is not held.
    pub is_under_way: bool,
}

impl Item {
    pub(super) fn new(work: Work, group: usize, host_set: HostSet) -> Self {
        Self { work, group, host_set, near: HostSet::default(), shunned: HostSet::default(), is_under_way: false }
    }

    pub(super) fn is_like(&self, other: &Self) -> bool {
        let key = |item: &Self| (item.group, item.host_set, item.near, item.shunned, item.is_under_way);
        key(self) == key(other)
    }

    /// Where it runs at no penalty for locality.
    pub fn home(&self) -> HostSet {
        if self.near.is_empty() { self.host_set } else { self.near }
    }
}

/// Consecutive items that are interchangeable.
pub(crate) type ItemRange = Range<ItemId>;
