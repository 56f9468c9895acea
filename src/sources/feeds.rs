//! Public feeds of carbon intensity and of prices, each turned into points per kWh.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::header::RETRY_AFTER;
use reqwest::redirect::Policy;
use reqwest::{RequestBuilder, StatusCode, Url};
use serde_json::Value;
use wattplan_api::{Feed, Provider};
use wattplan_cache::convert::timestamp;
use wattplan_forecast::daily_shape;
use wattplan_model::{DAY, Seconds, Time};

const TIMEOUT: Duration = Duration::from_secs(30);
const GRAMS_PER_KWH_IN_POUNDS_PER_MWH: f64 = 0.453_592_37;

pub type Points = Vec<(Time, f64)>;

/// An answer that is no success.
#[derive(Debug, thiserror::Error)]
#[error("the feed answered {status}")]
pub struct Refusal {
    pub status: StatusCode,
    pub retry_after: Option<Seconds>,
}

pub struct Reader<'a> {
    http: reqwest::Client,
    base: Url,
    provider: &'a Provider,
    /// The data of its Secret.
    credentials: BTreeMap<String, String>,
}

impl<'a> Reader<'a> {
    pub fn new(provider: &'a Provider, credentials: BTreeMap<String, String>) -> Result<Self> {
        let usual =
            ["api.electricitymaps.com", "api.watttime.org", "api.carbonintensity.org.uk", "api.energy-charts.info"]
                [provider.name as usize];
        let base = crate::http::checked(provider.url.as_deref().unwrap_or(usual))?;
        crate::tls::install();
        // A redirect would take the token elsewhere.
        let http = reqwest::Client::builder().timeout(TIMEOUT).redirect(Policy::none());
        let http = if base.scheme() == "http" { http.tls_certs_only([]).no_proxy() } else { http };
        Ok(Self { http: http.build()?, base, provider, credentials })
    }

    pub async fn read(&self, now: Time) -> Result<Points> {
        let zone = self.provider.zone.as_deref().unwrap_or_default();
        match self.provider.name {
            Feed::ElectricityMaps => self.electricity_maps(zone, now).await,
            Feed::WattTime => {
                let login =
                    self.get("login").basic_auth(self.credential("username")?, Some(self.credential("password")?));
                let token = send(login).await?["token"].as_str().context("the feed gave no token")?.to_owned();
                let answer = send(
                    self.get("v3/forecast").query(&[("region", zone), ("signal_type", "co2_moer")]).bearer_auth(token),
                )
                .await?;
                Ok(points(&answer["data"], "/point_time", "/value", GRAMS_PER_KWH_IN_POUNDS_PER_MWH))
            }
            Feed::GreatBritain => {
                let answer =
                    send(self.get(&format!("intensity/{}/fw48h", timestamp(now).strftime("%Y-%m-%dT%H:%MZ")))).await?;
                Ok(points(&answer["data"], "/from", "/intensity/forecast", 1.0))
            }
            Feed::EnergyCharts => {
                // From yesterday, whose prices stand in for those of tomorrow until they are known.
                let [start, end] =
                    [now - DAY, now + 2.0 * DAY].map(|time| timestamp(time).strftime("%Y-%m-%d").to_string());
                let answer = send(self.get("price").query(&[("bzn", zone), ("start", &start), ("end", &end)])).await?;
                let list = |name: &str| answer[name].as_array().into_iter().flatten().map(Value::as_f64);
                Ok(list("unix_seconds")
                    .zip(list("price"))
                    .filter_map(|(time, price)| Some((time?, price? / 1000.0)))
                    .collect())
            }
        }
    }

    /// Some plans have no forecast.
    async fn electricity_maps(&self, zone: &str, now: Time) -> Result<Points> {
        let list = async |name: &str| {
            let request = self
                .get(&format!("v4/carbon-intensity/{name}"))
                .query(&[("zone", zone)])
                .header("auth-token", self.credential("token")?);
            anyhow::Ok(points(&send(request).await?[name], "/datetime", "/carbonIntensity", 1.0))
        };
        match list("forecast").await {
            Ok(forecast) if !forecast.is_empty() => Ok(forecast),
            Err(error) if !error.downcast_ref().is_some_and(|it: &Refusal| matches!(it.status.as_u16(), 401 | 403)) => {
                Err(error)
            }
            _ => Ok(daily_shape(&list("history").await?, now)),
        }
    }

    fn get(&self, path: &str) -> RequestBuilder {
        self.http.get(format!("{}/{path}", self.base.as_str().trim_end_matches('/')))
    }

    fn credential(&self, key: &str) -> Result<&str> {
        Ok(self
            .credentials
            .get(key)
            .with_context(|| format!("its Secret has no key {key}"))?
            .trim_end_matches(['\r', '\n']))
    }
}

/// An answer's own words are left out of errors, since they may repeat a credential.
async fn send(request: RequestBuilder) -> Result<Value> {
    let unreachable = |error: reqwest::Error| anyhow!(error.without_url()).context("cannot reach the feed");
    let response = request.send().await.map_err(unreachable)?;
    let retry_after =
        response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u32>().ok()).map(f64::from);
    ensure!(response.status().is_success(), Refusal { status: response.status(), retry_after });
    serde_json::from_slice(&crate::http::body(response).await.map_err(unreachable)?)
        .context("the feed's answer is not JSON")
}

/// A null is unknown, and the point before it goes on.
fn points(list: &Value, time: &str, value: &str, factor: f64) -> Points {
    let point = |entry: &Value| {
        let time: jiff::Timestamp = entry.pointer(time)?.as_str()?.parse().ok()?;
        Some((time.as_second() as Time, entry.pointer(value)?.as_f64()? * factor))
    };
    list.as_array().into_iter().flatten().filter_map(point).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use axum::http::{HeaderMap, Uri};
    use axum::response::{IntoResponse, Response};
    use serde_json::json;
    use wattplan_model::HOUR;

    use super::*;

    /// 2026-01-05T12:00:00Z
    const NOON: Time = 1_767_614_400.0;

    /// All four feeds, as their documentation has them.
    async fn mock(uri: Uri, headers: HeaderMap) -> Response {
        let query: HashMap<_, _> =
            Url::parse(&format!("http://mock{uri}")).unwrap().query_pairs().into_owned().collect();
        let header = |name: &str| headers.get(name).map_or("", |value| value.to_str().unwrap());
        let given = |name: &str| query.get(name).map_or("", String::as_str);
        let hours = |name: &str, times: [&str; 3]| json!({name: times.iter().zip([json!(300), json!(null), json!(250)]).map(|(time, value)| json!({"datetime": time, "carbonIntensity": value})).collect::<Vec<_>>()});
        let body = match uri.path() {
            _ if given("zone") == "BUSY" => {
                return (StatusCode::TOO_MANY_REQUESTS, [(RETRY_AFTER, "3600")]).into_response();
            }
            _ if given("zone") == "MOVED" => return (StatusCode::FOUND, [("location", "/price")]).into_response(),
            "/v4/carbon-intensity/forecast" if header("auth-token") == "paid" => {
                hours("forecast", ["2026-01-05T12:00:00.000Z", "2026-01-05T13:00:00.000Z", "2026-01-05T14:00:00.000Z"])
            }
            "/v4/carbon-intensity/history" if header("auth-token") == "free" => {
                hours("history", ["2026-01-04T13:00:00.000Z", "2026-01-05T11:00:00.000Z", "2026-01-05T12:00:00.000Z"])
            }
            "/login" if header("authorization") == "Basic bWU6cGFpZA==" => json!({"token": "brief"}),
            "/v3/forecast"
                if header("authorization") == "Bearer brief"
                    && (given("region"), given("signal_type")) == ("CAISO_NORTH", "co2_moer") =>
            {
                json!({"data": [{"point_time": "2026-01-05T12:00:00+00:00", "value": 1000}, {"point_time": "2026-01-05T12:05:00+00:00", "value": 0}], "meta": {"units": "lbs_co2_per_mwh"}})
            }
            "/intensity/2026-01-05T12:00Z/fw48h" => json!({"data": [
                {"from": "2026-01-05T11:30Z", "to": "2026-01-05T12:00Z", "intensity": {"forecast": 120, "actual": 125}},
                {"from": "2026-01-05T12:00Z", "to": "2026-01-05T12:30Z", "intensity": {"forecast": 110, "actual": null}},
            ]}),
            "/price" if (given("bzn"), given("start"), given("end")) == ("DE-LU", "2026-01-04", "2026-01-07") => {
                json!({"unix_seconds": [NOON, NOON + 900.0, NOON + 1800.0], "price": [85.5, null, -20], "unit": "EUR / MWh"})
            }
            "/price" => return StatusCode::NOT_FOUND.into_response(),
            _ => return (StatusCode::UNAUTHORIZED, header("auth-token").to_owned()).into_response(),
        };
        axum::Json(body).into_response()
    }

    async fn read(name: Feed, zone: &str, secret: &str) -> Result<Points> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = Some(format!("http://{}", listener.local_addr().unwrap()));
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(mock)).into_future());
        let credentials = [("token", secret), ("username", "me"), ("password", secret)]
            .map(|(key, value)| (key.into(), format!("{value}\n")));
        let points = Reader::new(
            &Provider { name, zone: Some(zone.into()), credentials_secret: None, url },
            credentials.into(),
        )?
        .read(NOON)
        .await?;
        Ok(points.into_iter().map(|(time, value)| (time - NOON, value)).collect())
    }

    #[tokio::test]
    async fn each_feed_gives_values_per_kwh_and_no_point_for_a_null() {
        assert_eq!(read(Feed::ElectricityMaps, "DE", "paid").await.unwrap(), [(0.0, 300.0), (2.0 * HOUR, 250.0)]);
        assert_eq!(read(Feed::WattTime, "CAISO_NORTH", "paid").await.unwrap(), [(0.0, 453.59237), (300.0, 0.0)]);
        assert_eq!(read(Feed::GreatBritain, "", "").await.unwrap(), [(-1800.0, 120.0), (0.0, 110.0)]);
        assert_eq!(read(Feed::EnergyCharts, "DE-LU", "").await.unwrap(), [(0.0, 0.0855), (1800.0, -0.02)]);
    }

    #[tokio::test]
    async fn a_plan_with_no_forecast_gets_yesterdays_shape() {
        assert_eq!(read(Feed::ElectricityMaps, "DE", "free").await.unwrap()[..2], [(0.0, 250.0), (HOUR, 300.0)]);
    }

    #[tokio::test]
    async fn a_refusal_keeps_its_status_and_its_wait_and_none_of_its_words() {
        let refusal = async |name, zone, secret| {
            let error = read(name, zone, secret).await.unwrap_err();
            assert!(!format!("{error:#}").contains("wrong"), "{error:#}");
            error.downcast::<Refusal>().map(|it| (it.status.as_u16(), it.retry_after)).unwrap()
        };
        assert_eq!(refusal(Feed::ElectricityMaps, "BUSY", "paid").await, (429, Some(3600.0)));
        assert_eq!(refusal(Feed::ElectricityMaps, "MOVED", "paid").await, (302, None));
        assert_eq!(refusal(Feed::ElectricityMaps, "DE", "wrong").await, (401, None));
        assert_eq!(refusal(Feed::WattTime, "CAISO_NORTH", "wrong").await, (401, None));
        assert_eq!(refusal(Feed::EnergyCharts, "XX", "").await, (404, None));
    }
}
