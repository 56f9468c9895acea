//! Where programs are, and how to run one to its end.

use std::collections::BTreeMap;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};

/// A path in the checkout.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

/// A program that `scripts/tool` knows, such as `kubectl`, `helm` or `promtool`. It is fetched if it must be.
pub fn tool(name: &str) -> PathBuf {
    static FOUND: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    if let Some(path) = FOUND.lock().unwrap().get(name) {
        return path.clone();
    }
    let path = PathBuf::from(run(Command::new(repository("scripts/tool")).arg(name)).trim());
    FOUND.lock().unwrap().insert(name.into(), path.clone());
    path
}

/// The binary under test: `WATTPLAN_BINARY`, or else the one that Cargo built with the same profile.
pub fn wattplan_binary() -> PathBuf {
    let path = std::env::var_os("WATTPLAN_BINARY").map_or_else(|| build_folder().join("wattplan"), PathBuf::from);
    assert!(path.exists(), "{} is missing: run `cargo build --workspace --bins`", path.display());
    path
}

/// A number from the environment.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

/// More flags for `wattplan run`, from `FLAGS` in the environment.
pub fn extra_flags() -> String {
    std::env::var("FLAGS").unwrap_or_default()
}

/// `target/debug` or `target/release`, wherever Cargo is set to keep them.
pub(crate) fn build_folder() -> PathBuf {
    static TARGET: LazyLock<String> = LazyLock::new(|| run(&mut Command::new(repository("scripts/target-dir"))));
    Path::new(TARGET.trim_end()).join(if cfg!(debug_assertions) { "debug" } else { "release" })
}

/// Runs a command that must succeed, and returns what it printed.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    match try_run(command, "") {
        Ok(output) => output,
        Err(error) => panic!("{command:?} failed:\n{error}"),
    }
}

/// Runs a command on some input. Gives its standard output, or on failure its standard error and then its output.
pub(crate) fn try_run(command: &mut Command, input: &str) -> Result<String, String> {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input.as_bytes()).and_then(|()| stdin.rewind()).unwrap();
    let output = command.stdin(stdin).output().map_err(|error| error.to_string())?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    if output.status.success() {
        Ok(stdout.into())
    } else {
        Err((String::from_utf8_lossy(&output.stderr) + stdout).into())
    }
}
