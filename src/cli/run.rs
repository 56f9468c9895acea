//! `wattplan run`: the operator, the extender, and the metrics and health of both.

use std::net::{Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use axum::serve::ListenerExt;
use futures::FutureExt;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::timeout;
use tracing::{info, warn};
use wattplan_api as api;
use wattplan_cache::{Key, Scope};
use wattplan_planner::Stop;

use super::live::{StateNamespace, block_on, connect, namespace};
use super::output::start_log;
use super::planning::Planning;
use super::rates::Rates;
use crate::admission::{Certificate, Webhook};
use crate::controllers::Settings;
use crate::extender::{Extender, Link};
use crate::kube::{Follower, Heartbeat, Writer};
use crate::operator::{Billing, Operator, Setup};
use crate::sources::Sources;
use crate::telemetry::{Health, Metrics};
use crate::{sources, telemetry};

/// The longest that a search takes, unless a flag says otherwise.
const USUAL_TIME_LIMIT: Duration = Duration::from_millis(250);
/// Each step of a shutdown gets this long, so that all end within a pod's usual 30 s of grace.
const SHUTDOWN_STEP: Duration = Duration::from_secs(10);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Where kube-scheduler reaches the extender. Whoever can reach it can bind pods, so keep it on loopback
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8888")]
    extender_addr: SocketAddr,
    /// Where to serve /metrics, /healthz and /readyz. 0.0.0.0 takes IPv6 too
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:8080")]
    metrics_addr: SocketAddr,
    /// Where to serve the admission webhook, over TLS [default: nowhere]
    #[arg(long, value_name = "ADDRESS")]
    webhook_addr: Option<SocketAddr>,
    /// A folder with the webhook's tls.crt and tls.key [default: make a certificate, and list it in the webhook's caBundle]
    #[arg(long, value_name = "FOLDER", requires = "webhook_addr")]
    webhook_cert_dir: Option<PathBuf>,
    /// Run jobs and place pods only in these namespaces, separated by commas [default: all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = namespace)]
    namespaces: Vec<String>,
    /// Plan, and report in the log and the metrics, but change nothing. The extender passes every node
    #[arg(long)]
    shadow: bool,
    /// Act only while the kube-scheduler on this host holds this Lease [default: always act]
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = lease)]
    follow_lease: Option<Key>,
    /// Run a task again once its node has been unready or gone for this long
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    lost_node_timeout: api::Duration,
    /// Count a move as failed if no replacement is Ready this long after the evicted pod has gone
    #[arg(long, value_name = "DURATION", default_value = "10m")]
    move_timeout: api::Duration,
    /// Put no finalizer on task pods, for an install that cannot run `wattplan release` when it is removed.
    /// A task then runs again if its pod ends and is deleted while no operator runs
    #[arg(long)]
    no_finalizer: bool,
    /// Create the pods of simple tasks on their nodes, past kube-scheduler. Large jobs then start about twice as fast
    #[arg(long)]
    direct_start: bool,
    /// The label of a Namespace that names its team, in the metrics of energy by team
    #[arg(long, value_name = "LABEL", default_value = "team")]
    team_label: String,
    #[command(flatten)]
    state: StateNamespace,
    #[command(flatten)]
    sources: Box<sources::Options>,
    #[command(flatten)]
    rates: Rates,
    #[command(flatten)]
    planning: Planning,
}

fn lease(text: &str) -> anyhow::Result<Key> {
    let (space, name) = text.split_once('/').filter(|(_, name)| !name.is_empty()).context("expected NAMESPACE/NAME")?;
    Ok(Key { namespace: namespace(space)?.into(), name: name.into() })
}

pub fn run(args: Args) -> anyhow::Result<()> {
    start_log();
    // A search leaves one core to the extender.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    rayon::ThreadPoolBuilder::new().num_threads((cores - 1).max(1)).build_global()?;
    block_on(serve(args))
}

async fn serve(args: Args) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = async move {
        tokio::select! { _ = terminate.recv() => (), _ = interrupt.recv() => () }
        info!("stopping");
    };
    let (client, metrics, health) = (connect().await?, Arc::<Metrics>::default(), Arc::<Health>::default());
    metrics.set_leader(false);
    metrics.shadow.with_label_values(Metrics::PLAIN).set(args.shadow.into());
    let writer = Writer::new(client.clone(), metrics.clone());
    let sources = Arc::new(Sources::new(client.clone(), &args.sources)?);
    let (power, leases): (_, Api<Lease>) = (args.state.power(&client), args.state.api(&client));
    let (policy, planning) = (args.planning.policy(), args.planning.clone());
    let (acting, link) = watch::channel(None);
    let extender = Extender::new(link, policy.objective, writer.clone(), metrics.clone());
    let listener = TcpListener::bind(args.extender_addr).await;
    spawn_server(listener.with_context(|| format!("cannot listen on {}", args.extender_addr))?, extender.router());
    let listener = bind_both_families(args.metrics_addr).await;
    let router = telemetry::router(health.clone(), metrics.clone());
    spawn_server(listener.with_context(|| format!("cannot listen on {}", args.metrics_addr))?, router);
    info!(extender = %args.extender_addr, metrics = %args.metrics_addr, shadow = args.shadow, "listening");

    let settings = Arc::new(Settings {
        policy,
        seed: planning.seed,
        stop: Box::new(move || planning.stop(Stop::QUICK.within(USUAL_TIME_LIMIT))),
        shadow: args.shadow,
        finalizer: !args.no_finalizer,
        direct_start: args.direct_start,
        lost_node_timeout: args.lost_node_timeout.seconds(),
        move_timeout: args.move_timeout.seconds(),
    });
    let (scope, sample_interval) = (Scope(args.namespaces), args.sources.sample_interval);
    let mut webhook = std::future::pending().boxed();
    if let Some(address) = args.webhook_addr {
        let listener = bind_both_families(address).await.with_context(|| format!("cannot listen on {address}"))?;
        let heartbeat = (!args.shadow).then(|| Heartbeat::follow(leases.clone()));
        let certificate = args.webhook_cert_dir.map_or(Certificate::Own, Certificate::Mounted);
        let server = Webhook { heartbeat, scope: scope.clone(), metrics: metrics.clone() };
        webhook = server.serve(listener.into_std()?, certificate, client.clone()).boxed();
    }
    let billing = Arc::new(Billing { team_label: args.team_label, usual: args.rates.signals(), pue: args.rates.pue });
    let replica = Replica {
        setup: Setup {
            client,
            writer,
            scope,
            settings,
            sources,
            sample_interval,
            power,
            leases,
            billing,
            metrics,
            health,
        },
        acting,
    };
    let operator = async {
        match args.follow_lease {
            Some(lease) => replica.follow(&lease, stop).await,
            None => replica.act_alone(stop).await,
        }
    };
    tokio::select! {
        ended = operator => ended,
        ended = tokio::spawn(webhook) => ended?.context("the webhook has failed"),
    }
}

/// A pod on an IPv6 cluster is probed at an IPv6 address. A host without IPv6 gets the address as given.
async fn bind_both_families(address: SocketAddr) -> std::io::Result<TcpListener> {
    if address.ip().is_unspecified()
        && let Ok(listener) = TcpListener::bind((Ipv6Addr::UNSPECIFIED, address.port())).await
    {
        return Ok(listener);
    }
    TcpListener::bind(address).await
}

fn spawn_server(listener: TcpListener, router: axum::Router) {
    // Without this, a small answer can wait 40 ms for the client's acknowledgement.
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    tokio::spawn(axum::serve(listener, router).into_future());
}

struct Replica {
    setup: Setup,
    /// Gives the extender its link to the operator.
    acting: watch::Sender<Option<Arc<Link>>>,
}

impl Replica {
    async fn act_alone(&self, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
        self.act(stop).await?;
        // Nothing says that we will be back, and no other replica will take over.
        if self.setup.settings.finalizer && !self.setup.settings.shadow {
            match timeout(SHUTDOWN_STEP, self.setup.writer.remove_finalizers(&|_| true)).await {
                Ok(Ok(_)) => {}
                _ => warn!("some task pods may still have a finalizer, which `wattplan release` removes"),
            }
        }
        Ok(())
    }

    async fn follow(&self, lease: &Key, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
        let hostname = std::fs::read_to_string("/proc/sys/kernel/hostname").context("cannot read this host's name")?;
        let (follower, stop) = (Follower::new(self.setup.client.clone(), lease, hostname.trim()), stop.shared());
        while stop.peek().is_none() {
            let term = tokio::select! {
                term = follower.lead(|| self.setup.health.set_ready()) => term,
                () = stop.clone() => break,
            };
            tokio::select! {
                biased;
                cause = term.end() => warn!("standing by: {cause}"),
                stopped = self.act(stop.clone()) => return stopped,
            }
            self.acting.send_replace(None);
            self.setup.metrics.set_leader(false);
            self.setup.health.rest();
        }
        Ok(())
    }

    /// Reads the cluster afresh, and acts on it until told to stop. Dropping this ends every watch and write.
    async fn act(&self, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
        let (mut stop, shadow) = (pin!(stop), self.setup.settings.shadow);
        let (mut operator, link) = tokio::select! {
         started = Operator::start(&self.setup) => started,
         () = &mut stop => return Ok(()),
        };
        self.acting.send_replace((!shadow).then(|| link.into()));
        self.setup.health.set_ready();
        info!("acting");
        tokio::select! {
         never = operator.run() => never,
         () = stop => {}
        }
        if !shadow && timeout(SHUTDOWN_STEP, operator.finish()).await.is_err() {
            bail!("stopped before every outcome was recorded; the next operator reads them from the pods");
        }
        Ok(())
    }
}
