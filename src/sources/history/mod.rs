//! A cluster's past, from the series of kube-state-metrics, cAdvisor and node_exporter.

mod nodes;
mod pods;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::{Context, Result};
use wattplan_model::{DAY, HOUR, Seconds, Time};

pub use self::pods::{Owner, PastPod};
use super::prometheus::{Curve, Overwhelmed, Prometheus, Series};

/// They are there whenever kube-state-metrics is.
const PRESENCE: &str = r#"{__name__=~"kube_node_info|kube_node_status_allocatable",$OURS}"#;
/// An hour with less than this share of the usual samples is a gap, in which a counter's increase would be too low.
const LEAST_COVERAGE: f64 = 0.9;

pub struct History<'a> {
    prometheus: &'a Prometheus,
    /// The time for which there are series.
    pub period: Range<Time>,
    /// The ends of the hours that have no gap. Hours are counted back from the end of the period.
    whole_hours: BTreeSet<i64>,
    /// What was not found, and how to get it.
    pub missing: Vec<String>,
}

impl<'a> History<'a> {
    /// As much of this period as Prometheus has.
    pub async fn open(prometheus: &'a Prometheus, wanted: Range<Time>) -> Result<Self> {
        let wanted = wanted.start.floor()..wanted.end.floor();
        let mut history =
            Self { prometheus, period: wanted.clone(), whole_hours: BTreeSet::new(), missing: Vec::new() };
        let counts = history.samples_by_hour().await?;
        let nothing = "Prometheus has no kube_node_info or kube_node_status_allocatable in that time: it must scrape \
            kube-state-metrics, and match every --prometheus-label";
        let (first, last) = counts.keys().next().zip(counts.keys().next_back()).context(nothing)?;
        let edge = async |end: &str, hour: i64| {
            let query = format!("{end}({end}_over_time(timestamp({PRESENCE})[1h:1m]))");
            anyhow::Ok(
                prometheus.query_at(&query, hour as Time).await?.first().map_or(hour as Time, |it| it.value.floor()),
            )
        };
        history.period = edge("min", *first).await?.max(wanted.start)..edge("max", *last).await?;
        let hours = (history.period.end - history.period.start) / HOUR;
        anyhow::ensure!(hours >= 1.0, "Prometheus has less than an hour of kube-state-metrics' series in that time");

        let counts = history.samples_by_hour().await?;
        let mut sorted = Vec::from_iter(counts.values().copied());
        sorted.sort_by(f64::total_cmp);
        let least = LEAST_COVERAGE * sorted.get(sorted.len() / 2).copied().unwrap_or(0.0);
        history.whole_hours = counts.into_iter().filter(|&(_, count)| count >= least).map(|(hour, _)| hour).collect();
        if hours < 0.95 * (wanted.end - wanted.start) / HOUR {
            history.missing.push(format!(
                "Prometheus has only {hours:.0} hours of that time. For more, raise --storage.tsdb.retention.time."
            ));
        }
        let gaps = (hours as usize).saturating_sub(history.whole_hours.len());
        if gaps > 0 {
            history.missing.push(format!(
                "Prometheus has gaps in {gaps} of the hours, for which the CPU use of the hour before stands in."
            ));
        }
        Ok(history)
    }

    async fn samples_by_hour(&self) -> Result<BTreeMap<i64, f64>> {
        let curves = self.range(&format!("max(count_over_time({PRESENCE}[1h]))"), HOUR).await?;
        Ok(curves
            .into_iter()
            .flat_map(|curve| curve.values)
            .map(|(time, count)| (time.round() as i64, count))
            .collect())
    }

    fn is_whole(&self, hour_end: Time) -> bool {
        self.whole_hours.contains(&(hour_end.round() as i64))
    }

    /// Asks about the period a day at a time, and about each half of a part that is too much for Prometheus.
    async fn in_parts<T>(&self, ask: impl AsyncFn(Range<Time>) -> Result<Vec<T>>) -> Result<Vec<T>> {
        let (mut all, mut end, mut hours) = (Vec::new(), self.period.end, DAY / HOUR);
        while end > self.period.start {
            let start = (end - hours * HOUR).max(self.period.start);
            match ask(start..end).await {
                Err(error) if hours > 1.0 && error.is::<Overwhelmed>() => hours = (hours / 2.0).floor(),
                answer => {
                    all.extend(answer?);
                    end = start;
                }
            }
        }
        Ok(all)
    }

    /// A series may come several times, for different parts of the period. `$SPAN` stands for a part's length.
    async fn over_time(&self, query: &str) -> Result<Vec<Series>> {
        self.in_parts(async |part| {
            self.prometheus.query_at(&query.replace("$SPAN", &format!("{}s", part.end - part.start)), part.end).await
        })
        .await
    }

    /// The same, with a value at each step back from the end. The step must divide an hour.
    async fn range(&self, query: &str, step: Seconds) -> Result<Vec<Curve>> {
        let first = |part: &Range<Time>| part.end - (((part.end - part.start) / step).ceil() - 1.0) * step;
        let mut curves =
            self.in_parts(async |part| self.prometheus.query_range(query, first(&part), part.end, step).await).await?;
        curves.iter_mut().for_each(|curve| curve.values.retain(|it| it.1 >= 0.0));
        Ok(curves)
    }

    fn note_if_empty<T>(&mut self, found: &[T], note: &str) {
        self.missing.extend(found.is_empty().then(|| note.to_owned()));
    }
}

impl Series {
    fn label(&self, name: &str) -> &str {
        self.labels.get(name).map_or("", |value| value)
    }
}
