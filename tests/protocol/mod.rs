//! The Kafka protocol, request by request.

pub(crate) mod client;
