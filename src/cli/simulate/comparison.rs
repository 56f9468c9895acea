//! The schedulers' results side by side, and how they are put into words.

use serde::Serialize;
use wattplan_sim::{Rule, Scenario, Schedule, Summary};

use crate::cli::output::{count, span};

#[derive(Serialize)]
pub struct Comparison {
    nodes: usize,
    jobs: usize,
    tasks: usize,
    /// Always `modelled`: no figure here comes from a meter.
    energy: &'static str,
    /// Nodes switch off and on exactly as the scheduler would like.
    idealised: bool,
    /// Some work ran on a node with the generic curve, so no saving is given.
    estimated: bool,
    /// wattplan's, then each rule's.
    pub results: Vec<Outcome>,
}

#[derive(Serialize)]
pub struct Outcome {
    pub scheduler: &'static str,
    #[serde(flatten)]
    pub summary: Summary,
    #[serde(skip)]
    pub schedule: Schedule,
}

impl Comparison {
    pub const HEADINGS: [&str; 9] = [
        "scheduler",
        "kWh",
        "saving",
        "missed",
        "late core-s",
        "makespan",
        "utilisation",
        "mean wait",
        "mean turnaround",
    ];

    pub fn new(scenario: &Scenario, results: Vec<Outcome>) -> Self {
        let (nodes, jobs, tasks) = (scenario.cluster().nodes.len(), scenario.submissions().len(), scenario.tasks());
        let mut stays =
            results.iter().flat_map(|it| it.schedule.runs.iter().map(|run| &run.stay).chain(&it.schedule.services));
        let estimated = stays.any(|stay| scenario.cluster().nodes[stay.node].profile.estimated);
        Self { nodes, jobs, tasks, energy: "modelled", idealised: scenario.is_idealised(), estimated, results }
    }

    pub fn ours(&self) -> &Outcome {
        &self.results[0]
    }

    pub fn rules(&self) -> &[Outcome] {
        &self.results[1..]
    }

    /// One cell for each heading.
    pub fn cells(&self, outcome: &Outcome) -> [String; 9] {
        let (ours, summary) = (self.ours(), &outcome.summary);
        [
            outcome.scheduler.to_owned(),
            format!("{:.*}", if ours.summary.kwh < 10.0 { 3 } else { 1 }, summary.kwh),
            if outcome.scheduler == ours.scheduler || self.estimated {
                String::new()
            } else {
                percent(ours.summary.saving(summary))
            },
            summary.missed.to_string(),
            format!("{:.0}", summary.late_core_seconds),
            span(summary.makespan_seconds),
            percent(summary.utilisation),
            span(summary.mean_wait_seconds),
            span(summary.mean_turnaround_seconds),
        ]
    }

    /// The saving and its price, against the default rule and against the most frugal of the others.
    pub fn verdicts(&self) -> Vec<String> {
        if self.estimated {
            return vec!["No saving is given, since work runs on nodes whose power curve is unknown.".into()];
        }
        let ours = &self.ours().summary;
        let against = |rule: &Outcome, role: &str| {
            let (saving, theirs) = (ours.saving(&rule.summary), &rule.summary);
            let deadlines = match (ours.missed, theirs.missed) {
                (0, 0) => String::new(),
                (ours, theirs) => format!(" It misses {}, against {theirs}.", count(ours, "deadline")),
            };
            format!(
                "Against {}{role}, wattplan uses {} {} energy, and a job takes {} instead of {} on average.{deadlines}",
                rule.scheduler,
                percent(saving.abs()),
                if saving < 0.0 { "more" } else { "less" },
                span(ours.mean_turnaround_seconds),
                span(theirs.mean_turnaround_seconds),
            )
        };
        let is_default = |rule: &&Outcome| rule.scheduler == Rule::Spread.name();
        let default = self.rules().iter().find(is_default).map(|rule| against(rule, ", kube-scheduler's default"));
        let best = self.rules().iter().min_by(|a, b| a.summary.kwh.total_cmp(&b.summary.kwh));
        let role = if self.rules().len() > 1 { ", the most frugal rule here" } else { "" };
        default.into_iter().chain(best.filter(|rule| !is_default(rule)).map(|rule| against(rule, role))).collect()
    }

    pub fn subject(&self) -> String {
        format!("{} of {} on {}", count(self.jobs, "job"), count(self.tasks, "task"), count(self.nodes, "node"))
    }

    /// What a reader must know to trust the figures no more than they deserve.
    pub fn caveats(&self, scenario: &Scenario) -> Vec<String> {
        let horizon = span(self.ours().summary.horizon_seconds);
        let mut caveats = vec![format!(
            "Energy is modelled, for all nodes, from the midnight before the first job until the last deadline \
             or, if later, the scheduler's last task ({horizon} for wattplan)."
        )];
        let generic = scenario.cluster().nodes.iter().filter(|node| node.profile.estimated).count();
        if generic > 0 {
            caveats.push(format!("Estimated: {generic} of the nodes have no power curve, and use a generic one."));
        }
        if self.idealised {
            caveats.push("Idealised: the replay wakes the very node that was chosen, which no autoscaler does.".into());
        }
        if scenario.last_deadline().is_none() {
            caveats.push("No job has a deadline, so none was held for cheaper room.".into());
        }
        caveats
    }
}

fn percent(share: f64) -> String {
    // Adding zero turns -0 into 0.
    format!("{:.1}%", (share * 1000.0).round() / 10.0 + 0.0)
}
