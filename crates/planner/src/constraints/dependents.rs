//! What running pods need of a pod that is to move. kube-scheduler checks a rule only when its pod arrives, so
//! nothing else would notice that a move has broken one.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use wattplan_model::{Fingerprint, Name, Node, PodAffinity, PodSpec, Resident, Selector, Spread, Strength};

use crate::snapshot::Snapshot;

/// The specs of the running pods that have required affinity or spread.
pub(crate) struct Dependents(Vec<Arc<PodSpec>>);

/// Where one pod may go, as far as those pods are concerned.
#[derive(Default)]
pub(crate) struct Needs<'a> {
    /// It must stay in these domains, each a topology key and its value.
    domains: Vec<(&'a Name, &'a Name)>,
    spreads: Vec<Skew<'a>>,
}

/// One spread constraint that counts the pod.
struct Skew<'a> {
    holder: &'a PodSpec,
    spread: &'a Spread,
    /// By domain, without the pod.
    counts: FxHashMap<&'a Name, u32>,
    /// The constraint's own limit, or the skew today if that is worse.
    most: u32,
}

impl Dependents {
    pub fn new(cluster: &Snapshot) -> Self {
        let mut seen = FxHashSet::default();
        let specs = cluster.nodes.iter().flat_map(|node| node.residents.iter()).map(|pod| &pod.spec);
        Self(
            specs
                .filter(|spec| spec.ordered_keys().next().is_some() && seen.insert(Arc::as_ptr(spec)))
                .cloned()
                .collect(),
        )
    }

    /// What they need of a pod that runs on `from`.
    pub fn of<'a>(&'a self, cluster: &'a Snapshot, pod: &Resident, from: &'a Node) -> Needs<'a> {
        let (others, mut needs) = (Others { cluster, pod }, Needs::default());
        for holder in &self.0 {
            let required = holder.affinity.iter().filter(|term| term.strength == Strength::Required);
            for term in required.filter(|term| term.selects(&pod.spec, &cluster.namespaces)) {
                let domain =
                    from.labels.get(&term.topology_key).filter(|domain| others.would_strand(holder, term, domain));
                needs.domains.extend(domain.map(|domain| (&term.topology_key, domain)));
            }
            let counts_it = |spread: &&Spread| {
                spread.required && holder.namespace == pod.spec.namespace && spread.selector.matches(&pod.spec.labels)
            };
            needs
                .spreads
                .extend(holder.spread.iter().filter(counts_it).map(|spread| others.skew(holder, spread, from)));
        }
        needs
    }
}

impl Needs<'_> {
    pub fn allow(&self, to: &Node) -> bool {
        self.domains.iter().all(|&(key, value)| to.labels.get(key) == Some(value))
            && self.spreads.iter().all(|skew| skew.with_pod_on(to) <= skew.most)
    }
}

impl Skew<'_> {
    fn domain<'n>(&self, node: &'n Node) -> Option<&'n Name> {
        node.labels
            .get(&self.spread.topology_key)
            .filter(|_| self.spread.covers(node, &self.holder.nodes, &self.holder.spread))
    }

    fn with_pod_on(&self, node: &Node) -> u32 {
        let here = self.domain(node);
        let counts = self.counts.iter().map(|(&domain, count)| count + u32::from(Some(domain) == here));
        counts.clone().max().unwrap_or(0) - counts.min().unwrap_or(0)
    }
}

/// The pods that stay, if this one moves.
struct Others<'a, 'p> {
    cluster: &'a Snapshot,
    pod: &'p Resident,
}

impl<'a> Others<'a, '_> {
    fn on(&self, node: &'a Node, selector: &Selector) -> Vec<&'a Resident> {
        let is_it = |other: &Resident| other.name == self.pod.name && other.spec.namespace == self.pod.spec.namespace;
        let stays = |other: &&Resident| {
            !is_it(other) && !self.cluster.moves.is_leaving(other, node) && selector.matches(&other.spec.labels)
        };
        node.residents.with_fingerprint(&[Fingerprint::selected_by(selector)]).filter(stays).collect()
    }

    /// Whether a pod with the spec `holder` would be left in the domain with none that its term selects.
    fn would_strand(&self, holder: &PodSpec, term: &PodAffinity, domain: &Name) -> bool {
        let nodes = || self.cluster.nodes.iter().filter(|node| node.labels.get(&term.topology_key) == Some(domain));
        let mut selected = nodes().flat_map(|node| self.on(node, &term.selector));
        !selected.any(|other| term.selects(&other.spec, &self.cluster.namespaces))
            && nodes().flat_map(|node| self.on(node, &Selector::default())).any(|other| *other.spec == *holder)
    }

    fn skew(&self, holder: &'a PodSpec, spread: &'a Spread, from: &Node) -> Skew<'a> {
        let mut skew = Skew { holder, spread, counts: FxHashMap::default(), most: 0 };
        for node in &self.cluster.nodes {
            if let Some(domain) = skew.domain(node) {
                let counted = self
                    .on(node, &spread.selector)
                    .into_iter()
                    .filter(|other| other.spec.namespace == holder.namespace);
                *skew.counts.entry(domain).or_default() += counted.count() as u32;
            }
        }
        Skew { most: spread.max_skew.max(skew.with_pod_on(from)), ..skew }
    }
}
