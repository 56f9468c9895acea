//! How the requests of services rise and fall over a day.

use serde::{Deserialize, Serialize};
use wattplan_model::{Seconds, Time};

const SLOT: Seconds = 900.0;
const SLOTS: i64 = 96;
/// The weight of the latest day against all earlier ones.
const LATEST_DAY: f64 = 0.5;
/// A larger rise is more likely a rollout that happened once.
const MOST_GROWTH: f64 = 2.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DailyDemand {
    /// The usual peak of each slot of the day. Zero is unknown.
    peaks: Vec<f64>,
    /// The slot that is under way, counted from time 0, and its peak so far.
    current: (i64, f64),
}

impl DailyDemand {
    pub fn observe(&mut self, now: Time, demand: f64) {
        let (slot, (last, peak)) = (slot(now), self.current);
        if slot != last && peak > 0.0 {
            self.peaks.resize(SLOTS as usize, 0.0);
            let usual = &mut self.peaks[last.rem_euclid(SLOTS) as usize];
            *usual = if *usual > 0.0 { *usual + LATEST_DAY * (peak - *usual) } else { peak };
        }
        self.current = (slot, if slot == last { peak.max(demand) } else { demand });
    }

    /// The most that demand is expected to reach within `ahead`, over what it is now. It is never under 1.
    pub fn growth(&self, now: Time, ahead: Seconds) -> f64 {
        let usual = |slot: i64| self.peaks.get(slot.rem_euclid(SLOTS) as usize).copied().filter(|&peak| peak > 0.0);
        let highest = (slot(now)..=slot(now + ahead.min(SLOT * SLOTS as f64))).filter_map(usual).fold(0.0, f64::max);
        usual(slot(now)).map_or(1.0, |present| (highest / present).clamp(1.0, MOST_GROWTH))
    }
}

fn slot(time: Time) -> i64 {
    (time / SLOT).floor() as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rise_is_expected_at_the_time_of_day_that_it_came() {
        let (mut daily, hour) = (DailyDemand::default(), 3600.0);
        for minute in 0..24 * 60 + 30 {
            daily.observe(f64::from(minute) * 60.0, if (8 * 60..18 * 60).contains(&minute) { 150.0 } else { 100.0 });
        }
        assert_eq!([6.0, 7.5, 12.0, 17.5].map(|at| daily.growth((24.0 + at) * hour, hour)), [1.0, 1.5, 1.0, 1.0]);
    }
}
