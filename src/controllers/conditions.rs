use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time as Stamp};
use wattplan_cache::convert;
use wattplan_model::Time;

/// What the API server says of a bad pod can be as long as the pod.
const MAX_MESSAGE_BYTES: usize = 2048;

pub fn stamp(time: Time) -> Stamp {
    Stamp(convert::timestamp(time.floor()))
}

pub fn shortened(message: &str) -> &str {
    &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)]
}

pub fn holds(conditions: &[Condition], kind: &str) -> bool {
    conditions.iter().any(|condition| condition.type_ == kind && condition.status == "True")
}

/// Sets a condition, and says whether that changed it. Its time is that of the last change to `holds`.
pub fn set(conditions: &mut Vec<Condition>, kind: &str, holds: bool, reason: &str, message: &str, now: Time) -> bool {
    let mut condition = Condition {
        type_: kind.into(),
        status: if holds { "True" } else { "False" }.into(),
        reason: reason.into(),
        message: shortened(message).into(),
        last_transition_time: stamp(now),
        observed_generation: None,
    };
    let Some(old) = conditions.iter_mut().find(|old| old.type_ == kind) else {
        conditions.push(condition);
        return true;
    };
    if old.status == condition.status {
        condition.last_transition_time = old.last_transition_time.clone();
    }
    std::mem::replace(old, condition) != *old
}

/// Makes a condition false if it is true. One that never was stays out of the list.
pub fn clear(conditions: &mut Vec<Condition>, kind: &str, reason: &str, now: Time) {
    if holds(conditions, kind) {
        set(conditions, kind, false, reason, "", now);
    }
}
