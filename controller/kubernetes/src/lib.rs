//! Tenure on Kubernetes. This is the only crate that talks to an API server.
//!
//! - [`Platform`] gives a broker its lease store, catalog and peers. None is needed to start or to serve.
//! - [`crds`] defines the custom resources, and [`operator`] turns them into files, Secrets, routes and status.
//! - [`leases`] keeps and observes Leases for hosts that are not brokers.

mod catalog;
mod connection;
mod controller_lease;
pub mod leases;
pub mod operator;
mod peers;
mod resources;
mod watch;

use std::sync::Arc;

use tenure_controller::catalog::Catalog;
use tenure_controller::lease::LeaseStore;
use tenure_controller::peers::{NoPeers, Peers};

pub use connection::{ConnectError, Connection};
pub use resources::crds;

/// What a broker takes from Kubernetes.
pub struct Platform {
    pub lease: Arc<dyn LeaseStore>,
    pub catalog: Arc<dyn Catalog>,
    pub peers: Arc<dyn Peers>,
}

impl Platform {
    /// `service` is the brokers' headless Service.
    pub fn new(connection: &Connection, service: Option<&str>) -> Self {
        Self {
            lease: Arc::new(controller_lease::ControllerLease::new(connection)),
            catalog: Arc::new(catalog::ResourceCatalog::new(connection)),
            peers: match service {
                Some(service) => Arc::new(peers::Endpoints::new(connection, service)),
                None => Arc::new(NoPeers),
            },
        }
    }
}
