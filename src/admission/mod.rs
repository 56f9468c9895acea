//! The mutating webhook that holds new Jobs and pods, and gives pods to our scheduler. Every replica serves it.
//! It refuses nothing.

mod certificate;
mod marks;

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, State};
use axum::routing::post;
use axum::{Json, Router};
use futures::StreamExt;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Namespace;
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client};
use serde::Deserialize;
use serde_json::{Value, json};
use wattplan_api::names::label;
use wattplan_cache::{Scope, convert};

pub use self::certificate::Certificate;
pub use self::marks::release_patch;
use self::marks::{Defaults, Marks};
use crate::kube::Heartbeat;
use crate::telemetry::Metrics;

/// Longer than a failover takes. Past it no operator would release what was held, so nothing is.
const LONGEST_SILENCE: Duration = Duration::from_secs(45);
/// The API server takes 3 MiB of an object.
const MAX_BODY_BYTES: usize = 8 << 20;
/// The API server may cut a longer warning short.
const MAX_WARNING_BYTES: usize = 256;

pub struct Webhook {
    /// Unset in shadow mode.
    pub heartbeat: Option<Heartbeat>,
    pub scope: Scope,
    pub metrics: Arc<Metrics>,
}

#[derive(Deserialize)]
struct Review {
    request: Request,
}

#[derive(Deserialize)]
struct Request {
    uid: String,
    #[serde(default)]
    namespace: String,
    object: Value,
}

impl Webhook {
    /// Serves until it fails.
    pub async fn serve(self, listener: TcpListener, certificate: Certificate, client: Client) -> anyhow::Result<()> {
        let (namespaces, writer) = reflector::store();
        let watch = watcher(Api::<Namespace>::all(client.clone()), watcher::Config::default()).default_backoff();
        tokio::spawn(watch.reflect(writer).for_each(async |_| ()));
        let tls = certificate.keep_current(client).await?;
        let router = Router::new().route("/admit", post(admit)).layer(DefaultBodyLimit::max(MAX_BODY_BYTES));
        let acceptor =
            axum_server::tls_rustls::RustlsAcceptor::new(tls).acceptor(axum_server::accept::NoDelayAcceptor::new());
        let server = axum_server::from_tcp(listener)?.acceptor(acceptor);
        Ok(server.serve(router.with_state((Arc::new(self), namespaces)).into_make_service()).await?)
    }

    fn marks(&self, Request { namespace, object, .. }: &Request, namespaces: &Store<Namespace>) -> Option<Marks> {
        let is_acting = self.heartbeat.as_ref().is_some_and(|heartbeat| heartbeat.silence() < LONGEST_SILENCE);
        // Kubernetes 1.35 names a pod's gang in a field that later versions do not have.
        let is_in_gang =
            ["/spec/workloadRef", "/spec/template/spec/workloadRef"].iter().any(|path| object.pointer(path).is_some());
        if !is_acting || is_in_gang || !self.scope.includes(namespace) {
            return None;
        }
        let defaults = namespaces.get(&ObjectRef::new(namespace)).map_or_else(Defaults::default, |it| Defaults {
            deadline: convert::label(&it.metadata, label::DEADLINE).map(String::from),
            is_managed: convert::label(&it.metadata, label::MANAGED) == Some("true"),
        });
        match object["kind"].as_str()? {
            "Job" => Some(Marks::of_job(&Deserialize::deserialize(object).ok()?, &defaults)),
            "Pod" => Some(Marks::of_pod(&Deserialize::deserialize(object).ok()?, &defaults)),
            _ => None,
        }
    }
}

async fn admit(
    State((webhook, namespaces)): State<(Arc<Webhook>, Store<Namespace>)>,
    Json(Review { request }): Json<Review>,
) -> Json<Value> {
    let _timer = webhook.metrics.admission_seconds.with_label_values(Metrics::PLAIN).start_timer();
    let Marks { patch, warning } = webhook.marks(&request, &namespaces).unwrap_or_default();
    let mut response = json!({"uid": request.uid, "allowed": true});
    if !patch.is_empty() {
        (response["patchType"], response["patch"]) =
            (json!("JSONPatch"), json!(ByteString(json!(patch).to_string().into())));
    }
    if let Some(warning) = warning.map(|fault| format!("wattplan will not hold this: {fault}")) {
        response["warnings"] = json!([&warning[..warning.floor_char_boundary(MAX_WARNING_BYTES)]]);
    }
    Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
}
