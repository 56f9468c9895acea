//! Metrics and health.

mod health;
mod metrics;

use std::sync::Arc;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;

pub use health::Health;
pub use metrics::Metrics;

/// `/healthz`, `/readyz` and `/metrics`.
pub fn router(health: Arc<Health>, metrics: Arc<Metrics>) -> Router {
    let verdict = |well, fault| if well { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, fault) };
    let readiness = health.clone();
    let page = async move || {
        // A large cluster's page takes long enough to hold up the extender's answers.
        let page = tokio::task::spawn_blocking(move || metrics.page()).await;
        page.map(|page| ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], page))
            .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    Router::new()
        .route("/healthz", get(async move || verdict(health.is_alive(), "the operator's loop hangs\n")))
        .route("/readyz", get(async move || verdict(readiness.is_ready(), "the cluster has not been read yet\n")))
        .route("/metrics", get(page))
}
