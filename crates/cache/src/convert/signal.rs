//! EnergySignals, and which of them applies to a node.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use wattplan_api::{EnergySignal, Feed, Invalid, SignalPoint, SignalType, Weekly};
use wattplan_model::{Labels, Name, Selector, Signal, Signals, Time};

use super::{name, selector, time, timestamp};

/// A valid EnergySignal.
#[derive(Clone, Debug, PartialEq)]
pub struct SelectedSignal {
    pub name: Name,
    pub kind: SignalType,
    selector: Selector,
    /// Only signals of one unit can be compared: one currency, or carbon that is all average or all marginal.
    unit: String,
    /// Unset until its source has answered.
    pub signal: Option<Arc<Signal>>,
}

/// A weekly tariff is written out for `span`.
pub fn signal(object: &EnergySignal, span: Range<Time>) -> Result<SelectedSignal, Invalid> {
    object.validate()?;
    let spec = &object.spec;
    let timed = |points: &[SignalPoint]| points.iter().map(|point| (time(point.time.0), point.value)).collect();
    let fetched = object.status.as_ref().filter(|status| status.observed_generation == object.metadata.generation);
    let points = match (&spec.points, &spec.weekly) {
        (Some(points), _) => timed(points),
        (_, Some(weekly)) => write_out(weekly, span).map_err(|fault| fault.within("spec.weekly"))?,
        _ => fetched.map_or_else(Vec::new, |status| timed(&status.points)),
    };
    let mut signal = Signal::new(points);
    signal.iter_mut().for_each(|signal| signal.currency = spec.currency.as_deref().map(Name::from));
    let is_marginal = spec.provider.as_ref().is_some_and(|provider| provider.name == Feed::WattTime);
    Ok(SelectedSignal {
        name: name(&object.metadata),
        kind: spec.kind,
        selector: selector(&spec.node_selector).map_err(|fault| fault.within("spec.nodeSelector"))?,
        unit: spec
            .currency
            .clone()
            .unwrap_or_else(|| if is_marginal { "marginal carbon" } else { "average carbon" }.into()),
        signal: signal.map(Arc::new),
    })
}

fn write_out(weekly: &Weekly, span: Range<Time>) -> Result<Vec<(Time, f64)>, Invalid> {
    const MINUTES: i32 = 24 * 60;
    let zone =
        TimeZone::get(weekly.time_zone.as_deref().unwrap_or("UTC")).map_err(|cause| Invalid::new("timeZone", cause))?;
    let minute = |at: usize, field: &str, text: &str| {
        let parsed =
            text.parse::<jiff::civil::Time>().ok().map(|time| i32::from(time.hour()) * 60 + i32::from(time.minute()));
        let minute = parsed.filter(|_| text.len() == 5).or((text == "24:00").then_some(MINUTES));
        minute.ok_or_else(|| {
            Invalid::new(
                format_args!("periods[{at}].{field}"),
                format_args!("must be a time such as \"07:00\", not {text:?}"),
            )
        })
    };
    let mut periods = Vec::new();
    for (at, period) in weekly.periods.iter().enumerate() {
        let (from, to) = (minute(at, "from", &period.from)?, minute(at, "to", &period.to)?);
        periods.push((period, from..if to > from { to } else { to + MINUTES }));
    }
    let mut edges = Vec::from_iter(
        periods.iter().flat_map(|(_, minutes)| [minutes.start % MINUTES, minutes.end % MINUTES]).chain([0]),
    );
    edges.sort_unstable();
    let value = |date: Date, minute: i32| {
        let covers = |(period, minutes): &&(&wattplan_api::Period, Range<i32>)| {
            let begins = |date: Date| {
                period.days.is_empty()
                    || period.days.iter().any(|&day| day as i8 == date.weekday().to_monday_zero_offset())
            };
            begins(date) && minutes.contains(&minute)
                || date.yesterday().is_ok_and(begins) && minutes.contains(&(minute + MINUTES))
        };
        periods.iter().find(covers).map_or(weekly.value, |(period, _)| period.value)
    };
    let date = |time: Time| {
        zone.to_datetime(jiff::Timestamp::from_second(timestamp(time).as_second()).unwrap_or(jiff::Timestamp::MAX))
            .date()
    };
    let days = std::iter::successors(Some(date(span.start)), |day| day.tomorrow().ok())
        .take_while(|&day| day <= date(span.end));
    let point = |(day, minute): (Date, i32)| {
        let begins = zone.to_timestamp(day.at((minute / 60) as i8, (minute % 60) as i8, 0, 0)).ok()?;
        Some((begins.as_second() as Time, value(day, minute)))
    };
    Ok(days.flat_map(|day| edges.iter().map(move |&minute| (day, minute))).filter_map(point).collect())
}

/// All of a cluster's signals.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SignalSet {
    by_precedence: Vec<SelectedSignal>,
}

impl FromIterator<SelectedSignal> for SignalSet {
    fn from_iter<I: IntoIterator<Item = SelectedSignal>>(signals: I) -> Self {
        let mut by_precedence = Vec::from_iter(signals);
        by_precedence.sort_by_key(|it| (Reverse(it.selector.0.len()), it.name.clone()));
        Self { by_precedence }
    }
}

impl SignalSet {
    /// Why a signal cannot be compared with the first of its type by name, if that is so. It then applies nowhere.
    pub fn clash(&self, signal: &SelectedSignal) -> Option<String> {
        let first = self.by_precedence.iter().filter(|it| it.kind == signal.kind).min_by_key(|it| &it.name)?;
        (first.unit != signal.unit).then(|| format!("it is in {}, and {} in {}", signal.unit, first.name, first.unit))
    }

    pub fn applying(&self, node: &Labels, kind: SignalType) -> Option<&SelectedSignal> {
        self.by_precedence.iter().find(|it| it.kind == kind && it.selector.matches(node) && self.clash(it).is_none())
    }

    pub fn resolve(&self, node: &Labels) -> Signals {
        let [carbon, price] =
            [SignalType::Carbon, SignalType::Price].map(|kind| self.applying(node, kind)?.signal.clone());
        Signals { carbon, price }
    }

    pub fn iter(&self) -> impl Iterator<Item = &SelectedSignal> {
        self.by_precedence.iter()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn at(text: &str) -> Time {
        time(text.parse().unwrap())
    }

    fn selected(name: &str, spec: Value) -> Result<SelectedSignal, Invalid> {
        let object = serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec})).unwrap();
        signal(&object, at("2026-03-20T00:00:00Z")..at("2026-04-10T00:00:00Z"))
    }

    #[test]
    fn a_tariff_keeps_its_local_hours_across_midnight_and_a_change_of_the_clocks() {
        let periods = json!([{"days": ["Fri"], "from": "22:00", "to": "06:00", "value": -1}, {"from": "07:00", "to": "24:00", "value": 3}]);
        let weekly = json!({"timeZone": "Europe/Berlin", "value": 1, "periods": periods});
        let tariff =
            selected("a", json!({"type": "Price", "currency": "EUR", "weekly": weekly})).unwrap().signal.unwrap();
        let times =
            ["03-27T05:59", "03-27T06:00", "03-27T21:00", "03-28T04:59", "03-28T05:00", "03-30T04:59", "03-30T05:00"];
        assert_eq!(
            times.map(|time| tariff.at(at(&format!("2026-{time}:00Z"))).unwrap()),
            [1.0, 3.0, -1.0, -1.0, 1.0, 1.0, 3.0]
        );
    }

    #[test]
    fn the_narrower_signal_applies_and_unlike_units_are_never_compared() {
        let price = |name, currency, selector, value| {
            let points = json!([{"time": "2026-01-01T00:00:00Z", "value": value}]);
            selected(name, json!({"type": "Price", "currency": currency, "nodeSelector": {"matchLabels": selector}, "points": points})).unwrap()
        };
        let all = SignalSet::from_iter([
            price("a", "EUR", json!({}), 1),
            price("b", "EUR", json!({"site": "b"}), 2),
            price("c", "USD", json!({"site": "c"}), 3),
        ]);
        let value = |site| all.resolve(&Labels::from_iter([("site", site)])).price.unwrap().points()[0].1;
        assert_eq!(["a", "b", "c"].map(value), [1.0, 2.0, 1.0]);
        assert_eq!(Vec::from_iter(all.iter().filter_map(|it| all.clash(it))), ["it is in USD, and a in EUR"]);
    }
}
