//! The topics and users that people have asked for, and what must be written to give them those.
//!
//! This crate depends on `tenure-journal` alone among Tenure's. In reading order, each importing only those before it:
//!
//! - [`resource`]: what every custom resource has. `error`: how a catalog refuses.
//! - `turn`: how files that carry authority are replaced.
//! - [`topics`]: KafkaTopic, topic config, and the events that bring the journal in line with them.
//! - [`users`]: KafkaUser, ACLs, SCRAM, and the two files that brokers read in their place.
//! - [`Catalog`]: where a platform keeps both.
//! - [`embedded`]: the catalog on the volume, and the manifests that `tenure apply` puts in it.

mod catalog;
pub mod embedded;
mod error;
pub mod resource;
pub mod topics;
mod turn;
pub mod users;

pub use catalog::{BROKER_MANAGER, Catalog};
pub use error::CatalogError;
