//! What no request asks for: retention, and moves to other volumes. One task of each kind serves every partition.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tenure_controller::topics::config::Settings;
use tenure_journal::LogError;
use tenure_journal::ids::WallTime;

use super::leader::{Closed, Partition};
use super::log::{Copied, Policy};
use crate::node::Node;

const MOVE_POLL: Duration = Duration::from_millis(500);
const MOVE_RETRY: Duration = Duration::from_secs(5);
/// Appends wait for the last round of a move, so earlier ones go on until no more than this is left.
const LAST_ROUND_BYTES: u64 = 16 << 20;
/// Unless producers write faster than the copy.
const MAX_ROUNDS: usize = 8;

pub(crate) async fn run(node: Arc<Node>) {
    node.stopping.run_until_cancelled(futures::future::join(retain(&node), relocate(&node))).await;
}

async fn retain(node: &Arc<Node>) {
    loop {
        tokio::time::sleep(Duration::from_millis(node.storage.config.retention_check_interval_ms.get().into())).await;
        for partition in node.leaders.open_partitions() {
            let state = node.state();
            let Some(topic) = state.topic(partition.id().topic) else { continue };
            let policy = Policy::from(&Settings::of(&topic.config));
            if let Ok(Err(error)) = partition.with_log(move |log| log.retain(&policy, WallTime::now())).await {
                partition.complain(&error);
            }
        }
    }
}

async fn relocate(node: &Arc<Node>) {
    let mut settled = BTreeSet::new();
    let mut states = node.states();
    loop {
        if states.borrow_and_update().topics().all(|topic| topic.routes.is_empty()) {
            // The sender lives as long as the node.
            let _ = states.changed().await;
        }
        let mut partitions = node.leaders.open_partitions();
        partitions.retain(|partition| partition.route.last_hop() > 0);
        let (earlier, mut pause) = (std::mem::take(&mut settled), MOVE_POLL);
        for partition in partitions {
            let tenure = (partition.id(), partition.epoch());
            match if earlier.contains(&tenure) { Ok(Ok(())) } else { follow_route(node, &partition).await } {
                Ok(Ok(())) => _ = settled.insert(tenure),
                Ok(Err(error)) if partition.view().is_ok() => {
                    partition.complain(&error);
                    pause = MOVE_RETRY;
                }
                Ok(Err(_)) | Err(Closed) => {}
            }
        }
        tokio::time::sleep(pause).await;
    }
}

/// Takes the log to the end of its route, and deletes what it has left on the way.
async fn follow_route(node: &Arc<Node>, partition: &Arc<Partition>) -> Result<Result<(), LogError>, Closed> {
    let last_hop = partition.route.last_hop();
    if partition.view()?.hop() < last_hop {
        if let Err(error) = move_log(node, partition).await? {
            return Ok(Err(error));
        }
        let (log, volume) = (node.state().label(partition.log_id()), partition.route.volume_name(last_hop));
        tracing::info!(log, volume, "moved to another volume");
    }
    for hop in 0..last_hop {
        let (node, route) = (node.clone(), partition.route.clone());
        if let Err(error) = lengthy(move || route.stop(&node, hop)?.clear()).await? {
            // The volume may have been retired.
            tracing::debug!("{error}");
        }
    }
    Ok(Ok(()))
}

async fn move_log(node: &Arc<Node>, partition: &Arc<Partition>) -> Result<Result<(), LogError>, Closed> {
    let (node, route) = (node.clone(), partition.route.clone());
    let to = match lengthy(move || route.stop(&node, route.last_hop())).await? {
        Ok(stop) => stop,
        Err(error) => return Ok(Err(error)),
    };
    let mut copied = Copied::default();
    for round in 1..=MAX_ROUNDS {
        let (view, stop, leader) = (partition.view()?, to.clone(), partition.clone());
        copied = match lengthy(move || view.copy_to(&stop, copied, || leader.view().is_ok())).await? {
            Ok(copied) => copied,
            Err(error) => return Ok(Err(error)),
        };
        if partition.view()?.bytes_since(copied) <= LAST_ROUND_BYTES || round == MAX_ROUNDS {
            break;
        }
        partition.with_log(|log| log.seal(WallTime::now())).await?.map_err(|_| Closed)?;
    }
    partition.with_own_log(move |log| log.move_to(&to, copied, WallTime::now())).await
}

/// Blocking work that may rightly take minutes.
async fn lengthy<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Closed> {
    tokio::task::spawn_blocking(work).await.map_err(|_| Closed)
}
