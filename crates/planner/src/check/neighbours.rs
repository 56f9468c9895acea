//! The checker's own reading of the rules between pods.

use rustc_hash::{FxHashMap, FxHashSet};
use wattplan_model::{HostPort, Node, NodeId, NodeRules, Obstacle, PodAffinity, PodSpec, Spread, Strength};

use crate::constraints::PodIndex;
use crate::plan::Placement;
use crate::snapshot::Snapshot;

#[derive(PartialEq, Eq, Hash)]
enum Question<'a> {
    /// Where are the pods that all these terms select, by the key of the one at this index?
    Affinity(Vec<&'a PodAffinity>, usize),
    /// Where are the pods that this one of these constraints counts, in this namespace and under these rules?
    Spread(&'a [Spread], usize, &'a str, &'a NodeRules),
}

/// The answer to a question: pods by the value of a node label.
struct Tally<'a> {
    /// Sorted entries of the pod index.
    selected: Vec<usize>,
    counts: FxHashMap<&'a str, u32>,
    /// How many of the plan's arrivals are counted.
    arrivals: usize,
}

pub(super) struct Neighbours<'a> {
    snapshot: &'a Snapshot,
    pod_index: PodIndex<'a>,
    entries: FxHashMap<*const PodSpec, usize>,
    /// The pod index entry and node of each placement so far.
    arrivals: Vec<(usize, NodeId)>,
    tallies: FxHashMap<Question<'a>, Tally<'a>>,
    /// By newcomer's entry, the required anti-affinity terms, of any pod, that select it.
    repelled_by: Vec<Vec<&'a PodAffinity>>,
    /// Each such term, with the domains in which a pod holds it.
    held: FxHashSet<(&'a PodAffinity, &'a str)>,
    ports: FxHashMap<NodeId, Vec<&'a HostPort>>,
}

fn required(terms: &[PodAffinity]) -> impl Iterator<Item = &PodAffinity> {
    terms.iter().filter(|term| term.strength == Strength::Required)
}

fn domain<'a>(node: &'a Node, key: &str) -> Option<&'a str> {
    node.labels.get(key).map(|value| &**value)
}

impl<'a> Neighbours<'a> {
    /// `None` if no such rule can bear on these placements.
    pub fn new(snapshot: &'a Snapshot, placements: &[Placement]) -> Option<Self> {
        let specs = || placements.iter().map(|placement| &**placement.work.spec(snapshot));
        if placements.is_empty()
            || !(specs().any(PodSpec::minds_others) || snapshot.nodes.iter().any(|node| node.residents.repel()))
        {
            return None;
        }
        let mut entries: FxHashMap<*const PodSpec, usize> = FxHashMap::default();
        let newcomers = specs().filter(|&spec| {
            let next = entries.len();
            *entries.entry(spec).or_insert(next) == next
        });
        let nodes = snapshot.nodes.iter().enumerate();
        let residents = nodes.flat_map(|(id, node)| node.residents.iter().map(move |pod| (id, pod)));
        let pod_index = PodIndex::new(newcomers, residents, &snapshot.namespaces);
        let (mut repelled_by, mut held, mut terms) =
            (vec![Vec::new(); entries.len()], FxHashSet::default(), FxHashSet::default());
        for alike in &pod_index.alike {
            for term in required(&alike.spec.anti_affinity) {
                let domains = alike
                    .pods
                    .iter()
                    .filter_map(|&(node, _)| domain(&snapshot.nodes[node as usize], &term.topology_key));
                held.extend(domains.map(|domain| (term, domain)));
                if terms.insert(term) {
                    pod_index
                        .selected_by(term)
                        .into_iter()
                        .filter(|&at| at < entries.len())
                        .for_each(|at| repelled_by[at].push(term));
                }
            }
        }
        let (arrivals, tallies, ports) = Default::default();
        Some(Self { snapshot, pod_index, entries, arrivals, tallies, repelled_by, held, ports })
    }

    pub fn admit(&mut self, spec: &'a PodSpec, id: NodeId) -> Result<(), Obstacle> {
        let (node, entry): (&'a Node, _) = (&self.snapshot.nodes[id], self.entries[&(spec as *const PodSpec)]);
        self.ports(spec, id)?;
        self.affinity(spec, node)?;
        self.spread(spec, node)?;
        let is_held_here = |&term: &&'a PodAffinity| {
            domain(node, &term.topology_key).is_some_and(|here| self.held.contains(&(term, here)))
        };
        if self.repelled_by[entry].iter().any(is_held_here) {
            return Err(Obstacle::PodAntiAffinity);
        }
        for term in required(&spec.anti_affinity) {
            let Some(here) = domain(node, &term.topology_key) else { continue };
            if self.tally(Question::Affinity(vec![term], 0)).contains_key(here) {
                return Err(Obstacle::PodAntiAffinity);
            }
            self.held.insert((term, here));
        }
        self.arrivals.push((entry, id));
        self.pod_index.alike[entry].pods.push((id as u32, false));
        Ok(())
    }

    fn ports(&mut self, spec: &'a PodSpec, id: NodeId) -> Result<(), Obstacle> {
        if spec.host_ports.is_empty() {
            return Ok(());
        }
        let residents = self.snapshot.nodes[id].residents.iter();
        let used = self.ports.entry(id).or_insert_with(|| residents.flat_map(|pod| &pod.spec.host_ports).collect());
        if spec.host_ports.iter().any(|port| used.iter().any(|other| other.conflicts(port))) {
            return Err(Obstacle::HostPort);
        }
        used.extend(&spec.host_ports);
        Ok(())
    }

    fn affinity(&mut self, spec: &'a PodSpec, node: &Node) -> Result<(), Obstacle> {
        let terms: Vec<_> = required(&spec.affinity).collect();
        let (mut joins, mut is_first) = (true, terms.iter().all(|term| self.pod_index.selects(term, spec)));
        for (at, term) in terms.iter().enumerate() {
            let here = domain(node, &term.topology_key).ok_or(Obstacle::PodAffinity)?;
            let counts = self.tally(Question::Affinity(terms.clone(), at));
            joins &= counts.contains_key(here);
            is_first &= counts.is_empty();
        }
        if joins || is_first { Ok(()) } else { Err(Obstacle::PodAffinity) }
    }

    fn spread(&mut self, spec: &'a PodSpec, node: &Node) -> Result<(), Obstacle> {
        for (at, spread) in spec.spread.iter().enumerate().filter(|(_, spread)| spread.required) {
            let counts = self.tally(Question::Spread(&spec.spread, at, &spec.namespace, &spec.nodes));
            let here = domain(node, &spread.topology_key).and_then(|here| counts.get(here)).ok_or(Obstacle::Spread)?;
            let after = here + u32::from(spread.selector.matches(&spec.labels));
            let is_near = |fewest: u32| after <= fewest + spread.max_skew;
            if !is_near(0)
                && (counts.len() < spread.min_domains as usize || !counts.values().all(|&count| is_near(count)))
            {
                return Err(Obstacle::Spread);
            }
        }
        Ok(())
    }

    fn tally(&mut self, question: Question<'a>) -> &FxHashMap<&'a str, u32> {
        let (pod_index, nodes) = (&self.pod_index, &self.snapshot.nodes);
        let (key, spread) = match question {
            Question::Affinity(ref terms, at) => (&terms[at].topology_key, None),
            Question::Spread(all, at, _, rules) => (&all[at].topology_key, Some((&all[at], rules, all))),
        };
        let counted = |node: &'a Node| {
            domain(node, key).filter(|_| spread.is_none_or(|(one, rules, all)| one.covers(node, rules, all)))
        };
        let tally = self.tallies.entry(question).or_insert_with_key(|question| {
            let (mut selected, mut counts) = (Vec::new(), FxHashMap::default());
            match question {
                Question::Affinity(terms, _) => {
                    selected.extend(pod_index.selected_by(terms[0]));
                    selected.retain(|&at| terms.iter().all(|term| pod_index.selects(term, pod_index.alike[at].spec)));
                }
                Question::Spread(all, at, namespace, _) => {
                    selected.extend(pod_index.spread_over(&all[*at].selector, namespace));
                    counts.extend(nodes.iter().filter_map(|node| Some((counted(node)?, 0))));
                }
            }
            let pods = selected.iter().flat_map(|&at| &pod_index.alike[at].pods);
            for &(node, _) in pods.filter(|&&(_, terminating)| spread.is_none() || !terminating) {
                counted(&nodes[node as usize]).into_iter().for_each(|domain| *counts.entry(domain).or_default() += 1);
            }
            Tally { selected, counts, arrivals: self.arrivals.len() }
        });
        for &(entry, node) in &self.arrivals[std::mem::replace(&mut tally.arrivals, self.arrivals.len())..] {
            if let Some(domain) = counted(&nodes[node]).filter(|_| tally.selected.binary_search(&entry).is_ok()) {
                *tally.counts.entry(domain).or_default() += 1;
            }
        }
        &tally.counts
    }
}
