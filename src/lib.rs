//! A Kubernetes scheduler extender and operator that runs work on the least energy that meets its deadlines.

pub mod cli;
pub mod cluster;
pub mod extender;
pub mod files;
pub mod operator;
pub mod telemetry;
