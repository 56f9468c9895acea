//! NodeMetrics and PodMetrics. A sample that cannot be read is an unknown one, and never an error.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::Value;
use wattplan_forecast::Sample;
use wattplan_model::Millicores;

use super::quantity::Amount;
use super::time;

/// The fields of either kind. It is small, since a large cluster lists 150,000 of them.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Metrics {
    pub metadata: Subject,
    timestamp: Value,
    window: Value,
    usage: Option<Usage>,
    containers: Option<Vec<Container>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Subject {
    pub namespace: String,
    pub name: String,
}

#[derive(Debug, Deserialize)]
struct Container {
    usage: Option<Usage>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Usage {
    cpu: Value,
}

impl Metrics {
    /// No machine has a million cores. The bound keeps sums of samples from overflowing.
    pub const MOST_CPU: Millicores = 1_000_000_000;

    /// A node's use, or that of all of a pod's containers.
    pub fn cpu(&self) -> Option<Millicores> {
        let containers = self.containers.iter().flatten().map(|container| container.usage.as_ref());
        let each = self.usage.iter().map(Some).chain(containers).map(|usage| usage?.amount());
        let total = each.reduce(|sum, more| Some(sum? + more?))??;
        Some(total.millis()).filter(|&cpu| cpu <= Self::MOST_CPU)
    }

    pub fn sample(&self) -> Option<Sample> {
        let at: Timestamp = self.timestamp.as_str()?.parse().ok()?;
        let window: SignedDuration = self.window.as_str()?.parse().ok()?;
        Some(Sample { at: time(at), window: window.as_secs_f64(), cpu: self.cpu()? })
    }
}

impl Usage {
    fn amount(&self) -> Option<Amount> {
        self.cpu.as_str().map_or_else(|| self.cpu.to_string().parse(), str::parse).ok()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn metrics(object: Value) -> Metrics {
        serde_json::from_value(object).unwrap()
    }

    #[test]
    fn samples_are_read_as_metrics_server_writes_them() {
        let node = json!({"timestamp": "1970-01-01T00:10:00Z", "window": "1m0.5s", "usage": {"cpu": "139173580n"}});
        assert_eq!(metrics(node).sample(), Some(Sample { at: 600.0, window: 60.5, cpu: 140 }));
        let pod = json!({"containers": [{"usage": {"cpu": "608u"}}, {"usage": {"cpu": 1.5}}]});
        assert_eq!(metrics(pod).cpu(), Some(1501));
    }

    #[test]
    fn what_cannot_be_read_is_unknown_and_never_zero() {
        for object in [
            json!({}),
            json!({"usage": {"cpu": "NaN"}}),
            json!({"usage": {"cpu": "-1"}}),
            json!({"usage": {"cpu": "1E"}}),
            json!({"containers": []}),
            json!({"containers": [{"usage": {"cpu": "1"}}, {"usage": {"memory": "1"}}]}),
        ] {
            assert_eq!(metrics(object.clone()).cpu(), None, "{object}");
        }
    }
}
