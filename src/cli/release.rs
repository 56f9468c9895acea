//! `wattplan release`.

use std::sync::Arc;

use anyhow::Context;

use super::live::{block_on, connect};
use crate::kube::Writer;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Leave the pods of these namespaces as they are, separated by commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    except_namespaces: Vec<String>,
}

pub fn run(Args { except_namespaces }: Args) -> anyhow::Result<()> {
    let released = block_on(async {
        let writer = Writer::new(connect().await?, Arc::default());
        writer
            .remove_finalizers(|namespace| !except_namespaces.iter().any(|kept| kept.trim() == namespace))
            .await
            .context("cannot release every pod")
    })?;
    super::output::print(&format!("pods released: {released}\n"))
}
