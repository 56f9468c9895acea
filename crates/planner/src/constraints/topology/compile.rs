//! Turns pods' terms into counted rules. Equal terms become one rule.

use rustc_hash::FxHashMap;
use wattplan_model::{Fingerprint, HostPort, Labels, Name, Node, NodeRules, PodAffinity, PodSpec, Spread, Strength};

use super::{DomainMap, Kind, NOWHERE, Part, Rule, Topology};
use crate::constraints::PodIndex;

const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
/// No node or zone should hold more than one in this many of a workload's replicas.
const REPLICA_SHARE: usize = 3;
/// Soft spread has no weight of its own, and ranks with the strongest preference.
const SOFT_SPREAD_WEIGHT: i64 = 100;
/// Looking for more kinds of pod than this takes longer than counting them all.
const MOST_SOUGHT: usize = 32;

/// How hosts are divided into domains.
#[derive(PartialEq, Eq, Hash)]
enum Division<'a> {
    Node,
    /// Hosts without the label are in no domain.
    Label(&'a str),
    /// Hosts without the label share a domain, so that they are no refuge from a soft rule.
    LabelOrRest(&'a str),
    /// Only the hosts that a hard spread constraint covers.
    Covered {
        key: &'a str,
        keys: Vec<&'a str>,
        rules: &'a NodeRules,
        honours: (bool, bool),
    },
}

#[derive(PartialEq, Eq, Hash)]
enum Identity<'a> {
    Port(&'a HostPort),
    Term { term: &'a PodAffinity, repels: bool },
    Affinity { terms: Vec<&'a PodAffinity>, map: usize, founds: bool },
    Spread { spread: &'a Spread, namespace: &'a str, map: usize, selects_itself: bool },
}

struct Compiler<'a, 'n> {
    nodes: &'n [&'a Node],
    pod_index: &'n PodIndex<'a>,
    maps: FxHashMap<Division<'a>, usize>,
    rules: FxHashMap<Identity<'a>, u32>,
    /// By entry of the pod index, so groups come first.
    parts: Vec<Vec<Part>>,
    topology: Topology,
}

impl Topology {
    /// The rules that bear on `groups`, each a spec and a number of pods, when they go to `hosts`. The pods on
    /// `others` count too, but those nodes' own domains may not, so ordered rules hold only if there are none.
    pub fn new<'a>(
        groups: &[(&'a PodSpec, usize)],
        hosts: impl Iterator<Item = &'a Node>,
        others: impl Iterator<Item = &'a Node> + Clone,
        namespaces: &'a FxHashMap<Name, Labels>,
    ) -> Self {
        let mut nodes: Vec<_> = hosts.collect();
        let has_rules = groups.iter().any(|(spec, _)| spec.minds_others() || spec.replica_of.is_some());
        let is_repelled = || nodes.iter().copied().chain(others.clone()).any(|node| node.residents.repel());
        if groups.is_empty() || !has_rules && !is_repelled() {
            return Self::default();
        }
        let mut sought: Vec<_> = groups.iter().flat_map(|(spec, _)| Fingerprint::sought_by(spec)).collect();
        sought.sort_unstable();
        sought.dedup();
        if sought.len() > MOST_SOUGHT {
            sought = vec![Fingerprint::default()];
        }
        nodes.extend(others.filter(|node| node.residents.with_fingerprint(&sought).next().is_some()));
        let residents = nodes
            .iter()
            .enumerate()
            .flat_map(|(at, node)| node.residents.with_fingerprint(&sought).map(move |pod| (at, pod)));
        let pod_index = PodIndex::new(groups.iter().map(|&(spec, _)| spec), residents, namespaces);
        let mut compiler = Compiler {
            nodes: &nodes,
            pod_index: &pod_index,
            maps: FxHashMap::default(),
            rules: FxHashMap::default(),
            parts: vec![Vec::new(); pod_index.alike.len()],
            topology: Self::default(),
        };
        for (group, (spec, _)) in groups.iter().enumerate() {
            compiler.ports(group, spec);
            compiler.affinities(group, spec);
            compiler.spreads(group, spec);
        }
        compiler.repulsion_by_residents(groups.len());
        compiler.quotas(groups);
        compiler.finish(groups.len())
    }
}

impl<'a> Compiler<'a, '_> {
    fn ports(&mut self, group: usize, spec: &'a PodSpec) {
        let alike = &self.pod_index.alike;
        for port in &spec.host_ports {
            let clashes = |&at: &usize| alike[at].spec.host_ports.iter().any(|other| other.conflicts(port));
            let map = self.map(Division::Node, |_| true);
            self.hold(group, Identity::Port(port), Kind::HostPort, map, || (0..alike.len()).filter(clashes).collect());
        }
    }

    fn affinities(&mut self, group: usize, spec: &'a PodSpec) {
        let pod_index = self.pod_index;
        for term in &spec.anti_affinity {
            self.term(group, term, true);
        }
        let (required, preferred): (Vec<_>, Vec<_>) =
            spec.affinity.iter().partition(|term| term.strength == Strength::Required);
        for term in preferred {
            self.term(group, term, false);
        }
        // kube-scheduler counts only the pods that all of the required terms select.
        let all_select = |spec: &PodSpec| required.iter().all(|term| pod_index.selects(term, spec));
        for term in &required {
            let (map, founds) = (self.map(Division::Label(&term.topology_key), |_| true), all_select(spec));
            let selected =
                || pod_index.selected_by(term).into_iter().filter(|&at| all_select(pod_index.alike[at].spec)).collect();
            let identity = Identity::Affinity { terms: required.clone(), map, founds };
            self.hold(group, identity, Kind::Affinity { founds }, map, selected);
        }
    }

    /// Any term but a required affinity.
    fn term(&mut self, holder: usize, term: &'a PodAffinity, repels: bool) {
        let kind = match term.strength {
            Strength::Required => Kind::AntiAffinity,
            Strength::Preferred(weight) => Kind::Preference(i64::from(weight) * if repels { 1 } else { -1 }),
        };
        let (pod_index, map) = (self.pod_index, self.map(Division::Label(&term.topology_key), |_| true));
        self.hold(holder, Identity::Term { term, repels }, kind, map, || pod_index.selected_by(term));
    }

    fn spreads(&mut self, group: usize, spec: &'a PodSpec) {
        let pod_index = self.pod_index;
        for spread in &spec.spread {
            let (key, namespace) = (&*spread.topology_key, &*spec.namespace);
            let selects_itself = spread.selector.matches(&spec.labels);
            let (kind, map) = if spread.required {
                let keys =
                    spec.spread.iter().filter(|other| other.required).map(|other| &*other.topology_key).collect();
                let honours = (spread.honour_affinity, spread.honour_taints);
                let division = Division::Covered { key, keys, rules: &spec.nodes, honours };
                let kind =
                    Kind::Spread { max_skew: spread.max_skew as i32, min_domains: spread.min_domains, selects_itself };
                (kind, self.map(division, |node| spread.covers(node, &spec.nodes, &spec.spread)))
            } else {
                (Kind::Preference(SOFT_SPREAD_WEIGHT), self.map(Division::LabelOrRest(key), |_| true))
            };
            let identity = Identity::Spread { spread, namespace, map, selects_itself };
            self.hold(group, identity, kind, map, || pod_index.spread_over(&spread.selector, namespace));
        }
    }

    fn repulsion_by_residents(&mut self, groups: usize) {
        let pod_index = self.pod_index;
        for (at, alike) in pod_index.alike.iter().enumerate().skip(groups) {
            for term in alike.spec.anti_affinity.iter().filter(|term| term.strength == Strength::Required) {
                // Asking a few groups is quicker than indexing every resident.
                let selects_a_group = match groups {
                    ..=8 => pod_index.alike[..groups].iter().any(|group| pod_index.selects(term, group.spec)),
                    _ => pod_index.selected_by(term).first().is_some_and(|&first| first < groups),
                };
                if selects_a_group {
                    self.term(at, term, true);
                }
            }
        }
    }

    fn quotas(&mut self, groups: &[(&'a PodSpec, usize)]) {
        let mut index: FxHashMap<(&str, &str), usize> = FxHashMap::default();
        let mut owners: Vec<(usize, Vec<usize>)> = Vec::new();
        for (at, alike) in self.pod_index.alike.iter().enumerate() {
            let Some(owner) = &alike.spec.replica_of else { continue };
            let key = (&*alike.spec.namespace, &**owner);
            if at < groups.len() && !index.contains_key(&key) {
                index.insert(key, owners.len());
                owners.push((0, Vec::new()));
            }
            if let Some((replicas, members)) = index.get(&key).map(|&known| &mut owners[known]) {
                *replicas += groups.get(at).map_or_else(|| alike.lasting().count(), |&(_, pending)| pending);
                members.push(at);
            }
        }
        for (replicas, members) in owners.into_iter().filter(|&(replicas, _)| replicas > 1) {
            for division in [Division::Node, Division::LabelOrRest(ZONE_LABEL)] {
                let map = self.map(division, |_| true);
                if self.topology.maps[map].domains > 1 {
                    self.add_rule(Kind::Quota(replicas.div_ceil(REPLICA_SHARE) as i32), map, &members);
                }
            }
        }
    }

    fn map(&mut self, division: Division<'a>, covers: impl Fn(&Node) -> bool) -> usize {
        if let Some(&map) = self.maps.get(&division) {
            return map;
        }
        let mut ids: FxHashMap<Option<&Name>, u32> = FxHashMap::default();
        let of = self.nodes.iter().map(|node| {
            let value = match division {
                Division::Node => Some(&node.name),
                Division::Label(key) | Division::LabelOrRest(key) | Division::Covered { key, .. } => {
                    node.labels.get(key)
                }
            };
            if !covers(node) || (value.is_none() && !matches!(division, Division::LabelOrRest(_))) {
                return NOWHERE;
            }
            let next = ids.len() as u32;
            *ids.entry(value).or_insert(next)
        });
        let of = of.collect();
        self.topology.maps.push(DomainMap { of, domains: ids.len() as u32 });
        self.maps.insert(division, self.topology.maps.len() - 1);
        self.topology.maps.len() - 1
    }

    fn add_rule(&mut self, kind: Kind, map: usize, selected: &[usize]) -> u32 {
        let rule = self.topology.rules.len() as u32;
        let histogram = if kind.is_ordered() { vec![self.topology.maps[map].domains] } else { Vec::new() };
        self.topology.rules.push(Rule { kind, map });
        self.topology.resident.histograms.push(histogram);
        for &at in selected {
            self.parts[at].push(Part { rule, holds: false, selected: true });
        }
        rule
    }

    fn hold(&mut self, holder: usize, id: Identity<'a>, kind: Kind, map: usize, selected: impl FnOnce() -> Vec<usize>) {
        let rule = self.rules.get(&id).copied().unwrap_or_else(|| self.add_rule(kind, map, &selected()));
        self.rules.insert(id, rule);
        match self.parts[holder].iter_mut().find(|part| part.rule == rule) {
            Some(part) => part.holds = true,
            None => self.parts[holder].push(Part { rule, holds: true, selected: false }),
        }
    }

    fn finish(self, groups: usize) -> Topology {
        let Self { mut topology, mut parts, pod_index, .. } = self;
        for (alike, parts) in pod_index.alike.iter().zip(&parts) {
            for &part in parts {
                let Rule { kind, map } = topology.rules[part.rule as usize];
                let counts_terminating = matches!(kind, Kind::AntiAffinity | Kind::HostPort | Kind::Affinity { .. });
                for &(host, terminating) in &alike.pods {
                    let domain = topology.maps[map].of[host as usize];
                    if domain != NOWHERE && (counts_terminating || !terminating) {
                        topology.resident.shift(part, kind, domain, 1);
                    }
                }
            }
        }
        parts.truncate(groups);
        Topology { parts, ..topology }
    }
}
