//! Partitions on the fenced log.

mod batch;
mod log;
mod volumes;

#[doc(hidden)]
pub use batch::{BadBatch, Batch};
pub use log::{Depth, Inspection, Leftover, Salvage, SegmentReport, inspect, rebuild, salvage};
#[doc(hidden)]
pub use log::{Log, OutOfTurn, Policy, Stored, View};
pub use volumes::partition_folder;
