//! All that reads from the API server and writes to it while the operator runs.

mod archive;
mod config_map_store;
mod executor;
mod heartbeat;
mod lease;
mod power;
mod release;
mod watch;
mod watched;
mod writer;

use wattplan_cache::convert;
use wattplan_model::Time;

pub use self::archive::keep_history;
pub use self::executor::Executor;
pub use self::heartbeat::{Heartbeat, beat};
pub use self::lease::Follower;
pub use self::power::{PowerClient, records};
pub use self::release::Chosen;
pub use self::watch::{Change, Watches};
pub use self::watched::as_watched;
pub use self::writer::Writer;

pub fn now() -> Time {
    convert::time(k8s_openapi::jiff::Timestamp::now())
}
