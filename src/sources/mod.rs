//! Where measurements come from. Each is optional, and one that fails stops nothing else.

mod directory;
mod power;
mod prometheus;
mod usage;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use kube::Client;
use reqwest::Url;
use rustc_hash::FxHashMap;
use wattplan_model::{Name, Time, Watts};

pub use self::directory::Directory;
use self::power::Preset;
pub use self::power::{Meter, Scope};
use self::prometheus::{Header, Matcher, Prometheus};
pub use self::usage::METRICS_APIS;
use wattplan_cache::Samples;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Measurements")]
pub struct Options {
    /// Read usage, and power if asked, from this Prometheus [default: usage from metrics.k8s.io]
    #[arg(long, env = "WATTPLAN_PROMETHEUS_URL", value_name = "URL", hide_env_values = true)]
    prometheus_url: Option<Url>,
    /// A file that holds a bearer token for Prometheus; it is read for each query
    #[arg(long, env = "WATTPLAN_PROMETHEUS_TOKEN_FILE", value_name = "FILE", requires = "prometheus_url")]
    prometheus_token_file: Option<PathBuf>,
    /// A PEM file of the authorities to trust for Prometheus [default: the system's]
    #[arg(long, env = "WATTPLAN_PROMETHEUS_CA_FILE", value_name = "FILE", requires = "prometheus_url")]
    prometheus_ca_file: Option<PathBuf>,
    /// Read only the series with this label, from a Prometheus that serves several clusters. It may be repeated
    #[arg(long, env = "WATTPLAN_PROMETHEUS_LABEL", value_name = "LABEL=VALUE", requires = "prometheus_url")]
    prometheus_label: Vec<Matcher>,
    /// Send this header to Prometheus, such as X-Scope-OrgID=team for Mimir. It may be repeated
    #[arg(
        long,
        env = "WATTPLAN_PROMETHEUS_HEADER",
        value_name = "NAME=VALUE",
        requires = "prometheus_url",
        hide_env_values = true
    )]
    prometheus_header: Vec<Header>,
    /// The exporter whose series in Prometheus give each node's watts
    #[arg(long, env = "WATTPLAN_POWER_SOURCE", value_name = "EXPORTER", requires = "prometheus_url")]
    power_source: Option<Preset>,
    /// A query of your own that gives watts, in one series for each node
    #[arg(long, env = "WATTPLAN_POWER_QUERY", value_name = "PROMQL")]
    #[arg(requires = "prometheus_url", conflicts_with = "power_source")]
    power_query: Option<String>,
    /// What the watts of --power-query cover
    #[arg(long, env = "WATTPLAN_POWER_SCOPE", value_name = "SCOPE", default_value = "wall")]
    power_scope: Scope,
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
}

pub struct Sources {
    client: Client,
    prometheus: Option<Prometheus>,
    meter: Option<Meter>,
}

impl Sources {
    pub fn new(client: Client, options: &Options) -> Result<Self> {
        let (token, ca) = (options.prometheus_token_file.as_deref(), options.prometheus_ca_file.as_deref());
        let prometheus = options.prometheus_url.as_ref().map(|url| Prometheus::new(url, token, ca)).transpose()?;
        let prometheus = prometheus
            .map(|prometheus| prometheus.selecting(&options.prometheus_label).sending(&options.prometheus_header));
        let custom = options.power_query.clone().map(|query| Meter { query, scope: options.power_scope });
        Ok(Self { client, prometheus, meter: custom.or(options.power_source.map(Meter::from)) })
    }

    pub async fn read(&self, nodes: &Directory, now: Time) -> Round {
        let (usage, watts) = tokio::join!(self.usage(nodes, now), self.power(nodes));
        Round { usage, meter: self.meter.clone(), watts }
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
