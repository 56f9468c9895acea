//! kube-scheduler's extender protocol. Its keys are the names of Go fields, and unset ones arrive as `null`.

use std::borrow::Cow;
use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::kube::as_watched;

/// A node's name, borrowed from the request: there may be thousands.
#[derive(Debug, Deserialize)]
pub struct NodeName<'a>(#[serde(borrow)] Cow<'a, str>);

/// The question of `filter` and `prioritize`. It has names if `nodeCacheCapable` is set, and whole Nodes if not.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Args<'a> {
    #[serde(deserialize_with = "as_watched")]
    pub pod: Pod,
    #[serde(borrow)]
    nodes: Option<NodeList<&'a RawValue>>,
    #[serde(borrow)]
    node_names: Option<Vec<NodeName<'a>>>,
}

#[derive(Debug, Deserialize, Serialize)]
struct NodeList<N> {
    items: Option<Vec<N>>,
}

#[derive(Deserialize)]
struct Named<'a> {
    #[serde(borrow)]
    metadata: NameOnly<'a>,
}

#[derive(Deserialize)]
struct NameOnly<'a> {
    name: &'a str,
}

impl Args<'_> {
    pub fn offered(&self) -> serde_json::Result<Vec<&str>> {
        match &self.node_names {
            Some(names) => Ok(names.iter().map(|name| &*name.0).collect()),
            None => {
                self.whole_nodes().map(|node| Ok(serde_json::from_str::<Named>(node.get())?.metadata.name)).collect()
            }
        }
    }

    fn whole_nodes(&self) -> impl Iterator<Item = &RawValue> {
        self.nodes.iter().flat_map(|list| list.items.iter().flatten().copied())
    }

    /// Passes those of the `offered` nodes that `keep` accepts, in the form in which they came.
    pub fn pass<'a>(&'a self, offered: &[&'a str], keep: impl Fn(&str) -> bool) -> FilterResult<'a> {
        if self.node_names.is_some() {
            let names = offered.iter().copied().filter(|name| keep(name)).collect();
            FilterResult { node_names: Some(names), ..FilterResult::default() }
        } else {
            let items = self.whole_nodes().zip(offered).filter(|(_, name)| keep(name));
            FilterResult {
                nodes: Some(NodeList { items: Some(items.map(|(node, _)| node).collect()) }),
                ..FilterResult::default()
            }
        }
    }

    /// Passes no node. Preemption would not help, and a `reason` that varied would wake the pod in a loop.
    pub fn refuse<'a>(&'a self, offered: &[&'a str], reason: &'static str) -> FilterResult<'a> {
        let failed_and_unresolvable_nodes = offered.iter().map(|&name| (name, reason)).collect();
        FilterResult { failed_and_unresolvable_nodes, ..self.pass(offered, |_| false) }
    }
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct FilterResult<'a> {
    nodes: Option<NodeList<&'a RawValue>>,
    node_names: Option<Vec<&'a str>>,
    failed_and_unresolvable_nodes: BTreeMap<&'a str, &'static str>,
}

pub const MAX_SCORE: i64 = 10;

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct HostPriority<'a> {
    pub host: &'a str,
    pub score: i64,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct BindArgs {
    pub pod_name: String,
    pub pod_namespace: String,
    #[serde(rename = "PodUID")]
    pub pod_uid: String,
    pub node: String,
}

/// The answer to `bind`, and to a `filter` that cannot be read. An empty text is success.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Outcome {
    pub error: String,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct PreemptArgs {
    #[serde(deserialize_with = "as_watched")]
    pub pod: Pod,
    node_name_to_victims: Option<BTreeMap<String, Victims<WholePod>>>,
    node_name_to_meta_victims: Option<BTreeMap<String, Victims<MetaPod>>>,
}

#[derive(Debug, Deserialize, Serialize)]
struct Victims<P> {
    #[serde(rename = "Pods")]
    pods: Option<Vec<P>>,
    #[serde(rename = "NumPDBViolations", default)]
    violations: i64,
}

#[derive(Debug, Deserialize)]
struct WholePod {
    metadata: MetaPod,
}

#[derive(Debug, Deserialize, Serialize)]
struct MetaPod {
    #[serde(rename = "UID", alias = "uid")]
    uid: String,
}

/// The nodes on which preemption may go ahead. The default allows none.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct PreemptResult {
    node_name_to_meta_victims: BTreeMap<String, Victims<MetaPod>>,
}

impl PreemptArgs {
    /// Agrees to all that kube-scheduler proposes.
    pub fn agree(self) -> PreemptResult {
        let whole = self.node_name_to_victims.into_iter().flatten().map(|(node, Victims { pods, violations })| {
            let pods = pods.into_iter().flatten().map(|pod| pod.metadata);
            (node, Victims { pods: Some(pods.collect()), violations })
        });
        let node_name_to_meta_victims = whole.chain(self.node_name_to_meta_victims.into_iter().flatten()).collect();
        PreemptResult { node_name_to_meta_victims }
    }
}
