//! Gathers waiting work into groups and items.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wattplan_model::{Name, PendingPod, PodSpec, Time, Workload};

use super::host_sets::HostSets;
use super::{Group, Host, HostSet, Item, ItemRange, barrier};
use crate::snapshot::Work;

pub(super) struct Gather<'a, 'h> {
    pub now: Time,
    pub hosts: &'h [Host<'a>],
    pub host_sets: HostSets<'a, 'h>,
    pub groups: Vec<Group<'a>>,
    pub items: Vec<Item>,
    pub ranges: Vec<ItemRange>,
    pub extras: Vec<&'a Name>,
}

impl<'a> Gather<'a, '_> {
    pub fn pods(&mut self, pods: &'a [PendingPod]) {
        // Drivers share specs, so most pods are told apart by address, without hashing a whole spec.
        let mut by_value: FxHashMap<&PodSpec, usize> = FxHashMap::default();
        let mut by_address: FxHashMap<*const PodSpec, usize> = FxHashMap::default();
        let mut index = FxHashMap::default();
        let mut alike: Vec<Vec<usize>> = Vec::new();
        for (at, pod) in pods.iter().enumerate() {
            let spec =
                *by_address.entry(Arc::as_ptr(&pod.spec)).or_insert_with(|| *by_value.entry(&pod.spec).or_insert(at));
            let duration = pod.task.as_ref().map(|estimate| estimate.expected().to_bits());
            let group = *index.entry((spec, pod.load, duration, pod.deadline.map(f64::to_bits))).or_insert(alike.len());
            alike.resize_with(alike.len().max(group + 1), Vec::new);
            alike[group].push(at);
        }
        for mut members in alike {
            members.sort_by(|&a, &b| pods[a].created.total_cmp(&pods[b].created));
            let first = &pods[members[0]];
            let host_set = self.open(
                Group::new(&first.spec, first.load, first.task.as_ref(), self.hosts),
                first.created,
                first.deadline,
            );
            let host_set = self.host_sets.sound(host_set, &first.spec);
            for pod in members {
                self.push(Item::new(Work::Pod { pod }, self.groups.len() - 1, host_set));
            }
        }
    }

    pub fn workload(&mut self, index: usize, workload: &'a Workload, all_at_once: bool) {
        let active: u32 = workload.pod_sets.iter().map(|set| set.active).sum();
        let mut allowed = workload.parallelism.map_or(usize::MAX, |cap| cap.saturating_sub(active) as usize);
        for (at, set) in workload.pod_sets.iter().enumerate() {
            if set.waiting.is_empty() || barrier(workload, at, all_at_once).is_some() {
                continue;
            }
            let limit = allowed.min(set.waiting.len());
            allowed -= limit;
            let group = Group::new(&set.spec, set.load, Some(&set.estimate), self.hosts);
            let followers = workload.followers(at).into_iter().filter(|_| !all_at_once);
            let later =
                followers.map(|later| (later, self.host_sets.class(&workload.pod_sets[later].spec.nodes))).collect();
            let group = Group {
                set: Some((index, at)),
                limit,
                least: set.least_to_start(),
                unlisted: set.unlisted,
                is_released_whole: set.is_released_whole,
                later,
                ..group
            };
            let admitted = self.open(group, workload.created, workload.deadline);
            let (group, anywhere) = (self.groups.len() - 1, self.host_sets.sound(admitted, &set.spec));
            let class = self.groups[group].class;
            let mut last = (std::ptr::null(), HostSet::default());
            for (task, waiting) in set.waiting.iter().enumerate() {
                let mut item = Item::new(Work::Task { workload: index, set: at, task }, group, anywhere);
                if let Some(data) = &waiting.data {
                    if last.0 != Arc::as_ptr(data) {
                        let holding = self.host_sets.holding(data, class);
                        last = (Arc::as_ptr(data), self.host_sets.sound(holding, &set.spec));
                    }
                    if data.binds(set.locality) {
                        item.host_set = last.1;
                    } else if self.host_sets.is_within(last.1, anywhere) {
                        item.near = last.1;
                    }
                }
                item.shunned =
                    waiting.failed_on.as_ref().map_or(HostSet::default(), |nodes| self.host_sets.named(nodes));
                item.is_under_way = waiting.has_pod || waiting.failed_on.is_some();
                self.push(item);
            }
        }
    }

    /// Starts a group, and returns the hosts that its spec admits.
    fn open(&mut self, group: Group<'a>, created: Time, deadline: Option<Time>) -> HostSet {
        let class = self.host_sets.class(&group.spec.nodes);
        let extras = group.spec.requests.other.iter().filter(|(_, amount)| *amount > 0).map(|(name, amount)| {
            let known = self.extras.iter().position(|&known| known == name);
            let index = known.unwrap_or_else(|| {
                self.extras.push(name);
                self.extras.len() - 1
            });
            (index, *amount)
        });
        let (extras, due) = (extras.collect(), deadline.map_or(group.due, |deadline| deadline - self.now));
        let (items, ranges) = (self.items.len()..self.items.len(), self.ranges.len()..self.ranges.len());
        self.groups.push(Group { created, due, class, extras, items, ranges, ..group });
        self.host_sets.classes[class].host_set
    }

    /// Adds an item to the latest group.
    fn push(&mut self, new: Item) {
        let (group, item) = (new.group, self.items.len());
        if !self.items.last().is_some_and(|last| last.is_like(&new)) {
            self.ranges.push(item..item);
        }
        self.items.push(new);
        let ranges = self.ranges.len();
        self.ranges[ranges - 1].end = item + 1;
        self.groups[group].items.end = item + 1;
        self.groups[group].ranges.end = ranges;
    }
}
