//! `--report`: one HTML page that needs no other file, no script and no network.

mod axes;
mod load;
mod power;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use wattplan_sim::{Autoscaler, Rule, Scenario, power_spans};

use super::comparison::Comparison;

pub fn page(scenario: &Scenario, comparison: &Comparison) -> Markup {
    let metered: Vec<_> = comparison.results.iter().map(|outcome| power_spans(scenario, &outcome.schedule)).collect();
    let outcomes = || comparison.results.iter().zip(&metered);
    let horizon = comparison.results.iter().map(|outcome| outcome.summary.horizon_seconds).fold(1.0, f64::max);
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "wattplan: " (comparison.subject()) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { "A replay of " (comparison.subject()) }
                @for verdict in comparison.verdicts() { p.verdict { (verdict) } }
                ul.note { @for caveat in comparison.caveats(scenario) { li { (caveat) } } }

                h2 { "Comparison" }
                (table(comparison))

                h2 { "Power over time" }
                (power::chart(outcomes().map(|(outcome, nodes)| (outcome, &nodes[..])), horizon))

                h2 { "Load by node" }
                p.note { "The nodes that do the most work per joule are at the top." }
                (load::key(scenario.is_idealised() || scenario.has_control()))
                @for (outcome, nodes) in outcomes().take(2) {
                    h3 { (outcome.scheduler) }
                    (load::chart(scenario, nodes, horizon))
                }
            }
        }
    }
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
                        th scope="row" {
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
