//! Finds the node that a series is about, so that no relabelling or recording rule is needed.

use std::collections::HashMap;
use std::net::IpAddr;

use rustc_hash::FxHashMap;
use wattplan_cache::Nodes;
use wattplan_model::Name;

use super::prometheus::Series;

/// The labels in which exporters and common scrape configurations name a node, the most trusted first.
const LABELS: [&str; 8] =
    ["node_name", "node", "nodename", "kubernetes_node", "Hostname", "hostname", "exported_instance", "instance"];

#[derive(Debug, Default)]
pub struct Directory {
    /// `None` where several nodes share the alias.
    aliases: FxHashMap<String, Option<Name>>,
}

impl Directory {
    /// Takes each node's name, and the addresses in its status.
    pub fn new<'a, A>(nodes: impl IntoIterator<Item = (&'a Name, A)>) -> Self
    where
        A: IntoIterator<Item = &'a str>,
    {
        let (mut aliases, mut names) = (FxHashMap::<_, Option<Name>>::default(), Vec::new());
        for (name, addresses) in nodes {
            for alias in addresses.into_iter().chain([short(name)]) {
                let owner = aliases.entry(alias.to_lowercase()).or_insert_with(|| Some(name.clone()));
                owner.take_if(|owner| owner != name);
            }
            names.push((name.to_string(), Some(name.clone())));
        }
        aliases.extend(names);
        Self { aliases }
    }

    pub fn of(nodes: &Nodes) -> Self {
        Self::new(nodes.addresses().map(|(name, addresses)| (name, addresses.iter().map(String::as_str))))
    }

    /// One value for each node. A node that is scraped twice has the higher of its two.
    pub fn by_node(&self, series: Vec<Series>) -> FxHashMap<Name, f64> {
        let mut values = FxHashMap::default();
        for series in series {
            if let Some(node) = self.node_of(&series.labels) {
                let held = values.entry(node.clone()).or_insert(series.value);
                *held = series.value.max(*held);
            }
        }
        values
    }

    pub fn node_of(&self, labels: &HashMap<String, String>) -> Option<&Name> {
        LABELS.iter().find_map(|&label| self.find(labels.get(label)?))
    }

    fn find(&self, target: &str) -> Option<&Name> {
        let target = target.to_lowercase();
        let host = target.rsplit_once(':').map_or(&*target, |(host, _port)| host).trim_matches(['[', ']']);
        let known = |alias: &str| self.aliases.get(alias)?.as_ref();
        // A long name stands for a node of its short name only if that node has no long name of its own.
        known(&target).or_else(|| known(host)).or_else(|| known(short(host)).filter(|node| !node.contains('.')))
    }
}

/// A host's name without its domain.
fn short(host: &str) -> &str {
    host.split_once('.').filter(|_| host.parse::<IpAddr>().is_err()).map_or(host, |(first, _)| first)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_is_found_by_name_or_address_and_never_by_a_guess() {
        let nodes: [(Name, _); 4] = [
            ("n1".into(), vec!["10.0.0.1", "fd00::1", "203.0.113.9"]),
            ("n2.east.example".into(), vec!["10.0.0.2", "203.0.113.9"]),
            ("n3.east.example".into(), vec![]),
            ("n3.west.example".into(), vec![]),
        ];
        let directory = Directory::new(nodes.iter().map(|(name, addresses)| (name, addresses.iter().copied())));
        for (label, target, node) in [
            ("instance", "10.0.0.1:9100", Some("n1")),
            ("instance", "[fd00::1]:9100", Some("n1")),
            ("instance", "fd00::1", Some("n1")),
            ("instance", "N1.example:9100", Some("n1")),
            ("instance", "n2:9100", Some("n2.east.example")),
            ("node_name", "n3.west.example", Some("n3.west.example")),
            ("instance", "n2.west.example:9100", None),
            ("instance", "n3:9100", None),
            ("instance", "203.0.113.9:9100", None),
            ("instance", "10.0.0.3:9100", None),
            ("pod", "n1", None),
        ] {
            let series = Series { labels: [(label.to_owned(), target.to_owned())].into(), value: 1.0 };
            assert_eq!(directory.by_node(vec![series]).keys().next().map(|name| &**name), node, "{target}");
        }
    }
}
