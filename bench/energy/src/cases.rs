//! The clusters that are measured, and their replays.

use std::sync::Arc;

use rand::SeedableRng;
use wattplan_model::{DAY, HOUR, Signal, Signals};
use wattplan_planner::{Policy, Snapshot, Stop};
use wattplan_sim::swf::Trace;
use wattplan_sim::{Autoscaler, Rule, Scenario, Scheduler, Summary, replay};

use crate::generate::{self, Random};

#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    Services,
    Batch,
    BatchUnderCarbon,
}

#[derive(Clone, Copy)]
pub struct Case {
    pub name: &'static str,
    pub work: Work,
    pub is_switched: bool,
}

pub const CASES: [Case; 5] = [
    Case { name: "services, idle servers switched off", work: Work::Services, is_switched: true },
    Case { name: "services, every server on", work: Work::Services, is_switched: false },
    Case { name: "batch jobs, idle servers switched off", work: Work::Batch, is_switched: true },
    Case { name: "batch jobs, every server on", work: Work::Batch, is_switched: false },
    Case { name: "the same under a carbon signal, in CO2", work: Work::BatchUnderCarbon, is_switched: false },
];

/// Public data that stands in for what is generated.
pub struct Inputs {
    pub trace: Option<Trace>,
    pub carbon: Option<Signal>,
}

pub struct Outcome {
    pub ours: Summary,
    pub default: Summary,
    /// Of all other rules, the one that uses or emits least.
    pub best: Summary,
}

/// CO2 where there is a signal, and else energy.
pub fn amount(summary: &Summary) -> f64 {
    summary.kg_co2.unwrap_or(summary.kwh)
}

impl Case {
    fn scenario(self, seed: u64, inputs: &Inputs) -> anyhow::Result<Scenario> {
        let random = &mut Random::seed_from_u64(seed);
        let mut nodes = generate::fleet(random, self.is_switched);
        let cpu = nodes.iter().map(|node| node.allocatable.cpu as f64).sum::<f64>();
        let slacks: &[_] =
            if self.work == Work::Batch { &[900.0, HOUR, 4.0 * HOUR] } else { &[HOUR, 6.0 * HOUR, 12.0 * HOUR] };
        let (jobs, services, until) = match (self.work, &inputs.trace) {
            (Work::Services, _) => (Vec::new(), generate::services(random, 0.4 * cpu, 3.0 * DAY), Some(3.0 * DAY)),
            (_, Some(trace)) => (trace.submissions(Some(slacks[2])), Vec::new(), None),
            (_, None) => (generate::jobs(random, 0.3 * cpu, slacks), Vec::new(), None),
        };
        let mut forecasts = Vec::new();
        if self.work == Work::BatchUnderCarbon {
            let both = inputs.carbon.clone().map_or_else(|| generate::carbon(random), |known| [known.clone(), known]);
            let [actual, forecast] = both.map(|signal| Signals { carbon: Some(Arc::new(signal)), price: None });
            nodes.iter_mut().for_each(|node| node.signals = actual.clone());
            forecasts = vec![forecast; nodes.len()];
        }
        let cluster = Snapshot { nodes: nodes.into_iter().map(Arc::new).collect(), ..Snapshot::default() };
        let mut scenario = Scenario::with_services(cluster, jobs, services, until)?;
        scenario.forecasts = forecasts;
        Ok(scenario)
    }

    pub fn run(self, seed: u64, inputs: &Inputs) -> anyhow::Result<Outcome> {
        let scenario = self.scenario(seed, inputs)?;
        let policy = Policy::default();
        let planner = Scheduler::Planner { policy: &policy, seed, stop: &|| Stop::QUICK };
        let autoscalers = Autoscaler::ALL.into_iter().filter(|_| self.is_switched).map(Scheduler::Autoscaler);
        let schedulers = Rule::ALL.into_iter().map(Scheduler::Rule).chain(autoscalers).chain([planner]);
        let schedules = schedulers.map(|it| replay(&scenario, it, |_| ())).collect::<Result<Vec<_>, _>>()?;
        let mut others = Summary::of_all(&scenario, &schedules);
        let ours = others.pop().expect("the planner is the last");
        let best = others.iter().copied().min_by(|a, b| amount(a).total_cmp(&amount(b))).expect("there are rules");
        let spread = Rule::ALL.iter().position(|&rule| rule == Rule::Spread).expect("it is one of the rules");
        Ok(Outcome { ours, default: others[spread], best })
    }
}
