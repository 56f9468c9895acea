//! All that reads from the API server and writes to it while the operator runs.

mod archive;
mod config_map_store;
mod executor;
mod lease;
mod watch;
mod watched;
mod writer;

use wattplan_cache::convert;
use wattplan_model::Time;

pub use self::archive::keep_history;
pub use self::executor::Executor;
pub use self::lease::Follower;
pub use self::watch::{Change, Watches};
pub use self::watched::as_watched;
pub use self::writer::Writer;

pub fn now() -> Time {
    convert::time(k8s_openapi::jiff::Timestamp::now())
}
