//! The flags that say where measurements come from.

use std::path::PathBuf;

use anyhow::Result;
use reqwest::Url;

use super::power::{Meter, Preset, Scope};
use super::prometheus::{Header, Matcher, Prometheus};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Measurements")]
pub struct PrometheusOptions {
    /// The Prometheus to read measurements from [default: usage from metrics.k8s.io]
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
}

impl PrometheusOptions {
    pub fn client(&self) -> Result<Option<Prometheus>> {
        let (token, ca) = (self.prometheus_token_file.as_deref(), self.prometheus_ca_file.as_deref());
        let prometheus = self.prometheus_url.as_ref().map(|url| Prometheus::new(url, token, ca)).transpose()?;
        Ok(prometheus.map(|prometheus| prometheus.selecting(&self.prometheus_label).sending(&self.prometheus_header)))
    }
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Measurements")]
pub struct PowerOptions {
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
}

impl PowerOptions {
    pub fn meter(&self) -> Option<Meter> {
        let custom = self.power_query.clone().map(|query| Meter { query, scope: self.power_scope });
        custom.or(self.power_source.map(Meter::from))
    }
}
