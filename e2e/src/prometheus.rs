//! A real Prometheus.

use crate::programs::run;
use std::net::SocketAddr;
use std::process::Command;

use reqwest::Url;
use serde_json::{Value, json};

use crate::{Api, Cluster, Process, tool};

pub struct Prometheus {
    pub url: String,
    pub process: Process,
    /// Its data folder.
    pub storage: String,
    api: Api,
}

impl Prometheus {
    /// Scrapes each target every second, under the given job name.
    pub fn scraping(cluster: &Cluster, targets: &[(&str, SocketAddr)]) -> Self {
        let job = |(name, address): &(&str, SocketAddr)| json!({"job_name": name, "static_configs": [{"targets": [address]}]});
        let jobs: Vec<_> = targets.iter().map(job).collect();
        Self::start(cluster, json!({"global": {"scrape_interval": "1s"}, "scrape_configs": jobs}))
    }

    /// Starts it with a whole configuration file, and waits until it answers queries.
    pub fn start(cluster: &Cluster, config: Value) -> Self {
        Self::start_after(cluster, config, |_| ())
    }

    /// Starts it with the samples of a file in the OpenMetrics format, which must be 3 hours to 15 days old.
    pub fn with_history(cluster: &Cluster, file: &str) -> Self {
        let load = ["tsdb", "create-blocks-from", "openmetrics", "--max-block-duration=168h", file];
        Self::start_after(cluster, json!({}), |storage| {
            drop(run(Command::new(tool("promtool")).args(load).arg(storage)))
        })
    }

    fn start_after(cluster: &Cluster, config: Value, prepare: impl FnOnce(&str)) -> Self {
        let address = cluster.sandbox.free_address();
        let name = format!("prometheus-{}", address.port());
        let storage = cluster.sandbox.path(&name);
        prepare(&storage);
        let mut command = Command::new(tool("prometheus"));
        command.args(["--config.file", &cluster.sandbox.write(&format!("{name}.yml"), config)]);
        command.args(["--storage.tsdb.path", &storage, "--web.listen-address", &address.to_string()]);
        let process = cluster.sandbox.spawn("prometheus", command);
        let url = format!("http://{address}");
        process.wait_until_ready(|| cluster.http_get(format!("{url}/-/ready")).is_ok());
        Self { url, process, storage, api: Api::clone(cluster) }
    }

    /// An instant query: the labels and the value of each series.
    #[track_caller]
    pub fn query(&self, query: &str) -> Vec<(Value, f64)> {
        let url = Url::parse_with_params(&format!("{}/api/v1/query", self.url), [("query", query)]).unwrap();
        let answer: Value = serde_json::from_str(&self.api.http_get(url).unwrap()).unwrap();
        let sample = |series: &Value| (series["metric"].clone(), series["value"][1].as_str().unwrap().parse().unwrap());
        answer["data"]["result"].as_array().unwrap().iter().map(sample).collect()
    }
}
