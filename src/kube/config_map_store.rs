//! Keeps one value in ConfigMaps, as gzipped JSON.
//!
//! A value that is too large for one spills into further parts. Those go to whichever of two slots is free, and the
//! head that names the slot is written last. So a writer that dies leaves the earlier value whole.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, ObjectMeta, PostParams};
use kube::{Api, ResourceExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use wattplan_api::names;

/// A ConfigMap holds 1 MiB.
pub const PART_BYTES: usize = 900 << 10;
/// The format's version is in every name, so that a newer or older build never overwrites what it cannot read.
const PREFIX: &str = "wattplan-history-v1";
const CONTENT: &str = "json.gz";
const SPILL: &str = "spill";
/// Large values are written more rarely, so that each costs etcd no more than this.
const BYTES_PER_SECOND: f64 = 2000.0;
const TIMEOUT: Duration = Duration::from_secs(30);

/// Where the parts after the first are.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Spill {
    slot: bool,
    parts: usize,
}

pub struct ConfigMapStore {
    maps: Api<ConfigMap>,
    name: String,
    spill: Spill,
    /// What it holds, compressed.
    held: Vec<u8>,
    rests_until: Instant,
}

impl ConfigMapStore {
    /// Reads what it holds. A failure to ask is an error, since saving would then overwrite history.
    /// A value that is damaged is gone for good, and counts as none.
    pub async fn open<T: DeserializeOwned + Default + Send + 'static>(
        maps: &Api<ConfigMap>,
        topic: &str,
    ) -> Result<(Self, T)> {
        let (maps, name) = (maps.clone(), format!("{PREFIX}-{topic}"));
        let mut store = Self { maps, name, spill: Spill::default(), held: Vec::new(), rests_until: Instant::now() };
        let Some(head) = get(&store.maps, &store.name).await? else { return Ok((store, T::default())) };
        let spill = head.data.as_ref().and_then(|data| serde_json::from_str(data.get(SPILL)?).ok());
        (store.spill, store.held) = (spill.unwrap_or_default(), content(head));
        for name in store.part_names(store.spill) {
            let Some(part) = get(&store.maps, &name).await? else { break };
            store.held.extend(content(part));
        }
        let packed = store.held.clone();
        let value = spawn_blocking(move || unpack(&packed)).await?.unwrap_or_else(|error| {
            tracing::warn!("ConfigMap {} is damaged, so that history starts afresh: {error:#}", store.name);
            T::default()
        });
        Ok((store, value))
    }

    /// Writes the value, unless it is the one that is held or the last write was too recent for its size.
    pub async fn save(&mut self, value: impl Serialize + Send + 'static) -> Result<()> {
        if Instant::now() < self.rests_until {
            return Ok(());
        }
        let packed = spawn_blocking(move || pack(&value)).await??;
        self.rests_until = Instant::now() + Duration::from_secs_f64(packed.len() as f64 / BYTES_PER_SECOND);
        if packed == self.held {
            return Ok(());
        }
        let (first, rest) = packed.split_at(packed.len().min(PART_BYTES));
        let spill = Spill { slot: !self.spill.slot, parts: rest.len().div_ceil(PART_BYTES) };
        for (name, part) in self.part_names(spill).zip(rest.chunks(PART_BYTES)) {
            put(&self.maps, &name, holding(part)).await?;
        }
        let data = Some([(SPILL.to_owned(), serde_json::to_string(&spill)?)].into());
        put(&self.maps, &self.name, ConfigMap { data, ..holding(first) }).await?;
        let old = std::mem::replace(&mut self.spill, spill);
        self.held = packed;
        for name in self.part_names(old) {
            if !remove(&self.maps, &name).await? {
                break;
            }
        }
        Ok(())
    }

    fn part_names(&self, Spill { slot, parts }: Spill) -> impl Iterator<Item = String> + use<> {
        let stem = format!("{}-{}", self.name, if slot { 'b' } else { 'a' });
        (1..=parts).map(move |part| format!("{stem}{part}"))
    }
}

pub async fn get(maps: &Api<ConfigMap>, name: &str) -> Result<Option<ConfigMap>> {
    timeout(TIMEOUT, maps.get_opt(name)).await?.with_context(|| format!("cannot read ConfigMap {name}"))
}

/// Creates or replaces a ConfigMap.
pub async fn put(maps: &Api<ConfigMap>, name: &str, map: ConfigMap) -> Result<()> {
    let mut map = ConfigMap { metadata: ObjectMeta { name: Some(name.to_owned()), ..map.metadata }, ..map };
    map.labels_mut().insert("app.kubernetes.io/managed-by".into(), names::SCHEDULER.into());
    let write = async {
        match maps.replace(name, &PostParams::default(), &map).await {
            Err(kube::Error::Api(status)) if status.code == 404 => maps.create(&PostParams::default(), &map).await,
            written => written,
        }
    };
    timeout(TIMEOUT, write).await?.map(drop).with_context(|| format!("cannot write ConfigMap {name}"))
}

/// Deletes a ConfigMap, and says whether there was one.
pub async fn remove(maps: &Api<ConfigMap>, name: &str) -> Result<bool> {
    match timeout(TIMEOUT, maps.delete(name, &DeleteParams::default())).await? {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(false),
        deleted => deleted.map(|_| true).with_context(|| format!("cannot delete ConfigMap {name}")),
    }
}

fn holding(part: &[u8]) -> ConfigMap {
    let content = BTreeMap::from([(CONTENT.to_owned(), ByteString(part.to_vec()))]);
    ConfigMap { binary_data: Some(content), ..ConfigMap::default() }
}

fn content(map: ConfigMap) -> Vec<u8> {
    map.binary_data.and_then(|mut data| data.remove(CONTENT)).unwrap_or_default().0
}

fn pack(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut packed = GzEncoder::new(Vec::new(), Compression::default());
    packed.write_all(&serde_json::to_vec(value)?)?;
    Ok(packed.finish()?)
}

fn unpack<T: DeserializeOwned>(packed: &[u8]) -> Result<T> {
    let mut json = Vec::new();
    GzDecoder::new(packed).read_to_end(&mut json)?;
    Ok(serde_json::from_slice(&json)?)
}
