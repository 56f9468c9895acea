//! `wattplan release`.

use std::sync::Arc;

use anyhow::Context;

use super::live::{block_on, connect};
use crate::cluster::Writer;

#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> anyhow::Result<()> {
    let released = block_on(async {
        let writer = Writer::new(connect().await?, Arc::default());
        writer.remove_finalizers(|_| true).await.context("cannot release every pod")
    })?;
    super::output::print(&format!("pods released: {released}\n"))
}
