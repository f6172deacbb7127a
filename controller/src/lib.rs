//! Who is controller, who is alive, and who leads what.
//!
//! This crate depends on `tenure-journal` alone among Tenure's. What a platform provides comes in through the traits
//! in [`lease`], [`catalog`] and [`peers`].

pub mod catalog;
pub mod lease;
pub mod peers;
pub mod placement;
pub mod topics;
pub mod users;
