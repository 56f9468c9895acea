//! What a kWh emits or costs, through time.

use std::sync::Arc;

use crate::{DAY, Joules, Name, Seconds, Time};

pub const JOULES_PER_KWH: Joules = 3.6e6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignalKind {
    /// Grams of CO2.
    Carbon,
    /// Money. It may be below zero.
    Price,
}

/// A value per kWh that changes in steps.
#[derive(Clone, Debug, PartialEq)]
pub struct Signal {
    /// The currency of a price, if it is known.
    pub currency: Option<Name>,
    points: Vec<(Time, f64)>,
    /// When the last point ends.
    until: Time,
    /// The integral from the first point until each.
    sums: Vec<f64>,
}

impl Signal {
    /// Each point lasts until the next, and the last as long as the one before it. A lone point lasts for ever.
    pub fn new(mut points: Vec<(Time, f64)>) -> Option<Self> {
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        points.dedup_by_key(|point| point.0);
        let until = match points[..] {
            [] => return None,
            [.., (before, _), (last, _)] => 2.0 * last - before,
            _ => Time::INFINITY,
        };
        let steps = points.windows(2).scan(0.0, |sum, pair| {
            *sum += pair[0].1 * (pair[1].0 - pair[0].0);
            Some(*sum)
        });
        Some(Self { currency: None, sums: [0.0].into_iter().chain(steps).collect(), points, until })
    }

    pub fn flat(value: f64) -> Self {
        Self::new(vec![(0.0, value)]).expect("it has a point")
    }

    pub fn points(&self) -> &[(Time, f64)] {
        &self.points
    }

    /// When what is known of it ends.
    pub fn until(&self) -> Time {
        self.until
    }

    /// Its value, unless it has yet to begin or is stale.
    pub fn at(&self, time: Time) -> Option<f64> {
        (self.points[0].0..self.until).contains(&time).then(|| self.points[self.place(time)].1)
    }

    fn place(&self, time: Time) -> usize {
        self.points.partition_point(|point| point.0 <= time).saturating_sub(1)
    }

    /// The mean between two moments. Past its end the last day repeats, or else its mean goes on.
    pub fn mean(&self, from: Time, to: Time) -> f64 {
        let to = to.max(from + 1e-3);
        (self.integral(to) - self.integral(from)) / (to - from)
    }

    fn integral(&self, time: Time) -> f64 {
        let known = |time: Time| {
            let at = self.place(time);
            self.sums[at] + self.points[at].1 * (time - self.points[at].0)
        };
        let (end, beyond): (Time, Seconds) = (self.until, time - self.until);
        match end - self.points[0].0 {
            _ if beyond <= 0.0 => known(time),
            DAY.. => {
                let day_until = |seconds: Seconds| known(end - DAY + seconds) - known(end - DAY);
                known(end) + (beyond / DAY).floor() * day_until(DAY) + day_until(beyond % DAY)
            }
            length => known(end) * (1.0 + beyond / length),
        }
    }

    /// The same signal, for a clock that starts at `origin`.
    pub fn since(&self, origin: Time) -> Option<Self> {
        self.edited(|(time, value)| Some((time - origin, value)))
    }

    /// The same signal with other points, if any are left.
    pub fn edited(&self, edit: impl FnMut((Time, f64)) -> Option<(Time, f64)>) -> Option<Self> {
        let signal = Self::new(self.points.iter().copied().filter_map(edit).collect())?;
        Some(Self { currency: self.currency.clone(), ..signal })
    }
}

/// The signals that apply to one node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Signals {
    pub carbon: Option<Arc<Signal>>,
    pub price: Option<Arc<Signal>>,
}

impl Signals {
    pub fn get(&self, kind: SignalKind) -> Option<&Arc<Signal>> {
        if kind == SignalKind::Carbon { self.carbon.as_ref() } else { self.price.as_ref() }
    }

    pub fn map(&self, mut change: impl FnMut(&Arc<Signal>) -> Option<Arc<Signal>>) -> Self {
        Self { carbon: self.carbon.as_ref().and_then(&mut change), price: self.price.as_ref().and_then(change) }
    }

    /// Those that are current, and `usual` in place of the others.
    pub fn current_or(&self, usual: &Self, now: Time) -> Self {
        let Self { carbon, price } = self.map(|signal| signal.at(now).map(|_| signal.clone()));
        Self { carbon: carbon.or_else(|| usual.carbon.clone()), price: price.or_else(|| usual.price.clone()) }
    }

    /// What energy that is used evenly between two moments comes to.
    pub fn footprint(&self, joules: Joules, from: Time, to: Time) -> Footprint {
        let weigh = |signal: &Arc<Signal>| signal.mean(from, to) * joules / JOULES_PER_KWH;
        Footprint { joules, grams: self.carbon.as_ref().map(weigh), cost: self.price.as_ref().map(weigh) }
    }
}

/// Energy, and what it emits and costs. A sum has a figure only if each of its parts has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Footprint {
    pub joules: Joules,
    pub grams: Option<f64>,
    pub cost: Option<f64>,
}

impl Footprint {
    pub const NONE: Self = Self { joules: 0.0, grams: None, cost: None };

    pub fn kwh(self) -> f64 {
        self.joules / JOULES_PER_KWH
    }

    pub fn times(self, factor: f64) -> Self {
        Self {
            joules: self.joules * factor,
            grams: self.grams.map(|it| it * factor),
            cost: self.cost.map(|it| it * factor),
        }
    }

    /// The sum, with the grams and the cost of whichever parts have them.
    pub fn plus_known(self, more: Self) -> Self {
        let sum = |one: Option<f64>, other: Option<f64>| one.into_iter().chain(other).reduce(|one, other| one + other);
        Self { joules: self.joules + more.joules, grams: sum(self.grams, more.grams), cost: sum(self.cost, more.cost) }
    }

    pub fn plus(self, more: Self) -> Self {
        let sum = |one: Option<f64>, other: Option<f64>| Some(one? + other?);
        Self { joules: self.joules + more.joules, grams: sum(self.grams, more.grams), cost: sum(self.cost, more.cost) }
    }
}

impl std::iter::Sum for Footprint {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.reduce(Self::plus).unwrap_or(Self::NONE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::HOUR;

    #[test]
    fn a_signal_is_stale_after_its_last_point_and_is_then_guessed_from_its_last_day() {
        let signal = Signal::new((0..48).map(|hour| (f64::from(hour) * HOUR, f64::from(hour))).collect()).unwrap();
        assert_eq!([-1.0, 0.0, 47.9, 48.0].map(|hour| signal.at(hour * HOUR)), [None, Some(0.0), Some(47.0), None]);
        let mean = |from: f64, to: f64| signal.mean(from * HOUR, to * HOUR);
        assert_eq!([mean(1.5, 2.5), mean(47.0, 49.0), mean(98.0, 99.0)], [1.5, 35.5, 26.0]);
        let short = Signal::new(vec![(HOUR, 30.0), (0.0, 10.0)]).unwrap();
        assert_eq!([short.mean(5.0 * HOUR, 6.0 * HOUR), Signal::flat(7.0).mean(DAY, 2.0 * DAY)], [20.0, 7.0]);
    }

    #[test]
    fn a_sum_has_grams_only_if_every_part_has() {
        let known = Signals { carbon: Some(Signal::flat(300.0).into()), price: None }.footprint(7.2e6, 0.0, 1.0);
        assert_eq!([known, known].into_iter().sum::<Footprint>().grams, Some(1200.0));
        assert_eq!(known.plus(Signals::default().footprint(1.0, 0.0, 1.0)).grams, None);
    }
}
