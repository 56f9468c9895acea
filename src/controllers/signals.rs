//! Has EnergySignals fetched when they are due, and tells each whether plans follow it.

use kube::Resource;
use kube::core::DeserializeGuard;
use kube::runtime::events::EventType;
use rustc_hash::FxHashMap;
use serde_json::json;
use wattplan_api::names::condition::{FETCHED, READY};
use wattplan_api::{EnergySignal, EnergySignalStatus, SignalPoint};
use wattplan_cache::{Key, Store, convert};
use wattplan_model::{DAY, Name, Seconds, Time};

use super::conditions::{self, stamp};
use super::{Context, Write};
use crate::sources::FetchError;

/// Two calls an hour are within every feed's limit, and forecasts change no faster.
const FEED_INTERVAL: Seconds = 1800.0;
const QUERY_INTERVAL: Seconds = 300.0;
const FIRST_RETRY: Seconds = 15.0;
/// How often values and staleness are looked at, when no signal changes.
const REVIEW_INTERVAL: Seconds = 60.0;

/// A signal as it was when its source was asked, and the answer.
pub struct Fetched(pub EnergySignal, pub Result<Vec<(Time, f64)>, FetchError>);

#[derive(Default)]
pub struct Signals {
    fetches: FxHashMap<Name, Fetch>,
    next_review: Time,
}

/// The fetching of one version of one signal.
struct Fetch {
    version: (Option<String>, Option<i64>),
    /// Infinite while one is under way.
    due: Time,
    retry: Seconds,
}

fn version(signal: &EnergySignal) -> (Option<String>, Option<i64>) {
    (signal.metadata.uid.clone(), signal.metadata.generation)
}

fn interval(signal: &EnergySignal) -> Seconds {
    if signal.spec.provider.is_some() { FEED_INTERVAL } else { QUERY_INTERVAL }
}

/// Its status, without what was fetched for an earlier spec.
fn status(signal: &EnergySignal) -> EnergySignalStatus {
    let mut status = signal.status.clone().unwrap_or_default();
    if std::mem::replace(&mut status.observed_generation, signal.metadata.generation) != signal.metadata.generation {
        (status.points, status.fetch_time) = Default::default();
        status.conditions.retain(|condition| condition.type_ != FETCHED);
    }
    status
}

impl Signals {
    /// The signals whose sources should be asked now. Each must come back as [`Fetched`].
    pub fn due(&mut self, cx: &Context) -> Vec<EnergySignal> {
        self.fetches.retain(|name, _| cx.cache.signals.contains_key(name));
        let all = cx.cache.signals.iter().filter_map(|(name, signal)| Some((name, signal.0.as_ref().ok()?)));
        let fetched = all.filter(|(_, signal)| signal.spec.provider.is_some() || signal.spec.prometheus.is_some());
        let is_due = |(name, signal): &(&Name, &EnergySignal)| {
            // A new leader goes by what the last one wrote, so that restarts use up no feed's allowance.
            let first = || {
                let due =
                    status(signal).fetch_time.map_or(0.0, |time| convert::time(time.0).min(cx.now) + interval(signal));
                Fetch { version: version(signal), due, retry: FIRST_RETRY }
            };
            let fetch = self.fetches.entry(Name::clone(name)).or_insert_with(first);
            if fetch.version != version(signal) {
                *fetch = first();
            }
            fetch.due <= cx.now && std::mem::replace(&mut fetch.due, Time::INFINITY).is_finite()
        };
        fetched.filter(is_due).map(|(_, signal)| signal.clone()).collect()
    }

    pub fn take(&mut self, Fetched(asked, answer): Fetched, cx: &mut Context) {
        let key = Key::of(&asked.metadata);
        let signal = cx
            .cache
            .signals
            .get(&key.name)
            .and_then(|it| it.0.as_ref().ok())
            .filter(|it| version(it) == version(&asked));
        let Some((signal, fetch)) = signal.cloned().zip(self.fetches.get_mut(&key.name)) else { return };
        let mut status = status(&signal);
        match answer {
            Ok(points) => {
                (fetch.due, fetch.retry) = (cx.now + interval(&signal), FIRST_RETRY);
                status.points =
                    points.into_iter().map(|(time, value)| SignalPoint { time: stamp(time), value }).collect();
                status.fetch_time = Some(stamp(cx.now));
                conditions::set(&mut status.conditions, FETCHED, true, "Answered", "", cx.now);
            }
            Err(FetchError { message, rest }) => {
                fetch.due = cx.now + rest.map_or(fetch.retry, |rest| rest.clamp(FEED_INTERVAL, DAY));
                fetch.retry = (2.0 * fetch.retry).min(interval(&signal));
                if conditions::set(&mut status.conditions, FETCHED, false, "FetchFailed", &message, cx.now) {
                    cx.event(&signal.object_ref(&()), EventType::Warning, "FetchFailed", &message);
                }
            }
        }
        set_status(signal, status, cx);
        self.review(cx);
    }

    pub fn tick(&mut self, cx: &mut Context) {
        if cx.cache.changes.signals || cx.now >= self.next_review {
            self.review(cx);
        }
    }

    fn review(&mut self, cx: &mut Context) {
        cx.cache.apply_signals(cx.now);
        cx.metrics.signal_value.reset();
        cx.metrics.signal_ready.reset();
        for signal in Vec::from_iter(cx.cache.signals.values().filter_map(|it| it.0.as_ref().ok()).cloned()) {
            let (name, kind, set) = (convert::name(&signal.metadata), signal.spec.kind, cx.cache.nodes.signals());
            let (own, mut status) = (set.iter().find(|it| it.name == name), status(&signal));
            let nodes = cx
                .cache
                .nodes
                .all()
                .iter()
                .filter(|node| set.applying(&node.labels, kind).is_some_and(|it| it.name == name))
                .count();
            (status.matched_nodes, status.value) =
                (Some(nodes as u32), own.and_then(|it| it.signal.as_ref()?.at(cx.now)));
            let (reason, message) = match own {
                None => (
                    "Invalid",
                    convert::signal(&signal, cx.now..cx.now).err().map(|fault| fault.to_string()).unwrap_or_default(),
                ),
                Some(own) if let Some(clash) = set.clash(own) => {
                    ("OtherUnit", format!("signals of one type are compared, but {clash}"))
                }
                Some(own) if own.signal.is_none() => {
                    ("Missing", "it has no points yet, so its nodes are planned by energy".into())
                }
                Some(_) if status.value.is_none() => {
                    ("Stale", "it has no point for now, so its nodes are planned by energy".into())
                }
                Some(_) if nodes == 0 => ("NoNodes", "it applies to no node".into()),
                Some(_) => ("InUse", String::new()),
            };
            let (is_ready, labels) = (reason == "InUse", [&*name, &format!("{kind:?}").to_lowercase()]);
            cx.metrics.signal_ready.with_label_values(&labels).set(is_ready.into());
            status.value.into_iter().for_each(|value| cx.metrics.signal_value.with_label_values(&labels).set(value));
            if conditions::set(&mut status.conditions, READY, is_ready, reason, &message, cx.now)
                && !matches!(reason, "InUse" | "Missing")
            {
                cx.event(&signal.object_ref(&()), EventType::Warning, reason, &message);
            }
            set_status(signal, status, cx);
        }
        (cx.cache.changes.signals, self.next_review) = (false, cx.now + REVIEW_INTERVAL);
    }
}

/// The cache has it at once, since in shadow mode no watch would bring it back.
fn set_status(mut signal: EnergySignal, status: EnergySignalStatus, cx: &mut Context) {
    if signal.status.as_ref() != Some(&status) {
        cx.write(signal.object_ref(&()), Write::Status(json!(status)));
        signal.status = Some(status);
        let _ = Store::store(
            &mut cx.cache,
            &Key::of(&signal.metadata),
            Some(&DeserializeGuard(Ok(signal.clone()))),
            cx.now,
        );
    }
}
