//! The custom resources.
//!
//! Watch them as `kube::core::DeserializeGuard<_>`, so that one malformed object does not end the watch.

mod crds;
mod decode;
mod index_set;
mod job;
mod job_status;
pub mod names;
mod power_control;
mod profile;
mod profile_status;
mod rules;
mod signal;
mod template;
mod time;
mod timing;

pub use crds::{crd_yaml, crds};
pub use decode::noting_unknown;
pub use index_set::IndexSet;
pub use job::*;
pub use job_status::*;
pub use power_control::*;
pub use profile::*;
pub use profile_status::*;
pub use rules::VALUES_RULE;
pub use signal::*;
pub use template::PodTemplate;
pub use time::{Deadline, Duration};
pub use timing::Timing;

/// What is wrong with an object, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{cause}", if field == "." { String::new() } else { format!("{field}: ") })]
pub struct Invalid {
    /// A path such as `spec.map.splits[3].count`, or `.` for the whole object.
    pub field: String,
    pub cause: String,
}

impl Invalid {
    pub fn new(field: impl ToString, cause: impl ToString) -> Self {
        Self { field: field.to_string(), cause: cause.to_string() }
    }

    /// The same fault, seen from the object that holds `parent`.
    pub fn within(self, parent: impl std::fmt::Display) -> Self {
        Self { field: format!("{parent}.{}", self.field), ..self }
    }
}

impl<E: std::fmt::Display> From<serde_path_to_error::Error<E>> for Invalid {
    fn from(error: serde_path_to_error::Error<E>) -> Self {
        Self::new(error.path(), error.inner())
    }
}

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
