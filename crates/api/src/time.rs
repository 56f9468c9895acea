//! Durations and deadlines, as users write them.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use jiff::fmt::friendly::{Spacing, SpanPrinter};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, SpanRelativeTo, civil};
use k8s_openapi::jiff::Timestamp;
use regex::{Captures, Regex};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use wattplan_model::Time;

// The API server and this file test text with the same patterns, so they accept the same. Each admits only
// what jiff reads, and too few digits to overflow it.
const DURATION_PATTERN: &str =
    "^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$|^[0-9]{1,6}[.][0-9]{1,9}[hms]$";
const TIME_PATTERN: &str =
    "^2[0-9]{3}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$";
const CLOCK_PATTERN: &str = "^([01]?[0-9]|2[0-3]):([0-5][0-9])( [A-Za-z][-+_/A-Za-z0-9]*)?$";
const DURATION_RULE: &str = "must be a duration such as 90s, 1h30m or 1d";
const DEADLINE_RULE: &str = "must be a duration above zero such as 1h30m or 1d, a time of day such as 06:00 Europe/Berlin, \
    or a time such as 2030-01-31T06:00:00Z";
const MAX_LENGTH: usize = 48;

static DURATION: LazyLock<Regex> = LazyLock::new(|| Regex::new(DURATION_PATTERN).expect("the pattern is valid"));
static CLOCK: LazyLock<Regex> = LazyLock::new(|| Regex::new(CLOCK_PATTERN).expect("the pattern is valid"));
static TIME: LazyLock<Regex> = LazyLock::new(|| Regex::new(TIME_PATTERN).expect("the pattern is valid"));

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{rule}, not {given:?}")]
pub struct BadTime {
    rule: &'static str,
    given: String,
}

/// A length of time that is not negative: `90s`, `5m`, `1h30m`, `1.5h`, `1d`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Duration(SignedDuration);

impl Duration {
    pub const fn from_secs(seconds: u32) -> Self {
        Self(SignedDuration::from_secs(seconds as i64))
    }

    pub fn seconds(self) -> f64 {
        self.0.as_secs_f64()
    }
}

impl FromStr for Duration {
    type Err = BadTime;

    fn from_str(text: &str) -> Result<Self, BadTime> {
        let span = text.parse::<Span>().ok().filter(|_| DURATION.is_match(text));
        let length = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
        length.map(Self).ok_or_else(|| BadTime { rule: DURATION_RULE, given: text.to_owned() })
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&SpanPrinter::new().spacing(Spacing::None).duration_to_string(&self.0))
    }
}

/// When a job must have ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Deadline {
    /// This long after the job's creation.
    After(Duration),
    At(Timestamp),
    /// The first time after the job's creation that a clock shows this.
    Clock(civil::Time, Option<TimeZone>),
}

impl Deadline {
    /// In seconds since the Unix epoch. A time of day that names no zone is in `usual_zone`.
    pub fn for_job_created(&self, created: Time, usual_zone: &TimeZone) -> Time {
        let (time, zone) = match self {
            Self::After(length) => return created + length.seconds(),
            Self::At(moment) => return moment.as_duration().as_secs_f64(),
            Self::Clock(time, zone) => (*time, zone.as_ref().unwrap_or(usual_zone)),
        };
        let today = zone.to_datetime(jiff::Timestamp::from_second(created as i64).unwrap_or_default()).date();
        // Where the clocks change, a time may come twice or not at all. The earlier reading is never late.
        let moments = today
            .series(Span::new().days(1))
            .map_while(|day| zone.to_ambiguous_timestamp(day.to_datetime(time)).earlier().ok());
        moments.map(|moment| moment.as_second() as Time).find(|&moment| moment > created).unwrap_or(created)
    }
}

fn clock(parts: &Captures) -> Option<Deadline> {
    let time = civil::Time::new(parts[1].parse().ok()?, parts[2].parse().ok()?, 0, 0).ok()?;
    let zone = parts.get(3).map(|name| TimeZone::get(name.as_str().trim())).transpose().ok()?;
    Some(Deadline::Clock(time, zone))
}

impl FromStr for Deadline {
    type Err = BadTime;

    fn from_str(text: &str) -> Result<Self, BadTime> {
        let deadline = if TIME.is_match(text) {
            text.parse().ok().map(Self::At)
        } else if let Some(parts) = CLOCK.captures(text) {
            clock(&parts)
        } else {
            text.parse().ok().filter(|length| *length > Duration::default()).map(Self::After)
        };
        deadline.ok_or_else(|| BadTime { rule: DEADLINE_RULE, given: text.to_owned() })
    }
}

impl fmt::Display for Deadline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::After(length) => length.fmt(f),
            Self::At(time) => time.fmt(f),
            Self::Clock(time, None) => time.strftime("%H:%M").fmt(f),
            Self::Clock(time, Some(zone)) => {
                write!(f, "{} {}", time.strftime("%H:%M"), zone.iana_name().unwrap_or("UTC"))
            }
        }
    }
}

/// Stores a type as a string, which the API server checks with a CEL rule.
macro_rules! stored_as_text {
    ($kind:ident, $rule:expr, $message:expr) => {
        impl TryFrom<String> for $kind {
            type Error = BadTime;

            fn try_from(text: String) -> Result<Self, BadTime> {
                text.parse()
            }
        }

        impl From<$kind> for String {
            fn from(value: $kind) -> Self {
                value.to_string()
            }
        }

        impl JsonSchema for $kind {
            fn schema_name() -> Cow<'static, str> {
                stringify!($kind).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({
                    "type": "string",
                    "maxLength": MAX_LENGTH,
                    "x-kubernetes-validations": [{"rule": $rule, "message": $message}],
                })
            }
        }
    };
}

stored_as_text!(Duration, format!("self != '' && self.matches('{DURATION_PATTERN}')"), DURATION_RULE);
stored_as_text!(
    Deadline,
    format!(
        "self.matches('{TIME_PATTERN}') ? !format.datetime().validate(self).hasValue() \
         : self.matches('{CLOCK_PATTERN}') ? !self.contains(' ') || timestamp(0).getHours(self.split(' ')[1]) >= 0 \
         : self.matches('{DURATION_PATTERN}') && self.matches('[1-9]')"
    ),
    DEADLINE_RULE
);

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    #[test]
    fn a_deadline_is_a_duration_or_a_time() {
        assert_eq!("1.5h".parse(), Ok(Deadline::After(Duration::from_secs(5400))));
        assert_eq!("2030-01-31T07:00:00+01:00".parse(), Ok(Deadline::At("2030-01-31T06:00:00Z".parse().unwrap())));
        for bad in ["", "0s", "90", "-5m", "2 hours", "PT2H", "2030-01-31T06:00:00", "2030-02-30T06:00:00Z"] {
            assert!(bad.parse::<Deadline>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_time_of_day_is_the_next_one_even_where_the_clocks_change() {
        let second = |text: &str| text.parse::<Timestamp>().unwrap().as_second() as f64;
        for (deadline, created, due) in [
            ("1d12h", "2027-03-27T20:00:00Z", "2027-03-29T08:00:00Z"),
            ("6:00", "2027-03-27T06:00:00Z", "2027-03-28T06:00:00Z"),
            ("06:00 Europe/Berlin", "2027-03-27T04:00:00Z", "2027-03-27T05:00:00Z"),
            ("06:00 Europe/Berlin", "2027-03-27T20:00:00Z", "2027-03-28T04:00:00Z"),
            ("06:00 Europe/Berlin", "2027-10-30T20:00:00Z", "2027-10-31T05:00:00Z"),
            ("02:30 Europe/Berlin", "2027-03-27T20:00:00Z", "2027-03-28T00:30:00Z"),
            ("02:30 Europe/Berlin", "2027-10-30T20:00:00Z", "2027-10-31T00:30:00Z"),
        ] {
            let deadline: Deadline = deadline.parse().unwrap();
            assert_eq!(deadline.for_job_created(second(created), &TimeZone::UTC), second(due), "{deadline} {created}");
            assert_eq!(deadline.to_string().parse(), Ok(deadline));
        }
        assert!(["24:00", "06:00 Europe/Bern"].iter().all(|bad| bad.parse::<Deadline>().is_err()));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn parts_add_up(hours in 0..1000u32, minutes in 0..1000u32, seconds in 0..100_000u32) {
            let length = Duration::from_secs(hours * 3600 + minutes * 60 + seconds);
            prop_assert_eq!(format!("{hours}h{minutes}m{seconds}s").parse(), Ok(length));
            prop_assert_eq!(length.to_string().parse(), Ok(length));
        }

        /// Or else the API server could store a job that the operator cannot read.
        #[test]
        fn all_that_the_pattern_admits_is_read(text in prop::string::string_regex(&DURATION_PATTERN.replace(['^', '$'], "")).unwrap()) {
            prop_assert_eq!(text.parse::<Duration>().is_ok(), !text.is_empty());
        }
    }
}
