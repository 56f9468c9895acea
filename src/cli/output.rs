//! What the commands print.

use std::fmt::Display;
use std::io;
use std::io::{IsTerminal, Write};

use comfy_table::{CellAlignment, Table, presets};
use jiff::SignedDuration;
use serde::Serialize;
use tracing_subscriber::EnvFilter;
use wattplan_model::Seconds;

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Yaml,
}

impl Format {
    /// Prints `data`, or the text that `table` makes for people.
    pub fn print(self, data: &impl Serialize, table: impl FnOnce() -> String) -> anyhow::Result<()> {
        print(&match self {
            Self::Table => table(),
            Self::Json => serde_json::to_string_pretty(data)?,
            Self::Yaml => serde_saphyr::to_string(data)?,
        })
    }
}

/// Prints whole lines. A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &str) -> anyhow::Result<()> {
    match writeln!(io::stdout().lock(), "{}", text.trim_end_matches('\n')) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Tells the user something on standard error, as a `warning` or an `error`.
pub fn tell(level: &str, message: impl Display) {
    // If standard error is closed, there is nobody to tell.
    let _ = writeln!(io::stderr(), "{level}: {}", plain(&message.to_string()));
}

/// One line that a terminal shows and does not obey, whatever a name or a message holds.
pub fn plain(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || reorders(c) { line.extend(c.escape_default()) } else { line.push(c) }
    }
    line
}

/// Columns in kubectl's style. Those numbered in `numeric` are aligned to the right.
pub fn table<const N: usize>(
    header: [&str; N],
    numeric: impl IntoIterator<Item = usize>,
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| plain(&cell))));
    let numeric: Vec<_> = numeric.into_iter().collect();
    for (at, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 3));
        if numeric.contains(&at) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

/// `1 task`, `2 tasks`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// To the second: `1h 40m 5s`.
pub fn span(seconds: Seconds) -> String {
    format!("{:#}", SignedDuration::from_secs(seconds.max(0.0).round() as i64))
}

/// For the commands that run until they are stopped.
pub fn start_log() {
    let filter = EnvFilter::builder().with_default_directive(tracing::Level::INFO.into()).from_env_lossy();
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr);
    log.with_ansi(io::stderr().is_terminal()).init();
}
