//! Keeps history, and the moves that are under way, in ConfigMaps.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use tokio::sync::{Mutex, mpsc, watch};
use tokio::time::sleep;
use tracing::warn;
use wattplan_model::Name;

use super::config_map_store::{self, ConfigMapStore, PART_BYTES};
use crate::controllers::{History, Input, MoveRecord};

const PERIOD: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_secs(30);
const THRESHOLDS: &str = "wattplan-thresholds";

const UNDER_WAY: &str = "wattplan-moves-under-way";
const MOVES: &str = "moves.json";

struct Archive {
    maps: Api<ConfigMap>,
    stores: [ConfigMapStore; 5],
    shown: Arc<BTreeMap<Name, [u8; 24]>>,
}

/// Sends what is stored once it can be read, or `None` if the first try fails. Then keeps saving the `latest`.
pub async fn keep_history(
    maps: Api<ConfigMap>,
    loaded: mpsc::Sender<Option<Input>>,
    mut latest: watch::Receiver<Option<History>>,
) {
    let mut archive = loop {
        match Archive::open(&maps).await {
            Ok((archive, stored)) => {
                drop(loaded.send(Some(stored)).await);
                break archive;
            }
            Err(error) => warn!("history is in memory only, until it can be read: {error:#}"),
        }
        drop(loaded.send(None).await);
        sleep(RETRY).await;
    };
    loop {
        sleep(PERIOD).await;
        let Some(history) = latest.borrow_and_update().clone() else { continue };
        if let Err(error) = archive.save(history).await {
            warn!("history is not saved: {error:#}");
            sleep(RETRY).await;
        }
    }
}

/// Stores the moves that are under way. They are apart from history, which is written too rarely for that.
pub struct MoveRecorder {
    maps: Api<ConfigMap>,
    unsaved: parking_lot::Mutex<Option<Vec<MoveRecord>>>,
    /// Held during a write, so that an older one never lands last.
    writing: Mutex<()>,
}

impl MoveRecorder {
    pub fn new(maps: Api<ConfigMap>) -> Self {
        Self { maps, unsaved: Default::default(), writing: Mutex::new(()) }
    }

    pub fn set(&self, moves: Vec<MoveRecord>) {
        *self.unsaved.lock() = Some(moves);
    }

    /// Returns once what was last set has been stored, or could not be.
    pub async fn flush(&self) {
        let _turn = self.writing.lock().await;
        let Some(moves) = self.unsaved.lock().take() else { return };
        let data = Some([(MOVES.to_owned(), serde_json::json!(moves).to_string())].into());
        if let Err(error) =
            config_map_store::put(&self.maps, UNDER_WAY, ConfigMap { data, ..ConfigMap::default() }).await
        {
            warn!("a restart would not resume the moves that are under way: {error:#}");
        }
    }
}

impl Archive {
    async fn open(maps: &Api<ConfigMap>) -> Result<(Self, Input)> {
        let ((a, moves), (b, durations), (c, power), (d, rises), (e, daily)) = tokio::try_join!(
            ConfigMapStore::open(maps, "moves"),
            ConfigMapStore::open(maps, "durations"),
            ConfigMapStore::open(maps, "power"),
            ConfigMapStore::open(maps, "load"),
            ConfigMapStore::open(maps, "demand"),
        )?;
        let under_way = config_map_store::get(maps, UNDER_WAY).await?;
        let under_way = under_way.and_then(|map| serde_json::from_str(map.data?.get(MOVES)?).ok()).unwrap_or_default();
        let history = History { durations, rises, power, moves, daily, thresholds: Arc::default() };
        Ok((
            Self { maps: maps.clone(), stores: [a, b, c, d, e], shown: Arc::default() },
            Input::Loaded(history, under_way, super::records(maps).await?),
        ))
    }

    async fn save(&mut self, history: History) -> Result<()> {
        let [moves, durations, power, rises, daily] = &mut self.stores;
        moves.save(history.moves).await?;
        durations.save(history.durations).await?;
        power.save(history.power).await?;
        rises.save(history.rises).await?;
        if *history.daily != Default::default() {
            daily.save(history.daily).await?;
        }
        if history.thresholds != self.shown {
            self.show(&history.thresholds).await?;
            self.shown = history.thresholds;
        }
        Ok(())
    }

    async fn show(&self, thresholds: &BTreeMap<Name, [u8; 24]>) -> Result<()> {
        let (mut pages, mut bytes) = (vec![BTreeMap::new()], 0);
        for (node, percents) in thresholds {
            let text = percents.map(|percent| percent.to_string()).join(" ");
            bytes += node.len() + text.len();
            pages.resize_with(bytes / PART_BYTES + 1, BTreeMap::new);
            pages[bytes / PART_BYTES].insert(node.to_string(), text);
        }
        let mut names =
            (1..).map(|page| if page == 1 { THRESHOLDS.to_owned() } else { format!("{THRESHOLDS}-{page}") });
        for (page, name) in pages.into_iter().zip(&mut names) {
            config_map_store::put(&self.maps, &name, ConfigMap { data: Some(page), ..ConfigMap::default() }).await?;
        }
        while let Some(name) = names.next()
            && config_map_store::remove(&self.maps, &name).await?
        {}
        Ok(())
    }
}
