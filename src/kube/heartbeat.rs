//! A Lease that the operator renews while its loop runs. kube-scheduler's Lease would not do, since it is also
//! renewed beside an operator that keeps crashing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::{Patch, PatchParams};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::telemetry::Health;

const NAME: &str = "wattplan-heartbeat";
const PERIOD: Duration = Duration::from_secs(5);

/// Renews the Lease for as long as it runs and the operator is well.
pub async fn beat(leases: Api<Lease>, health: Arc<Health>) {
    loop {
        let spec = json!({"renewTime": MicroTime(Timestamp::now())});
        let lease =
            json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": NAME}, "spec": spec});
        if health.is_alive()
            && let Ok(Err(error)) =
                timeout(PERIOD, leases.patch(NAME, &PatchParams::apply("wattplan").force(), &Patch::Apply(lease))).await
        {
            tracing::warn!("cannot renew Lease {NAME}: {error}");
        }
        sleep(PERIOD).await;
    }
}

/// When the Lease was last seen to change, by our own clock.
#[derive(Clone)]
pub struct Heartbeat(Arc<Mutex<Instant>>);

impl Heartbeat {
    /// Must be called within a runtime.
    pub fn follow(leases: Api<Lease>) -> Self {
        let heartbeat = Self(Arc::new(Mutex::new(Instant::now())));
        let seen = heartbeat.0.clone();
        tokio::spawn(async move {
            let mut last = None;
            loop {
                match timeout(PERIOD, leases.get_opt(NAME)).await {
                    Ok(Ok(lease)) if lease.as_ref().and_then(|lease| lease.spec.as_ref()) == last.as_ref() => {}
                    Ok(Ok(lease)) => (last, *seen.lock()) = (lease.and_then(|lease| lease.spec), Instant::now()),
                    // While the API server is away, no operator could renew it.
                    _ => *seen.lock() = Instant::now(),
                }
                sleep(PERIOD / 2).await;
            }
        });
        heartbeat
    }

    pub fn silence(&self) -> Duration {
        self.0.lock().elapsed()
    }
}
