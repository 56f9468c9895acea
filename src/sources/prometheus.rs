//! Queries against Prometheus' HTTP API.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Certificate, RequestBuilder, StatusCode, Url};
use serde::Deserialize;
use serde_json::value::RawValue;
use wattplan_model::{Seconds, Time};

const TIMEOUT: Duration = Duration::from_secs(20);
/// Prometheus itself gives up on a query after two minutes.
const HISTORY_TIMEOUT: Duration = Duration::from_secs(130);

pub struct Prometheus {
    http: reqwest::Client,
    endpoint: Url,
    token_file: Option<PathBuf>,
    /// The label matchers that select this cluster's series.
    ours: String,
    headers: HeaderMap,
}

/// One series, whose value is a finite number that is not negative.
#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    pub labels: HashMap<String, String>,
    pub value: f64,
}

/// One series of a range query, whose values are finite.
#[derive(Clone, Debug, PartialEq)]
pub struct Curve {
    pub labels: HashMap<String, String>,
    pub values: Vec<(Time, f64)>,
}

/// The query was too large or too slow, so a shorter one may do.
#[derive(Debug, thiserror::Error)]
#[error("Prometheus answered {0}")]
pub struct Overwhelmed(StatusCode);

/// A label and its value, in PromQL.
#[derive(Clone, Debug)]
pub struct Matcher(String);

impl FromStr for Matcher {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (label, value) = text.split_once('=').context("expected LABEL=VALUE")?;
        let is_word = label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let is_name = is_word && label.starts_with(|first: char| !first.is_ascii_digit());
        ensure!(is_name, "a label's name has only letters, digits and underscores, and starts with no digit");
        // Every escape that this writes is PromQL's too.
        Ok(Self(format!("{label}={}", serde_json::Value::from(value))))
    }
}

#[derive(Clone, Debug)]
pub struct Header(HeaderName, HeaderValue);

impl FromStr for Header {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, value) = text.split_once('=').context("expected NAME=VALUE")?;
        let mut value: HeaderValue = value.trim().parse()?;
        value.set_sensitive(true);
        Ok(Self(name.trim().parse()?, value))
    }
}

impl Prometheus {
    pub fn new(url: &Url, token_file: Option<&Path>, ca_file: Option<&Path>) -> Result<Self> {
        ensure!(matches!(url.scheme(), "http" | "https"), "--prometheus-url must start with http:// or https://");
        let has_user = !url.username().is_empty() || url.password().is_some();
        ensure!(!has_user || token_file.is_none(), "give Prometheus either a user in its URL or a token file");
        let mut endpoint = url.clone();
        endpoint.set_path(&format!("{}/api/v1/query", url.path().trim_end_matches('/')));

        crate::tls::install();
        let mut http = reqwest::Client::builder().timeout(TIMEOUT);
        if let Some(path) = ca_file {
            http = http.tls_certs_only(authorities(path).with_context(|| format!("cannot read {}", path.display()))?);
        } else if url.scheme() == "http" {
            // A small image has no system roots, and plain HTTP should not fail for want of them.
            http = http.tls_certs_only([]);
        }
        let http = http.build().context("cannot set up the client for Prometheus")?;
        let prometheus = Self {
            http,
            endpoint,
            token_file: token_file.map(Path::to_owned),
            ours: String::new(),
            headers: HeaderMap::new(),
        };
        prometheus.token()?;
        Ok(prometheus)
    }

    pub fn selecting(self, matchers: &[Matcher]) -> Self {
        Self { ours: Vec::from_iter(matchers.iter().map(|matcher| &*matcher.0)).join(","), ..self }
    }

    pub fn sending(self, headers: &[Header]) -> Self {
        Self { headers: headers.iter().cloned().map(|Header(name, value)| (name, value)).collect(), ..self }
    }

    /// Read each time, since the kubelet rotates a service account's token.
    fn token(&self) -> Result<Option<String>> {
        let read =
            |path: &PathBuf| std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()));
        Ok(self.token_file.as_ref().map(read).transpose()?.map(|token| token.trim().to_owned()))
    }

    /// `$OURS` in the query stands for the matchers of this cluster's series.
    pub async fn query(&self, query: &str) -> Result<Vec<Series>> {
        self.ask(self.http.get(self.endpoint.clone()), query, parse).await
    }

    pub async fn query_at(&self, query: &str, time: Time) -> Result<Vec<Series>> {
        self.ask(self.http.get(self.endpoint.clone()).query(&[("time", time)]).timeout(HISTORY_TIMEOUT), query, parse)
            .await
    }

    pub async fn query_range(&self, query: &str, start: Time, end: Time, step: Seconds) -> Result<Vec<Curve>> {
        let mut url = self.endpoint.clone();
        url.set_path(&format!("{}_range", self.endpoint.path()));
        let request = self.http.get(url).query(&[("start", start), ("end", end), ("step", step)]);
        self.ask(request.timeout(HISTORY_TIMEOUT), query, |body| parse_as("matrix", body)).await
    }

    async fn ask<T>(&self, request: RequestBuilder, query: &str, read: fn(&[u8]) -> Result<T>) -> Result<T> {
        let mut request = request.headers(self.headers.clone()).query(&[("query", query.replace("$OURS", &self.ours))]);
        if let Some(token) = self.token()? {
            request = request.bearer_auth(token);
        }
        // Errors end up in conditions, and a URL may hold a password.
        let response = request.send().await.map_err(reqwest::Error::without_url).context("cannot reach Prometheus")?;
        let status = response.status();
        let body = response.bytes().await.map_err(reqwest::Error::without_url).context("Prometheus broke off")?;
        match status.as_u16() {
            422 | 503 | 504 => read(&body).context(Overwhelmed(status)),
            _ => read(&body).with_context(|| format!("Prometheus answered {status}")),
        }
    }
}

fn authorities(path: &Path) -> Result<Vec<Certificate>> {
    let certificates = Certificate::from_pem_bundle(&std::fs::read(path)?)?;
    ensure!(!certificates.is_empty(), "it holds no PEM certificate");
    Ok(certificates)
}

fn parse(body: &[u8]) -> Result<Vec<Series>> {
    let series = |Curve { labels, values }| Some(Series { labels, value: values.first().filter(|it| it.1 >= 0.0)?.1 });
    Ok(parse_as("vector", body)?.into_iter().filter_map(series).collect())
}

fn parse_as(kind: &str, body: &[u8]) -> Result<Vec<Curve>> {
    #[derive(Deserialize)]
    struct Answer<'a> {
        error: Option<String>,
        /// They may mean that series are missing, which only leaves their nodes unmeasured.
        warnings: Option<Vec<String>>,
        #[serde(borrow)]
        data: Option<Data<'a>>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Data<'a> {
        result_type: String,
        #[serde(borrow)]
        result: &'a RawValue,
    }
    #[derive(Deserialize)]
    struct Element {
        metric: HashMap<String, String>,
        /// Absent from a native histogram.
        value: Option<(f64, String)>,
        #[serde(default)]
        values: Vec<(f64, String)>,
    }

    let data = match serde_json::from_slice(body) {
        Ok(Answer { error: Some(error), .. }) => bail!("{error}"),
        Ok(Answer { data: Some(data), warnings, .. }) => {
            warnings.iter().flatten().for_each(|warning| tracing::warn!("Prometheus warns: {warning:?}"));
            data
        }
        _ => bail!("that is no query result"),
    };
    ensure!(data.result_type == kind, "the query gives a {}, not one series for each node", data.result_type);
    let elements: Option<Vec<Element>> = serde_json::from_str(data.result.get())?;
    let number =
        |(time, text): (Time, String)| Some((time, text.parse().ok().filter(|value: &f64| value.is_finite())?));
    let curve = |Element { metric, value, values }| Curve {
        labels: metric,
        values: value.into_iter().chain(values).filter_map(number).collect(),
    };
    Ok(elements.into_iter().flatten().map(curve).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn parsed(answer: Value) -> Result<Vec<f64>, String> {
        let series = parse(answer.to_string().as_bytes()).map_err(|error| error.to_string())?;
        Ok(series.into_iter().map(|series| series.value).collect())
    }

    fn success(kind: &str, result: Value) -> Value {
        json!({"status": "success", "data": {"resultType": kind, "result": result}})
    }

    #[test]
    fn values_that_are_no_measurement_are_dropped() {
        let elements = ["1.5", "NaN", "+Inf", "-2", "0"].map(|value| json!({"metric": {}, "value": [1.0, value]}));
        assert_eq!(parsed(success("vector", json!(elements))), Ok(vec![1.5, 0.0]));
        assert_eq!(parsed(success("vector", json!([]))), Ok(vec![]));
    }

    #[test]
    fn a_failure_names_its_cause() {
        assert_eq!(parsed(json!({"status": "error", "error": "parse error"})), Err("parse error".into()));
        assert!(parsed(success("scalar", json!([1.0, "5"]))).unwrap_err().contains("gives a scalar"));
        assert_eq!(parse(b"<html>Sign in</html>").unwrap_err().to_string(), "that is no query result");
    }

    #[tokio::test]
    async fn each_query_carries_the_latest_token_and_no_error_shows_a_password() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = |user: &str| Url::parse(&format!("http://{user}{}", listener.local_addr().unwrap())).unwrap();
        let (token, plain, with_password) = (tempfile::NamedTempFile::new().unwrap(), url(""), url("me:secret@"));
        let echo = async |headers: axum::http::HeaderMap| {
            let labels = json!({"sent": headers["authorization"].to_str().unwrap(), "tenant": headers["x-scope-orgid"].to_str().unwrap()});
            axum::Json(success("vector", json!([{"metric": labels, "value": [1.0, "1"]}])))
        };
        let router = axum::Router::new().route("/api/v1/query", axum::routing::get(echo));
        tokio::spawn(axum::serve(listener, router).into_future());

        let prometheus =
            Prometheus::new(&plain, Some(token.path()), None).unwrap().sending(&["X-Scope-OrgID=a|b".parse().unwrap()]);
        assert_eq!(prometheus.query("up").await.unwrap()[0].labels["tenant"], "a|b");
        for text in ["first", "second"] {
            std::fs::write(&token, format!("{text}\r\n")).unwrap();
            assert_eq!(prometheus.query("up").await.unwrap()[0].labels["sent"], format!("Bearer {text}"));
        }
        let lost = Prometheus::new(&with_password.join("elsewhere").unwrap(), None, None).unwrap();
        let error = format!("{:#}", lost.query("up").await.unwrap_err());
        assert!(error.contains("404") && !error.contains("secret"), "{error}");
    }

    #[test]
    fn a_url_keeps_its_path_and_bad_files_are_refused_at_the_start() {
        let url = Url::parse("http://127.0.0.1:1/prometheus/").unwrap();
        assert_eq!(Prometheus::new(&url, None, None).unwrap().endpoint.path(), "/prometheus/api/v1/query");
        let empty = tempfile::NamedTempFile::new().unwrap();
        assert!(Prometheus::new(&url, None, Some(empty.path())).is_err());
        assert!(Prometheus::new(&url, Some(&empty.path().with_extension("absent")), None).is_err());
        assert!(Prometheus::new(&Url::parse("prometheus:9090").unwrap(), None, None).is_err());
        assert!(Prometheus::new(&Url::parse("http://me:secret@host").unwrap(), Some(empty.path()), None).is_err());
        assert!(["cluster", "=east", "1st=east", "a}b=c"].iter().all(|text| text.parse::<Matcher>().is_err()));
    }
}
