//! `wattplan release` and `wattplan watchdog`: all that lets work go on without the operator.

use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Context;
use wattplan_api as api;
use wattplan_cache::Key;
use wattplan_planner::{Snapshot, Work};
use wattplan_sim::Rule;

use super::input::State;
use super::live::{Live, StateNamespace};
use super::output::{print, start_log};
use crate::kube::{Chosen, Heartbeat, Writer, records};

/// How long the watchdog rests between releases, for pods that found no room and for work that came since.
const LONGEST_REST: Duration = Duration::from_secs(60);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Leave the work of these namespaces as it is, separated by commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    except_namespaces: Vec<String>,
}

#[derive(Debug, clap::Args)]
pub struct WatchdogArgs {
    /// Act once the operator has been down for this long
    #[arg(long, value_name = "DURATION", default_value = "10m")]
    after: api::Duration,
    #[command(flatten)]
    state: StateNamespace,
}

pub fn run(Args { except_namespaces }: Args) -> anyhow::Result<()> {
    let chosen = |namespace: &str| !except_namespaces.iter().any(|kept| kept.trim() == namespace);
    let cluster = Live::connect(None)?;
    let writer = cluster.runtime.block_on(async { Writer::new(cluster.client.clone(), Arc::default()) });
    let (started, finalizers) =
        (start_all(&cluster, &writer, &chosen), cluster.runtime.block_on(writer.remove_finalizers(&chosen)));
    print(&format!("{}\npods released: {}", started?, finalizers.context("cannot release every pod")?))
}

pub fn watch(WatchdogArgs { after, state }: WatchdogArgs) -> anyhow::Result<()> {
    start_log();
    let (cluster, after) = (Live::connect(None)?, Duration::from_secs_f64(after.seconds()));
    let _entered = cluster.runtime.enter();
    let (heartbeat, writer) =
        (Heartbeat::follow(state.api(&cluster.client)), Writer::new(cluster.client.clone(), Arc::default()));
    tracing::info!("watching the operator's heartbeat");
    loop {
        sleep(Duration::from_secs(1));
        if heartbeat.silence() < after {
            continue;
        }
        let power = state.power(&cluster.client);
        let woken = cluster.runtime.spawn(async move { super::power::wake(&power, records(&power.maps).await?).await });
        for outcome in [start_all(&cluster, &writer, &|_| true), cluster.runtime.block_on(woken)?] {
            match outcome {
                Ok(done) => tracing::warn!("the operator is down; {done}"),
                Err(error) => tracing::error!("the operator is down; {error:#}"),
            }
        }
        sleep(after.min(LONGEST_REST));
    }
}

/// Starts all held work, and finds the pods that wait for our scheduler another way to run. Each step is tried
/// whatever came of the last.
fn start_all(cluster: &Live, writer: &Writer, chosen: Chosen) -> anyhow::Result<String> {
    let (jobs, gates, replaced) = cluster.runtime.block_on(async {
        (writer.resume_jobs(chosen).await, writer.lift_gates(chosen).await, writer.replace_redirected(chosen).await)
    });
    let (bound, left) =
        bind_by_default_rule(cluster, writer, chosen).context("cannot bind the pods that wait for wattplan")?;
    Ok(format!(
        "Jobs resumed: {}, gates lifted: {}, pods replaced: {}, pods bound: {bound}, pods left waiting for wattplan: {left}",
        jobs.context("cannot resume every Job")?,
        gates.context("cannot lift every gate")?,
        replaced.context("cannot replace every pod")?,
    ))
}

/// Says how many pods were bound, and how many could not be.
fn bind_by_default_rule(cluster: &Live, writer: &Writer, chosen: Chosen) -> anyhow::Result<(usize, usize)> {
    if !cluster.runtime.block_on(writer.has_unbound_pods())? {
        return Ok((0, 0));
    }
    let state = State::live(cluster.everything()?);
    let cache = state.objects.cache(state.now);
    let mut snapshot = cache.snapshot(state.now, Vec::new());
    snapshot.pods.retain(|pod| chosen(&pod.spec.namespace));
    let (waiting, mut bound) = (snapshot.pods.len(), 0);
    let key = |snapshot: &Snapshot, pod: usize| Key {
        namespace: snapshot.pods[pod].spec.namespace.clone(),
        name: snapshot.pods[pod].name.clone(),
    };
    for placement in Rule::Spread.plan(&snapshot, false).placements {
        let Work::Pod { pod } = placement.work else { continue };
        // Only kube-scheduler can have a volume made, or a device allocated.
        let key = key(&snapshot, pod);
        let Some(pod) = cache.pod(&key).filter(|pod| !pod.spec.unmodelled && cache.unbound_claim(&key).is_none())
        else {
            continue;
        };
        let binding = writer.bind(
            &key,
            &pod.uid,
            &snapshot.nodes[placement.node].name,
            Some("wattplan was down, and this node had the most room"),
        );
        bound += usize::from(cluster.runtime.block_on(binding).is_ok());
    }
    Ok((bound, waiting - bound))
}
