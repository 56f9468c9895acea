//! Fetches the points of an EnergySignal.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use wattplan_api::{EnergySignalSpec, MAX_SIGNAL_POINTS, MAX_SIGNAL_VALUE, SignalType};
use wattplan_forecast::daily_shape;
use wattplan_model::{DAY, HOUR, Seconds, Time};

use super::Sources;
use super::feeds::{Points, Reader, Refusal};

const QUERY_STEP: Seconds = 900.0;

/// Why a source gave no points.
pub struct FetchError {
    pub message: String,
    /// How long the source wants to be left alone, if it answered at all.
    pub rest: Option<Seconds>,
}

impl Sources {
    pub async fn fetch(&self, spec: &EnergySignalSpec, secrets: &Api<Secret>, now: Time) -> Result<Points, FetchError> {
        self.points(spec, secrets, now).await.map_err(|error| {
            let refusal = error.downcast_ref::<Refusal>().filter(|it| it.status.is_client_error());
            FetchError { message: format!("{error:#}"), rest: refusal.map(|it| it.retry_after.unwrap_or(0.0)) }
        })
    }

    async fn points(&self, spec: &EnergySignalSpec, secrets: &Api<Secret>, now: Time) -> Result<Points> {
        let mut points = Vec::new();
        if let Some(provider) = &spec.provider {
            let mut data = Default::default();
            if let Some(name) = &provider.credentials_secret {
                data = secrets
                    .get(name)
                    .await
                    .with_context(|| format!("cannot read Secret {name}, which the chart's signals.secrets must list"))?
                    .data
                    .unwrap_or_default();
            }
            let text = data.into_iter().map(|(key, bytes)| (key, String::from_utf8_lossy(&bytes.0).into()));
            points = Reader::new(provider, text.collect())?.read(now).await?;
        } else if let Some(source) = &spec.prometheus {
            let prometheus = self.prometheus.as_ref().context("the operator has no --prometheus-url")?;
            let curves =
                prometheus.query_range(&source.query, now.floor() - 7.0 * DAY, now.floor(), QUERY_STEP).await?;
            // A restart of the exporter begins a new series, so only those that go on now must be one.
            let current = curves
                .iter()
                .filter(|curve| curve.values.last().is_some_and(|last| last.0 >= now.floor() - 1.0))
                .count();
            ensure!(current == 1, "the query must give one series now, and gives {current}");
            points = daily_shape(&Vec::from_iter(curves.into_iter().flat_map(|curve| curve.values)), now);
        }
        let least = if spec.kind == SignalType::Price { -MAX_SIGNAL_VALUE } else { 0.0 };
        points.retain(|&(time, value)| {
            (least..=MAX_SIGNAL_VALUE).contains(&value) && (now - 2.0 * DAY..now + 7.0 * DAY).contains(&time)
        });
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        points.truncate(MAX_SIGNAL_POINTS / 4);
        ensure!(points.len() > 1, "its answer has no values for these days");
        // Some forecasts begin with the next hour.
        if points[0].0 > now && points[0].0 <= now + HOUR {
            points.insert(0, (now.floor(), points[0].1));
        }
        Ok(points)
    }
}
