//! What the cluster's objects say about switching a node.

use std::sync::Arc;

use k8s_openapi::api::core::v1 as core;
use rustc_hash::FxHashSet;
use wattplan_api::BmcAddress;
use wattplan_api::names::annotation;
use wattplan_model::{DRAINING_TAINT, KeepOn, Name, Node, POWERED_OFF_TAINT, Power, PowerState, Resident, Role, Time};

use crate::{Cache, convert};

const CONTROL_PLANE_ROLES: [&str; 4] = ["control-plane", "master", "controlplane", "etcd"];
/// The `component` label of the control plane's static pods.
const CONTROL_PLANE_PODS: [&str; 2] = ["etcd", "kube-apiserver"];
/// The start of the name that storage systems give the daemons which hold data, in one of `NAME_LABELS`.
const STORAGE_DAEMONS: [&str; 9] = [
    "longhorn-manager",
    "rook-ceph-osd",
    "rook-ceph-mon",
    "io-engine",
    "linstor-satellite",
    "portworx",
    "storageos",
    "glusterfs",
    "minio",
];
const NAME_LABELS: [&str; 4] = ["app", "name", "app.kubernetes.io/name", "app.kubernetes.io/component"];
const REBOOTING: &str = "weave.works/kured-reboot-in-progress";

/// What a node's own object says that the planner has no use for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Machine {
    /// What its BMC must prove that it controls. A kubelet writes these, so they say nothing of where that BMC is.
    pub system_uuid: String,
    pub provider_id: String,
    keep_on: Option<KeepOn>,
}

impl Machine {
    pub fn of(node: &core::Node) -> Self {
        let mark = |key| convert::annotation(&node.metadata, key).map(str::trim);
        // A value that we do not know is more likely meant to keep it on.
        let keep_on =
            mark(annotation::KEEP_ON).filter(|value| !value.eq_ignore_ascii_case("false")).map(|_| KeepOn::Annotated);
        Self {
            system_uuid: node
                .status
                .as_ref()
                .and_then(|it| Some(it.node_info.as_ref()?.system_uuid.clone()))
                .unwrap_or_default(),
            provider_id: node.spec.as_ref().and_then(|spec| spec.provider_id.clone()).unwrap_or_default(),
            keep_on: keep_on.or(mark(REBOOTING).map(|_| KeepOn::ManagedByOthers)),
        }
    }
}

/// A node's state as far as its taints tell.
pub fn tainted_state(node: &Node, now: Time) -> PowerState {
    let taint = |key: &str| node.taints.iter().find(|taint| &*taint.key == key);
    match (taint(POWERED_OFF_TAINT), taint(DRAINING_TAINT)) {
        (Some(_), _) if node.ready => PowerState::Stopping,
        (Some(_), _) => PowerState::Off { since: now },
        (None, Some(taint)) => {
            PowerState::Draining { since: taint.value.parse().map_or(now, |since: u32| now.min(since.into())) }
        }
        (None, None) => PowerState::On,
    }
}

impl Cache {
    /// Where a node's BMC is, if its profile has wattplan switch it.
    pub fn bmc_of(&self, node: &Node) -> Option<BmcAddress> {
        Some(self.nodes.profiles().selecting(&node.labels).next()?.control()?.bmc_of(&node.name))
    }

    /// The nodes that a volume is on, or that it can be reached from alone.
    pub fn nodes_with_volumes(&self) -> FxHashSet<Name> {
        let mut found = FxHashSet::default();
        for volume in self.catalog().volumes().filter(|volume| volume.nodes.is_some()) {
            let reach = self
                .nodes
                .all()
                .iter()
                .filter(|node| volume.nodes.as_ref().is_some_and(|selector| selector.matches(node)));
            let reach = Vec::from_iter(reach.take(if volume.is_portable { 2 } else { usize::MAX }));
            if !volume.is_portable || reach.len() == 1 {
                found.extend(reach.into_iter().map(|node| node.name.clone()));
            }
        }
        found
    }

    /// Why a node must be on, as far as it, its volumes and its daemons tell.
    pub fn keep_on(&self, node: &Node, has_volume: bool) -> Option<KeepOn> {
        let daemons = || node.residents.iter().filter(|pod| pod.role == Role::Daemon);
        let is_control_plane = CONTROL_PLANE_ROLES
            .iter()
            .any(|role| node.labels.get(&format!("node-role.kubernetes.io/{role}")).is_some())
            || daemons()
                .any(|pod| pod.spec.labels.get("component").is_some_and(|name| CONTROL_PLANE_PODS.contains(&&**name)));
        let is_storage = |pod: &Resident| {
            let mut names = NAME_LABELS.iter().filter_map(|key| pod.spec.labels.get(key));
            names.any(|name| STORAGE_DAEMONS.iter().any(|daemon| name.starts_with(daemon)))
        };
        // Only a DaemonSet that tolerates our taint puts a pod on a node that is off, and its rollout then waits.
        let is_awaited =
            !node.power.state.is_up() && daemons().any(|pod| pod.running_since.is_none() && !pod.terminating);
        let reasons = [
            (is_control_plane, KeepOn::ControlPlane),
            (daemons().any(is_storage), KeepOn::Storage),
            (has_volume, KeepOn::LocalVolume),
            (node.is_managed_by_autoscaler() && node.power.state.is_up(), KeepOn::ManagedByOthers),
            (is_awaited, KeepOn::DaemonRollout),
        ];
        self.nodes
            .machine(&node.name)?
            .keep_on
            .or(reasons.into_iter().find_map(|(holds, reason)| holds.then_some(reason)))
    }

    /// For a driver that has only one look at the cluster, and knows no more than its objects say.
    pub fn read_power_from_objects(&mut self, is_wanted: impl Fn(&Node) -> bool, now: Time) {
        let nodes: Vec<Arc<Node>> = self.nodes.all().iter().filter(|node| is_wanted(node)).cloned().collect();
        let with_volumes = if nodes.is_empty() { FxHashSet::default() } else { self.nodes_with_volumes() };
        for node in nodes {
            let (state, keep_on) = (tainted_state(&node, now), self.keep_on(&node, with_volumes.contains(&node.name)));
            let empty_since = if let PowerState::Draining { since } = state { Some(since) } else { None };
            self.nodes.set_power(&node.name, Power { state, keep_on, ..Power::default() }, empty_since, now);
        }
    }
}
