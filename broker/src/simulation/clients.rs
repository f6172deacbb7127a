//! One idempotent producer for each partition, and one committing consumer for each of two group slots. Any broker
//! that believes it leads may be serving the request that a client is retrying.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tenure_controller::clock::Moment;
use tenure_journal::LogError;
use tenure_journal::fenced::Claimant;
use tenure_journal::ids::{LogId, Offset, PartitionId, PartitionIndex, TopicId, WallTime};
use tenure_journal::sim::{self, chance};
use tenure_journal::state::ClusterState;
use tenure_journal::volume::Volume;
use tenure_storage::batch::Draft;
use tenure_storage::partition::{Log, Policy};
use tenure_storage::slot::{Committed, SlotLog};

use super::{World, checks};
use crate::groups::{Caller, Coordinator, Now};

const SLOTS_IN_USE: u8 = 2;
const GROUP: &str = "billing";
const CONSUMED: PartitionId = PartitionId { topic: TopicId(uuid::Uuid::nil()), index: PartitionIndex(0) };
const POLICY: Policy = Policy {
    segment_bytes: Some(500),
    segment_age: None,
    retention_bytes: Some(1000),
    retention_age: Some(Duration::from_secs(86_400)),
};

#[derive(Default)]
pub(super) struct Clients {
    /// How many records, or commits, each client has had acknowledged. Record n belongs at offset n.
    pub acked: BTreeMap<LogId, u64>,
    pub mode: Mode,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Mode {
    #[default]
    Busy,
    /// No client writes.
    Quiet,
    /// Every broker closes its logs.
    Stopping,
}

/// What a clock that is right says.
pub(super) fn true_time() -> WallTime {
    WallTime(1_772_366_400_000).plus(sim::now())
}

fn group_time(now: Moment) -> Now {
    Now { tick: Instant::now(), wall: now.wall, surely: now.surely() }
}

/// Nothing is promised about a topic once it has been deleted.
pub(super) fn is_deleted(world: &World, topic: &str) -> bool {
    world.api.lock().topics.iter().all(|wanted| wanted.topic_name != topic)
}

pub(super) enum Open {
    Partition(Box<Log>, String),
    Slot(SlotLog, Box<Coordinator>),
}

/// Nothing is damaged until the brokers have stopped, so none of them may ever find damage.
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
        now: Moment,
    ) -> Result<Option<Self>, LogError> {
        let (folder, opened) = (checks::folder(world, state, log), state.leadership(log).unwrap().opened);
        Ok(match log {
            LogId::Partition(id) => {
                let name = &state.topic(id.topic).unwrap().name;
                match Log::open_after(volume.clone(), &folder, by, opened, now.wall) {
                    Err(LogError::Damaged(_)) if is_deleted(world, name.as_str()) => None,
                    log => Some(Self::Partition(Box::new(log?), name.to_string())),
                }
            }
            LogId::Slot(_) if is_in_use(log) => {
                let (log, stored) = SlotLog::claim(volume.clone(), &folder, by, opened)?;
                Some(Self::Slot(log, Box::new(Coordinator::new(Default::default(), stored, group_time(now)))))
            }
            LogId::Slot(_) => None,
        })
    }

    pub(super) fn serve(&mut self, world: &World, id: LogId, now: Moment) -> Result<(), LogError> {
        let next = world.clients.lock().acked.get(&id).copied().unwrap_or(0);
        match self {
            Self::Partition(log, _) => {
                let mut draft = Draft::new([(true_time().0, next.to_string().into_bytes())]);
                draft.producer = (7, 0, next as i32);
                let answer = log.append(&mut [draft.batch()], &POLICY, now.wall)?.remove(0);
                if self.is_deleted(world) {
                    return Ok(());
                }
                assert_eq!(answer.map(|stored| stored.offset), Ok(Offset(next)), "a record was lost or duplicated");
            }
            Self::Slot(log, coordinator) => {
                let commit = Committed { offset: next as i64 + 1, ..Committed::default() };
                coordinator.commit(GROUP, Caller::OUTSIDER, vec![(CONSUMED, commit)], group_time(now)).unwrap();
                log.write(coordinator.take_write(chance(0.2)))?;
            }
        }
        // The acknowledgement can be lost, and the client then sends the same again.
        if chance(0.8) {
            world
                .clients
                .lock()
                .acked
                .entry(id)
                .and_modify(|acked| *acked = (*acked).max(next + 1))
                .or_insert(next + 1);
        }
        match self {
            Self::Partition(log, _) if chance(0.3) => log.retain(&POLICY, now.surely()),
            Self::Slot(log, _) if chance(0.3) => log.trim(),
            _ if chance(0.3) => self.consume(world, id),
            _ if chance(0.3) => self.mark(now),
            _ => Ok(()),
        }
    }

    pub(super) fn mark(&mut self, now: Moment) -> Result<(), LogError> {
        match self {
            Self::Partition(log, _) => log.mark(now.wall),
            Self::Slot(log, _) => log.mark(),
        }
    }

    pub(super) fn close(self) -> Result<(), LogError> {
        match self {
            Self::Partition(log, _) => log.close(),
            Self::Slot(log, _) => log.close(),
        }
    }

    /// Reads everything, and checks it against what had been acknowledged before the read began.
    pub(super) fn consume(&mut self, world: &World, id: LogId) -> Result<(), LogError> {
        let acked = world.clients.lock().acked.get(&id).copied().unwrap_or(0);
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
                assert!(!kept.is_empty() || kept.end.0 == 0, "retention deleted a record that is seconds old");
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

    fn is_deleted(&self, world: &World) -> bool {
        matches!(self, Self::Partition(_, name) if is_deleted(world, name))
    }
}
