//! `tenure lease agent` and `tenure lease watch`: liveness of any host, by the rules of the controller's election.

mod agent;
mod observer;

pub use agent::{Host, keep};
pub use observer::{Change, observe};
