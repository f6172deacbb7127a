//! One broker: it follows the journal, opens what it is given, and speaks the Kafka protocol.
//!
//! This crate depends on `tenure-controller` and `tenure-journal`. It cannot name `kube`.

mod api;
mod groups;
pub mod partition;
mod security;
