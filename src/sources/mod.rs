//! Where measurements come from. Each is optional, and one that fails stops nothing else.

mod directory;
mod feeds;
pub mod history;
mod options;
mod power;
mod prometheus;
mod signals;
mod usage;

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use kube::Client;
use rustc_hash::{FxHashMap, FxHashSet};
use wattplan_model::{Name, Time, Watts};

pub use self::directory::Directory;
pub use self::options::{PowerOptions, PrometheusOptions};
pub use self::power::{Meter, Scope};
pub use self::prometheus::Prometheus;
pub use self::signals::FetchError;
pub use self::usage::METRICS_APIS;
use wattplan_cache::Samples;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Measurements")]
pub struct Options {
    #[command(flatten)]
    prometheus: PrometheusOptions,
    #[command(flatten)]
    power: PowerOptions,
    /// How often to read usage and power, from 1s to 2m
    #[arg(long, env = "WATTPLAN_SAMPLE_INTERVAL", value_name = "DURATION", default_value = "30s")]
    #[arg(value_parser = interval)]
    pub sample_interval: Duration,
}

/// Samples that are read more rarely go stale between readings.
fn interval(text: &str) -> Result<Duration> {
    let seconds = text.parse::<wattplan_api::Duration>()?.seconds();
    ensure!((1.0..=120.0).contains(&seconds), "must be from 1s to 2m");
    Ok(Duration::from_secs_f64(seconds))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UsageSource {
    MetricsApi,
    Prometheus,
}

impl UsageSource {
    pub fn name(self) -> &'static str {
        match self {
            Self::MetricsApi => "metrics.k8s.io",
            Self::Prometheus => "prometheus",
        }
    }
}

/// One reading of every source.
pub struct Round {
    pub usage: Result<(UsageSource, Samples)>,
    /// Unset if power is not measured.
    pub meter: Option<Meter>,
    pub watts: Result<FxHashMap<Name, Watts>>,
    /// The nodes whose watts are from an earlier round, and so say nothing of their load now.
    pub stale_watts: FxHashSet<Name>,
}

pub struct Sources {
    client: Client,
    prometheus: Option<Prometheus>,
    meter: Option<Meter>,
}

impl Sources {
    pub fn new(client: Client, options: &Options) -> Result<Self> {
        Ok(Self { client, prometheus: options.prometheus.client()?, meter: options.power.meter() })
    }

    pub async fn read(&self, nodes: &Directory, now: Time) -> Round {
        let (mut usage, watts) = tokio::join!(self.usage(nodes, now), self.power(nodes));
        if let Some(((_, samples), prometheus)) = usage.as_mut().ok().zip(self.prometheus.as_ref()) {
            samples.gpus = usage::gpu_watts(prometheus, nodes).await;
        }
        Round { usage, meter: self.meter.clone(), watts, stale_watts: FxHashSet::default() }
    }

    /// From Prometheus if it has any node's, since it may have been given for power alone.
    async fn usage(&self, nodes: &Directory, now: Time) -> Result<(UsageSource, Samples)> {
        let passed_over = match &self.prometheus {
            None => None,
            Some(prometheus) => match usage::from_prometheus(prometheus, nodes).await {
                Ok(usage) if !usage.nodes.is_empty() => return Ok((UsageSource::Prometheus, usage)),
                Ok(_) => Some(anyhow!("no node_cpu_seconds_total series in Prometheus matches a node")),
                Err(error) => Some(error),
            },
        };
        match (usage::from_metrics_api(&self.client, now).await, passed_over) {
            (Ok(usage), _) => Ok((UsageSource::MetricsApi, usage)),
            (Err(error), Some(first)) => Err(anyhow!("{first:#}, and {error:#}")),
            (Err(error), None) => Err(error),
        }
    }

    async fn power(&self, nodes: &Directory) -> Result<FxHashMap<Name, Watts>> {
        match self.meter.as_ref().zip(self.prometheus.as_ref()) {
            Some((meter, prometheus)) => meter.read(prometheus, nodes).await,
            None => Ok(FxHashMap::default()),
        }
    }
}
