//! `wattplan power`: the nodes that wattplan switches. It needs no operator.

use anyhow::{bail, ensure};
use futures::{StreamExt, stream};
use serde::Serialize;
use wattplan_cache::convert::timestamp;
use wattplan_model::Name;

use super::live::{Live, StateNamespace};
use super::output::{Format, count, print, span, table};
use crate::controllers::{Phase, PowerRecord};
use crate::kube::{PowerClient, now, records};

/// So many machines start at once, which spares the racks' power supplies.
const AT_ONCE: usize = 16;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// List the nodes that wattplan switches, and why each is on or off
    Status {
        /// How to print the list
        #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t)]
        output: Format,
        #[command(flatten)]
        cluster: Cluster,
    },
    /// Start nodes that wattplan has switched off, and take its taints off them
    On {
        /// The nodes to start
        #[arg(value_name = "NODE", required_unless_present = "all", conflicts_with = "all")]
        nodes: Vec<String>,
        /// Start them all
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        cluster: Cluster,
    },
}

#[derive(Debug, clap::Args)]
struct Cluster {
    /// The kubeconfig context to use [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The namespace that wattplan is installed in
    #[arg(
        short = 'n',
        long,
        visible_alias = "namespace",
        env = "WATTPLAN_STATE_NAMESPACE",
        value_name = "NAME",
        default_value = "wattplan"
    )]
    #[arg(value_parser = super::live::namespace)]
    state_namespace: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    node: &'a Name,
    state: Phase,
    since: String,
    cycles_in_last_day: usize,
    boot_seconds: f64,
    reason: &'a str,
}

pub fn run(Args { command }: Args) -> anyhow::Result<()> {
    let (Command::Status { cluster, .. } | Command::On { cluster, .. }) = &command;
    let live = Live::connect(cluster.context.clone())?;
    let power = StateNamespace::named(&cluster.state_namespace).power(&live.client);
    let mut known = live.runtime.block_on(records(&power.maps))?;
    match &command {
        Command::Status { output, .. } => status(&known, *output, &cluster.state_namespace),
        Command::On { nodes, all, .. } => {
            if let Some(node) = nodes.iter().find(|node| !known.iter().any(|record| *record.node == ***node)) {
                bail!("wattplan does not switch a node named {node}: `wattplan power status` lists those that it does");
            }
            known.retain(|record| *all || nodes.iter().any(|node| **node == *record.node));
            print(&live.runtime.block_on(wake(&power, known))?)
        }
    }
}

fn status(records: &[PowerRecord], output: Format, namespace: &str) -> anyhow::Result<()> {
    let rows = Vec::from_iter(records.iter().map(|record| Row {
        node: &record.node,
        state: record.phase,
        since: timestamp(record.since).to_string(),
        cycles_in_last_day: record.cycles(now()) as usize,
        boot_seconds: record.learned_boot.unwrap_or(record.stated_boot).round(),
        reason: &record.reason,
    }));
    output.print(&rows, || {
        if rows.is_empty() {
            return format!(
                "No operator in namespace {namespace} switches any node. A NodeProfile's powerOff.control has it do so."
            );
        }
        let cells = |(row, record): (&Row, &PowerRecord)| {
            let (state, cycles) = (format!("{:?}", row.state), row.cycles_in_last_day.to_string());
            [
                row.node.to_string(),
                state,
                span(now() - record.since),
                cycles,
                span(row.boot_seconds),
                row.reason.to_owned(),
            ]
        };
        let off = records.iter().filter(|record| record.phase == Phase::Off).count();
        let list =
            table(["NODE", "STATE", "FOR", "CYCLES", "BOOT", "REASON"], 2..5, rows.iter().zip(records).map(cells));
        format!("Off: {off} of {}.\n\n{list}", count(rows.len(), "node"))
    })
}

/// One failure stops no other node from being woken.
pub async fn wake(power: &PowerClient, records: Vec<PowerRecord>) -> anyhow::Result<String> {
    let changed = records.into_iter().filter(|record| record.phase != Phase::On);
    let wakes = changed.map(async |record| (record.node.clone(), power.wake(record).await));
    let outcomes: Vec<_> = stream::iter(wakes).buffer_unordered(AT_ONCE).collect().await;
    let faults = Vec::from_iter(
        outcomes.iter().filter_map(|(node, outcome)| Some(format!("{node}: {:#}", outcome.as_ref().err()?))),
    );
    ensure!(faults.is_empty(), "cannot wake {}", faults.join("; "));
    Ok(format!("nodes woken: {}", outcomes.iter().filter(|(_, outcome)| matches!(outcome, Ok(true))).count()))
}
