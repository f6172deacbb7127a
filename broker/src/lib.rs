//! One broker: it follows the journal, opens what it is given, and speaks the Kafka protocol.
//!
//! This crate depends on `tenure-controller` and `tenure-journal`. It cannot name `kube`. In reading order:
//!
//! - `start` wires a `node` together from its `config` and what `resume` finds, and `stop` drains it.
//! - `follower` tails the journal, and `leaders` opens and closes what each new state calls for.
//! - `api` serves requests from `partitions` and `groups`, to those whom `security` admits.
//! - `tripwires` keeps Metadata from naming a peer that has just crashed.
//! - `vitals`, `metrics` and `http` say how it is doing.

mod api;
mod config;
mod follower;
mod groups;
mod http;
mod leaders;
mod membership;
mod metrics;
mod node;
mod panics;
mod partitions;
mod resume;
mod security;
#[cfg(test)]
mod simulation;
mod size;
mod start;
mod stop;
mod tripwires;
mod upgrade;
mod vitals;
mod volumes;
mod wire;

pub use config::Config;
pub use start::{Options, StartError, run};
