//! CPU use of nodes and pods, from metrics.k8s.io or from Prometheus.

use std::time::Duration;

use anyhow::{Context, Result};
use kube::Client;
use kube::api::ListParams;
use kube::core::Request;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use wattplan_cache::convert::Metrics;
use wattplan_cache::{Key, Samples};
use wattplan_forecast::Sample;
use wattplan_model::{Millicores, Name, Seconds, Time, Watts};

use super::Directory;
use super::prometheus::{Prometheus, Series};

/// The two versions are alike, and a cluster may serve either.
pub const METRICS_APIS: [&str; 2] = ["/apis/metrics.k8s.io/v1", "/apis/metrics.k8s.io/v1beta1"];
/// kube's client has no limit of its own, and an aggregated API may hang.
const TIMEOUT: Duration = Duration::from_secs(20);

// `irate` takes the last two scrapes. `rate` would understate a series that has just begun, or just frozen.
// Both go on for their whole range after a series has ended, which `and` prevents.
const NODE_CORES: &str = r#"sum without (cpu, mode) (irate(node_cpu_seconds_total{mode!~"idle|iowait|steal",$OURS}[3m]))
    and ignoring (cpu, mode) node_cpu_seconds_total{cpu="0",mode="user",$OURS}"#;
/// A query's own time says nothing of the age of the data.
const NODE_SCRAPED: &str = r#"timestamp(node_cpu_seconds_total{cpu="0",mode="user",$OURS})"#;
const NODE_SCRAPE_INTERVAL: &str = r#"180 / count_over_time(node_cpu_seconds_total{cpu="0",mode="user",$OURS}[3m])"#;
/// A container that was restarted, or is scraped twice, has several series. cAdvisor dates its own samples, so by
/// default only their age shows that a container has ended.
const POD_CORES: &str = r#"sum by (namespace, pod) (max by (namespace, pod, container) (
    irate(container_cpu_usage_seconds_total{container!="",container!="POD",$OURS}[3m])
    and timestamp(container_cpu_usage_seconds_total{container!="",container!="POD",$OURS}) > time() - 90))"#;
/// DCGM repeats a card's watts for each of its MIG slices.
const GPU_WATTS: &str =
    "sum by (Hostname, hostname, node) (max by (UUID, Hostname, hostname, node) (DCGM_FI_DEV_POWER_USAGE{$OURS}))";

/// The interval is overstated while a series is young. Few are scraped more rarely than this.
const LONGEST_WINDOW: Seconds = 60.0;

pub(super) async fn from_metrics_api(client: &Client, now: Time) -> Result<Samples> {
    let nodes = list(client, "nodes").await?;
    let nodes = nodes.iter().filter_map(|node| Some((node.metadata.name[..].into(), node.sample()?)));
    let pods = list(client, "pods").await.unwrap_or_else(without_pods);
    let pods = pods.iter().filter_map(|pod| {
        let sample = pod.sample().filter(|sample| sample.is_fresh(now))?;
        Some((Key { namespace: pod.metadata.namespace[..].into(), name: pod.metadata.name[..].into() }, sample.cpu))
    });
    Ok(Samples { nodes: nodes.collect(), pods: pods.collect(), ..Samples::default() })
}

pub(super) async fn from_prometheus(prometheus: &Prometheus, directory: &Directory) -> Result<Samples> {
    let by_node = async |query| anyhow::Ok(directory.by_node(prometheus.query(query).await?));
    let (cores, scraped, intervals) =
        tokio::try_join!(by_node(NODE_CORES), by_node(NODE_SCRAPED), by_node(NODE_SCRAPE_INTERVAL))?;
    let nodes = cores.into_iter().filter_map(|(node, cores)| {
        let (at, window) = (*scraped.get(&node)?, intervals.get(&node)?.min(LONGEST_WINDOW));
        Some((node, Sample { at, window, cpu: millicores(cores)? }))
    });
    let pods = prometheus.query(POD_CORES).await.unwrap_or_else(without_pods);
    let pods = pods.into_iter().filter_map(|Series { labels, value }| {
        Some((
            Key { namespace: labels.get("namespace")?[..].into(), name: labels.get("pod")?[..].into() },
            millicores(value)?,
        ))
    });
    Ok(Samples { nodes: nodes.collect(), pods: pods.collect(), ..Samples::default() })
}

/// A node with no reading goes by what its pods request.
pub(super) async fn gpu_watts(prometheus: &Prometheus, directory: &Directory) -> FxHashMap<Name, Watts> {
    directory.by_node(prometheus.query(GPU_WATTS).await.unwrap_or_default())
}

fn millicores(cores: f64) -> Option<Millicores> {
    Some((cores * 1000.0).round() as Millicores).filter(|&cpu| cpu <= Metrics::MOST_CPU)
}

/// Nodes' samples are of use without their pods'.
fn without_pods<T>(error: anyhow::Error) -> Vec<T> {
    tracing::warn!("pods count by their requests, since their usage is unknown: {error:#}");
    Vec::new()
}

async fn list(client: &Client, resource: &str) -> Result<Vec<Metrics>> {
    #[derive(Deserialize)]
    struct List {
        items: Option<Vec<Metrics>>,
    }
    for group in METRICS_APIS {
        let request = Request::new(format!("{group}/{resource}")).list(&ListParams::default())?;
        match tokio::time::timeout(TIMEOUT, client.request::<List>(request))
            .await
            .context("metrics.k8s.io did not answer")?
        {
            Err(kube::Error::Api(status)) if status.code == 404 => {}
            answer => return Ok(answer.context("metrics.k8s.io failed")?.items.unwrap_or_default()),
        }
    }
    anyhow::bail!("the cluster does not serve metrics.k8s.io")
}
