//! Tenure on Kubernetes. This is the only crate that talks to an API server.
//!
//! - [`platform`] gives a broker its lease store, catalog and peers. None is needed to start or to serve.
//! - [`crds`] defines the custom resources, and [`operator`] turns them into files, Secrets, routes and status.
//! - [`leases`] keeps and observes Leases for hosts that are not brokers.

mod catalog;
mod connection;
mod controller_lease;
mod definitions;
pub mod leases;
pub mod operator;
mod peers;
mod policy;
mod resources;
mod topic_watch;
mod watch;

use std::sync::Arc;

use tenure_controller::Platform;
use tenure_controller::peers::NoPeers;

pub use connection::{ConnectError, Connection};
pub use definitions::crds;

/// What a broker takes from Kubernetes. `service` is the brokers' headless Service.
pub fn platform(connection: &Connection, service: Option<&str>) -> Platform {
    Platform {
        lease: Arc::new(controller_lease::ControllerLease::new(connection)),
        catalog: Arc::new(catalog::ResourceCatalog::new(connection)),
        peers: match service {
            Some(service) => Arc::new(peers::Endpoints::new(connection, service)),
            None => Arc::new(NoPeers),
        },
        // The operator does the reconciling.
        chore: None,
    }
}
