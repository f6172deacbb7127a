//! `tenure lease agent` and `tenure lease watch`: liveness of any host, by the rules of the controller's election.

mod agent;
mod observer;

pub use agent::{HostName, keep};
pub use observer::{LeaseEvent, observe};
