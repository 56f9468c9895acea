//! Durations and deadlines, as users write them.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use jiff::SignedDuration;
use jiff::fmt::friendly::{Spacing, SpanPrinter};
use k8s_openapi::jiff::Timestamp;
use regex::Regex;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

// The API server and this file test text with the same patterns, so they accept the same. Each admits only
// what Go and jiff read alike, and too few digits to overflow either.
const DURATION_PATTERN: &str =
    "^([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$|^[0-9]{1,6}[.][0-9]{1,9}[hms]$";
const TIME_PATTERN: &str =
    "^2[0-9]{3}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$";
const DURATION_RULE: &str = "must be a duration such as 90s, 5m or 1h30m";
const DEADLINE_RULE: &str = "must be a duration above zero such as 2h or 1h30m, or a time such as 2030-01-31T06:00:00Z";
const MAX_LENGTH: usize = 40;

static DURATION: LazyLock<Regex> = LazyLock::new(|| Regex::new(DURATION_PATTERN).expect("the pattern is valid"));
static TIME: LazyLock<Regex> = LazyLock::new(|| Regex::new(TIME_PATTERN).expect("the pattern is valid"));

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{rule}, not {given:?}")]
pub struct BadTime {
    rule: &'static str,
    given: String,
}

/// A length of time that is not negative: `90s`, `5m`, `1h30m`, `1.5h`.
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
        let length = text.parse().ok().filter(|_| DURATION.is_match(text));
        length.map(Self).ok_or_else(|| BadTime { rule: DURATION_RULE, given: text.to_owned() })
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&SpanPrinter::new().spacing(Spacing::None).duration_to_string(&self.0))
    }
}

/// When a job must have ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Deadline {
    /// This long after the job's creation.
    After(Duration),
    At(Timestamp),
}

impl FromStr for Deadline {
    type Err = BadTime;

    fn from_str(text: &str) -> Result<Self, BadTime> {
        let deadline = if TIME.is_match(text) {
            text.parse().ok().map(Self::At)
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
