//! The configs of topics and of this broker.

mod alter;
mod describe;

pub(super) use alter::{patch, replace, settings};
pub(super) use describe::{describe, source};

/// The protocol's numbers for what is configured.
mod resource {
    pub(super) const TOPIC: i8 = 2;
    pub(super) const BROKER: i8 = 4;
}
