//! The operator: the one writer of status, of users' files and Secrets, and of what exposes external listeners.
//!
//! It puts no finalizer on anything and no broker waits for it, so it can be away for any length of time.

mod cluster;
mod topics;
mod users;

use std::sync::Arc;

use tenure_controller::topics::Rules;
use tenure_journal::Layout;
use tenure_journal::volume::Volume;
use tokio::task::JoinSet;

use crate::connection::Connection;

pub(crate) use cluster::{ClusterSpec, ClusterStatus};

/// Blocks for ever, unless one of its parts panics.
pub fn run(connection: &Connection, volume: Arc<dyn Volume>, layout: Layout, rules: Rules) {
    connection.runtime.block_on(async {
        let mut parts = JoinSet::new();
        parts.spawn(cluster::run(connection.client.clone(), connection.namespace.clone()));
        parts.spawn_blocking({
            let (connection, volume, layout) = (connection.clone(), volume.clone(), layout.clone());
            move || users::run(&connection, &*volume, &layout)
        });
        let connection = connection.clone();
        parts.spawn_blocking(move || topics::run(&connection, volume, layout, rules));
        parts.join_next().await;
    });
}
