//! Connects to the current cluster, and reads it once. Nothing here writes to it.

use std::time::Duration;

use anyhow::Context as _;
use kube::api::ListParams;
use kube::config::KubeConfigOptions;
use kube::core::{ListMeta, NamespaceResourceScope, Request};
use kube::{Api, Client, Config, Resource};
use serde::Deserialize;
use tokio::runtime::Runtime;

use super::output::tell;
use crate::bmc::Bmcs;
use crate::files::Objects;
use crate::kube::PowerClient;
use crate::sources::METRICS_APIS;

const PAGE_SIZE: u32 = 500;
/// The API server gives up on a request after a minute.
const READ_TIMEOUT: Duration = Duration::from_secs(70);

/// A group's path, and one of its resources.
#[derive(Clone, Copy)]
pub struct Collection(&'static str, &'static str);

const CORE: &str = "/api/v1";
const OURS: &str = "/apis/wattplan.dev/v1alpha1";
pub const PODS: Collection = Collection(CORE, "pods");
pub const JOBS: Collection = Collection(OURS, "energyjobs");
pub const BATCH_JOBS: Collection = Collection("/apis/batch/v1", "jobs");
pub const CRON_JOBS: Collection = Collection("/apis/batch/v1", "cronjobs");
pub const DEPLOYMENTS: Collection = Collection("/apis/apps/v1", "deployments");
pub const NODES: Collection = Collection(CORE, "nodes");
/// A plan can do without these. One that is not installed has no objects.
const OPTIONAL: [Collection; 14] = [
    JOBS,
    Collection(OURS, "nodeprofiles"),
    Collection(OURS, "energysignals"),
    Collection(CORE, "persistentvolumes"),
    Collection(CORE, "persistentvolumeclaims"),
    Collection(CORE, "namespaces"),
    Collection(CORE, "resourcequotas"),
    Collection("/apis/scheduling.k8s.io/v1", "priorityclasses"),
    Collection("/apis/policy/v1", "poddisruptionbudgets"),
    BATCH_JOBS,
    CRON_JOBS,
    Collection(CORE, "limitranges"),
    Collection("/apis/node.k8s.io/v1", "runtimeclasses"),
    Collection("/apis/storage.k8s.io/v1", "csinodes"),
];

pub fn client(mut config: Config) -> kube::Result<Client> {
    // By default a request on a dead connection waits for ever.
    (config.read_timeout, config.reset_reader_on_write) = (Some(READ_TIMEOUT), true);
    // A refused eviction, or a metrics-server that is down, would be retried for minutes.
    config.default_retry = false;
    Client::try_from(config)
}

pub struct Live {
    pub client: Client,
    pub runtime: Runtime,
}

impl Live {
    pub fn connect(context: Option<String>) -> anyhow::Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let client = runtime.block_on(async {
            let config = match context {
                Some(_) => Config::from_kubeconfig(&KubeConfigOptions { context, ..Default::default() }).await?,
                None => Config::infer().await.context("found no cluster: set KUBECONFIG, or give files with -f")?,
            };
            anyhow::Ok(client(config)?)
        })?;
        Ok(Self { client, runtime })
    }

    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// All that a plan is made from.
    pub fn everything(&self) -> anyhow::Result<Objects> {
        let (mut objects, all) = (Objects::default(), ListParams::default());
        self.list(&mut objects, NODES, None, all.clone())?;
        self.list(&mut objects, PODS, None, all.clone())?;
        for collection in OPTIONAL {
            self.list_if_served(&mut objects, collection)?;
        }
        for group in METRICS_APIS {
            if self.list_if_served(&mut objects, Collection(group, "nodes"))? {
                self.list_if_served(&mut objects, Collection(group, "pods"))?;
                break;
            }
        }
        Ok(objects)
    }

    /// Returns whether the cluster has such a collection.
    fn list_if_served(&self, objects: &mut Objects, collection: Collection) -> anyhow::Result<bool> {
        let Err(error) = self.list(objects, collection, None, ListParams::default()) else { return Ok(true) };
        match error.downcast_ref() {
            Some(kube::Error::Api(status)) if status.code == 404 => Ok(false),
            Some(kube::Error::Api(status)) => {
                tell("warning", format_args!("{error}, so the plan is made without: {}", status.message));
                Ok(true)
            }
            _ => Err(error),
        }
    }

    pub fn list(
        &self,
        objects: &mut Objects,
        Collection(group, resource): Collection,
        namespace: Option<&str>,
        selection: ListParams,
    ) -> anyhow::Result<()> {
        #[derive(Deserialize)]
        struct Page {
            metadata: ListMeta,
        }
        let path = match namespace {
            Some(namespace) => format!("{group}/namespaces/{namespace}/{resource}"),
            None => format!("{group}/{resource}"),
        };
        let ask = |continue_token: Option<String>| {
            let (client, selection) = (self.client.clone(), ListParams { continue_token, ..selection.clone() });
            let request = Request::new(&path).list(&selection.limit(PAGE_SIZE))?;
            anyhow::Ok(self.runtime.spawn(async move { client.request_text(request).await }))
        };
        let mut next = Some(ask(None)?);
        while let Some(answer) = next {
            let page = self.runtime.block_on(answer)?.with_context(|| format!("cannot list {path}"))?;
            // The server makes the next page while this one is decoded.
            let token = serde_json::from_str::<Page>(&page)?.metadata.continue_.filter(|token| !token.is_empty());
            next = token.map(|token| ask(Some(token))).transpose()?;
            for fault in objects.add_served("the cluster", &page)? {
                tell("warning", format_args!("left out of {fault}"));
            }
        }
        Ok(())
    }
}

pub async fn connect() -> anyhow::Result<Client> {
    Ok(client(Config::infer().await.context("found no cluster: set KUBECONFIG, or run in a pod")?)?)
}

pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = Runtime::new()?;
    let result = runtime.block_on(work);
    // A search that is under way is of no more use.
    runtime.shutdown_background();
    result
}

#[derive(Clone, Debug, clap::Args)]
pub struct StateNamespace {
    /// The namespace of wattplan's history, Lease and Secrets [default: the pod's own, or the kubeconfig context's]
    #[arg(long, env = "WATTPLAN_STATE_NAMESPACE", value_name = "NAME", value_parser = namespace)]
    state_namespace: Option<String>,
}

impl StateNamespace {
    pub fn named(name: &str) -> Self {
        Self { state_namespace: Some(name.into()) }
    }

    pub fn power(&self, client: &Client) -> PowerClient {
        PowerClient { bmcs: Bmcs { client: client.clone(), secrets: self.api(client) }, maps: self.api(client) }
    }

    pub fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self, client: &Client) -> Api<K> {
        Api::namespaced(client.clone(), self.state_namespace.as_deref().unwrap_or(client.default_namespace()))
    }
}

pub fn namespace(text: &str) -> anyhow::Result<String> {
    let name = text.trim();
    let is_valid = !name.is_empty() && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    anyhow::ensure!(is_valid, "a namespace's name has only lower-case letters, digits and hyphens");
    Ok(name.to_owned())
}
