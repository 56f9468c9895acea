//! A replay as a page.

use maud::{Markup, html};
use wattplan_sim::{Autoscaler, Rule, Scenario, power_spans};

use super::comparison::Comparison;
use crate::cli::report::{self, load, power};

pub fn render(scenario: &Scenario, comparison: &Comparison) -> Markup {
    let horizon = comparison.ours().summary.horizon_seconds.max(1.0);
    let metered: Vec<_> =
        comparison.results.iter().map(|outcome| power_spans(scenario, &outcome.schedule, horizon)).collect();
    let outcomes = || comparison.results.iter().zip(&metered);
    let lines = Vec::from_iter(outcomes().map(|(it, nodes)| power::Line { name: it.scheduler, nodes }));

    let body = html! {
        h1 { (comparison.headline()) }
        p.note { "A replay of " (comparison.subject()) }
        @for verdict in comparison.verdicts() { p.verdict { (verdict) } }
        ul.note { @for caveat in comparison.caveats(scenario) { li { (caveat) } } }

        h2 { "Comparison" }
        (table(comparison))

        @if comparison.has_signals() {
            table {
                thead { tr { @for heading in Comparison::SIGNAL_HEADINGS { th { (heading) } } } }
                tbody { @for outcome in &comparison.results {
                    @let [name, figures @ ..] = comparison.signal_cells(outcome);
                    tr { th scope="row" { (name) } @for figure in figures { td { (figure) } } }
                } }
            }
        }

        h2 { "Power over time" }
        (power::chart(&lines, horizon))
        (power::signals(&scenario.cluster().nodes, horizon))

        h2 { "Load by node" }
        p.note { "The nodes that do the most work per joule are at the top." }
        (load::key(scenario.is_idealised() || scenario.has_control()))
        @for (outcome, nodes) in outcomes().take(2) {
            h3 { (outcome.scheduler) }
            (load::chart(&scenario.cluster().nodes, nodes, horizon))
        }
    };
    report::page(&comparison.subject(), body)
}

fn table(comparison: &Comparison) -> Markup {
    let most = comparison.results.iter().map(|outcome| outcome.summary.kwh).fold(f64::MIN_POSITIVE, f64::max);
    html! {
        div.wide { table {
            thead { tr { @for heading in Comparison::HEADINGS { th { (heading) } } } }
            tbody {
                @for outcome in &comparison.results {
                    @let [name, figures @ ..] = comparison.cells(outcome);
                    tr class=(name) {
                        th.long scope="row" {
                            (name)
                            @if let Some(rule) = Rule::ALL.iter().find(|rule| rule.name() == name) {
                                small { (rule.models()) }
                            }
                            @if let Some(it) = Autoscaler::ALL.iter().find(|it| it.name() == name) {
                            small { (it.models()) }
                        }
                        div.bar style=(format!("width: {:.1}%", 100.0 * outcome.summary.kwh / most)) {}
                        }
                        @for figure in figures { td { (figure) } }
                    }
                }
            }
        } }
    }
}
