//! What a starting broker finds in the journal, and whether it may carry on from there.

use std::sync::Arc;

use tenure_controller::landmark::Surveyor;
use tenure_controller::lease::{LeaseRecord, LeaseStore};
use tenure_controller::message::Probe;
use tenure_journal::assignment::Assignment;
use tenure_journal::ids::{BrokerName, Sequence, SlotId};
use tenure_journal::state::{ClusterState, Topic};
use tenure_journal::volume::Volume;
use tenure_journal::{Cursor, Entry, Layout, LogError, Tailer, fenced};

use crate::error::StartError;
use crate::follower;

/// Reads the journal to its end. One that has lost its last segments looks whole, or new, and carrying on from it
/// would serve every later topic as empty. So it is held against files that are only written after a decision.
pub(crate) fn read_journal(volume: &Arc<dyn Volume>, layout: &Layout) -> Result<(Tailer, Vec<Arc<Topic>>), StartError> {
    // These come first, since a running cluster may move on meanwhile.
    let view = volume.read(&layout.assignment()).ok().and_then(|json| serde_json::from_slice::<Assignment>(&json).ok());
    let slot = layout.slot(SlotId(0));
    let has_served = !fenced::numbers(&**volume, &slot).unwrap_or_default().is_empty();
    let witnesses =
        [view.map(|view| (view.assignment_version, layout.assignment())), has_served.then_some((Sequence(1), slot))];

    let (mut tailer, mut unconfirmed) = (Tailer::open(volume.clone(), &layout.folders()), Sequence(0));
    let mut purged = Vec::new();
    let read = tailer.poll(|entry, state| match entry {
        Entry::Decision { decision, .. } => purged.extend(follower::purged_by(decision, state)),
        // The next claim makes it history.
        Entry::Unconfirmed { decision, .. } => unconfirmed = decision.sequence,
        _ => {}
    });
    read.map_err(
        |error| if matches!(error, LogError::Damaged(_)) { StartError::Damaged(error) } else { error.into() },
    )?;
    let found = tailer.cursor().state().head().sequence.max(unconfirmed);
    match witnesses.into_iter().flatten().find(|(reached, _)| *reached > found) {
        Some((_, witness)) => Err(StartError::Shortened { journal: layout.journal(), found, witness }),
        None => Ok((tailer, purged)),
    }
}

/// Reads the Lease, and holds the journal against it. With the store away, the election does so once it is back.
pub(crate) fn read_lease(
    store: &dyn LeaseStore,
    volume: &Arc<dyn Volume>,
    layout: &Layout,
    cursor: &Cursor,
) -> Result<Option<LeaseRecord>, StartError> {
    let Ok(Some(lease)) = store.read() else { return Ok(None) };
    Surveyor::new(volume.clone(), layout.clone()).check(&lease.record, cursor)??;
    Ok(Some(lease.record))
}

/// The process that the journal has under this name, unless the node id is another name's.
pub(crate) fn predecessor(name: &BrokerName, state: &ClusterState) -> Result<Option<Probe>, StartError> {
    match state.brokers().get(&name.node_id()).map(|row| &row.registration) {
        Some(last) if last.name != *name => {
            Err(StartError::NodeIdTaken { name: name.clone(), holder: last.name.clone() })
        }
        last => Ok(last.map(|last| Probe { address: last.control_address.clone(), incarnation: last.incarnation })),
    }
}
