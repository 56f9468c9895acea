//! The `wattplan` binary, on files. The topics share one test binary, because linking is slow.

mod assess;
mod cluster_rules;
mod explain;
mod files;
mod generated;
mod moves;
mod objects;
mod ordinary;
mod plan;
mod signals;
mod simulate;

use std::io::Write;
use std::process::{Command, Stdio};

/// The binary, in the root of the checkout, with no cluster in reach. It has 2 GB and a minute of CPU, so input that
/// should be refused, and is swallowed, ends in a crash.
fn command(args: &[&str]) -> Command {
    let mut command = Command::new("bash");
    command.args(["-c", r#"ulimit -d 2000000 -t 60; exec "$0" "$@""#, env!("CARGO_BIN_EXE_wattplan")]);
    command.args(args).current_dir(env!("CARGO_MANIFEST_DIR"));
    command.env("KUBECONFIG", "/nonexistent").env_remove("KUBERNETES_SERVICE_HOST");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// What it printed on standard output if it succeeded, or else on standard error. A crash fails the test.
#[track_caller]
fn wattplan(args: &[&str], input: impl AsRef<[u8]>) -> Result<String, String> {
    let mut child = command(args).spawn().unwrap();
    // A command that refuses its arguments never reads this.
    let _ = child.stdin.take().unwrap().write_all(input.as_ref());
    let output = child.wait_with_output().unwrap();
    let errors = String::from_utf8(output.stderr).unwrap();
    match output.status.code() {
        Some(0) => Ok(String::from_utf8(output.stdout).unwrap()),
        Some(1 | 2) => Err(errors),
        _ => panic!("wattplan {args:?} ended with {}: {errors}", output.status),
    }
}
