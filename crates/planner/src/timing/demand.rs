//! How fast work has been arriving. It is all that the planner knows of the future.

use crate::model::{Job, Seconds, Snapshot, Time};

/// Arrivals are averaged over about this long. A burst soon ends, and bidding for more of it wastes energy.
const SPAN: Seconds = 6.0 * 3600.0;
/// Less watching than this gives no rate, and counts as this much.
const LEAST_WATCH: Seconds = 3600.0;

#[derive(Clone, Debug, Default)]
pub(crate) struct Demand {
    /// When it was last brought up to date.
    at: Option<Time>,
    /// The latest arrival, and the work already counted that arrived then. Timestamps are whole seconds.
    latest: (Time, f64),
    /// The work that has arrived and the time that has passed, with the past fading out.
    work: f64,
    watched: Seconds,
}

/// In millicore-seconds at speed 1.
fn work(job: &Job) -> f64 {
    job.stages.iter().map(|stage| f64::from(stage.size) * stage.load as f64 * stage.estimate.expected()).sum()
}

impl Demand {
    pub fn observe(&mut self, snapshot: &Snapshot) {
        let Some(last) = self.at.replace(snapshot.now) else {
            // What is there at the start came over an unknown time.
            self.latest = (snapshot.now, f64::INFINITY);
            return;
        };
        let arrivals = || snapshot.jobs.iter().filter(|job| job.created >= self.latest.0);
        let arrived_at = |time: Time| arrivals().filter(|job| job.created == time).map(work).sum::<f64>();
        let later: f64 = arrivals().filter(|job| job.created > self.latest.0).map(work).sum();
        let fresh = later + (arrived_at(self.latest.0) - self.latest.1).max(0.0);
        let newest = arrivals().map(|job| job.created).fold(self.latest.0, f64::max);
        let counted = if newest > self.latest.0 { 0.0 } else { self.latest.1 };
        self.latest = (newest, arrived_at(newest).max(counted));
        let fade = (-(snapshot.now - last).max(0.0) / SPAN).exp();
        (self.work, self.watched) = (self.work * fade + fresh, self.watched * fade + SPAN * (1.0 - fade));
    }

    /// In millicores at speed 1.
    pub fn rate(&self) -> f64 {
        self.work / self.watched.max(LEAST_WATCH)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::model::*;

    #[test]
    fn a_steady_stream_gives_its_rate_however_often_it_is_seen() {
        let spec = Arc::new(PodSpec { requests: Resources::pod(1000, 0), ..PodSpec::default() });
        let stages = vec![Stage::new(StageKind::Map, spec, Estimate::stated(600.0), vec![Task::new(0, None)])];
        let (mut snapshot, mut demand) = (Snapshot::default(), Demand::default());
        for minute in 0..240 {
            snapshot.now = f64::from(minute) * 60.0;
            // Two jobs in the same second, with a cycle after each and one more for nothing.
            for _ in 0..2 {
                let (namespace, name, stages) = ("".into(), "".into(), stages.clone());
                snapshot.jobs.push(Job {
                    namespace,
                    name,
                    created: snapshot.now,
                    deadline: None,
                    suspended: false,
                    parallelism: None,
                    stages,
                });
                demand.observe(&snapshot);
            }
            demand.observe(&snapshot);
        }
        assert!((demand.rate() / 20_000.0 - 1.0).abs() < 0.01, "{}", demand.rate());
    }
}
