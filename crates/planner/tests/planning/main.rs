//! What `cycle` starts, when and where, through the public API.

mod avoidance;
mod build;
mod holding;
mod objective;
mod offers;
mod optimum;
mod pod_sets;
mod properties;
mod queues;
mod rules;
mod switching;
mod unknown_curves;
