//! Finds pods by their labels without visiting them all.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;
use wattplan_model::{Labels, Name, Operator, PodAffinity, PodSpec, Resident, Selector};

/// Pods that share a spec.
pub(crate) struct AlikePods<'a> {
    pub spec: &'a PodSpec,
    /// Each pod's node, as an index into the nodes given, and whether the pod is terminating.
    pub pods: Vec<(u32, bool)>,
}

impl AlikePods<'_> {
    /// The nodes of the pods that are not terminating.
    pub fn lasting(&self) -> impl Iterator<Item = u32> {
        self.pods.iter().filter(|(_, terminating)| !terminating).map(|&(node, _)| node)
    }
}

pub(crate) struct PodIndex<'a> {
    /// One entry for each newcomer, in order and with no pods yet, and then the residents.
    pub alike: Vec<AlikePods<'a>>,
    namespaces: &'a FxHashMap<Name, Labels>,
    by_label: OnceCell<FxHashMap<(&'a str, &'a str), Vec<usize>>>,
}

impl<'a> PodIndex<'a> {
    /// Each resident comes with the index of its node.
    pub fn new(
        newcomers: impl Iterator<Item = &'a PodSpec>,
        residents: impl Iterator<Item = (usize, &'a Resident)>,
        namespaces: &'a FxHashMap<Name, Labels>,
    ) -> Self {
        let mut alike: Vec<AlikePods> = newcomers.map(|spec| AlikePods { spec, pods: Vec::new() }).collect();
        let mut seen: FxHashMap<*const PodSpec, usize> = FxHashMap::default();
        for (node, pod) in residents {
            let at = *seen.entry(&*pod.spec).or_insert_with(|| {
                alike.push(AlikePods { spec: &pod.spec, pods: Vec::new() });
                alike.len() - 1
            });
            alike[at].pods.push((node as u32, pod.terminating));
        }
        Self { alike, namespaces, by_label: OnceCell::new() }
    }

    /// The entries of `alike` that an affinity term selects.
    pub fn selected_by(&self, term: &PodAffinity) -> Vec<usize> {
        self.labelled(&term.selector, |spec| self.selects(term, spec))
    }

    pub fn selects(&self, term: &PodAffinity, spec: &PodSpec) -> bool {
        term.selects(spec, self.namespaces)
    }

    /// The entries that a spread constraint counts. kube-scheduler counts none for an empty selector.
    pub fn spread_over(&self, selector: &Selector, namespace: &str) -> Vec<usize> {
        let counted = |spec: &PodSpec| &*spec.namespace == namespace && selector.matches(&spec.labels);
        if selector.0.is_empty() { Vec::new() } else { self.labelled(selector, counted) }
    }

    /// The entries that pass `test`, which must imply `selector`.
    fn labelled(&self, selector: &Selector, test: impl Fn(&PodSpec) -> bool) -> Vec<usize> {
        let by_label = self.by_label.get_or_init(|| {
            let mut index: FxHashMap<_, Vec<usize>> = FxHashMap::default();
            for (at, alike) in self.alike.iter().enumerate() {
                for (key, value) in alike.spec.labels.iter() {
                    index.entry((&**key, &**value)).or_default().push(at);
                }
            }
            index
        });
        let lists = selector.0.iter().filter_map(|requirement| match &requirement.operator {
            Operator::In(values) => {
                Some(values.iter().filter_map(|value| by_label.get(&(&*requirement.key, &**value))).collect::<Vec<_>>())
            }
            _ => None,
        });
        let mut found: Vec<usize> = match lists.min_by_key(|lists| lists.iter().map(|list| list.len()).sum::<usize>()) {
            Some(shortest) => shortest.into_iter().flatten().copied().collect(),
            None => (0..self.alike.len()).collect(),
        };
        found.sort_unstable();
        found.dedup();
        found.retain(|&at| test(self.alike[at].spec));
        found
    }
}
