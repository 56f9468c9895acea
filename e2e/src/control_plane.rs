//! etcd, kube-apiserver, kube-controller-manager and kube-scheduler.

use std::fs;
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::path::Path;
use std::process::Command;

use rand::TryRng;
use rand::rngs::SysRng;
use serde_json::{Value, json};

use crate::{Api, Process, Sandbox, tool};

/// The controllers that workloads, nodes, volumes and access rules depend on. The others only slow the start.
const CONTROLLERS: &str = "clusterrole-aggregation,cronjob,daemonset,deployment,disruption,endpointslice,\
    garbagecollector,job,namespace,nodelifecycle,persistentvolume-binder,podgc,pv-protection,pvc-protection,\
    replicaset,resourcequota,root-ca-cert-publisher,serviceaccount,statefulset,taint-eviction-controller";

/// What answers for a cluster's nodes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Nodes {
    /// Kubelets, or their stand-in.
    Attended,
    /// Nothing does, and no controller minds.
    Inert,
}

pub(crate) struct ControlPlane {
    pub api: Api,
    pub api_server: Process,
    /// For the chart's service account.
    pub wattplan_kubeconfig: String,
    /// The API server's certificate, followed by that of its authority.
    certificate: String,
    nodes: Nodes,
}

impl ControlPlane {
    /// Starts etcd and the API server, which serves on `host`.
    pub fn start(sandbox: &Sandbox, host: IpAddr, nodes: Nodes) -> Self {
        let etcd_url = start_etcd(sandbox);
        let address = SocketAddr::new(host, sandbox.free_address().port());
        let [token, wattplan_token] = [(); 2].map(|()| SysRng.try_next_u64().unwrap().to_string());
        // The API server queues no administrator's requests, and stock Kubernetes runs here as one.
        let group = if nodes == Nodes::Inert { ",system:masters" } else { "" };
        let tokens = format!(
            "{token},admin,1,system:masters\n{wattplan_token},system:serviceaccount:wattplan:wattplan,2{group}"
        );
        // The API server makes this pair itself, and its key also serves to sign service accounts' tokens.
        let (certificate, key) = (sandbox.path("pki/apiserver.crt"), sandbox.path("pki/apiserver.key"));

        let mut command = Command::new(tool("kube-apiserver"));
        command.args([
            format!("--etcd-servers={etcd_url}"),
            format!("--bind-address={host}"),
            format!("--advertise-address={host}"),
            format!("--secure-port={}", address.port()),
            format!("--cert-dir={}", sandbox.path("pki")),
            format!("--service-account-key-file={key}"),
            format!("--service-account-signing-key-file={key}"),
            format!("--token-auth-file={}", sandbox.write("tokens.csv", tokens)),
            // The `kubernetes` Service can't point at a loopback address.
            format!("--endpoint-reconciler-type={}", if host.is_loopback() { "none" } else { "lease" }),
            // It has a route to the pods, and no kube-proxy to reach a webhook's Service through.
            format!("--enable-aggregator-routing={}", !host.is_loopback()),
        ]);
        command.args([
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--authorization-mode=RBAC",
            // As on OpenShift, so that wattplan's roles are tested against the stricter rule.
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            "--kubelet-preferred-address-types=InternalIP",
        ]);
        command.args((nodes == Nodes::Inert).then_some("--disable-admission-plugins=TaintNodesByCondition"));
        // Most of a test's CPU goes to the API server. Benchmarks leave it as it ships.
        command.envs((nodes == Nodes::Attended).then_some(("GOGC", "400")));
        let api_server = sandbox.spawn("kube-apiserver", command);
        api_server.wait_until_ready(|| TcpStream::connect(address).is_ok());

        let server = json!({"server": format!("https://{address}"), "certificate-authority": certificate});
        let api = Api::connect(sandbox.write("kubeconfig", kubeconfig(server.clone(), json!({"token": token}))));
        let wattplan_kubeconfig =
            sandbox.write("wattplan.kubeconfig", kubeconfig(server, json!({"token": wattplan_token})));
        let control_plane = Self { api, api_server, wattplan_kubeconfig, certificate, nodes };
        control_plane.wait_for_api_server();
        control_plane
    }

    pub fn wait_for_api_server(&self) {
        let request = || kube::core::Request::new("").get("readyz", &Default::default()).unwrap();
        self.api_server.wait_until_ready(|| self.api.block_on(self.api.client.request_text(request())).is_ok());
    }

    /// It looks for new kinds only every 30 seconds, so install CRDs first.
    pub fn start_controller_manager(&self, sandbox: &Sandbox) {
        let mut command = self.api.command(tool("kube-controller-manager"));
        command.arg("--kubeconfig").arg(&self.api.kubeconfig);
        let controllers = if self.nodes == Nodes::Inert { "job,serviceaccount" } else { CONTROLLERS };
        command.args(["--controllers", controllers, "--root-ca-file", &self.certificate]);
        command.args(["--secure-port=0", "--leader-elect=false", "--kube-api-qps=10000", "--kube-api-burst=10000"]);
        command.args(["--flex-volume-plugin-dir", &sandbox.path("volume-plugins")]);
        let manager = sandbox.spawn("kube-controller-manager", command);
        manager.wait_until_ready(|| self.api.get("serviceaccounts", "default/default").is_object());
    }

    pub fn start_default_scheduler(&self, sandbox: &Sandbox) -> Process {
        let config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": false},
            "clientConnection": {"qps": 10_000, "burst": 10_000},
        });
        self.start_scheduler(sandbox, config, &self.api.kubeconfig)
    }

    pub fn start_scheduler(&self, sandbox: &Sandbox, mut config: Value, kubeconfig: impl AsRef<Path>) -> Process {
        config["clientConnection"]["kubeconfig"] = json!(kubeconfig.as_ref());
        let file = tempfile::NamedTempFile::new_in(sandbox.path("")).unwrap().keep().unwrap().1;
        fs::write(&file, config.to_string()).unwrap();
        let mut command = self.api.command(tool("kube-scheduler"));
        command.arg("--secure-port=0").arg("--config").arg(file);
        sandbox.spawn("kube-scheduler", command)
    }
}

fn start_etcd(sandbox: &Sandbox) -> String {
    let address = sandbox.free_address();
    let (url, peer_url) = (format!("http://{address}"), format!("http://{}", sandbox.free_address()));
    let mut command = Command::new(tool("etcd"));
    command.args(["--data-dir", &sandbox.path("etcd"), "--unsafe-no-fsync", "--logger=zap", "--log-level=warn"]);
    command.args(["--listen-client-urls", &url, "--advertise-client-urls", &url, "--listen-peer-urls", &peer_url]);
    // A lone member waits out one election before it serves.
    command.args(["--heartbeat-interval=20", "--election-timeout=200"]);
    let etcd = sandbox.spawn("etcd", command);
    etcd.wait_until_ready(|| TcpStream::connect(address).is_ok());
    url
}

/// A kubeconfig with one context.
pub(crate) fn kubeconfig(cluster: Value, user: Value) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "e2e", "cluster": cluster}],
        "users": [{"name": "e2e", "user": user}],
        "contexts": [{"name": "e2e", "context": {"cluster": "e2e", "user": "e2e"}}],
        "current-context": "e2e",
    })
}
