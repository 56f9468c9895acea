//! The schedulers' results side by side, and how they are put into words.

use std::collections::BTreeMap;

use serde::Serialize;
use wattplan_sim::{Rule, Scenario, Schedule, Summary};

use crate::cli::output::{count, figure, percent, span};
use crate::cli::words;

#[derive(Serialize)]
pub struct Comparison {
    nodes: usize,
    jobs: usize,
    tasks: usize,
    deployments: usize,
    #[serde(skip)]
    switches: bool,
    #[serde(skip)]
    currency: String,
    /// Always `modelled`: no figure here comes from a meter.
    energy: &'static str,
    /// Nodes switch off and on exactly as the scheduler would like.
    idealised: bool,
    /// Some work ran on a node with the generic curve, so no saving is given.
    estimated: bool,
    /// How many nodes have each source of curve.
    curves: BTreeMap<&'static str, usize>,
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

        let is_unknown = |node: usize| scenario.cluster().nodes[node].profile.is_unknown();
        let estimated = results.iter().flat_map(|it| it.schedule.stays()).any(|stay| is_unknown(stay.node))
            || results.iter().flat_map(|it| &it.schedule.sleeps).any(|it| is_unknown(it.node));
        let (deployments, switches) = (scenario.services().len(), scenario.has_control());
        Self {
            nodes,
            jobs,
            tasks,
            deployments,
            switches,
            currency: words::currency(&scenario.cluster().nodes).unwrap_or_default().into(),
            energy: "modelled",
            idealised: scenario.is_idealised(),
            estimated,
            curves: words::curve_counts(&scenario.cluster().nodes),
            results,
        }
    }

    pub const SERVICE_HEADINGS: [&str; 4] = ["scheduler", "short replica-s", "evictions", "power cycles"];

    pub fn has_services(&self) -> bool {
        self.deployments > 0 || self.switches
    }

    pub fn service_cells(Outcome { scheduler, summary, .. }: &Outcome) -> [String; 4] {
        [
            scheduler.to_string(),
            format!("{:.0}", summary.short_replica_seconds),
            summary.evictions.to_string(),
            summary.power_cycles.to_string(),
        ]
    }

    pub const SIGNAL_HEADINGS: [&str; 5] = ["scheduler", "kg CO2", "saving", "cost", "saving"];

    pub fn has_signals(&self) -> bool {
        self.ours().summary.kg_co2.or(self.ours().summary.cost).is_some()
    }

    pub fn signal_cells(&self, Outcome { scheduler, summary, .. }: &Outcome) -> [String; 5] {
        let cells = |of: fn(&Summary) -> Option<f64>, unit: &str| {
            let saving = of(&self.ours().summary)
                .zip(of(summary))
                .filter(|(_, theirs)| *theirs > 0.0 && *scheduler != self.ours().scheduler && !self.estimated);
            [
                of(summary).map(|it| format!("{} {unit}", figure(it)).trim().into()),
                saving.map(|(ours, theirs)| percent(1.0 - ours / theirs)),
            ]
            .map(Option::unwrap_or_default)
        };
        let ([carbon, less_carbon], [cost, less_cost]) =
            (cells(|it| it.kg_co2, ""), cells(|it| it.cost, &self.currency));
        [scheduler.to_string(), carbon, less_carbon, cost, less_cost]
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

    /// What wattplan saves against the first rule.
    pub fn headline(&self) -> String {
        let ours = &self.ours().summary;
        match self.rules().first().filter(|_| !self.estimated) {
            None => format!("wattplan uses {} kWh.", figure(ours.kwh)),
            Some(Outcome { scheduler, summary, .. }) => {
                let (kwh, share) = (figure((summary.kwh - ours.kwh).abs()), percent(ours.saving(summary).abs()));
                let verb = if ours.kwh > summary.kwh { "uses a further" } else { "saves" };
                let change = |ours: Option<f64>, theirs: Option<f64>, unit: &str| {
                    let less = theirs? - ours?;
                    Some(format!(
                        " That is {} {unit} {}.",
                        figure(less.abs()),
                        if less < 0.0 { "more" } else { "less" }
                    ))
                };
                let changes =
                    [change(ours.kg_co2, summary.kg_co2, "kg of CO2"), change(ours.cost, summary.cost, &self.currency)];
                format!(
                    "wattplan {verb} {kwh} kWh, or {share}, against {scheduler}.{}",
                    String::from_iter(changes.into_iter().flatten())
                )
            }
        }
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
            let price = match self.jobs {
                0 => String::new(),
                _ => format!(
                    ", and a job takes {} instead of {} on average",
                    span(ours.mean_turnaround_seconds),
                    span(theirs.mean_turnaround_seconds)
                ),
            };
            let (kwh, digits) = ((ours.kwh - theirs.kwh).abs(), if ours.kwh < 10.0 { 3 } else { 1 });
            format!(
                "Against {}{role}, wattplan uses {} {} energy{price}.{deadlines} The difference is {kwh:.digits$} kWh.",
                rule.scheduler,
                percent(saving.abs()),
                if saving < 0.0 { "more" } else { "less" },
            )
        };
        let is_default = |rule: &&Outcome| rule.scheduler == Rule::Spread.name();
        let default = self.rules().iter().find(is_default).map(|rule| against(rule, ", kube-scheduler's default"));
        let best = self.rules().iter().min_by(|a, b| a.summary.kwh.total_cmp(&b.summary.kwh));
        let role = if self.rules().len() > 1 { ", the most frugal rule here" } else { "" };
        default.into_iter().chain(best.filter(|rule| !is_default(rule)).map(|rule| against(rule, role))).collect()
    }

    pub fn subject(&self) -> String {
        let deployments = if self.deployments > 0 {
            format!(" and {}", count(self.deployments, "Deployment"))
        } else {
            String::new()
        };
        format!(
            "{} of {}{deployments} on {}",
            count(self.jobs, "job"),
            count(self.tasks, "task"),
            count(self.nodes, "node")
        )
    }

    /// What a reader must know to trust the figures no more than they deserve.
    pub fn caveats(&self, scenario: &Scenario) -> Vec<String> {
        let horizon = span(self.ours().summary.horizon_seconds);
        let mut caveats = vec![format!(
            "Energy is modelled, for all nodes, from the midnight before the first job until the last deadline \
             or `--until`, or, if later, the last task of any scheduler: {horizon} in all."
        )];
        caveats.push(words::curves(&scenario.cluster().nodes));
        if self.idealised {
            caveats.push("Idealised: the replay wakes the very node that was chosen, which no autoscaler does.".into());
        }
        if scenario.last_deadline().is_none() && self.jobs > 0 {
            caveats.push("No job has a deadline, so none was held for cheaper room.".into());
        }
        caveats
    }
}
