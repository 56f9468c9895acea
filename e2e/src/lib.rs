//! Runs wattplan against a real Kubernetes control plane.
//!
//! ```no_run
//! use wattplan_e2e::{Cluster, Node};
//!
//! let cluster = Cluster::start(); // etcd, kube-apiserver, kube-controller-manager and the CRDs
//! cluster.add_nodes([Node::new("n1").cpu("8"), Node::new("n2").cpu("8").speed(2.0)]);
//! let wattplan = cluster.wattplan(&["--seed", "1"]); // `wattplan run`, and the kube-scheduler that calls it
//!
//! cluster.apply_path("examples/job.yaml");
//! wattplan.restart(); // kill -9
//! cluster.wait_for_phase("energyjobs", "default/render", "Succeeded");
//! assert!(cluster.kubelets.runs().iter().all(|run| run.succeeded()));
//! ```
//!
//! Calls block, and panic when they fail. A test that panics prints the end of every program's log, and leaves the
//! whole logs in `target/debug/e2e-logs/`. However a test ends, its programs and their data are removed.
//!
//! The `wattplan` binary is taken from the target folder: run `cargo build --workspace --bins` first.

mod api;
mod bmc;
mod cluster;
mod control_plane;
mod link;
mod process;
mod programs;
mod prometheus;
mod real_nodes;
mod sandbox;
mod stand_in;
mod wait;
mod wattplan;

pub use api::Api;
pub use bmc::Bmc;
pub use cluster::Cluster;
pub use link::Link;
pub use process::Process;
pub use programs::{extra_flags, repository, run, setting, tool, wattplan_binary};
pub use prometheus::Prometheus;
pub use real_nodes::{BRIDGE, RealNodes};
pub use sandbox::Sandbox;
pub use stand_in::{Ending, Kubelets, Node, Run};
pub use wait::{eventually, eventually_within, holds_for, wait_until};
pub use wattplan::{Setup, Wattplan};
