//! A node's overload threshold for each hour of the day: its ceiling, less the rise in outside load that the hour
//! usually brings. A percentile of the load itself would call a quiet node overloaded and a saturated one fine.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use wattplan_model::{HOUR, Load, Node, Seconds, Time};

use super::Alarm;

/// A rise this early in an hour also counts for the hour before, so that a threshold drops ahead of it.
const LEAD: Seconds = 900.0;
/// Load is averaged over about this long, so that a spike of a few seconds is no rise.
const SMOOTHING: Seconds = 120.0;
/// After a longer gap in the samples, the load before it is no base to measure a rise from.
const LONGEST_GAP: Seconds = 1200.0;
/// One day's rise may be chance. It takes this many to make a habit.
const LEAST_DAYS: usize = 3;

/// When a kind of node counts as overloaded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Overload {
    pub ceiling: Load,
    /// History takes the threshold no lower than this.
    pub floor: Load,
    /// How long the load must stay over the threshold.
    pub sustained_for: Seconds,
    pub days: usize,
    /// From 0 to 100.
    pub percentile: f64,
}

impl Default for Overload {
    fn default() -> Self {
        Self { ceiling: Node::DEFAULT_THRESHOLD, floor: 0.6, sustained_for: 180.0, days: 14, percentile: 95.0 }
    }
}

impl Overload {
    fn less(&self, rise: Load) -> Load {
        (self.ceiling - rise).max(self.floor).min(self.ceiling)
    }
}

/// From 0 to 23, for a time whose origin is a midnight.
pub fn hour_of_day(time: Time) -> usize {
    hour(time).rem_euclid(24) as usize
}

fn hour(time: Time) -> i64 {
    (time / HOUR).floor() as i64
}

/// The largest rise in one node's outside load in each past hour.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rises {
    /// In whole percent, one byte an hour, the oldest first.
    percents: VecDeque<u8>,
    /// The hour of the last of them, counted from the origin of time.
    last_hour: i64,
    #[serde(skip)]
    trend: Option<Trend>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Trend {
    at: Time,
    load: Load,
    lowest_this_hour: Load,
    lowest_last_hour: Option<Load>,
}

impl Rises {
    /// Stands for an hour that had no samples.
    const UNSEEN: u8 = u8::MAX;

    /// The start of the hour of its last sample.
    pub fn last_seen(&self) -> Time {
        self.last_hour as f64 * HOUR
    }

    /// Notes the load that wattplan did not place. A sample that is no newer than the last is ignored.
    pub fn observe(&mut self, at: Time, outside: Load, overload: &Overload) {
        if self.trend.is_some_and(|trend| at <= trend.at) || (hour(at) < self.last_hour && !self.percents.is_empty()) {
            return;
        }
        self.advance_to(hour(at), overload.days * 24 + 1);
        let trend = match self.trend.filter(|trend| at - trend.at <= LONGEST_GAP) {
            Some(before) => before.then(at, outside),
            None => Trend { at, load: outside, lowest_this_hour: outside, lowest_last_hour: None },
        };
        self.raise(0, trend.load - trend.lowest_this_hour);
        if let Some(lowest) = trend.lowest_last_hour.filter(|_| at.rem_euclid(HOUR) <= LEAD) {
            self.raise(1, trend.load - lowest);
        }
        self.trend = Some(trend);
    }

    fn advance_to(&mut self, hour: i64, keep: usize) {
        let passed = if self.percents.is_empty() { 1 } else { hour.abs_diff(self.last_hour).min(keep as u64) };
        self.percents.extend(std::iter::repeat_n(Self::UNSEEN, passed as usize));
        self.percents.drain(..self.percents.len().saturating_sub(keep));
        self.last_hour = hour;
    }

    fn raise(&mut self, hours_ago: usize, rise: Load) {
        let percent = (rise * 100.0).round().clamp(0.0, 100.0) as u8;
        if let Some(held) = self.percents.iter_mut().nth_back(hours_ago) {
            *held = if *held == Self::UNSEEN { percent } else { percent.max(*held) };
        }
    }

    /// The threshold for each hour of the day. It changes only when an hour ends.
    pub fn thresholds(&self, overload: &Overload) -> [Load; 24] {
        std::array::from_fn(|hour| self.threshold(hour, overload))
    }

    /// The load that the node may be filled to, which leaves room for a rise that may come.
    pub fn threshold(&self, hour_of_day: usize, overload: &Overload) -> Load {
        overload.less(self.rise(hour_of_day, overload.percentile, overload.days))
    }

    /// When to relieve the node. An eviction costs more than a placement elsewhere, so it needs a rise that nearly
    /// always comes and has not come yet. The gap between this and the threshold keeps noise from evicting.
    pub fn alarm(&self, now: Time, overload: &Overload) -> Alarm {
        let percentile = overload.percentile.min(100.0 - overload.percentile);
        let come = self.percents.back().filter(|&&rise| rise != Self::UNSEEN && self.last_hour == hour(now));
        let come = come.map_or(0.0, |&rise| f64::from(rise) / 100.0);
        let above = overload.less(self.rise(hour_of_day(now), percentile, overload.days) - come);
        Alarm { above, sustained_for: overload.sustained_for }
    }

    fn rise(&self, hour_of_day: usize, percentile: f64, days: usize) -> Load {
        let latest_whole = 1 + (self.last_hour - 1 - hour_of_day as i64).rem_euclid(24) as usize;
        let past = self.percents.iter().rev().skip(latest_whole).step_by(24).take(days);
        let mut rises: Vec<_> = past.filter(|&&rise| rise != Self::UNSEEN).map(|&rise| f64::from(rise)).collect();
        if rises.len() < LEAST_DAYS.min(days).max(1) {
            return 0.0;
        }
        rises.sort_by(f64::total_cmp);
        let rank = (rises.len() - 1) as f64 * (percentile / 100.0).clamp(0.0, 1.0);
        let (below, above) = (rises[rank.floor() as usize], rises[rank.ceil() as usize]);
        (below + (above - below) * rank.fract()).round() / 100.0
    }
}

impl Trend {
    fn then(self, at: Time, sample: Load) -> Self {
        let load = sample + (self.load - sample) * ((self.at - at) / SMOOTHING).exp();
        if hour(at) == hour(self.at) {
            Self { at, load, lowest_this_hour: self.lowest_this_hour.min(load), ..self }
        } else {
            Self { at, load, lowest_this_hour: self.load.min(load), lowest_last_hour: Some(self.lowest_this_hour) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Samples a minute apart over these days, of a load that depends on the day and the minute of the day.
    fn watch(rises: &mut Rises, days: std::ops::Range<u32>, load: impl Fn(u32, u32) -> Load) {
        for minute in days.start * 1440..days.end * 1440 {
            rises.observe(f64::from(minute) * 60.0, load(minute / 1440, minute % 1440), &Overload::default());
        }
    }

    fn percents(rises: &Rises) -> [u8; 24] {
        rises.thresholds(&Overload::default()).map(|threshold| (threshold * 100.0).round() as u8)
    }

    fn office(step: Load) -> impl Fn(u32, u32) -> Load {
        move |_, minute| if (540..1020).contains(&minute) { 0.1 + step } else { 0.1 }
    }

    #[test]
    fn the_threshold_drops_before_and_during_a_daily_rise_and_at_no_other_time() {
        let mut rises = Rises::default();
        watch(&mut rises, 0..2, office(0.2));
        assert_eq!(percents(&rises), [90; 24], "two days make no habit");
        watch(&mut rises, 2..4, office(0.2));
        assert_eq!(percents(&rises), std::array::from_fn(|hour| if matches!(hour, 8 | 9) { 70 } else { 90 }));
    }

    #[test]
    fn only_a_rise_that_is_sure_and_still_to_come_evicts_below_the_ceiling() {
        let alarm = |load: &dyn Fn(u32, u32) -> Load, minutes: u32| {
            let (mut rises, last) = (Rises::default(), 6 * 1440 + minutes);
            (0..=last)
                .for_each(|at| rises.observe(f64::from(at) * 60.0, load(at / 1440, at % 1440), &Overload::default()));
            (percents(&rises)[8], (rises.alarm(f64::from(last) * 60.0, &Overload::default()).above * 100.0).round())
        };
        assert_eq!(alarm(&office(0.2), 510), (70, 70.0));
        assert_eq!(alarm(&office(0.2), 570), (70, 90.0));
        assert_eq!(alarm(&|day, minute| office(0.2 * f64::from(day % 2))(day, minute), 510), (70, 90.0));
    }

    #[test]
    fn a_steady_node_keeps_its_ceiling_however_busy_it_is() {
        for load in [0.02, 0.97] {
            let mut rises = Rises::default();
            watch(&mut rises, 0..5, |_, _| load);
            assert_eq!(percents(&rises), [90; 24]);
        }
    }

    #[test]
    fn the_floor_holds_and_old_habits_are_forgotten() {
        let mut rises = Rises::default();
        watch(&mut rises, 0..5, office(0.7));
        assert_eq!(percents(&rises)[9], 60);
        watch(&mut rises, 5..20, office(0.0));
        assert_eq!(percents(&rises), [90; 24]);
        assert_eq!(rises.percents.len(), 14 * 24 + 1);
    }

    #[test]
    fn a_gap_is_no_rise() {
        let mut rises = Rises::default();
        watch(&mut rises, 0..4, office(0.2));
        let mut resumed = rises.clone();
        watch(&mut resumed, 6..7, |_, _| 0.8);
        assert_eq!(percents(&resumed), percents(&rises));
    }
}
