//! The future in steps that lengthen with distance, and how much work must be done by each.

use wattplan_model::Seconds;

pub(super) const STEPS: usize = 32;
/// A figure for each step.
pub(super) type Steps = [f64; STEPS];

/// Steps are the numbers with two significant bits, 32, 48, 64, 96…, so a number's own bits give its step.
const DROPPED_BITS: u32 = f64::MANTISSA_DIGITS - 2;
const FIRST: u64 = 32f64.to_bits() >> DROPPED_BITS;
/// They run to 18 days. Work that is due later counts as due then.
pub(super) const HORIZONS: Steps = {
    let (mut horizons, mut step) = ([0.0; STEPS], 0);
    while step < STEPS {
        horizons[step] = f64::from_bits((FIRST + step as u64) << DROPPED_BITS);
        step += 1;
    }
    horizons
};

/// The first step that lies beyond `seconds`, or else the last.
#[inline]
pub(super) fn step_after(seconds: Seconds) -> usize {
    (((seconds.max(0.0).abs().to_bits() >> DROPPED_BITS) + 1).saturating_sub(FIRST) as usize).min(STEPS - 1)
}

/// Consecutive steps.
#[derive(Clone, Copy)]
pub(super) struct Stretch {
    pub first: usize,
    pub last: usize,
}

impl Stretch {
    /// The average over this stretch, from averages that all start now.
    #[inline]
    pub fn average(self, averages: &Steps) -> f64 {
        let Some(before) = self.first.checked_sub(1) else { return averages[self.last] };
        let (from, to) = (HORIZONS[before], HORIZONS[self.last]);
        (averages[self.last] * to - averages[before] * from) / (to - from)
    }
}

/// Work over time, as the changes in its rate.
#[derive(Clone, Default)]
pub(super) struct WorkProfile {
    rates: Steps,
    offsets: Steps,
}

impl WorkProfile {
    /// Adds work that is done at `rate` from `start` until `end`.
    pub fn add(&mut self, rate: f64, start: Seconds, end: Seconds) {
        let early = (end - HORIZONS[STEPS - 1]).clamp(0.0, start);
        for (change, at) in [(rate, start - early), (-rate, (end - early).min(HORIZONS[STEPS - 1]))] {
            let step = step_after(at);
            self.rates[step] += change;
            self.offsets[step] -= change * at;
        }
    }

    /// The average rate from now until each step.
    pub fn averages(&self) -> Steps {
        let (mut rate, mut offset) = (0.0, 0.0);
        std::array::from_fn(|step| {
            rate += self.rates[step];
            offset += self.offsets[step];
            (rate + offset / HORIZONS[step]).max(0.0)
        })
    }
}
