//! What no request asks for: retention, and moves to other volumes. One task of each kind serves every partition.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use tenure_catalog::topics::config::{self, Settings};
use tenure_journal::{During, LogError};
use tenure_storage::partition::{Copied, Stop, View};

use super::leader::{Closed, Partition, policy};
use crate::node::Node;

const SHORTEST_RETENTION_INTERVAL: Duration = Duration::from_millis(100);
const MOVE_POLL: Duration = Duration::from_millis(500);
const MOVE_RETRY: Duration = Duration::from_secs(5);
/// Appends wait for the last round of a move, so earlier ones go on until no more than this is left.
const LAST_ROUND_BYTES: u64 = 16 << 20;
/// Producers may write faster than the copy, and must then be made to wait.
const MAX_ROUNDS: usize = 8;

#[derive(Debug, thiserror::Error)]
enum NotMoved {
    #[error(transparent)]
    Closed(#[from] Closed),
    #[error(transparent)]
    Failed(#[from] LogError),
}

pub(crate) async fn run(node: Arc<Node>) {
    node.stopping.run_until_cancelled(futures::future::join(retain(&node), relocate(&node))).await;
}

async fn retain(node: &Arc<Node>) {
    loop {
        tokio::time::sleep(node.storage.config.retention_check_interval.max(SHORTEST_RETENTION_INTERVAL)).await;
        for partition in node.leaders.open_partitions() {
            let settings = node
                .state()
                .topic(partition.id().topic)
                .filter(|topic| config::check(&topic.config).is_ok())
                .map(|topic| Settings::in_force(topic, node.clock.now().surely()));
            let Some(policy) = settings.as_ref().map(policy) else { continue };
            let now = node.clock.now().surely();
            if let Ok(Err(error)) = partition.with_log(move |log| log.retain(&policy, now)).await {
                partition.complain("cannot apply retention", &error);
            }
        }
    }
}

/// Moves one log at a time, so that copies leave the volumes to clients.
async fn relocate(node: &Arc<Node>) {
    let (mut states, mut settled) = (node.states(), BTreeSet::new());
    while states.wait_for(|state| state.topics().any(|topic| !topic.routes.is_empty())).await.is_ok() {
        let (settled_before, mut pause) = (std::mem::take(&mut settled), MOVE_POLL);
        for partition in node.leaders.open_partitions().iter().filter(|partition| partition.route.last_hop() > 0) {
            let tenure = (partition.id(), partition.epoch());
            match if settled_before.contains(&tenure) { Ok(()) } else { follow_route(node, partition).await } {
                Ok(()) => _ = settled.insert(tenure),
                Err(NotMoved::Failed(error)) if partition.view().is_ok() => {
                    partition.complain("cannot move to another volume yet", &error);
                    pause = MOVE_RETRY;
                }
                // Its next leader carries on.
                Err(_) => {}
            }
        }
        tokio::time::sleep(pause).await;
    }
}

/// Takes the log to the end of its route, and deletes what it has left on the way.
async fn follow_route(node: &Arc<Node>, partition: &Arc<Partition>) -> Result<(), NotMoved> {
    let last_hop = partition.route.last_hop();
    if partition.view()?.hop() < last_hop {
        move_log(node, partition).await?;
        tracing::info!(log = partition.label(), volume = partition.route.volume_name(last_hop), "moved");
    }
    for hop in 0..last_hop {
        let (mounts, route) = (node.clone(), partition.route.clone());
        if let Err(error) = node.io(move || route.stop(&mounts, hop)?.clear()).await {
            // The volume may have been retired.
            tracing::debug!(log = partition.label(), %error, "cannot clear an earlier folder");
        }
    }
    Ok(())
}

async fn move_log(node: &Arc<Node>, partition: &Arc<Partition>) -> Result<(), NotMoved> {
    let (mounts, route) = (node.clone(), partition.route.clone());
    let to = node.io(move || route.stop(&mounts, route.last_hop())).await?;
    let (mut copied, floor_bytes) = (Copied::default(), node.storage.config.free_space_floor.as_u64());
    for _ in 0..MAX_ROUNDS {
        let (view, stop, leader) = (partition.view()?, to.clone(), partition.clone());
        copied = node.io(move || copy_round(&view, &stop, copied, floor_bytes, &leader)).await?;
        if partition.view()?.bytes_since(copied) <= LAST_ROUND_BYTES {
            break;
        }
        let now = node.clock.now().wall;
        partition.with_log(move |log| log.seal(now)).await??;
    }
    let now = node.clock.now().wall;
    Ok(partition.with_own_log(move |log| log.move_to(&to, copied, now)).await??)
}

fn copy_round(view: &View, to: &Stop, done: Copied, floor_bytes: u64, leader: &Partition) -> Result<Copied, LogError> {
    view.copy_to(to, done, |bytes| {
        let free_bytes = to.volume.free_bytes(&to.folder).during("measure", &to.folder)?;
        let obstacle = match leader.view() {
            Err(closed) => io::Error::other(closed),
            Ok(_) if free_bytes.saturating_sub(bytes) < floor_bytes => {
                io::Error::other("it would pass the free space floor")
            }
            Ok(_) => return Ok(()),
        };
        Err(obstacle).during("copy to", &to.folder)
    })
}
