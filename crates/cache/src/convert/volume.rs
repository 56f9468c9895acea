//! What placement needs of claims and volumes.

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use wattplan_api::Invalid;
use wattplan_model::{Name, NodeSelector, NodeTerm, Operator, Requirement, Selector};

use super::selector::node_selector;
use super::set;

/// The labels that kube-scheduler's VolumeZone filter reads, each with its successor.
const TOPOLOGY_LABELS: [(&str, &str); 2] = [
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
];

#[derive(Clone, Debug)]
pub(super) struct Claim {
    pub volume: Name,
    pub is_for_one_pod: bool,
}

impl Claim {
    pub fn bound(claim: &PersistentVolumeClaim) -> Option<Self> {
        let spec = claim.spec.as_ref()?;
        let is_for_one_pod = spec.access_modes.iter().flatten().any(|mode| mode == "ReadWriteOncePod");
        Some(Self { volume: set(&spec.volume_name)?.into(), is_for_one_pod })
    }
}

#[derive(Clone, Debug)]
pub struct Volume {
    /// The nodes that can reach it, if not all can.
    pub nodes: Option<NodeSelector>,
    /// Its data is on no node's own disk.
    pub is_portable: bool,
    /// It may have to be attached to a node, which takes only so many and may have to be the only one.
    pub attaches: bool,
    pub csi_driver: Option<Name>,
}

impl Volume {
    pub(super) fn of(volume: &PersistentVolume) -> Result<Self, Invalid> {
        let spec = volume.spec.as_ref();
        let affinity =
            spec.and_then(|spec| spec.node_affinity.as_ref()?.required.as_ref()).map(node_selector).transpose();
        let affinity = affinity.map_err(|fault| fault.within("spec.nodeAffinity.required"))?;
        let is_on_node = spec.is_none_or(|spec| spec.host_path.is_some() || spec.local.is_some());
        Ok(Self {
            nodes: affinity.into_iter().chain(by_labels(volume)).reduce(both),
            is_portable: !is_on_node,
            attaches: !is_on_node && spec.is_some_and(|spec| spec.nfs.is_none()),
            csi_driver: spec.and_then(|spec| Some(spec.csi.as_ref()?.driver[..].into())),
        })
    }
}

/// For each of the volume's zone and region labels, the nodes that it allows.
fn by_labels(volume: &PersistentVolume) -> impl Iterator<Item = NodeSelector> {
    let term = |rules: Vec<(&str, Operator)>| {
        let rules = rules.into_iter().map(|(key, operator)| Requirement { key: key.into(), operator });
        NodeTerm { labels: Selector(rules.collect()), name: Vec::new() }
    };
    let keys = TOPOLOGY_LABELS.into_iter().flat_map(|(old, new)| [(old, new), (new, new)]);
    keys.filter_map(move |(key, successor)| {
        let values = volume.metadata.labels.as_ref()?.get(key)?.split("__").map(|value| Name::from(value.trim()));
        // kube-scheduler skips a label that it cannot read, and passes a node that has none of these labels.
        let allowed = Operator::In(Some(Vec::from_iter(values)).filter(|all| all.iter().all(|it| !it.is_empty()))?);
        let unlabelled =
            TOPOLOGY_LABELS.into_iter().flat_map(<[&str; 2]>::from).map(|key| (key, Operator::DoesNotExist));
        let by_successor = vec![(key, Operator::DoesNotExist), (successor, allowed.clone())];
        Some(NodeSelector([vec![(key, allowed)], by_successor, unlabelled.collect()].map(term).into()))
    })
}

/// The nodes that both select.
fn both(one: NodeSelector, other: NodeSelector) -> NodeSelector {
    let joined = |(a, b): (&NodeTerm, &NodeTerm)| {
        let labels = Selector([&a.labels.0[..], &b.labels.0].concat());
        NodeTerm { labels, name: [&a.name[..], &b.name].concat() }
    };
    NodeSelector(one.0.iter().flat_map(|a| other.0.iter().map(move |b| (a, b))).map(joined).collect())
}
