//! Turns a node's usage samples, which lag, into its present load.
//!
//! Each pod is predicted on its own. A sample adds what those predictions leave unexplained, given the pods that ran
//! while it was taken. So a new pod counts at once, a pod that has left stops counting at once, and none counts twice.

use wattplan_model::{Load, Millicores, Node, Resident, Seconds, Time, Usage};

/// Mean CPU use over the `window` that ends `at`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub at: Time,
    pub window: Seconds,
    pub cpu: Millicores,
}

impl Sample {
    /// Sources lag by up to a minute. One that is this far behind, or ahead, has stopped or has a wrong clock.
    pub const MOST_AGE: Seconds = 180.0;

    pub fn is_fresh(&self, now: Time) -> bool {
        (now - self.at).abs() <= Self::MOST_AGE
    }

    /// How much of the window lies between these times.
    fn overlap(&self, from: Time, to: Time) -> f64 {
        let window = self.window.clamp(1.0, Self::MOST_AGE);
        ((to.min(self.at) - from.max(self.at - window)) / window).clamp(0.0, 1.0)
    }
}

/// When a node counts as overloaded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Alarm {
    pub above: Load,
    pub sustained_for: Seconds,
}

/// Follows one node from sample to sample.
#[derive(Clone, Debug, Default)]
pub struct UsageTracker {
    /// The pods that have left, and that a sample may yet show.
    departed: Vec<Stay>,
    /// The first of an unbroken run of samples above the alarm.
    hot_since: Option<Time>,
}

#[derive(Clone, Copy, Debug)]
struct Stay {
    load: Millicores,
    opted_in: bool,
    from: Time,
    until: Time,
}

impl Stay {
    fn of(pod: &Resident, until: Time) -> Option<Self> {
        Some(Self { load: pod.load, opted_in: pod.is_opted_in(), from: pod.running_since?, until })
    }
}

impl UsageTracker {
    pub fn note_departure(&mut self, pod: &Resident, now: Time) {
        self.departed.extend(Stay::of(pod, now));
    }

    /// Sets the node's `outside_load` and `usage`, which hold until the next sample whatever pods come and go.
    /// Returns the part of the sample that wattplan did not place, if the sample is of use.
    pub fn read(&mut self, node: &mut Node, sample: Option<Sample>, alarm: Alarm, now: Time) -> Option<Load> {
        self.departed.retain(|stay| now - stay.until <= 2.0 * Sample::MOST_AGE);
        let Some(sample) = sample.filter(|sample| sample.is_fresh(now)) else {
            (node.outside_load, node.usage, self.hot_since) = (0, Usage::Unknown, None);
            return None;
        };

        let (mut explained, mut placed, mut departed) = (0.0, 0.0, 0.0);
        let running = node.residents.iter().filter_map(|pod| Stay::of(pod, Time::INFINITY));
        for stay in running.chain(self.departed.iter().copied()) {
            let sampled = stay.load as f64 * sample.overlap(stay.from, stay.until);
            explained += sampled;
            placed += if stay.opted_in { sampled } else { 0.0 };
            departed += if stay.until.is_finite() { sampled } else { 0.0 };
        }
        let less = |part: f64| sample.cpu.saturating_sub(part.round() as Millicores);
        (node.outside_load, node.usage) = (less(explained), Usage::Measured);

        let is_hot = node.share(less(departed)) > alarm.above;
        self.hot_since = is_hot.then(|| self.hot_since.unwrap_or(sample.at));
        let is_sustained = self.hot_since.is_some_and(|since| sample.at - since >= alarm.sustained_for);
        node.usage = if is_sustained { Usage::Overloaded } else { Usage::Measured };
        Some(node.share(less(placed).max(0)))
    }

    /// The same for a use that has long been steady, with the pods that run now.
    pub fn read_steady(node: &mut Node, cpu: Millicores) {
        let running = node.residents.iter().filter(|pod| pod.running_since.is_some());
        node.outside_load = running.fold(cpu, |rest, pod| rest.saturating_sub(pod.load));
        node.usage = Usage::Measured;
        if node.share(cpu) > node.threshold {
            node.usage = Usage::Overloaded;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use wattplan_model::{Mobility, PodSpec, Profile, Resources, Role};

    use super::*;

    const AT_ONCE: Alarm = Alarm { above: 0.9, sustained_for: 0.0 };

    fn node() -> Node {
        Node::new("n", Resources::pod(10_000, 0), Arc::new(Profile::generic(10_000, None)))
    }

    fn add(node: &mut Node, name: &str, cpu: Millicores, since: impl Into<Option<Time>>) {
        let spec = Arc::new(PodSpec { requests: Resources::pod(cpu, 0), ..PodSpec::default() });
        let (running_since, mobility) = (since.into(), Mobility::Replica);
        node.residents.push(Resident { running_since, mobility, ..Resident::new(name, spec, Role::Service) });
    }

    fn sample(at: Time, cpu: Millicores) -> Option<Sample> {
        Some(Sample { at, window: 20.0, cpu })
    }

    #[test]
    fn new_pods_count_until_a_sample_covers_them_and_only_once() {
        let (mut tracker, mut node) = (UsageTracker::default(), node());
        (0..50).for_each(|pod| add(&mut node, &pod.to_string(), 100, 110.0));
        let mut use_with = |sample| {
            let outside = tracker.read(&mut node, sample, AT_ONCE, 140.0);
            (node.cpu_use(), outside)
        };
        assert_eq!(use_with(sample(100.0, 1000)), (6000, Some(0.1)), "a frozen sample");
        assert_eq!(use_with(sample(120.0, 3500)), (6000, Some(0.1)), "one that half covers them");
        assert_eq!(use_with(sample(140.0, 6000)), (6000, Some(0.1)), "one that covers them");
        assert_eq!(use_with(sample(140.0, 2000)).0, 2000, "they use less than they request");
    }

    #[test]
    fn a_pod_that_has_not_started_counts_whatever_the_sample_says() {
        let (mut tracker, mut node) = (UsageTracker::default(), node());
        add(&mut node, "pulling", 4000, None);
        tracker.read(&mut node, sample(100.0, 1000), AT_ONCE, 100.0);
        assert_eq!(node.cpu_use(), 5000);
    }

    #[test]
    fn a_pod_that_left_stops_counting_before_the_samples_show_it() {
        let (mut tracker, mut node) = (UsageTracker::default(), node());
        add(&mut node, "big", 6000, 0.0);
        tracker.read(&mut node, sample(100.0, 9500), AT_ONCE, 100.0);
        assert_eq!(node.usage, Usage::Overloaded);
        tracker.note_departure(&node.residents.remove("", "big").unwrap(), 115.0);
        for (now, sample) in [(115.0, sample(100.0, 9500)), (130.0, sample(110.0, 9500)), (160.0, sample(140.0, 3500))]
        {
            tracker.read(&mut node, sample, AT_ONCE, now);
            assert_eq!((node.cpu_use(), node.usage), (3500, Usage::Measured), "at {now}");
        }
    }

    #[test]
    fn only_an_unbroken_run_of_fresh_samples_is_an_overload() {
        let (mut tracker, mut node) = (UsageTracker::default(), node());
        let steps = [
            (0.0, sample(0.0, 9500), Usage::Measured),
            (150.0, sample(0.0, 9500), Usage::Measured),
            (160.0, sample(160.0, 8000), Usage::Measured),
            (200.0, sample(200.0, 9500), Usage::Measured),
            (320.0, sample(320.0, 9500), Usage::Overloaded),
            (501.0, sample(320.0, 9500), Usage::Unknown),
            (510.0, sample(510.0, 9500), Usage::Measured),
            (520.0, None, Usage::Unknown),
        ];
        for (now, sample, usage) in steps {
            tracker.read(&mut node, sample, Alarm { sustained_for: 120.0, ..AT_ONCE }, now);
            assert_eq!((node.usage, node.cpu_use() == 0), (usage, usage == Usage::Unknown), "at {now}");
        }
    }
}
