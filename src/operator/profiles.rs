//! Tells each NodeProfile how it applies.

use std::collections::BTreeSet;

use kube::Resource;
use kube::runtime::events::EventType;
use rustc_hash::FxHashMap;
use serde_json::json;
use wattplan_planner::model::Name;

use super::{Context, conditions};
use wattplan_api::NodeProfile;
use wattplan_api::names::condition::{OVERRIDDEN, READY};
use wattplan_cache::convert;

#[derive(Default)]
struct Reach<'a> {
    applies_to: u32,
    loses: u32,
    loses_to: BTreeSet<&'a str>,
}

/// Writes the statuses that are out of date.
pub fn report(cx: &mut Context) {
    let (nodes, valid, objects) = {
        let state = cx.cluster.state();
        (state.nodes.all().to_vec(), state.nodes.profiles().clone(), state.profiles.clone())
    };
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

    let findings = cx.findings.clone();
    let is_fitted = |name: &Name| {
        let states_none = valid.iter().any(|profile| profile.name == *name && profile.stated_curve().is_none());
        states_none && findings.as_ref().is_some_and(|findings| findings.fits.contains_key(name))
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
            cx.chores.event(&object.object_ref(&()), EventType::Warning, reason, message);
        }
        if loses > 0 {
            let rule = "of the profiles that select a node, the one with the most requirements applies, then the first by name";
            let message = format!("it loses {loses} of its nodes to {}: {rule}", Vec::from_iter(loses_to).join(", "));
            conditions::set(&mut status.conditions, OVERRIDDEN, true, "Overlap", &message, cx.now);
        } else {
            conditions::clear(&mut status.conditions, OVERRIDDEN, "NoOverlap", cx.now);
        }
        if let Some((findings, profile)) = findings.as_ref().zip(profile.as_ref().ok()) {
            findings.describe(profile, fitted_nodes as usize == nodes.len(), &mut status, cx.now);
        }
        if status != old {
            let mut patch = json!(status);
            // A merge patch removes a field only by a null.
            patch["optimalCpuPercent"] = json!(status.optimal_cpu_percent);
            (patch["thresholdPercents"], patch["fit"]) = (json!(status.threshold_percents), json!(status.fit));
            cx.chores.patch_status::<NodeProfile>(&object.object_ref(&()), patch);
        }
    }
}
