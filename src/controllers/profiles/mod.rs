//! Applies measurements to the nodes, and tells each NodeProfile how it applies.

mod measurements;
mod measuring;

use std::collections::BTreeSet;

use kube::Resource;
use kube::runtime::events::EventType;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::json;
use wattplan_api::names::condition::{OVERRIDDEN, POWER_CONTROLLED, READY};
use wattplan_cache::{Version, convert};
use wattplan_model::Name;

use self::measurements::Measurements;
use crate::bmc;
use crate::controllers::{Context, Write, conditions};

#[derive(Default)]
struct Reach<'a> {
    applies_to: u32,
    loses: u32,
    loses_to: BTreeSet<&'a str>,
}

#[derive(Default)]
pub struct Profiles {
    /// Unset until the first round of samples.
    measurements: Option<Measurements>,
    /// The shape of the cluster that the statuses describe.
    reported: Option<Version>,
    /// The nodes that had a meter in the last round, and what was last logged.
    metered: FxHashSet<Name>,
    logged: Vec<String>,
}

impl Profiles {
    pub fn report_if_reshaped(&mut self, cx: &mut Context) {
        let shape = Some(cx.cache.nodes.reshaped());
        if std::mem::replace(&mut self.reported, shape) != shape {
            report(self.measurements.as_ref(), cx);
        }
    }
}

/// Writes the statuses that are out of date.
fn report(measurements: Option<&Measurements>, cx: &mut Context) {
    let (nodes, valid, objects) =
        (cx.cache.nodes.all().to_vec(), cx.cache.nodes.profiles().clone(), cx.cache.profiles.clone());
    let mut reach = FxHashMap::<&Name, Reach>::default();
    for node in &nodes {
        let mut selecting = valid.selecting(&node.labels);
        let Some(winner) = selecting.next() else { continue };
        reach.entry(&winner.name).or_default().applies_to += 1;
        for loser in selecting {
            let loser = reach.entry(&loser.name).or_default();
            loser.loses += 1;
            loser.loses_to.insert(&winner.name);
        }
    }

    let is_fitted = |name: &Name| {
        let states_none = valid.iter().any(|profile| profile.name == *name && profile.stated_curve().is_none());
        states_none && measurements.is_some_and(|measurements| measurements.fits.contains_key(name))
    };
    let fitted_nodes: u32 = reach.iter().filter(|(name, _)| is_fitted(name)).map(|(_, reach)| reach.applies_to).sum();

    for (name, object) in &objects {
        let old = object.0.as_ref().ok().and_then(|profile| profile.status.clone()).unwrap_or_default();
        let profile = object.0.as_ref().map_err(ToString::to_string);
        let profile = profile.and_then(|profile| convert::profile(profile).map_err(|fault| fault.to_string()));
        let Reach { applies_to, loses, loses_to } = reach.remove(name).unwrap_or_default();

        let mut status = old.clone();
        status.observed_generation = object.meta().generation;
        status.matched_nodes = Some(applies_to);
        status.optimal_cpu_percent = profile.as_ref().ok().and_then(|profile| profile.optimal_percent());
        let (ready, reason, message) = match &profile {
            Err(fault) => (false, "Invalid", &**fault),
            Ok(_) if applies_to == 0 => (false, "NoNodes", "it applies to no node"),
            Ok(_) => (true, "InUse", ""),
        };
        if conditions::set(&mut status.conditions, READY, ready, reason, message, cx.now) && profile.is_err() {
            cx.event(&object.object_ref(&()), EventType::Warning, reason, message);
        }
        if loses > 0 {
            let rule = "of the profiles that select a node, the one with the most requirements applies, then the first by name";
            let message = format!("it loses {loses} of its nodes to {}: {rule}", Vec::from_iter(loses_to).join(", "));
            conditions::set(&mut status.conditions, OVERRIDDEN, true, "Overlap", &message, cx.now);
        } else {
            conditions::clear(&mut status.conditions, OVERRIDDEN, "NoOverlap", cx.now);
        }
        if profile.as_ref().is_ok_and(|profile| profile.control().is_some()) {
            let is_its =
                |node: &Name| cx.cache.nodes.get(node).is_some_and(|node| node.profile.name.as_ref() == Some(name));
            let faults = Vec::from_iter(cx.bmc_faults.iter().filter(|(node, _)| is_its(node)));
            let (reason, message) = faults.first().map_or(("NoFault", String::new()), |(node, fault)| {
                let reason = match fault {
                    bmc::Error::Refused(_) => "CredentialsRefused",
                    bmc::Error::Mismatch(_) => "WrongMachine",
                    _ => "BmcFailed",
                };
                (reason, format!("{} of its nodes cannot be switched. On {node}: {fault}", faults.len()))
            });
            conditions::set(&mut status.conditions, POWER_CONTROLLED, faults.is_empty(), reason, &message, cx.now);
        } else {
            status.conditions.retain(|condition| condition.type_ != POWER_CONTROLLED);
        }
        if let Some((measurements, profile)) = measurements.zip(profile.as_ref().ok()) {
            measurements.describe(profile, fitted_nodes as usize == nodes.len(), &mut status, cx.now);
        }
        if status != old {
            let mut patch = json!(status);
            // A merge patch removes a field only by a null.
            patch["optimalCpuPercent"] = json!(status.optimal_cpu_percent);
            (patch["thresholdPercents"], patch["fit"]) = (json!(status.threshold_percents), json!(status.fit));
            cx.write(object.object_ref(&()), Write::Status(patch));
        }
    }
}
