//! Works out on which hosts each kind of work may run.

use std::ops::Range;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;
use wattplan_model::{
    Data, Name, NodeRules, NodeSelector, Obstacle, Operator, PodSpec, TaintEffect, Time, dislike, obstacle,
};

use super::{Host, HostId};

/// A sorted list of hosts, stored in `Problem::host_sets`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct HostSet {
    start: u32,
    end: u32,
}

impl HostSet {
    /// Up to this many hosts are treated one by one, and more as a pool.
    const FEW: usize = 8;

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    pub fn len(self) -> usize {
        self.range().len()
    }

    pub fn is_empty(self) -> bool {
        self.start == self.end
    }

    pub fn is_small(self) -> bool {
        self.len() <= Self::FEW
    }
}

/// The hosts that one set of node rules admits.
pub(crate) struct Class {
    pub host_set: HostSet,
    /// Those that it will admit once they have been woken.
    pub asleep: HostSet,
    /// By host, the weight of unmet preferences beyond the best host's. Empty if all are equal.
    pub dislikes: Vec<i64>,
    /// What keeps it off the other hosts, and off how many. Worked out only if asked.
    pub barriers: OnceLock<Vec<(Obstacle, usize)>>,
}

pub(super) struct HostSets<'a, 'h> {
    hosts: &'h [Host<'a>],
    now: Time,
    pub lists: Vec<HostId>,
    pub classes: Vec<Class>,
    known_rules: FxHashMap<&'a NodeRules, usize>,
    known_data: FxHashMap<(&'a Data, usize), HostSet>,
    known_sound: FxHashMap<(HostSet, *const PodSpec), HostSet>,
    known_names: FxHashMap<&'a [Name], HostSet>,
    by_name: FxHashMap<&'a str, HostId>,
    /// Some host may be avoided.
    has_doubts: bool,
    by_label: FxHashMap<&'a str, FxHashMap<&'a str, Vec<HostId>>>,
}

impl<'a, 'h> HostSets<'a, 'h> {
    pub fn new(hosts: &'h [Host<'a>], now: Time) -> Self {
        let (lists, classes, known_rules, known_data, known_sound, known_names, by_name, by_label) = Default::default();
        let evicts = |host: &Host| host.node.taints.iter().any(|taint| taint.effect == TaintEffect::NoExecute);
        let has_doubts = hosts.iter().any(|host| host.node.avoided_until.is_some() || evicts(host));
        Self {
            hosts,
            now,
            lists,
            classes,
            known_rules,
            known_data,
            known_sound,
            known_names,
            by_name,
            has_doubts,
            by_label,
        }
    }

    /// These hosts without the avoided ones, unless no other could ever take the pod.
    pub fn sound(&mut self, host_set: HostSet, pod: &PodSpec) -> HostSet {
        if !self.has_doubts {
            return host_set;
        }
        if let Some(&known) = self.known_sound.get(&(host_set, std::ptr::from_ref(pod))) {
            return known;
        }
        let mut rest = self.lists[host_set.range()].to_vec();
        rest.retain(|&id| !self.hosts[id as usize].node.is_avoided(&pod.nodes, self.now));
        let will_do =
            rest.len() < host_set.len() && rest.iter().any(|&id| self.hosts[id as usize].room.holds(&pod.requests));
        let sound = if will_do { self.store(rest.into_iter()) } else { host_set };
        self.known_sound.insert((host_set, pod), sound);
        sound
    }

    /// Whether all of `part` is in `whole`, given that both are of one class.
    pub fn is_within(&self, part: HostSet, whole: HostSet) -> bool {
        !self.has_doubts
            || self.lists[part.range()].iter().all(|id| self.lists[whole.range()].binary_search(id).is_ok())
    }

    /// The hosts of these names, each as often as it is named.
    pub fn named(&mut self, names: &'a [Name]) -> HostSet {
        if let Some(&known) = self.known_names.get(names) {
            return known;
        }
        let ids: Vec<HostId> = names.iter().filter_map(|name| self.id(name)).collect();
        let host_set = self.store(ids.into_iter());
        self.lists[host_set.range()].sort_unstable();
        *self.known_names.entry(names).or_insert(host_set)
    }

    fn id(&mut self, name: &str) -> Option<HostId> {
        if self.by_name.is_empty() {
            self.by_name.extend(self.hosts.iter().zip(0..).map(|(host, id)| (&*host.node.name, id)));
        }
        self.by_name.get(name).copied()
    }

    pub fn class(&mut self, rules: &'a NodeRules) -> usize {
        if let Some(&class) = self.known_rules.get(rules) {
            return class;
        }
        let hosts = self.hosts;
        let likely = self.likely(rules.volumes.iter().chain(&rules.required));
        let asleep = self.store(likely.iter().copied().filter(|&host| hosts[host as usize].node.admits_once_up(rules)));
        let host_set =
            self.store(likely.into_iter().filter(|&host| obstacle(hosts[host as usize].node, rules).is_none()));
        let admitted = &self.lists[host_set.range()];
        let weights: Vec<i64> = admitted.iter().map(|&host| dislike(hosts[host as usize].node, rules)).collect();
        let least = weights.iter().copied().min().unwrap_or(0);
        let mut dislikes = Vec::new();
        for (&host, weight) in admitted.iter().zip(weights).filter(|&(_, weight)| weight > least) {
            dislikes.resize(hosts.len(), 0);
            dislikes[host as usize] = weight - least;
        }
        self.classes.push(Class { host_set, asleep, dislikes, barriers: OnceLock::new() });
        self.known_rules.insert(rules, self.classes.len() - 1);
        self.classes.len() - 1
    }

    /// The hosts of a class that have the data.
    pub fn holding(&mut self, data: &'a Data, class: usize) -> HostSet {
        let (hosts, admitted) = (self.hosts, self.classes[class].host_set);
        let start = self.lists.len();
        match data {
            Data::Nodes(names) => {
                for name in names {
                    if let Some(host) = self.id(name)
                        && !self.lists[start..].contains(&host)
                        && (admitted.len() == hosts.len() || self.lists[admitted.range()].binary_search(&host).is_ok())
                    {
                        self.lists.push(host);
                    }
                }
                self.lists[start..].sort_unstable();
                HostSet { start: start as u32, end: self.lists.len() as u32 }
            }
            Data::Selected(selector) | Data::Volume(selector) => {
                if let Some(&host_set) = self.known_data.get(&(data, class)) {
                    return host_set;
                }
                let mut found = self.likely([selector].into_iter());
                let admitted = &self.lists[admitted.range()];
                found.retain(|host| admitted.binary_search(host).is_ok() && data.is_on(hosts[*host as usize].node));
                let host_set = self.store(found.into_iter());
                self.known_data.insert((data, class), host_set);
                host_set
            }
        }
    }

    fn store(&mut self, hosts: impl Iterator<Item = HostId>) -> HostSet {
        let start = self.lists.len() as u32;
        self.lists.extend(hosts);
        HostSet { start, end: self.lists.len() as u32 }
    }

    /// A sorted superset of the hosts that match all the selectors. Thousands of local volumes each name one
    /// host by a label, and an index spares each of them a pass over the cluster.
    fn likely(&mut self, selectors: impl Iterator<Item = &'a NodeSelector>) -> Vec<HostId> {
        let hosts = self.hosts;
        let sole_terms = selectors.filter_map(|selector| if let [term] = &selector.0[..] { Some(term) } else { None });
        let named = sole_terms.flat_map(|term| &term.labels.0).find_map(|requirement| match &requirement.operator {
            Operator::In(values) => Some((&*requirement.key, values)),
            _ => None,
        });
        let Some((key, values)) = named else { return (0..hosts.len() as HostId).collect() };
        let by_value = self.by_label.entry(key).or_insert_with(|| {
            let mut by_value: FxHashMap<&str, Vec<HostId>> = FxHashMap::default();
            for (value, id) in hosts.iter().zip(0..).filter_map(|(host, id)| Some((host.node.labels.get(key)?, id))) {
                by_value.entry(value).or_default().push(id);
            }
            by_value
        });
        let mut found: Vec<HostId> =
            values.iter().filter_map(|value| by_value.get(&**value)).flatten().copied().collect();
        found.sort_unstable();
        found.dedup();
        found
    }
}
