//! The nodes at the end of the period, their CPU use and their power.

use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use wattplan_model::{HOUR, Millicores, Name, Seconds, Watts};

use super::History;
use crate::sources::{Directory, Meter};

/// Often enough to see a day's range of loads.
const FIT_STEP: Seconds = 300.0;

/// The values of one node by time. Of a node that is scraped twice, the higher counts.
type ByTime = FxHashMap<Name, BTreeMap<i64, f64>>;

/// kube-state-metrics writes `_` for all punctuation.
pub(super) fn is_written_as(name: &str, written: &str) -> bool {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_").eq_ignore_ascii_case(written)
}

/// A resource's name in Kubernetes, if it is one that takes room.
pub(super) fn resource_name(written: &str) -> Option<&'static str> {
    ["cpu", "memory", "pods", "nvidia.com/gpu", "amd.com/gpu"].into_iter().find(|name| is_written_as(name, written))
}

fn busy_cores(window: &str) -> String {
    format!(r#"sum without (cpu, mode) (1 - rate(node_cpu_seconds_total{{mode="idle",$OURS}}[{window}]))"#)
}

impl History<'_> {
    /// Node objects, with those of `label_keys` that the series have.
    pub async fn nodes(&self, label_keys: &[&str]) -> Result<Vec<Value>> {
        let latest = async |series: &str| {
            self.prometheus.query_at(&format!("last_over_time({series}{{$OURS}}[20m])"), self.period.end).await
        };
        let mut nodes = BTreeMap::<String, Value>::new();
        for series in latest("kube_node_status_allocatable").await? {
            if let Some(resource) = resource_name(series.label("resource")).filter(|_| !series.label("node").is_empty())
            {
                let name = series.label("node");
                let new = || json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": {"allocatable": {"pods": "110"}}});
                nodes.entry(name.into()).or_insert_with(new)["status"]["allocatable"][resource] =
                    json!(series.value.to_string());
            }
        }
        let mut taints = BTreeMap::<String, BTreeMap<String, Value>>::new();
        for kind in ["kube_node_info", "kube_node_labels", "kube_node_role", "kube_node_spec_taint"] {
            for series in latest(kind).await? {
                let Some(node) = nodes.get_mut(series.label("node")) else { continue };
                match kind {
                    "kube_node_info" => {
                        node["status"]["addresses"] =
                            json!([{"type": "InternalIP", "address": series.label("internal_ip")}])
                    }
                    "kube_node_role" => {
                        node["metadata"]["labels"][format!("node-role.kubernetes.io/{}", series.label("role"))] =
                            json!("")
                    }
                    "kube_node_spec_taint" => {
                        let [key, value, effect] = ["key", "value", "effect"].map(|name| series.label(name));
                        taints
                            .entry(series.label("node").into())
                            .or_default()
                            .insert(format!("{key}:{effect}"), json!({"key": key, "value": value, "effect": effect}));
                    }
                    _ => {
                        for (written, value) in
                            series.labels.iter().filter_map(|(name, value)| Some((name.strip_prefix("label_")?, value)))
                        {
                            label_keys
                                .iter()
                                .filter(|key| is_written_as(key, written))
                                .for_each(|&key| node["metadata"]["labels"][key] = json!(value));
                        }
                    }
                }
            }
        }
        for (name, node) in &mut nodes {
            node["metadata"]["labels"]["kubernetes.io/hostname"] = json!(name);
            node["spec"]["taints"] = taints.remove(name).into_iter().flat_map(BTreeMap::into_values).collect();
        }
        Ok(nodes.into_values().collect())
    }

    async fn by_time(&self, query: &str, step: Seconds, directory: &Directory) -> Result<ByTime> {
        let mut all = ByTime::default();
        for curve in self.range(query, step).await? {
            let Some(node) = directory.node_of(&curve.labels) else { continue };
            let values = all.entry(node.clone()).or_default();
            for (time, value) in curve.values {
                values.entry(time.round() as i64).and_modify(|known| *known = value.max(*known)).or_insert(value);
            }
        }
        Ok(all)
    }

    /// Each node's mean.
    pub async fn node_use(&mut self, directory: &Directory) -> Result<FxHashMap<Name, Millicores>> {
        let mean = |(node, hours): (Name, BTreeMap<i64, f64>)| {
            let mut cores = Vec::from_iter(
                hours.into_iter().filter(|&(hour, _)| self.is_whole(hour as f64)).map(|(_, cores)| cores),
            );
            // An hour in which one node's own exporter was away makes that node seem busy.
            cores.sort_by(f64::total_cmp);
            cores.truncate(cores.len() - cores.len() / 20);
            (!cores.is_empty()).then(|| (node, (1000.0 * cores.iter().sum::<f64>() / cores.len() as f64) as Millicores))
        };
        let means =
            Vec::from_iter(self.by_time(&busy_cores("1h"), HOUR, directory).await?.into_iter().filter_map(mean));
        self.note_if_empty(&means, "No node_cpu_seconds_total matches a node, so what runs outside pods is not counted. Scrape node_exporter to get it.");
        Ok(means.into_iter().collect())
    }

    /// By node, its CPU use and its watts at each moment at which both are known.
    pub async fn power(
        &self,
        meter: &Meter,
        directory: &Directory,
    ) -> Result<FxHashMap<Name, Vec<(Millicores, Watts)>>> {
        // `irate` covers the last scrape alone, as a reading of power does.
        let cores = self.by_time(&busy_cores("15m").replace("rate", "irate"), FIT_STEP, directory).await?;
        let paired = |(node, watts): (Name, BTreeMap<i64, Watts>)| {
            let cores = cores.get(&node)?;
            Some((
                node,
                watts
                    .into_iter()
                    .filter_map(|(time, watts)| Some(((cores.get(&time)? * 1000.0) as Millicores, watts)))
                    .collect(),
            ))
        };
        Ok(self.by_time(&meter.query, FIT_STEP, directory).await?.into_iter().filter_map(paired).collect())
    }
}
