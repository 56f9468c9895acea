//! Carries out the steps that switch a node, and stores its record in a ConfigMap of its own.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Context;
use k8s_openapi::api::core::v1::{ConfigMap, Node, Pod};
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use wattplan_cache::convert::{self, digest};
use wattplan_model::{DRAINING_TAINT, POWERED_OFF_TAINT, Taint};

use super::{config_map_store, now};
use crate::bmc::{self, Bmcs, Command, Reading};
use crate::controllers::{Phase, PowerRecord, Step};

const PREFIX: &str = "wattplan-power-v1";
const RECORD: &str = "record.json";
const TIMEOUT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_secs(2);
/// How long a BMC may take to report that it has started a machine.
const START_TIME: f64 = 60.0;
/// They keep a node that is off from counting against its zone's health, and from being fenced or rebooted.
const OFF_LABELS: [&str; 2] =
    ["node.kubernetes.io/exclude-disruption", "remediation.medik8s.io/exclude-from-remediation"];
/// Lists those of them that we added.
const ADDED_LABELS: &str = "wattplan.dev/added-labels";

#[derive(Clone)]
pub struct PowerClient {
    pub bmcs: Bmcs,
    pub maps: Api<ConfigMap>,
}

/// Every node's record.
pub async fn records(maps: &Api<ConfigMap>) -> anyhow::Result<Vec<PowerRecord>> {
    let ours = ListParams::default().labels(&format!("app.kubernetes.io/component={PREFIX}"));
    let maps = timeout(TIMEOUT, maps.list(&ours)).await?.context("cannot list the records of nodes' power")?;
    let read = |map: &ConfigMap| {
        let record = serde_json::from_str(map.data.as_ref()?.get(RECORD)?);
        record.inspect_err(|error| tracing::warn!("ConfigMap {} is damaged: {error}", map.name_any())).ok()
    };
    Ok(maps.iter().filter_map(read).collect())
}

fn map_name(node: &str) -> String {
    if node.len() < 200 { format!("{PREFIX}-{node}") } else { format!("{PREFIX}-{:x}", digest(node)) }
}

impl PowerClient {
    pub async fn run(&self, step: &Step, record: &PowerRecord) -> Result<Option<Reading>, bmc::Error> {
        let prepare = async {
            match step {
                Step::Store => self.store(record).await,
                Step::Forget => config_map_store::remove(&self.maps, &map_name(&record.node)).await.map(drop),
                Step::Taint(taint) => self.set_taint(&record.node, taint.as_ref()).await,
                Step::Send(Command::ShutDown) => {
                    self.store(record).await?;
                    self.look_again(&record.node).await
                }
                Step::Send(_) => Ok(()),
            }
        };
        let prepared = timeout(TIMEOUT, prepare).await.unwrap_or_else(|late| Err(late.into()));
        prepared.map_err(|error| bmc::Error::Failed(format!("{error:#}")))?;
        let &Step::Send(command) = step else { return Ok(None) };
        self.send(record, command).await.map(Some)
    }

    async fn send(&self, record: &PowerRecord, command: Command) -> Result<Reading, bmc::Error> {
        self.bmcs.send(&record.bmc, &record.machine, record.refused.as_deref(), command).await
    }

    async fn store(&self, record: &PowerRecord) -> anyhow::Result<()> {
        let mut map =
            ConfigMap { data: Some([(RECORD.to_owned(), json!(record).to_string())].into()), ..ConfigMap::default() };
        map.labels_mut().insert("app.kubernetes.io/component".into(), PREFIX.into());
        config_map_store::put(&self.maps, &map_name(&record.node), map).await
    }

    fn nodes(&self) -> Api<Node> {
        Api::all(self.bmcs.client.clone())
    }

    /// Asks the API server itself, since a watch may be behind.
    async fn look_again(&self, name: &str) -> anyhow::Result<()> {
        let node = self.nodes().get(name).await?;
        let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
        anyhow::ensure!(taints.any(|taint| taint.key == POWERED_OFF_TAINT), "its taint has been removed");
        let here =
            ListParams::default().fields(&format!("spec.nodeName={name},status.phase!=Succeeded,status.phase!=Failed"));
        let pods = Api::<Pod>::all(self.bmcs.client.clone()).list_metadata(&here).await?;
        let other = pods.iter().find(|pod| !convert::is_daemon(&pod.metadata));
        other.map_or(Ok(()), |pod| anyhow::bail!("pod {} has come", pod.name_any()))
    }

    pub async fn set_taint(&self, name: &str, wanted: Option<&Taint>) -> anyhow::Result<()> {
        loop {
            let Some(node) = self.nodes().get_opt(name).await? else { return Ok(()) };
            match self.nodes().patch(name, &PatchParams::default(), &Patch::Merge(taint_patch(&node, wanted))).await {
                Err(kube::Error::Api(status)) if status.code == 409 => {}
                patched => return Ok(patched.map(drop)?),
            }
        }
    }

    /// Starts a node and takes our taints off it, with no operator. Says whether its BMC was told to start it.
    pub async fn wake(&self, mut record: PowerRecord) -> anyhow::Result<bool> {
        let is_off = async || anyhow::Ok(self.send(&record, Command::Read).await?.is_off);
        let mut is_woken = false;
        if record.may_be_off() {
            // Starting a machine that is still shutting down does nothing.
            while record.phase == Phase::Stopping && now() < record.since + record.patience() && !is_off().await? {
                sleep(POLL).await;
            }
            is_woken = self.send(&record, Command::PowerOn).await?.is_off;
            let began = now();
            while is_off().await? {
                anyhow::ensure!(now() < began + START_TIME, "its BMC still reports it off");
                sleep(POLL).await;
            }
            record.woken = Some(now());
        }
        self.set_taint(&record.node, None).await?;
        if record.phase != Phase::On {
            self.store(&PowerRecord {
                phase: Phase::On,
                since: now(),
                reason: "`wattplan power on` or the watchdog woke it".into(),
                ..record
            })
            .await?;
        }
        Ok(is_woken)
    }
}

fn taint_patch(node: &Node, wanted: Option<&Taint>) -> Value {
    let taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    let others =
        taints.filter(|taint| ![POWERED_OFF_TAINT, DRAINING_TAINT].contains(&&*taint.key)).map(|taint| json!(taint));
    let ours =
        wanted.map(|taint| json!({"key": taint.key, "value": taint.value, "effect": format!("{:?}", taint.effect)}));
    let added_before = node.annotations().get(ADDED_LABELS).map_or("", String::as_str);
    let may_set = OFF_LABELS.into_iter().filter(|key| added_before.contains(key) || !node.labels().contains_key(*key));
    let is_off = wanted.is_some_and(|taint| &*taint.key == POWERED_OFF_TAINT);
    let labels = BTreeMap::from_iter(may_set.map(|key| (key, is_off.then_some("true"))));
    let added = is_off.then(|| Vec::from_iter(labels.keys().copied()).join(","));
    json!({
        "metadata": {"resourceVersion": node.resource_version(), "labels": labels, "annotations": {ADDED_LABELS: added}},
        "spec": {"taints": others.chain(ours).collect::<Value>()},
    })
}
