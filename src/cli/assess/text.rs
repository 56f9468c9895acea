//! An assessment for a terminal: the answer first.

use super::answer::{Answer, YEAR};
use crate::cli::output::{figure, first_rows, plain, table};

const MOST_ROWS: usize = 10;

pub fn render(answer: &Answer, is_wide: bool) -> String {
    let most = if is_wide { usize::MAX } else { MOST_ROWS };
    let obstacles =
        answer.obstacles.iter().map(|it| [figure(it.kwh_per_day * YEAR), it.subject.clone(), it.change.clone()]);
    let shares = answer.shares.iter().map(|it| [it.name.to_string(), figure(it.kwh_per_day * YEAR)]);
    let sections = [
        Some(answer.headline().map(|line| plain(&line)).join("\n")),
        Some(table(Answer::HEADINGS, 1..Answer::HEADINGS.len(), answer.rows())),
        (!answer.obstacles.is_empty())
            .then(|| first_rows(["kWh a year", "what stands in the way", "what to change"], [0], obstacles, most)),
        is_wide.then(|| table(["namespace", "kWh a year"], [1], shares)),
        Some(Vec::from_iter(answer.notes.iter().map(|note| plain(note))).join("\n")),
    ];
    Vec::from_iter(sections.into_iter().flatten()).join("\n\n")
}
