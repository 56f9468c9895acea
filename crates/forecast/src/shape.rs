//! A forecast for a signal whose source has none.

use wattplan_model::{DAY, HOUR, Seconds, Time};

use crate::hour_of_day;

/// How long it takes for the weather that sets this hour apart to fade to a third.
const MEMORY: Seconds = 6.0 * HOUR;

/// The next day by the hour: each hour's mean in the past, and a fading part of how far the latest value is from its own.
pub fn daily_shape(past: &[(Time, f64)], now: Time) -> Vec<(Time, f64)> {
    let Some(&(latest_time, latest)) = past.iter().max_by(|a, b| a.0.total_cmp(&b.0)) else { return Vec::new() };
    let mut sums = [(0.0, 0.0); 24];
    for &(time, value) in past {
        let (sum, count) = &mut sums[hour_of_day(time)];
        (*sum, *count) = (*sum + value, *count + 1.0);
    }
    let usual = |time: Time| Some(sums[hour_of_day(time)]).filter(|it| it.1 > 0.0).map(|(sum, count)| sum / count);
    let (excess, first) = (latest - usual(latest_time).unwrap_or(latest), (now / HOUR).floor() * HOUR);
    let least = past.iter().map(|point| point.1).fold(0.0, f64::min);
    let point = |time: Time| {
        (
            time,
            usual(time)
                .map_or(latest, |usual| usual + excess * (-(time - latest_time).max(0.0) / MEMORY).exp())
                .max(least),
        )
    };
    (0..=(DAY / HOUR) as u32).map(|hour| point(first + f64::from(hour) * HOUR)).collect()
}

#[test]
fn a_windy_hour_fades_into_the_usual_day() {
    let usual = |hour: u32| if (10..16).contains(&(hour % 24)) { 100.0 } else { 400.0 };
    let mut past = Vec::from_iter((0..7 * 24).map(|hour| (f64::from(hour) * HOUR, usual(hour))));
    past.push((7.0 * DAY, 320.0));
    let forecast = daily_shape(&past, 7.0 * DAY + 60.0);
    assert_eq!([0, 6, 12, 23].map(|hour| forecast[hour].1.round()), [320.0, 374.0, 91.0, 398.0]);
    assert_eq!(forecast[0].0, 7.0 * DAY);
}
