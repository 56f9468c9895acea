//! How far each task of a job has got. A progress only moves forward, so two can be merged in any order.

use std::collections::BTreeMap;

use wattplan_api::{EnergyJobSpec, EnergyJobStatus, Retries, StageKind, StageStatus};
use wattplan_cache::convert::{Attempt, Outcome};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub succeeded: bool,
    /// How many attempts have ended, and so the next one's number.
    pub attempts: u32,
    /// How many of them were the task's own fault.
    pub failures: u32,
}

impl Entry {
    const SUCCEEDED: Self = Self { succeeded: true, attempts: 0, failures: 0 };

    fn merge(&mut self, other: Self) {
        *self = if self.succeeded || other.succeeded {
            Self::SUCCEEDED
        } else {
            Self {
                succeeded: false,
                attempts: self.attempts.max(other.attempts),
                failures: self.failures.max(other.failures),
            }
        };
    }
}

/// The entries of the map stage, then those of the reduce stage.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TaskProgress([Vec<Entry>; 2]);

impl TaskProgress {
    pub fn new(spec: &EnergyJobSpec) -> Self {
        let mut ledger = Self::default();
        spec.stages().for_each(|stage| ledger.0[stage.kind as usize] = vec![Entry::default(); stage.tasks as usize]);
        ledger
    }

    pub fn stage(&self, kind: StageKind) -> &[Entry] {
        &self.0[kind as usize]
    }

    /// Whether the attempt is over, or is not needed.
    pub fn closes(&self, attempt: Attempt) -> bool {
        let entry = self.stage(attempt.stage).get(attempt.index as usize);
        entry.is_none_or(|entry| entry.succeeded || attempt.number < entry.attempts)
    }

    /// Enters an outcome, and returns the task's entry if that was news. A success is welcome from any attempt,
    /// even one that was given up for lost.
    pub fn enter(&mut self, attempt: Attempt, outcome: &Outcome) -> Option<Entry> {
        let closed = self.closes(attempt);
        let entry = self.0[attempt.stage as usize].get_mut(attempt.index as usize).filter(|entry| !entry.succeeded)?;
        match outcome {
            Outcome::Succeeded => *entry = Entry::SUCCEEDED,
            _ if closed => return None,
            _ => {
                entry.attempts = attempt.number.saturating_add(1);
                entry.failures = entry.failures.saturating_add(matches!(outcome, Outcome::Failed(_)).into());
            }
        }
        Some(*entry)
    }

    pub fn merge(&mut self, status: &EnergyJobStatus) {
        for (kind, entries) in [StageKind::Map, StageKind::Reduce].into_iter().zip(&mut self.0) {
            let Some(stage) = status.stage(kind) else { continue };
            let retried = stage.retries.iter().map(|&Retries { attempts, failures, ref indexes }| {
                (indexes, Entry { succeeded: false, attempts, failures })
            });
            let size = entries.len();
            for (indexes, entry) in retried.chain([(&stage.succeeded_indexes, Entry::SUCCEEDED)]) {
                let indexes = indexes.iter().map(|index| index as usize).take_while(|&index| index < size);
                indexes.for_each(|index| entries[index].merge(entry));
            }
        }
    }

    /// A stage as its status shows it, given how many of its tasks have a pod.
    pub fn status(&self, kind: StageKind, active: u32, backoff_limit: u32) -> StageStatus {
        let (mut succeeded, mut retried, mut failed) = (Vec::new(), BTreeMap::<_, Vec<_>>::new(), 0);
        for (index, entry) in (0..).zip(self.stage(kind)) {
            failed += u32::from(entry.failures > backoff_limit);
            if entry.succeeded {
                succeeded.push(index);
            } else if entry.attempts > 0 {
                retried.entry((entry.attempts, entry.failures)).or_default().push(index);
            }
        }
        let retries = retried.into_iter().map(|((attempts, failures), indexes)| Retries {
            attempts,
            failures,
            indexes: indexes.into_iter().collect(),
        });
        let (total, done) = (self.stage(kind).len() as u32, succeeded.len() as u32);
        StageStatus {
            total,
            waiting: total.saturating_sub(done + active + failed),
            active,
            succeeded: done,
            failed,
            succeeded_indexes: succeeded.into_iter().collect(),
            retries: retries.collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TASKS: u32 = 6;

    fn blank() -> TaskProgress {
        TaskProgress([vec![Entry::default(); TASKS as usize], Vec::new()])
    }

    fn status(ledger: &TaskProgress) -> EnergyJobStatus {
        let status = EnergyJobStatus { map: Some(ledger.status(StageKind::Map, 0, 3)), ..Default::default() };
        serde_json::from_value(serde_json::json!(status)).unwrap()
    }

    #[test]
    fn the_status_of_the_largest_job_fits_in_an_object() {
        // Scattered successes, and retries in as many groups as the default limit allows, make the longest lists.
        let entry = |index: u32| match index % 8 {
            0 | 4 => Entry::SUCCEEDED,
            attempts => Entry { succeeded: false, attempts, failures: index / 8 % 4 },
        };
        let ledger = TaskProgress([(0..wattplan_api::MAX_TASKS).map(entry).collect(), Vec::new()]);
        assert!(serde_json::json!(status(&ledger)).to_string().len() < 600_000);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        /// A new leader reads any one status that was written, and may then hear of every outcome again.
        #[test]
        fn a_restart_loses_nothing_and_counts_nothing_twice(
            endings in prop::collection::vec((0..TASKS, 0..4usize), 0..40),
            crash in any::<prop::sample::Index>(),
        ) {
            let outcomes = [Outcome::Succeeded, Outcome::Failed(String::new()), Outcome::Disrupted, Outcome::Rejected];
            let (mut ledger, mut heard, mut written) = (blank(), Vec::new(), vec![status(&blank())]);
            for (index, outcome) in endings {
                let number = ledger.stage(StageKind::Map)[index as usize].attempts;
                let attempt = Attempt { stage: StageKind::Map, index, number };
                ledger.enter(attempt, &outcomes[outcome]);
                heard.push((attempt, &outcomes[outcome]));
                written.push(status(&ledger));
            }
            let mut restarted = blank();
            restarted.merge(crash.get(&written));
            for (attempt, outcome) in heard {
                restarted.enter(attempt, outcome);
            }
            prop_assert_eq!(&restarted, &ledger);
            written.iter().rev().for_each(|older| restarted.merge(older));
            prop_assert_eq!(&restarted, &ledger);
        }
    }
}
