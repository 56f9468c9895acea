//! Remembers the nodes that reject or fail pods, and has work avoid them for a growing time.

use std::mem;

use kube::runtime::events::EventType;
use rustc_hash::FxHashMap;
use wattplan_cache::NodeReport;
use wattplan_model::{Name, Seconds, Time};

use super::Context;
use super::action::node_reference;

/// One or two may be chance: a kubelet that was a moment behind, or a job with a fault of its own.
const STRIKES: u32 = 3;
const FIRST_AVOIDANCE: Seconds = 60.0;
const LONGEST_AVOIDANCE: Seconds = 6.0 * 3600.0;

/// By node.
#[derive(Default)]
pub struct NodeHealth(FxHashMap<Name, Record>);

/// What has gone wrong on a node since a pod last ran there.
#[derive(Default)]
struct Record {
    strikes: u32,
    /// The workloads whose tasks have failed here. Each is one strike, so that no one job can shut a node out.
    failed: Vec<Name>,
    /// The length of the last avoidance.
    avoidance: Seconds,
    until: Option<Time>,
}

impl NodeHealth {
    pub fn reconcile(&mut self, cx: &mut Context) {
        for (node, report) in mem::take(&mut cx.cache.changes.node_reports) {
            // What ends on an avoided node was placed before it was avoided, and is no news.
            if self.0.get(&node).is_some_and(|record| record.until.is_some()) {
                continue;
            }
            if report == NodeReport::Ran {
                self.0.remove(&node);
                continue;
            }
            let record = self.0.entry(node.clone()).or_default();
            match report {
                NodeReport::Failed(workload) if record.failed.contains(&workload) => continue,
                NodeReport::Failed(workload) => record.failed.push(workload),
                _ => {}
            }
            record.strikes += 1;
            if record.strikes >= STRIKES {
                record.avoid(&node, cx);
            }
        }
    }

    /// Gives nodes another try. One more strike has them avoided again.
    pub fn expire(&mut self, cx: &mut Context) {
        self.0.retain(|node, record| {
            let is_gone = cx.cache.nodes.id(node).is_none();
            if record.until.take_if(|until| *until <= cx.now || is_gone).is_some() {
                record.failed.clear();
                cx.cache.nodes.set_avoided(node, None, cx.now);

                cx.replan_if(true);
            }
            !is_gone
        });
    }
}

impl Record {
    fn avoid(&mut self, node: &Name, cx: &mut Context) {
        self.avoidance = (2.0 * self.avoidance).clamp(FIRST_AVOIDANCE, LONGEST_AVOIDANCE);
        self.until = Some(cx.now + self.avoidance);
        cx.cache.nodes.set_avoided(node, self.until, cx.now);

        let note = format!(
            "it keeps rejecting or failing pods, so work that can run elsewhere avoids it for {} min",
            self.avoidance / 60.0
        );
        cx.event(&node_reference(node), EventType::Warning, "Avoided", &note);
        cx.replan_if(true);
    }
}
