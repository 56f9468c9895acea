//! Reading and writing a cluster's objects.

use std::collections::HashMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::{StreamExt, stream};
use kube::api::{DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::Request;
use kube::discovery::{ApiResource, Discovery};
use kube::{Client, Config, Resource};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::programs::try_run;
use crate::{eventually, repository, run, tool, wait_until};

const CREATES_IN_FLIGHT: usize = 32;

/// A cluster's API, reached only through the given kubeconfig.
///
/// A `resource` is a plural name, such as `pods` or `energyjobs`. A `name` is `namespace/name`, or the bare name of
/// a cluster-scoped object. Objects are JSON, so `job["status"]["phase"]` is `null` where it is absent.
#[derive(Clone)]
pub struct Api {
    pub kubeconfig: PathBuf,
    /// For what the methods below don't cover; drive it with [`Api::block_on`].
    pub client: Client,
    pub config: Config,
    pub(crate) runtime: Arc<Runtime>,
    http: reqwest::Client,
    resources: Arc<Mutex<HashMap<String, ApiResource>>>,
}

impl Api {
    pub fn connect(kubeconfig: impl Into<PathBuf>) -> Self {
        let kubeconfig = kubeconfig.into();
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let (client, config) = runtime.block_on(async {
            let file = Kubeconfig::read_from(&kubeconfig).unwrap();
            let mut config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.unwrap();
            config.proxy_url = None;
            (Client::try_from(config.clone()).unwrap(), config)
        });
        // After kube's client, which installs the TLS provider that reqwest insists on.
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(Duration::from_secs(10));
        Self {
            kubeconfig,
            client,
            config,
            runtime: runtime.into(),
            http: http.build().unwrap(),
            resources: Arc::default(),
        }
    }

    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(future)
    }

    /// A command that sees this cluster and no other, and starts in the root of the checkout.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(repository("")).env("KUBECONFIG", &self.kubeconfig);
        command.env("KUBECACHEDIR", self.kubeconfig.with_file_name("kubectl-cache")).env("KUBERC", "off");
        command.env_remove("KUBERNETES_SERVICE_HOST").env("NO_PROXY", "*").env("no_proxy", "*");
        command.env_remove("HTTPS_PROXY").env_remove("https_proxy");
        command
    }

    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> String {
        run(self.command(tool("kubectl")).args(args))
    }

    /// Runs kubectl on some standard input. The error is what it printed.
    pub fn try_kubectl(&self, args: &[&str], input: impl Display) -> Result<String, String> {
        try_run(self.command(tool("kubectl")).args(args), &input.to_string())
    }

    #[track_caller]
    pub fn helm(&self, args: &[&str]) -> String {
        self.try_helm(args).unwrap_or_else(|error| panic!("helm {args:?} failed: {error}"))
    }

    pub fn try_helm(&self, args: &[&str]) -> Result<String, String> {
        let mut helm = self.command(tool("helm"));
        // These would override the kubeconfig.
        std::env::vars().filter(|(name, _)| name.starts_with("HELM_")).for_each(|(name, _)| _ = helm.env_remove(name));
        try_run(helm.args(args), "")
    }

    /// `kubectl apply` of YAML or JSON.
    #[track_caller]
    pub fn apply(&self, objects: impl Display) {
        if let Err(error) = self.try_apply(objects) {
            panic!("kubectl apply failed: {error}");
        }
    }

    pub fn try_apply(&self, objects: impl Display) -> Result<String, String> {
        self.try_kubectl(&["apply", "-f", "-"], objects)
    }

    /// Creates many objects of one resource, far sooner than kubectl would.
    pub fn create_all(&self, resource: &str, objects: impl IntoIterator<Item = Value>) {
        let resource = self.resource(resource);
        self.block_on(stream::iter(objects).for_each_concurrent(CREATES_IN_FLIGHT, async |object| {
            let path = DynamicObject::url_path(&resource, object["metadata"]["namespace"].as_str());
            let request = Request::new(path).create(&PostParams::default(), object.to_string().into());
            self.client.request_text(request.unwrap()).await.unwrap();
        }));
    }

    /// `kubectl apply` of a file or folder of the checkout.
    #[track_caller]
    pub fn apply_path(&self, path: &str) {
        self.kubectl(&["apply", "-f", path]);
    }

    /// Creates a namespace, and waits until pods can be created in it.
    pub fn create_namespace(&self, name: &str, labels: Value) {
        self.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}));
        self.wait_for("serviceaccounts", &format!("{name}/default"), "to exist", Value::is_object);
    }

    /// One object, or `null` if there is none.
    pub fn get(&self, resource: &str, name: &str) -> Value {
        let (api, name) = self.locate(resource, name);
        json!(self.block_on(api.get_opt(name)).unwrap())
    }

    /// The objects of all namespaces that match a label selector, which may be empty.
    pub fn list(&self, resource: &str, labels: &str) -> Vec<Value> {
        let (api, _) = self.locate(resource, "");
        let list = self.block_on(api.list(&ListParams::default().labels(labels))).unwrap();
        list.iter().map(|object| json!(object)).collect()
    }

    /// A JSON merge patch.
    pub fn patch(&self, resource: &str, name: &str, patch: Value) {
        let (api, name) = self.locate(resource, name);
        self.block_on(api.patch(name, &PatchParams::default(), &Patch::Merge(patch))).unwrap();
    }

    /// Asks for a deletion, as kubectl does, without waiting for it.
    pub fn delete(&self, resource: &str, name: &str) {
        let (api, name) = self.locate(resource, name);
        self.block_on(api.delete(name, &DeleteParams::background())).unwrap();
    }

    /// The Events about an object, each as `Reason: message`.
    pub fn events(&self, name: &str) -> Vec<String> {
        let (api, name) = self.locate("events", name);
        let about = ListParams::default().fields(&format!("involvedObject.name={name}"));
        let text = |event: &DynamicObject, field| event.data[field].as_str().unwrap_or_default().to_owned();
        let events = self.block_on(api.list(&about)).unwrap();
        events.iter().map(|event| format!("{}: {}", text(event, "reason"), text(event, "message"))).collect()
    }

    /// Waits until an object is accepted, and returns it. `what` follows its name in the report of a failure.
    #[track_caller]
    pub fn wait_for(&self, resource: &str, name: &str, what: &str, accept: impl Fn(&Value) -> bool) -> Value {
        let observe = || {
            let mut object = self.get(resource, name);
            object.get_mut("metadata").and_then(Value::as_object_mut).map(|meta| meta.remove("managedFields"));
            Shown(object)
        };
        eventually(&format!("{resource} {name} {what}"), observe, |object| accept(&object.0)).0
    }

    #[track_caller]
    pub fn wait_for_phase(&self, resource: &str, name: &str, phase: &str) -> Value {
        self.wait_for(resource, name, &format!("to be {phase}"), |object| object["status"]["phase"] == phase)
    }

    /// How many writes the API server has been asked for since it started, apart from its own upkeep of Leases.
    pub fn writes(&self) -> u64 {
        let page = self.kubectl(&["get", "--raw", "/metrics"]);
        let requests = page.lines().filter(|line| line.starts_with("apiserver_request_total{"));
        let is_read =
            |line: &str| ["GET", "LIST", "WATCH"].iter().any(|verb| line.contains(&format!("verb=\"{verb}\"")));
        let writes = requests.filter(|line| !is_read(line) && !line.contains("resource=\"leases\""));
        writes.map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap() as u64).sum()
    }

    /// Waits until the API server calls wattplan's webhook.
    pub fn wait_for_webhook(&self) {
        let pod = [
            "run",
            "probe",
            "--image=none",
            "--labels=wattplan.dev/managed=true",
            "--dry-run=server",
            "-o=jsonpath={.spec.schedulerName}",
        ];
        wait_until("the webhook to be called", || self.try_kubectl(&pod, "").is_ok_and(|name| name == "wattplan"));
    }

    /// Waits until every CRD is served.
    pub fn wait_for_crds(&self) {
        for name in self.list("customresourcedefinitions", "").iter().filter_map(|crd| crd["metadata"]["name"].as_str())
        {
            self.wait_for("customresourcedefinitions", name, "to be established", |crd| {
                let mut conditions = crd["status"]["conditions"].as_array().into_iter().flatten();
                conditions.any(|condition| condition["type"] == "Established" && condition["status"] == "True")
            });
        }
    }

    /// A plain HTTP GET. The error is a failure to connect, or a status other than 2xx.
    pub fn http_get(&self, url: impl reqwest::IntoUrl) -> reqwest::Result<String> {
        self.block_on(async { self.http.get(url).send().await?.error_for_status()?.text().await })
    }

    /// A plain HTTP POST of JSON.
    pub fn http_post(&self, url: impl reqwest::IntoUrl, body: &Value) -> reqwest::Result<Value> {
        self.block_on(async { self.http.post(url).json(body).send().await?.error_for_status()?.json().await })
    }

    fn resource(&self, resource: &str) -> ApiResource {
        let mut known = self.resources.lock().unwrap();
        // Discovery lists a new CRD a moment after it is established.
        wait_until(&format!("a resource named {resource}"), || {
            if known.contains_key(resource) {
                return true;
            }
            let discovery = self.block_on(Discovery::new(self.client.clone()).run_aggregated()).unwrap();
            // The core group sorts first, so `events` and `pods` are its own.
            for (found, _) in discovery.groups_alphabetical().iter().flat_map(|group| group.recommended_resources()) {
                known.entry(found.plural.clone()).or_insert(found);
            }
            known.contains_key(resource)
        });
        known[resource].clone()
    }

    fn locate<'a>(&self, resource: &str, name: &'a str) -> (kube::Api<DynamicObject>, &'a str) {
        let resource = &self.resource(resource);
        match name.split_once('/') {
            Some((namespace, name)) => (kube::Api::namespaced_with(self.client.clone(), namespace, resource), name),
            None => (kube::Api::all_with(self.client.clone(), resource), name),
        }
    }
}

/// Shows an object's status first, since a long one is cut short.
struct Shown(Value);

impl std::fmt::Debug for Shown {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "the status {:#} in {}", self.0["status"], self.0)
    }
}
