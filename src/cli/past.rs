//! What `assess` and `profiles` share: a cluster's objects, filled in from Prometheus.

use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use wattplan_cache::convert;
use wattplan_forecast::catalogue;
use wattplan_model::DAY;

use super::input::{Input, State};
use crate::sources::history::History;
use crate::sources::{Prometheus, PrometheusOptions};

#[derive(Debug, clap::Args)]
pub struct Past {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    pub prometheus: PrometheusOptions,
    /// How many days of Prometheus' history to read
    #[arg(long, value_name = "COUNT", default_value_t = 7, requires = "prometheus_url", value_parser = clap::value_parser!(u32).range(1..=31))]
    days: u32,
}

impl Past {
    /// The objects, and the history if there is a Prometheus. Its nodes serve where no Node was read.
    pub fn open<'a>(
        self,
        prometheus: Option<&'a Prometheus>,
        runtime: &tokio::runtime::Runtime,
    ) -> anyhow::Result<(State, Option<History<'a>>)> {
        let Some(prometheus) = prometheus else { return Ok((self.input.open()?.everything()?, None)) };
        let end = self.input.stated_time().unwrap_or_else(|| convert::time(Timestamp::now()));
        let mut state = self.input.everything_or_nothing()?;
        let mut history = runtime.block_on(History::open(prometheus, end - f64::from(self.days) * DAY..end))?;
        if state.objects.nodes.is_empty() {
            let profiles = state.objects.node_profiles();
            let selected = profiles.iter().flat_map(|profile| &profile.selector.0).map(|requirement| &*requirement.key);
            let keys = Vec::from_iter(selected.chain(catalogue::LABELS));
            let nodes = runtime.block_on(history.nodes(&keys))?;
            if !nodes.iter().any(|node| keys.iter().any(|&key| node["metadata"]["labels"][key].is_string())) {
                history.missing.push(
                    "kube_node_labels is missing, so no node's hardware is known. Start kube-state-metrics with \
                    --metric-labels-allowlist=nodes=[*], or give the Nodes with -f."
                        .into(),
                );
            }
            state
                .objects
                .add("Prometheus", &json!({"apiVersion": "v1", "kind": "List", "items": nodes}).to_string())?;
        }
        Ok((state, Some(history)))
    }
}
