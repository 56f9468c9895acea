//! The webhook through which a stock kube-scheduler carries out the plan.

mod choice;
mod claim;
mod link;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;
use wattplan_cache::Key;
use wattplan_planner::Objective;

use self::choice::{Choice, Recent};
pub use self::link::{Link, Request};
use self::wire::{Args, BindArgs, HostPriority, MAX_SCORE, Outcome, PreemptArgs, PreemptResult};
use crate::kube::Writer;
use crate::telemetry::Metrics;
use wattplan_cache::Answer;

/// Room for 5,000 whole Nodes, of about 25 kB each.
const MAX_BODY_BYTES: usize = 128 << 20;
/// kube-scheduler binds any number of pods at once, and each request in flight takes a connection of its own.
const BINDS_IN_FLIGHT: usize = 32;
/// With this many binds under way, `filter` waits for one to end, so that they do not queue until they time out.
const BINDS_UNDER_WAY: usize = 128;
const LONGEST_BRAKE: Duration = Duration::from_millis(250);
const DEFERRED: &str = "wattplan has other work for this room first";

pub struct Extender {
    /// Set while this replica acts. At other times every node passes.
    link: watch::Receiver<Option<Arc<Link>>>,
    objective: Objective,
    writer: Writer,
    metrics: Arc<Metrics>,
    recent: Mutex<Recent>,
    binds_in_flight: Semaphore,
    binds_under_way: Semaphore,
}

/// A request that cannot be read. kube-scheduler carries on without us.
struct Unreadable(serde_json::Error);

impl From<serde_json::Error> for Unreadable {
    fn from(error: serde_json::Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Unreadable {
    fn into_response(self) -> Response {
        let error = format!("wattplan cannot read the request: {}", self.0);
        tracing::warn!("{error}");
        (StatusCode::BAD_REQUEST, Json(Outcome { error })).into_response()
    }
}

type Shared = State<Arc<Extender>>;

impl Extender {
    pub fn new(
        link: watch::Receiver<Option<Arc<Link>>>,
        objective: Objective,
        writer: Writer,
        metrics: Arc<Metrics>,
    ) -> Self {
        let [binds_in_flight, binds_under_way] = [BINDS_IN_FLIGHT, BINDS_UNDER_WAY].map(Semaphore::new);
        Self { link, objective, writer, metrics, recent: Mutex::default(), binds_in_flight, binds_under_way }
    }

    pub fn router(self) -> Router {
        Router::new()
            .route("/filter", post(filter))
            .route("/prioritize", post(prioritize))
            .route("/preempt", post(preempt))
            .route("/bind", post(bind))
            .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
            .with_state(Arc::new(self))
    }

    fn acting(&self) -> Option<Arc<Link>> {
        self.link.borrow().clone()
    }

    fn time(&self, verb: &str) -> prometheus::HistogramTimer {
        self.metrics.extender_seconds.with_label_values(&[verb]).start_timer()
    }
}

async fn filter(State(extender): Shared, body: Bytes) -> Result<Response, Unreadable> {
    drop(timeout(LONGEST_BRAKE, extender.binds_under_way.acquire()).await);
    let _timer = extender.time("filter");
    let args: Args = serde_json::from_slice(&body)?;
    let offered = args.offered()?;
    let choice = extender.choose(&args.pod, &offered).await;
    extender.metrics.decisions.with_label_values(&[choice.basis()]).inc();
    let answer = match choice {
        Choice::Planned(node) | Choice::Cheapest(node) => args.pass(&offered, |name| name == &*node),
        Choice::Deferred => args.refuse(&offered, DEFERRED),
        Choice::Passed => args.pass(&offered, |_| true),
    };
    Ok(Json(answer).into_response())
}

/// Called only if several nodes pass, as when `filter` is not configured or has failed.
async fn prioritize(State(extender): Shared, body: Bytes) -> Result<Response, Unreadable> {
    let _timer = extender.time("prioritize");
    let args: Args = serde_json::from_slice(&body)?;
    let offered = args.offered()?;
    let best = match extender.choose(&args.pod, &offered).await {
        Choice::Planned(node) | Choice::Cheapest(node) => Some(node),
        Choice::Deferred | Choice::Passed => None,
    };
    let score = |host| HostPriority { host, score: if Some(host) == best.as_deref() { MAX_SCORE } else { 0 } };
    Ok(Json(offered.into_iter().map(score).collect::<Vec<_>>()).into_response())
}

async fn preempt(State(extender): Shared, body: Bytes) -> Result<Json<PreemptResult>, Unreadable> {
    let _timer = extender.time("preempt");
    let args: PreemptArgs = serde_json::from_slice(&body)?;
    Ok(Json(if extender.may_preempt(&args.pod) { args.agree() } else { PreemptResult::default() }))
}

async fn bind(State(extender): Shared, body: Bytes) -> Result<Json<Outcome>, Unreadable> {
    let _timer = extender.time("bind");
    let BindArgs { pod_name, pod_namespace, pod_uid, node } = serde_json::from_slice(&body)?;
    let pod = Key { namespace: pod_namespace.into(), name: pod_name.into() };
    let reason = extender.acting().and_then(|link| {
        link.with(|overlay| {
            let reserved = overlay.reservation(&pod).filter(|reservation| *reservation.node == node);
            let reason = reserved.and_then(|reservation| reservation.reason.clone());
            overlay.send(Answer::Binding { pod: pod.clone(), uid: pod_uid[..].into(), node: node[..].into() });
            reason
        })
    });
    let _permits = (extender.binds_under_way.acquire().await, extender.binds_in_flight.acquire().await);
    let bound = extender.writer.bind(&pod, &pod_uid, &node, reason.as_deref()).await;
    Ok(Json(Outcome { error: bound.err().map(|error| error.message).unwrap_or_default() }))
}
