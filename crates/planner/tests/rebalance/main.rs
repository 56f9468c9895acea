//! The rebalancer's decisions, through `cycle`.

mod cases;
mod cluster;
mod neighbours;
mod settling;
