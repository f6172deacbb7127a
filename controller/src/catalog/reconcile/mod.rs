//! Turns catalog objects into files and status. No broker waits for it.
//!
//! On Kubernetes the operator runs [`Topics`]. On the embedded platform the controller runs [`embedded()`].

mod embedded;
mod topics;
mod users;

pub use embedded::embedded;
pub(crate) use topics::CONFIG_FILE;
pub use topics::{Changes, Topics};
