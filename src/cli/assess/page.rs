//! An assessment as a page that can be handed on.

use maud::{Markup, html};
use wattplan_sim::assess::Assessment;

use super::answer::{Answer, YEAR};
use crate::cli::output::{figure, percent};
use crate::cli::report::{self, load, power};

const MOST_ROWS: usize = 15;

pub fn render(answer: &Answer, assessment: &Assessment) -> Markup {
    let ([headline, today], [.., best]) = (answer.headline(), &assessment.levers);
    let lines =
        [("wattplan", best), ("today", &assessment.baseline)].map(|(name, it)| power::Line { name, nodes: &it.spans });
    let total = answer.baseline.totals.kwh_per_day;
    let most = answer.shares.iter().map(|it| it.kwh_per_day).fold(f64::MIN_POSITIVE, f64::max);
    let rest: f64 = answer.shares.iter().skip(MOST_ROWS).map(|it| it.kwh_per_day).sum();
    let shares = answer
        .shares
        .iter()
        .take(MOST_ROWS)
        .map(|it| (&*it.name, it.kwh_per_day))
        .chain((rest > 0.0).then_some(("(other namespaces)", rest)));
    let body = html! {
        h1 { (headline) }
        p.verdict { (today) }

        h2 { "What each step saves" }
        div.wide { table {
            thead { tr { @for heading in Answer::HEADINGS { th { (heading) } } } }
            tbody { @for [name, figures @ ..] in answer.rows() { tr { th scope="row" { (name) } @for cell in figures { td { (cell) } } } } }
        } }
        p.note { "Placement puts pods on efficient servers. Holding lets scheduled jobs wait for them. Power-off switches the idle ones off." }

        h2 { "The servers' power, with and without wattplan" }
        (power::chart(&lines, assessment.span))
        (power::signals(&assessment.nodes, assessment.span))

        h2 { "Which servers would sleep, and when" }
        p.note { "The most efficient are at the top." }
        (load::key(true))
        (load::chart(&assessment.nodes, &best.spans, assessment.span))

        @if !answer.obstacles.is_empty() {
            h2 { "What stands in the way" }
            ul.obstacles { @for it in answer.obstacles.iter().take(MOST_ROWS) {
                li { b { (figure(it.kwh_per_day * YEAR)) " kWh a year: " } (it.subject) small { "To change that, " (it.change) "." } }
            } }
        }

        h2 { "Where the energy goes today" }
        table {
            thead { tr { th { "namespace" } th { "kWh a year" } th { "share" } } }
            tbody { @for (name, kwh) in shares {
                tr.today {
                    th.long scope="row" { (name) div.bar style=(format!("width: {:.1}%", (100.0 * kwh / most).min(100.0))) {} }
                    td { (figure(kwh * YEAR)) }
                    td { (percent(kwh / total)) }
                }
            } }
        }

        h2 { "How this was worked out" }
        ul.note { @for note in &answer.notes { li { (note) } } }
    };
    report::page("what this cluster would save", body)
}
