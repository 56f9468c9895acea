//! Measured watts, from the series of common exporters.

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use wattplan_model::{Name, Watts};

use super::Directory;
use super::prometheus::Prometheus;

/// What a meter covers. Figures of different scopes are never compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// The whole node
    #[default]
    Wall,
    /// Processors and memory only
    Cpu,
}

impl Scope {
    pub fn name(self) -> &'static str {
        match self {
            Self::Wall => "wall",
            Self::Cpu => "cpu",
        }
    }
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Preset {
    /// Kepler's platform power, from Redfish
    Kepler,
    /// Kepler's RAPL zones, from 0.10; CPU only
    KeplerCpu,
    /// Kepler's platform power up to 0.9, which may itself be a model
    KeplerLegacy,
    /// node_exporter's ACPI power meter
    NodeExporter,
    /// node_exporter's RAPL counters; CPU only
    NodeExporterRapl,
    /// ipmi_exporter's DCMI reading
    Ipmi,
}

/// A query for each node's watts.
#[derive(Clone, Debug)]
pub struct Meter {
    pub query: String,
    pub scope: Scope,
}

impl From<Preset> for Meter {
    fn from(preset: Preset) -> Self {
        // A rate outlives its series by its whole range.
        let watts = |meter| format!("irate({meter}_joules_total{{$OURS}}[3m]) and {meter}_joules_total{{$OURS}}");
        // RAPL's counters wrap, which `irate` would take for a restart from zero.
        let unless_wrapped =
            |meter| format!("unless ignoring (index, path) (idelta({meter}_joules_total{{$OURS}}[3m]) < 0)");
        let (scope, query): (_, &str) = match preset {
            // A chassis has a series for each power supply, and may lie within another.
            Preset::Kepler => (
                Scope::Wall,
                "max by (node_name, job, instance) (sum by (node_name, job, instance, chassis_id) (kepler_platform_watts{$OURS}))",
            ),
            // The other zones lie within these, or around them.
            Preset::KeplerCpu => {
                (Scope::Cpu, r#"sum by (node_name, job, instance) (kepler_node_cpu_watts{zone=~"package|dram",$OURS})"#)
            }
            Preset::KeplerLegacy => {
                (Scope::Wall, &format!("sum without (mode, source, package) ({})", watts("kepler_node_platform")))
            }
            // Graphics cards report under the same name.
            Preset::NodeExporter => (
                Scope::Wall,
                r#"sum without (chip, sensor) (node_hwmon_power_average_watt{chip=~".*acpi000d.*",$OURS})"#,
            ),
            // Only some processors have the second zone. The label keeps the two apart once `irate` drops their names.
            Preset::NodeExporterRapl => (
                Scope::Cpu,
                &format!(
                    r#"sum without (index, path, zone) (({}) or label_replace({}, "zone", "dram", "", "")) {} {}"#,
                    watts("node_rapl_package"),
                    watts("node_rapl_dram"),
                    unless_wrapped("node_rapl_package"),
                    unless_wrapped("node_rapl_dram")
                ),
            ),
            Preset::Ipmi => (Scope::Wall, "ipmi_dcmi_power_consumption_watts{$OURS}"),
        };
        Self { query: query.to_owned(), scope }
    }
}

impl Meter {
    /// The nodes that have a working meter. One that reads zero has none.
    pub(super) async fn read(&self, prometheus: &Prometheus, nodes: &Directory) -> Result<FxHashMap<Name, Watts>> {
        let mut watts = nodes.by_node(prometheus.query(&self.query).await?);
        watts.retain(|_, watts| *watts > 0.0);
        Ok(watts)
    }
}
