//! wattplan against a real control plane. The topics share one binary, because linking is slow.

mod bad_nodes;
mod chart;
mod commands;
mod crds;
mod dashboard;
mod deadlines;
mod direct;
mod extender;
mod faults;
mod fixtures;
mod harness;
mod jobs;
mod labelled;
mod leadership;
mod learning;
mod metrics_api;
mod overload;
mod power;
mod samples;
mod simulated;
mod soak;
mod soak_power;
mod stuck;
mod tools;
mod upstream;
