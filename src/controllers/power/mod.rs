//! Switches nodes as plans say, and wakes whatever it switched off once that is no longer safe or wanted.

mod record;
mod switch;
mod upkeep;

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use rustc_hash::{FxHashMap, FxHashSet};
use wattplan_cache::convert::Catalog;
use wattplan_cache::{Version, tainted_state};
use wattplan_model::{KeepOn, Name, Node, Power, PowerState, Seconds, Time};
use wattplan_planner::{Plan, Snapshot, Switch};

pub use self::record::{Phase, PowerRecord};
use self::switch::NodeSwitch;
pub use self::switch::Step;
use super::Context;
use crate::bmc::{self, Identity, Reading};
use crate::sources::{Meter, Round, Scope};
use crate::telemetry::Metrics;

/// How often every node's pods are looked through. That is well within the time from a taint to a shutdown.
const SURVEY: Seconds = 3.0;

/// A round of samples has this many BMCs read, and none that was read less than `LEAST_REST` ago. Reading one through
/// IPMI starts three programs, and reading them all would eat the saving.
const PROBES_PER_ROUND: usize = 16;
const LEAST_REST: Seconds = 10.0;

#[derive(Default)]
pub struct Switching {
    /// Unset until the stored records have been read, without which nothing is switched.
    nodes: Option<BTreeMap<Name, NodeSwitch>>,
    keep_on: FxHashMap<Name, KeepOn>,
    surveyed: Time,
    last_round: Time,
    /// The nodes with local volumes, and the nodes and volumes that those were found among.
    with_volumes: (FxHashSet<Name>, Version, Weak<Catalog>),
    /// In shadow mode, the nodes that the last plan would have switched off.
    shadowed: FxHashSet<Name>,
    /// The state that each node's metric shows.
    shown: FxHashMap<Name, &'static str>,
}

impl Switching {
    pub fn load(&mut self, records: Vec<PowerRecord>) {
        self.nodes =
            Some(records.into_iter().map(|record| (record.node.clone(), NodeSwitch::new(record, true))).collect());
    }

    pub fn tick(&mut self, cx: &mut Context) {
        if cx.now - self.surveyed >= SURVEY {
            self.survey(cx);
        }
        for name in Vec::from_iter(self.nodes.iter().flat_map(BTreeMap::keys).cloned()) {
            self.reconcile(&name, cx);
        }
    }

    /// Takes in the nodes that are ours to switch, and what keeps each on.
    fn survey(&mut self, cx: &mut Context) {
        let elapsed = cx.now - std::mem::replace(&mut self.surveyed, cx.now);
        let Some(switches) = &mut self.nodes else { return };
        let is_ours =
            |node: &&Arc<Node>| node.profile.control.is_some() || node.taints.iter().any(|taint| taint.is_ours());
        let nodes = Vec::from_iter(cx.cache.nodes.all().iter().filter(is_ours).cloned());
        let (shape, catalog) = (cx.cache.nodes.reshaped(), cx.cache.catalog_version());
        if !nodes.is_empty() && (self.with_volumes.1 != shape || !self.with_volumes.2.ptr_eq(&catalog)) {
            self.with_volumes = (cx.cache.nodes_with_volumes(), shape, catalog);
        }
        self.keep_on.clear();
        for node in &nodes {
            self.keep_on.extend(
                cx.cache.keep_on(node, self.with_volumes.0.contains(&node.name)).map(|why| (node.name.clone(), why)),
            );
            let Some(fresh) = record_of(node, cx) else { continue };
            let switch = switches.entry(node.name.clone()).or_insert_with(|| NodeSwitch::new(fresh.clone(), false));
            // A BMC that has changed must prove itself again. A node that is off is woken through the new one too.
            if (&switch.record.bmc, &switch.record.machine) != (&fresh.bmc, &fresh.machine) {
                (switch.record.bmc, switch.record.machine, switch.record.refused) = (fresh.bmc, fresh.machine, None);
                (switch.verdict, switch.is_probe_due) = (None, true);
            }
            switch.record.stated_boot = fresh.stated_boot;
        }
        self.report(&nodes, elapsed.min(2.0 * SURVEY), cx);
    }

    fn reconcile(&mut self, name: &Name, cx: &mut Context) {
        let Some(switch) = self.nodes.as_mut().and_then(|nodes| nodes.get_mut(name)) else { return };
        let node = cx.cache.nodes.get(name).cloned();
        switch.observe(node.as_deref(), cx);
        switch.act(node.as_deref(), cx);
        let is_idle = node.as_ref().is_some_and(|node| node.is_empty() && switch.state().is_up());
        switch.empty_since = is_idle.then(|| switch.empty_since.unwrap_or(cx.now));
        let power = switch.power(self.keep_on.get(name).copied(), cx);
        let has_changed = cx.cache.nodes.set_power(name, power, switch.empty_since, cx.now);
        cx.replan_if(has_changed);
    }

    pub fn take_answer(
        &mut self,
        step: &Step,
        sent: PowerRecord,
        answer: Result<Option<Reading>, bmc::Error>,
        cx: &mut Context,
    ) {
        let (name, Some(nodes)) = (sent.node.clone(), &mut self.nodes) else { return };
        if *step == Step::Forget && answer.is_ok() {
            cx.cache.nodes.set_power(&name, Power::default(), None, cx.now);
            nodes.remove(&name);
        } else if let Some(switch) = nodes.get_mut(&name) {
            switch.take_answer(step, sent, answer, cx);
            self.reconcile(&name, cx);
        }
    }

    pub fn commit(&mut self, snapshot: &Snapshot, plan: &Plan, cx: &mut Context) {
        let told = std::mem::take(&mut self.shadowed);
        for decision in &plan.power {
            let (planned, reason) = (&snapshot.nodes[decision.node], decision.reason.to_string());
            let switch = self.nodes.as_mut().and_then(|nodes| nodes.get_mut(&planned.name));
            let Some(switch) = switch.filter(|switch| switch.state() == planned.power.state) else { continue };
            if let Some(change @ (Switch::Off | Switch::Wake)) = decision.switch.filter(|_| cx.settings.shadow) {
                if !told.contains(&planned.name) {
                    tracing::info!("node {} would {change}: {reason}", planned.name);
                }
                self.shadowed.insert(planned.name.clone());
                continue;
            }
            switch.switch(decision.switch, &reason, cx);
            if decision.switch.is_some() {
                self.reconcile(&planned.name, cx);
                upkeep::set_deletion_costs(&planned.name, cx);
            }
        }
    }

    /// Has the BMCs read in turn. Where nothing else meters power, their last readings are added to the round.
    pub fn note_round(&mut self, round: &mut Round, cx: &mut Context) {
        let (mut watts, mut stale) = (FxHashMap::default(), FxHashSet::default());
        let last_round = std::mem::replace(&mut self.last_round, cx.now);
        let switches = self.nodes.iter_mut().flat_map(BTreeMap::values_mut);
        let mut rested = Vec::from_iter(switches.filter(|switch| cx.now - switch.last_read >= LEAST_REST));
        rested.sort_by(|a, b| a.last_read.total_cmp(&b.last_read));
        rested.into_iter().take(PROBES_PER_ROUND).for_each(|switch| switch.is_probe_due = true);
        for (name, switch) in self.nodes.iter_mut().flatten() {
            let reading = switch.reading.filter(|reading| !reading.is_off && switch.state().is_up());
            watts.extend(
                reading
                    .and_then(|reading| reading.watts)
                    .filter(|&watts| watts > 0.0)
                    .map(|watts| (name.clone(), watts)),
            );
            stale.extend((switch.last_read < last_round).then(|| name.clone()));
            // That only looks whether its Secret has changed.
            switch.is_probe_due |= switch.record.refused.is_some();
            upkeep::set_deletion_costs(name, cx);
            upkeep::free_daemon_rollouts(name, cx);
            cx.replan_if(true);
        }
        // The fits so far are kept for as long as any node is switched, though no BMC may have answered yet.
        let was_metered = cx.history.power.values().any(|metered| metered.basis.contains(BMC_METER));
        if round.meter.is_none() && (!watts.is_empty() || was_metered && self.nodes.iter().flatten().next().is_some()) {
            (round.meter, round.watts) = (Some(Meter { query: BMC_METER.into(), scope: Scope::Wall }), Ok(watts));
            round.stale_watts = stale;
        }
    }

    fn report(&mut self, nodes: &[Arc<Node>], elapsed: Seconds, cx: &mut Context) {
        let (metrics, states) =
            (&cx.metrics, FxHashMap::from_iter(nodes.iter().map(|it| (it.name.clone(), it.power.state.name()))));
        for (node, state) in self.shown.iter().filter(|&(node, state)| states.get(node) != Some(state)) {
            let _ = metrics.node_power_state.remove_label_values(&[&**node, state]);
        }
        states.iter().for_each(|(node, state)| metrics.node_power_state.with_label_values(&[&**node, state]).set(1));
        for name in PowerState::NAMES {
            metrics
                .power_nodes
                .with_label_values(&[name])
                .set(states.values().filter(|&&state| state == name).count() as i64);
        }
        self.shown = states;
        let saving =
            nodes.iter().filter(|node| node.is_down() && !node.profile.is_unknown()).map(|node| node.watts_saved_off());
        metrics
            .power_off_joules
            .with_label_values(Metrics::PLAIN)
            .inc_by(elapsed * saving.fold(0.0, |sum, watts| sum + watts));
        let fault = |(name, switch): (&Name, &NodeSwitch)| Some((name.clone(), switch.verdict.clone()?.err()?));
        cx.bmc_faults = self.nodes.iter().flatten().filter_map(fault).collect();
        metrics.bmc_faults.with_label_values(Metrics::PLAIN).set(cx.bmc_faults.len() as i64);
    }
}

/// Stands for a query, in what a profile's samples of power are kept under.
const BMC_METER: &str = "the nodes' BMCs";

/// A record for a node that has none, in the phase that its taints show.
fn record_of(node: &Node, cx: &Context) -> Option<PowerRecord> {
    let (phase, since) = match tainted_state(node, cx.now) {
        PowerState::On => (Phase::On, cx.now),
        PowerState::Draining { since } => (Phase::Draining, since),
        _ => (Phase::Stopping, cx.now),
    };
    let machine = cx.cache.nodes.machine(&node.name)?;
    Some(PowerRecord {
        node: node.name.clone(),
        bmc: cx.cache.bmc_of(node)?,
        machine: Identity { system_uuid: machine.system_uuid.clone(), provider_id: machine.provider_id.clone() },
        phase,
        since,
        reason: String::new(),
        shutdowns: Vec::new(),
        is_unanswered: false,
        stated_boot: node.profile.power_off()?.boot_time,
        learned_boot: None,
        woken: None,
        refused: None,
    })
}
