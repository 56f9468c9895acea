//! A control plane on loopback, with stand-ins for its kubelets.

use std::fs;
use std::net::Ipv4Addr;
use std::ops::Deref;

use serde_json::{Value, json};

use crate::control_plane::{ControlPlane, Nodes};
use crate::{Api, Kubelets, Node, Process, Sandbox, Setup, Wattplan, eventually, repository, run, wattplan_binary};

/// A cluster of one test's own. It has every method of [`Api`].
///
/// It starts with no nodes and no scheduler. Its namespace `wattplan` is for wattplan's Lease and state.
/// `wattplan run` and its kube-scheduler have only the rights that the chart gives them.
pub struct Cluster {
    pub kubelets: Kubelets,
    control_plane: ControlPlane,
    pub sandbox: Sandbox,
}

impl Cluster {
    pub fn start() -> Self {
        Self::prepared(Nodes::Attended, install)
    }

    /// A cluster with nothing of wattplan's in it.
    pub fn bare() -> Self {
        Self::prepared(Nodes::Attended, |_| ())
    }

    /// A cluster whose nodes are mere objects: a bound pod never starts, and only Jobs have a controller.
    /// That leaves the machine's cores to what a benchmark measures.
    pub fn inert() -> Self {
        Self::prepared(Nodes::Inert, install)
    }

    fn prepared(nodes: Nodes, prepare: impl FnOnce(&Api)) -> Self {
        let sandbox = Sandbox::default();
        let control_plane = ControlPlane::start(&sandbox, Ipv4Addr::LOCALHOST.into(), nodes);
        let api = &control_plane.api;
        prepare(api);
        control_plane.start_controller_manager(&sandbox);
        let kubelets = Kubelets::new(api);
        if nodes == Nodes::Attended {
            kubelets.start();
        }
        Self { kubelets, control_plane, sandbox }
    }

    /// Joins nodes, and waits until pods can be scheduled on them.
    pub fn add_nodes(&self, nodes: impl IntoIterator<Item = Node>) {
        let names = self.kubelets.register(nodes);
        // A node is born tainted, until the controller manager has seen that it is Ready.
        let is_new = |node: &Value| {
            let mut taints = node["spec"]["taints"].as_array().into_iter().flatten();
            taints.any(|taint| taint["key"] == "node.kubernetes.io/not-ready")
                && names.iter().any(|name| node["metadata"]["name"] == *name)
        };
        let count = || self.list("nodes", "").into_iter().filter(is_new).count();
        eventually("no new node to be tainted as not ready", count, |&count| count == 0);
    }

    /// Starts `wattplan run` with extra arguments, waits until it is ready, and starts its kube-scheduler.
    pub fn wattplan(&self, args: &[&str]) -> Wattplan {
        self.wattplan_with(Setup { args, ..Setup::default() })
    }

    /// The same, with the webhook of manifests/. It waits until the API server calls that.
    pub fn wattplan_with_webhook(&self, args: &[&str]) -> Wattplan {
        let (address, mut configuration) =
            (self.sandbox.free_address(), shipped("admissionregistration.k8s.io/v1").remove(0));
        for webhook in configuration["webhooks"].as_array_mut().unwrap() {
            webhook["clientConfig"] = json!({"url": format!("https://{address}/admit")});
        }
        self.apply(configuration);
        let wattplan = self.wattplan(&[args, &[&format!("--webhook-addr={address}")]].concat());
        self.wait_for_webhook();
        wattplan
    }

    /// Starts `wattplan watchdog`, with the rights that the chart gives it.
    pub fn watchdog(&self, after: &str) -> Process {
        let mut command = self.command(wattplan_binary());
        command
            .args(["watchdog", "--state-namespace=wattplan", "--after", after])
            .env("KUBECONFIG", self.wattplan_kubeconfig());
        self.sandbox.spawn("watchdog", command)
    }

    pub fn wattplan_with(&self, setup: Setup) -> Wattplan {
        Wattplan::start(self, setup)
    }

    /// Runs another subcommand, such as `plan`, against this cluster, and returns what it printed.
    #[track_caller]
    pub fn wattplan_cli(&self, args: &[&str]) -> String {
        run(self.command(wattplan_binary()).args(args))
    }

    /// Starts a stock kube-scheduler, for the pods that don't opt in.
    pub fn default_scheduler(&self) -> Process {
        self.control_plane.start_default_scheduler(&self.sandbox)
    }

    pub(crate) fn scheduler(&self, config: Value) -> Process {
        self.control_plane.start_scheduler(&self.sandbox, config, self.wattplan_kubeconfig())
    }

    pub(crate) fn wattplan_kubeconfig(&self) -> &str {
        &self.control_plane.wattplan_kubeconfig
    }

    /// The API server, to kill or freeze. [`Cluster::start_api_server`] brings it back.
    pub fn api_server(&self) -> &Process {
        &self.control_plane.api_server
    }

    /// Starts a stopped API server, and waits until it is ready.
    pub fn start_api_server(&self) {
        self.api_server().start();
        self.control_plane.wait_for_api_server();
    }
}

fn install(api: &Api) {
    api.kubectl(&["create", "-f", "manifests/namespace.yaml", "-f", "crds"]);
    let roles = json!({"apiVersion": "v1", "kind": "List", "items": shipped("rbac.authorization.k8s.io/v1")});
    api.try_kubectl(&["create", "-f", "-"], roles).unwrap();
    api.wait_for_crds();
}

/// The objects of manifests/ that have this `apiVersion`.
fn shipped(version: &str) -> Vec<Value> {
    let install = fs::read_to_string(repository("manifests/install.yaml")).unwrap();
    let objects: Vec<Value> = serde_saphyr::from_multiple(&install).unwrap();
    objects.into_iter().filter(|object| object["apiVersion"] == version).collect()
}

impl Deref for Cluster {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.control_plane.api
    }
}
