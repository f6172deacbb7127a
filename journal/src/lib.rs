//! The fenced log, the journal of decisions that it carries, and the cluster state folded from them.
//!
//! This crate depends on no other part of Tenure, on no async runtime and on no network. In reading order:
//!
//! - [`volume`]: all file access. [`fenced`]: the log that one writer at a time appends to.
//! - [`decision`]: what the journal records. [`state`]: the one fold over it.

pub mod codec;
pub mod decision;
mod error;
pub mod fenced;
pub mod ids;
mod layout;
mod shortcut;
pub mod state;
pub mod volume;

pub use error::{Damage, During, LogError};
pub use layout::Layout;
pub use shortcut::Shortcut;
