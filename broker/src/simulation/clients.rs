//! One idempotent producer for each partition, and one committing consumer for each of two group slots. Any broker
//! that believes it leads may be serving the request that a client is retrying.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use tenure_journal::LogError;
use tenure_journal::fenced::Claimant;
use tenure_journal::ids::{LogId, Offset, PartitionId, PartitionIndex, TopicId, WallTime};
use tenure_journal::sim::chance;
use tenure_journal::state::ClusterState;
use tenure_journal::volume::Volume;

use super::World;
use crate::groups::{Caller, Committed, Coordinator, Now, SlotLog};
use crate::partition::{Draft, Log, Policy};

const SLOTS_IN_USE: u8 = 2;
const GROUP: &str = "billing";
const CONSUMED: PartitionId = PartitionId { topic: TopicId(uuid::Uuid::nil()), index: PartitionIndex(0) };
const POLICY: Policy =
    Policy { segment_bytes: Some(500), segment_age: None, retention_bytes: Some(1000), retention_age: None };

/// How many records, or commits, each client has had acknowledged. Record n belongs at offset n.
#[derive(Default)]
pub(super) struct Clients(pub BTreeMap<LogId, u64>);

pub(super) enum Open {
    Partition(Box<Log>, String),
    Slot(SlotLog, Box<Coordinator>),
}

/// No fault in the simulation flips a bit, so no reader may ever find damage.
pub(super) fn not_damage(error: &LogError) {
    assert!(!matches!(error, LogError::Damaged(_)), "{error}");
}

pub(super) fn is_in_use(log: LogId) -> bool {
    !matches!(log, LogId::Slot(slot) if slot.0 >= SLOTS_IN_USE)
}

impl Open {
    pub(super) fn claim(
        world: &World,
        volume: &Arc<dyn Volume>,
        state: &ClusterState,
        log: LogId,
        by: &Claimant,
        wall: WallTime,
    ) -> Result<Option<Self>, LogError> {
        Ok(match log {
            LogId::Partition(id) => {
                let name = &state.topic(id.topic).unwrap().name;
                let log = Log::open(volume.clone(), &world.layout.partition(name, id.topic, id.index), by, wall)?;
                Some(Self::Partition(Box::new(log), name.to_string()))
            }
            LogId::Slot(slot) if is_in_use(log) => {
                let (log, stored) = SlotLog::claim(volume.clone(), &world.layout.slot(slot), by, None)?;
                Some(Self::Slot(
                    log,
                    Box::new(Coordinator::new(
                        Default::default(),
                        stored,
                        Now { tick: Instant::now(), wall, surely: wall },
                    )),
                ))
            }
            LogId::Slot(_) => None,
        })
    }

    pub(super) fn serve(&mut self, world: &World, id: LogId, wall: WallTime) -> Result<(), LogError> {
        let next = world.clients.lock().0.get(&id).copied().unwrap_or(0);
        match self {
            Self::Partition(log, _) => {
                let mut draft = Draft::new([(wall.0, next.to_string().into_bytes())]);
                draft.producer = (7, 0, next as i32);
                let answer = log.append(&mut [draft.batch()], &POLICY, wall)?.remove(0);
                if self.is_deleted(world) {
                    return Ok(());
                }
                assert_eq!(answer.map(|stored| stored.offset), Ok(Offset(next)), "a record was lost or duplicated");
            }
            Self::Slot(log, coordinator) => {
                let commit = Committed { offset: next as i64 + 1, ..Committed::default() };
                coordinator
                    .commit(
                        GROUP,
                        Caller::OUTSIDER,
                        vec![(CONSUMED, commit)],
                        Now { tick: Instant::now(), wall, surely: wall },
                    )
                    .unwrap();
                log.write(coordinator.take_write(chance(0.2)))?;
            }
        }
        // The acknowledgement can be lost, and the client then sends the same again.
        if chance(0.8) {
            world.clients.lock().0.entry(id).and_modify(|acked| *acked = (*acked).max(next + 1)).or_insert(next + 1);
        }
        match self {
            Self::Partition(log, _) if chance(0.3) => log.retain(&POLICY, wall),
            Self::Slot(log, _) if chance(0.3) => log.trim(),
            _ if chance(0.3) => self.consume(world, id),
            _ => Ok(()),
        }
    }

    /// Reads everything, and checks it against what had been acknowledged before the read began.
    pub(super) fn consume(&mut self, world: &World, id: LogId) -> Result<(), LogError> {
        let acked = world.clients.lock().0.get(&id).copied().unwrap_or(0);
        let found = match self {
            Self::Partition(log, _) => {
                log.check()?;
                let (view, mut sequences) = (log.view(), Vec::new());
                let kept = view.offsets();
                while kept.start.0 + (sequences.len() as u64) < kept.end.0 {
                    let bytes = view.read(Offset(kept.start.0 + sequences.len() as u64), 1, true)?;
                    sequences.push(u64::from(u32::from_be_bytes(bytes[53..57].try_into().unwrap())));
                }
                let is_whole = sequences.into_iter().eq(kept.start.0..kept.end.0);
                assert!(is_whole || self.is_deleted(world), "a record is not at its offset");
                kept.end.0
            }
            Self::Slot(log, coordinator) => {
                log.write(coordinator.take_write(false))?;
                coordinator.offsets(GROUP).map_or(0, |offsets| offsets[&CONSUMED].offset as u64)
            }
        };
        assert!(found >= acked || self.is_deleted(world), "{id:?} has {found} of {acked} acknowledged writes");
        Ok(())
    }

    /// Nothing is promised about a topic once it has been deleted.
    fn is_deleted(&self, world: &World) -> bool {
        matches!(self, Self::Partition(_, name) if world.api.lock().topics.iter().all(|topic| topic.topic_name != *name))
    }
}
