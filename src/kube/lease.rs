//! Follows the Lease of the kube-scheduler in our own pod, so that the two lead together.

use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use kube::runtime::watcher;
use kube::runtime::watcher::watch_object;
use kube::{Api, Client};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use wattplan_cache::Key;

/// kube-scheduler gives up after 10 of its Lease's 15 seconds without a renewal, before another can take over.
const RENEW_SHARE: f64 = 2.0 / 3.0;
const USUAL_SECONDS: i32 = 15;
const RETRY: Duration = Duration::from_secs(1);
/// A Lease that is held is renewed every 2 s, so a watch that is silent for this long may have lost its connection.
const SILENCE: Duration = Duration::from_secs(10);

pub struct Follower {
    api: Api<Lease>,
    name: String,
    /// kube-scheduler's identity is its host's name, an underscore and a random part.
    prefix: String,
}

/// A time during which the Lease is ours.
pub struct Term<'a> {
    follower: &'a Follower,
    sightings: BoxStream<'static, watcher::Result<LeaseSpec>>,
    last: LeaseSpec,
    /// By our own clock, which need not agree with the holder's.
    renewed: Instant,
}

impl Follower {
    pub fn new(client: Client, lease: &Key, hostname: &str) -> Self {
        Self {
            api: Api::namespaced(client, &lease.namespace),
            name: lease.name.to_string(),
            prefix: format!("{hostname}_"),
        }
    }

    /// Waits to see our kube-scheduler take or renew the Lease: one that merely has our name on it may be left over.
    /// `on_standby` is called whenever the Lease has been read.
    pub async fn lead(&self, on_standby: impl Fn()) -> Term<'_> {
        loop {
            // A new watch each time, since an old one may hold renewals from long ago.
            let leases = watch_object(self.api.clone(), &self.name);
            let mut sightings = leases.map_ok(|lease| lease.and_then(|lease| lease.spec).unwrap_or_default()).boxed();
            let mut last = None;
            while let Ok(Some(sighting)) = timeout(SILENCE, sightings.next()).await {
                let Ok(lease) = sighting.inspect_err(|error| tracing::warn!("cannot watch the Lease: {error}")) else {
                    break;
                };
                on_standby();
                if self.is_ours(&lease) && last.is_some_and(|last| last != lease.renew_time) {
                    return Term { follower: self, sightings, last: lease, renewed: Instant::now() };
                }
                last = Some(lease.renew_time);
            }
            sleep(RETRY).await;
        }
    }

    fn is_ours(&self, lease: &LeaseSpec) -> bool {
        lease.holder_identity.as_ref().is_some_and(|holder| holder.starts_with(&self.prefix))
    }
}

impl Term<'_> {
    /// Waits for its end, and gives the cause.
    pub async fn end(mut self) -> &'static str {
        loop {
            let seconds = self.last.lease_duration_seconds.unwrap_or(USUAL_SECONDS).max(0);
            let expiry = self.renewed + Duration::from_secs_f64(f64::from(seconds) * RENEW_SHARE);
            let sighting = tokio::select! {
                () = sleep_until(expiry) => None,
                sighting = self.sightings.next() => sighting,
            };
            match sighting {
                // After a pause of this process, what the watch delivers is as old as the pause.
                _ if Instant::now() >= expiry => return "the Lease was not renewed in time",
                None | Some(Err(_)) => return "the API server cannot be reached",
                Some(Ok(lease)) if !self.follower.is_ours(&lease) => {
                    return "our kube-scheduler no longer holds the Lease";
                }
                Some(Ok(lease)) if lease.renew_time == self.last.renew_time => {}
                Some(Ok(lease)) => (self.last, self.renewed) = (lease, Instant::now()),
            }
        }
    }
}
