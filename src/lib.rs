//! A Kubernetes scheduler extender and operator that runs work on the least energy that meets its deadlines.

mod admission;
mod bmc;
pub mod cli;
mod controllers;
mod extender;
pub mod files;
mod http;
mod kube;
mod operator;
mod sources;
pub mod telemetry;
mod tls;
