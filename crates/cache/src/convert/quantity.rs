//! Kubernetes' quantities, read exactly.

use std::ops::Add;
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum BadQuantity {
    #[error("must be a quantity such as 500m, 2 or 1.5Gi, not {0:?}")]
    Malformed(String),
    #[error("must not be negative, but is {0}")]
    Negative(String),
}

/// A quantity that is not negative. As in Kubernetes, it is rounded up to a billionth and capped at `i64::MAX`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Amount {
    nanos: u128,
}

const NANO_DIGITS: u32 = 9;
const NANOS_PER_UNIT: u128 = 10u128.pow(NANO_DIGITS);

impl Amount {
    const MAX_NANOS: u128 = i64::MAX as u128 * NANOS_PER_UNIT;

    /// In whole units, rounded up.
    pub fn units(self) -> i64 {
        self.in_steps_of(NANOS_PER_UNIT)
    }

    /// In thousandths, rounded up.
    pub fn millis(self) -> i64 {
        self.in_steps_of(NANOS_PER_UNIT / 1000)
    }

    fn in_steps_of(self, nanos: u128) -> i64 {
        self.nanos.div_ceil(nanos).try_into().unwrap_or(i64::MAX)
    }

    fn capped(nanos: u128) -> Self {
        Self { nanos: nanos.min(Self::MAX_NANOS) }
    }
}

impl Add for Amount {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        Self::capped(self.nanos + more.nanos)
    }
}

impl FromStr for Amount {
    type Err = BadQuantity;

    fn from_str(text: &str) -> Result<Self, BadQuantity> {
        let malformed = || BadQuantity::Malformed(text.to_owned());
        let signed = text.trim();
        let (whole, rest) = leading_digits(signed.strip_prefix(['+', '-']).unwrap_or(signed));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), leading_digits);
        let (twos, tens) = scale(suffix).filter(|_| whole.len() + fraction.len() > 0).ok_or_else(malformed)?;
        let tens = i64::from(tens) + i64::from(NANO_DIGITS) - fraction.len() as i64;
        let amount = Self::capped(rounded_up(whole.bytes().chain(fraction.bytes()), twos, tens));
        if signed.starts_with('-') && amount.nanos > 0 {
            return Err(BadQuantity::Negative(text.to_owned()));
        }
        Ok(amount)
    }
}

fn leading_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// The powers of two and of ten that a suffix stands for.
fn scale(suffix: &str) -> Option<(u32, i32)> {
    let position = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix);
    if let Some(at) = position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        Some((0, 3 * at as i32 - 9))
    } else if let Some(at) = position(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        Some((10 * (at as u32 + 1), 0))
    } else {
        Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?))
    }
}

/// `digits` × 2^`twos` × 10^`tens`, saturating. It is long multiplication, since there may be any number of digits.
fn rounded_up(digits: impl DoubleEndedIterator<Item = u8>, twos: u32, tens: i64) -> u128 {
    let (mut total, mut inexact, mut carry) = (0u128, false, 0u128);
    let mut digits = digits.rev().map(|digit| u128::from(digit - b'0'));
    for place in tens.. {
        match digits.next() {
            Some(digit) => carry += digit << twos,
            None if carry == 0 => break,
            None => {}
        }
        let digit = carry % 10;
        carry /= 10;
        if place < 0 {
            inexact |= digit > 0;
        } else {
            let worth = 10u128.saturating_pow(place.try_into().unwrap_or(u32::MAX));
            total = total.saturating_add(digit.saturating_mul(worth));
        }
    }
    total.saturating_add(inexact.into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    fn amount(text: &str) -> Amount {
        text.parse().unwrap()
    }

    #[test]
    fn every_form_is_read_and_rounded_up() {
        let millis = [
            (".5", 500),
            ("5.", 5000),
            ("+2", 2000),
            ("608u", 1),
            ("139173580n", 140),
            ("0.1m", 1),
            ("1e-99", 1),
            ("-0", 0),
        ];
        for (text, expected) in millis {
            assert_eq!(amount(text).millis(), expected, "{text}");
        }
        let units = [
            ("129e6", 129_000_000),
            ("1E", 10i64.pow(18)),
            ("1E3", 1000),
            ("1.5Gi", 3 << 29),
            ("1.1Ki", 1127),
            ("1288490188800m", 1_288_490_189),
            ("9007199254740993", (1 << 53) + 1),
            ("1.000000000000000000000000000000000000000000000001", 2),
            ("8Ei", i64::MAX),
            ("1e2147483647", i64::MAX),
            ("0e2147483647", 0),
        ];
        for (text, expected) in units {
            assert_eq!(amount(text).units(), expected, "{text}");
        }
    }

    #[test]
    fn slips_are_refused() {
        for text in ["", ".", "m", "1K", "1GB", "1gi", "1 Gi", "1,5", "1e", "1e1.5", "1e3m", "--1", "٣"] {
            assert_eq!(text.parse::<Amount>(), Err(BadQuantity::Malformed(text.into())));
        }
        assert_eq!("-1n".parse::<Amount>(), Err(BadQuantity::Negative("-1n".into())));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn it_agrees_with_integer_arithmetic(whole in 0..100_000u128, thousandths in 0..1000u128, suffix in 0..9usize) {
            let (suffix, nanos) = [
                ("n", 1),
                ("u", 1000),
                ("m", 1_000_000),
                ("", NANOS_PER_UNIT),
                ("e-2", NANOS_PER_UNIT / 100),
                ("E+4", NANOS_PER_UNIT * 10_000),
                ("G", NANOS_PER_UNIT.pow(2)),
                ("Ki", NANOS_PER_UNIT << 10),
                ("Pi", NANOS_PER_UNIT << 50),
            ][suffix];
            let expected = Amount::capped(((whole * 1000 + thousandths) * nanos).div_ceil(1000));
            prop_assert_eq!(amount(&format!("{whole}.{thousandths:03}{suffix}")), expected);
        }

        #[test]
        fn any_text_is_refused_or_is_zero_only_if_its_digits_are(text in "[-+ ]?[0-9]{0,50}[.]?[0-9]{0,50}([eE]-?[0-9]{1,11}|[KMEinumé]{0,2})") {
            if let Ok(amount) = text.parse::<Amount>() {
                let digits = text.split(['e', 'E']).next().unwrap();
                prop_assert_eq!(amount.units() > 0, digits.contains(|c| ('1'..='9').contains(&c)));
            }
        }
    }
}
