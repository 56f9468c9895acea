//! An assessment as data and as sentences, with the site's overhead included.

use std::collections::BTreeMap;

use serde::Serialize;
use wattplan_model::{DAY, Name, Seconds};
use wattplan_sim::assess::{Assessment, Lever, Obstacle, Outcome};

use crate::cli::output::{count, figure, percent, span};
use crate::cli::rates::Rates;
use crate::cli::words;

pub const YEAR: f64 = 365.0;
/// Under this share, a saving is not worth an install.
const LITTLE: f64 = 0.03;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    /// `present` or `history`.
    basis: &'static str,
    days: f64,
    nodes: usize,
    /// How many nodes have each source of curve.
    curves: BTreeMap<&'static str, usize>,
    pub baseline: Baseline,
    pub levers: Vec<Step>,
    pub obstacles: Vec<Obstacle>,
    /// In kWh a day, as the cluster is. Idle power and the nodes' own work have lines of their own.
    pub shares: Vec<Share>,
    pub notes: Vec<String>,
    #[serde(skip)]
    currency: Option<Name>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    pub kwh_per_day: f64,
    pub kwh_per_year: f64,
    pub cost_per_year: f64,
    pub kg_co2_per_year: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mean_turnaround_seconds: Option<Seconds>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Baseline {
    #[serde(flatten)]
    pub totals: Totals,
    kwh_per_day_range: [f64; 2],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub name: &'static str,
    #[serde(flatten)]
    pub totals: Totals,
    pub saving_percent: f64,
    saved_kwh_per_day_range: [f64; 2],
    mean_nodes_off: f64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Share {
    pub name: Name,
    pub kwh_per_day: f64,
}

impl Answer {
    pub const HEADINGS: [&str; 7] =
        ["lever", "kWh a year", "cost", "t CO2", "saving", "kWh saved: range", "job turnaround"];

    pub fn new(assessment: &Assessment, has_history: bool, rates: &Rates, notes: Vec<String>) -> Self {
        let Assessment { nodes, baseline, shares, .. } = assessment;
        let totals = |outcome: &Outcome| {
            let year = outcome.per_day.times(rates.pue * YEAR);
            let (cost_per_year, kg_co2_per_year) = (year.cost.unwrap_or(0.0), year.grams.unwrap_or(0.0) / 1000.0);
            Totals {
                kwh_per_day: year.kwh() / YEAR,
                kwh_per_year: year.kwh(),
                cost_per_year,
                kg_co2_per_year,
                mean_turnaround_seconds: outcome.mean_turnaround,
            }
        };
        let step = |(lever, outcome): (Lever, &Outcome)| Step {
            name: lever.name(),
            totals: totals(outcome),
            saving_percent: (1e4 * (1.0 - outcome.per_day.joules / baseline.per_day.joules)).round() / 100.0 + 0.0,
            saved_kwh_per_day_range: assessment.saving_range(outcome).map(|kwh| kwh * rates.pue),
            mean_nodes_off: outcome.mean_nodes_off(assessment.span),
        };
        let own = [("(idle)".into(), shares.idle), ("(system)".into(), shares.system)];
        let shares = own.into_iter().chain(shares.namespaces.iter().cloned()).filter(|(_, kwh)| *kwh > 1e-6);
        let mut answer = Self {
            basis: if has_history { "history" } else { "present" },
            days: assessment.span / DAY,
            nodes: nodes.len(),
            curves: words::curve_counts(nodes),
            baseline: Baseline {
                totals: totals(baseline),
                kwh_per_day_range: assessment.baseline_range().map(|kwh| kwh * rates.pue),
            },
            levers: Lever::ALL.into_iter().zip(&assessment.levers).map(step).collect(),
            obstacles: assessment
                .obstacles
                .iter()
                .map(|it| Obstacle { kwh_per_day: it.kwh_per_day * rates.pue, ..it.clone() })
                .collect(),
            shares: shares.map(|(name, kwh)| Share { name, kwh_per_day: kwh * rates.pue }).collect(),
            notes: Vec::new(),
            currency: words::currency(nodes).map(Name::from),
        };
        answer.notes = [answer.method(assessment, rates), notes].concat();
        answer
    }

    fn method(&self, assessment: &Assessment, rates: &Rates) -> Vec<String> {
        let basis = match self.basis {
            "history" => format!("a replay of the last {:.1} days", self.days),
            _ => "the present demand, held for a day".into(),
        };
        let rate = |flag: &str, usual: Option<f64>, has_own: bool| match has_own {
            true => format!("the EnergySignal's {flag}"),
            false => format!("--{flag} {}", usual.unwrap_or(0.0)),
        };
        let varies =
            |signal: Option<&std::sync::Arc<wattplan_model::Signal>>| signal.is_some_and(|it| it.points().len() > 1);
        let [price, carbon] = [
            rate("price", rates.price, assessment.nodes.iter().any(|node| varies(node.signals.price.as_ref()))),
            rate("carbon", rates.carbon, assessment.nodes.iter().any(|node| varies(node.signals.carbon.as_ref()))),
        ];
        let mut notes = vec![
            format!(
                "Energy is modelled from {basis}, as if every pod had opted in. Each lever includes those before it."
            ),
            words::curves(&assessment.nodes),
            format!("Money and CO2 are by {price}, {carbon} and --pue {}.", rates.pue),
        ];
        if self.curves["unknown"] > 0 {
            notes.push("A node whose curve is unknown earns no saving. Install Node Feature Discovery so that the catalogue knows it, or run `wattplan profiles`.".into());
        }
        notes
    }

    /// The answer, and then where the cluster stands.
    pub fn headline(&self) -> [String; 2] {
        let (today, best) = (&self.baseline.totals, &self.levers[self.levers.len() - 1]);
        let amounts = |less: &dyn Fn(fn(&Totals) -> f64) -> f64, [least, most]: [f64; 2]| {
            let money =
                format!("{} {}", figure(less(|it| it.cost_per_year)), self.currency.as_deref().unwrap_or("in money"));
            let [kwh, least, most, tonnes] =
                [less(|it| it.kwh_per_year), least * YEAR, most * YEAR, less(|it| it.kg_co2_per_year) / 1000.0]
                    .map(figure);
            format!("{kwh} kWh a year ({least} to {most}), {money} and {tonnes} t of CO2")
        };
        let (share, saved) =
            (best.saving_percent / 100.0, amounts(&|of| of(today) - of(&best.totals), best.saved_kwh_per_day_range));
        let off = if best.mean_nodes_off >= 0.5 {
            format!(", with {:.0} of them off on average", best.mean_nodes_off)
        } else {
            String::new()
        };
        let answer = match share {
            _ if self.curves["unknown"] == self.nodes => {
                "No saving can be given, since no node's power curve is known.".into()
            }
            ..=0.0 => "There is nothing to save here.".into(),
            ..LITTLE => format!("There is little to save here: {}, or {saved}.", percent(share)),
            _ => format!("wattplan would save {}: {saved}.", percent(share)),
        };
        let used = amounts(&|of| of(today), self.baseline.kwh_per_day_range);
        [
            answer,
            format!(
                "Today its {} come to {used}. With wattplan it would be {} kWh{off}.",
                count(self.nodes, "node"),
                figure(best.totals.kwh_per_year)
            ),
        ]
    }

    /// One cell for each heading: today, and then after each lever.
    pub fn rows(&self) -> impl Iterator<Item = [String; 7]> {
        let row = |name: &str, it: &Totals, saving: String, range: String| {
            let [kwh, cost, tonnes] = [it.kwh_per_year, it.cost_per_year, it.kg_co2_per_year / 1000.0].map(figure);
            [name.into(), kwh, cost, tonnes, saving, range, it.mean_turnaround_seconds.map(span).unwrap_or_default()]
        };
        let levers = self.levers.iter().map(move |it| {
            row(
                it.name,
                &it.totals,
                percent(it.saving_percent / 100.0),
                it.saved_kwh_per_day_range.map(|kwh| figure(kwh * YEAR)).join(" to "),
            )
        });
        [row("today", &self.baseline.totals, String::new(), String::new())].into_iter().chain(levers)
    }
}
