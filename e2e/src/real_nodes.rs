//! A cluster whose nodes run real containers: three made on this machine by e2e/nodes/, or those of kind.

use std::fs;
use std::net::Ipv4Addr;
use std::ops::Deref;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::control_plane::{ControlPlane, Nodes};
use crate::programs::build_folder;
use crate::{Api, Process, Sandbox, repository, run, tool};

/// The address of the bridge that e2e/nodes/isolate makes.
pub const BRIDGE: Ipv4Addr = Ipv4Addr::new(10, 200, 0, 1);
const NODES: u8 = 3;

/// A cluster with the stock scheduler, a default StorageClass of local volumes, and the image `wattplan:e2e`.
/// It has every method of [`Api`]. Pods have Services, but no DNS.
pub struct RealNodes {
    api: Api,
    /// Empty on kind.
    machines: Vec<Machine>,
    pub sandbox: Sandbox,
}

struct Machine {
    name: String,
    init: Process,
    kubelet: Process,
}

impl RealNodes {
    pub fn start() -> Self {
        let sandbox = Sandbox::default();
        if let Some(kubeconfig) = std::env::var_os("WATTPLAN_KIND_KUBECONFIG") {
            return Self { api: Api::connect(kubeconfig), machines: Vec::new(), sandbox };
        }
        let cgroup = std::env::var("WATTPLAN_CGROUP").expect("run this through `make e2e-nodes`");
        let images = sandbox.path("images");
        fs::create_dir(&images).unwrap();
        let mut build = Command::new(repository("e2e/nodes/build-images"));
        run(build.arg(&images).env("WATTPLAN_TARGET", build_folder().parent().unwrap()));

        let control_plane = ControlPlane::start(&sandbox, BRIDGE.into(), Nodes::Attended);
        control_plane.start_controller_manager(&sandbox);
        control_plane.start_default_scheduler(&sandbox);
        let api = control_plane.api;
        let machines = (1..=NODES).map(|number| Machine::boot(&sandbox, &api, number, &cgroup, &images)).collect();
        let cluster = Self { api, machines, sandbox };
        cluster.add_local_volumes();
        for Machine { name, .. } in &cluster.machines {
            cluster.wait_for("nodes", name, "to be Ready", |node| node.is_object() && node["spec"]["taints"].is_null());
        }
        cluster
    }

    /// Runs a command on a node, as root.
    pub fn on_node(&self, node: &str, command: &[&str]) -> String {
        match self.machine(node) {
            Some(machine) => run(enter(&machine.init).args(command)),
            None => run(Command::new("docker").args(["exec", node]).args(command)),
        }
    }

    /// The node's containers run on.
    pub fn stop_kubelet(&self, node: &str) {
        match self.machine(node) {
            Some(machine) => machine.kubelet.kill(),
            None => drop(self.on_node(node, &["systemctl", "stop", "kubelet"])),
        }
    }

    pub fn start_kubelet(&self, node: &str) {
        match self.machine(node) {
            Some(machine) => machine.kubelet.start(),
            None => drop(self.on_node(node, &["systemctl", "start", "kubelet"])),
        }
    }

    pub fn is_kind(&self) -> bool {
        self.machines.is_empty()
    }

    fn machine(&self, node: &str) -> Option<&Machine> {
        self.machines.iter().find(|machine| machine.name == node)
    }

    /// One volume on each node, in place of kind's provisioner.
    pub fn add_local_volumes(&self) {
        self.apply(json!({
            "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass",
            "metadata": {"name": "local", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
            "provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer",
        }));
        for Machine { name, .. } in &self.machines {
            let here = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [name]});
            self.apply(json!({
                "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
                "spec": {
                    "storageClassName": "local", "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"],
                    "local": {"path": "/var/lib/volume"},
                    "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
                },
            }));
        }
    }
}

impl Machine {
    fn boot(sandbox: &Sandbox, api: &Api, number: u8, cgroup: &str, images: &str) -> Self {
        let name = format!("node-{number}");
        let mut boot = Command::new("unshare");
        // When the first process of a PID namespace is killed, so is every container in it.
        boot.args(["--mount", "--pid", "--uts", "--ipc", "--mount-proc", "--kill-child"]);
        boot.arg(repository("e2e/nodes/boot")).args([&name, &number.to_string()]);
        let init = sandbox.spawn(&format!("containerd-{name}"), boot);
        init.wait_until_ready(|| init.log().contains("containerd successfully booted"));
        for image in fs::read_dir(images).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file()) {
            run(enter(&init).args(["ctr", "--namespace=k8s.io", "images", "import"]).arg(image));
        }

        let daemon = |program: &str, config: Value, args: &[&Path]| {
            let mut command = enter(&init);
            // nsenter forks, so the program must be told to die with it.
            command.args(["setpriv", "--pdeathsig=KILL"]).arg(tool(program)).args(args);
            command.args(["--config", &sandbox.write(&format!("{program}-{name}.json"), config)]);
            sandbox.spawn(&format!("{program}-{name}"), command)
        };
        daemon("kube-proxy", proxy_config(&api.kubeconfig), &[]);
        let config = kubelet_config(&format!("/{cgroup}-{name}"));
        let kubelet = daemon("kubelet", config, &["--kubeconfig".as_ref(), &api.kubeconfig]);
        Self { name, init, kubelet }
    }
}

/// A command that runs its arguments in a node's namespaces.
fn enter(init: &Process) -> Command {
    // `unshare` stays outside the namespaces for PIDs and the network. Its only child is in them all.
    let id = init.id();
    let child = fs::read_to_string(format!("/proc/{id}/task/{id}/children")).unwrap();
    let mut command = Command::new("nsenter");
    command.args(["--all", "--target", child.trim()]);
    command
}

fn kubelet_config(cgroup: &str) -> Value {
    json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "cgroupDriver": "cgroupfs",
        "cgroupRoot": cgroup,
        "failSwapOn": false,
        "oomScoreAdj": 0,
        "resolvConf": "",
        // Nothing answers there, but without an address every pod gets a warning.
        "clusterDNS": ["10.96.0.10"],
        "volumePluginDir": "/var/lib/volume-plugins",
        // The machine's disk and memory are not the node's to judge.
        "evictionHard": {"memory.available": "0%"},
        "imageGCHighThresholdPercent": 100,
        // Only the private network reaches its port.
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
    })
}

fn proxy_config(kubeconfig: &Path) -> Value {
    json!({
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "clientConnection": {"kubeconfig": kubeconfig},
        "oomScoreAdj": 0,
        // Zeros leave the machine's own settings alone.
        "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
    })
}

impl Deref for RealNodes {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}
