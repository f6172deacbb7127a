//! All the groups of one slot, with no I/O and no clock.
//!
//! A change takes effect here at once and is written afterwards, so whoever drives this must hold back each answer
//! until the next [`Coordinator::take_write`] has been written. If that fails, this coordinator is thrown away.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError::*;
use tenure_journal::ids::PartitionId;
use tenure_journal::state::ClusterState;
use tenure_storage::slot::Write;
use tenure_storage::slot::{Committed, ENTRY_WEIGHT, GroupUpdate, SlotEntry, SlotState, StoredGroup};

use super::group::{Group, Phase};
use super::member::*;
use super::subscription::subscribed;
use super::{Config, Now};

/// With [`super::MAX_GROUP_ID_LEN`], it keeps a slot's report to the controller within one message.
pub(crate) const MAX_GROUPS: usize = 3000;
/// Of members and offsets together. A prologue must be able to hold them all.
pub(crate) const MAX_WEIGHT: usize = 48 << 20;
const SWEEP_INTERVAL: Duration = Duration::from_secs(600);

#[derive(Debug)]
pub(crate) struct Coordinator {
    config: Config,
    stored: SlotState,
    /// Every stored group, and those whose first rebalance has yet to end.
    groups: BTreeMap<String, Group>,
    groups_weight: usize,
    unwritten: Vec<SlotEntry>,
    names_changed: bool,
    /// Nothing is due before this. Heartbeats only put deadlines off, so they leave it alone.
    wake: Instant,
    next_sweep: Instant,
}

impl Coordinator {
    pub(crate) fn new(config: Config, stored: SlotState, now: Now) -> Self {
        let restore =
            |(name, group): (&String, &StoredGroup)| (name.clone(), Group::restore(group.generation.clone(), now));
        let groups: BTreeMap<_, _> = stored.groups().iter().map(restore).collect();
        let groups_weight = groups.values().map(Group::weight).sum();
        let (wake, next_sweep) = (now.tick, now.tick);
        Self { config, stored, groups, groups_weight, unwritten: Vec::new(), names_changed: true, wake, next_sweep }
    }

    pub(crate) fn groups(&self) -> &BTreeMap<String, Group> {
        &self.groups
    }

    /// Those of deleted topics included.
    pub(crate) fn offsets(&self, group: &str) -> Option<&BTreeMap<PartitionId, Committed>> {
        self.stored.groups().get(group).map(|group| &group.offsets)
    }

    /// What has changed since the last call; as the whole state if the log `is_long`.
    pub(crate) fn take_write(&mut self, is_long: bool) -> Write {
        match std::mem::take(&mut self.unwritten) {
            records if records.is_empty() => Write::Nothing,
            _ if is_long => Write::whole(&self.stored),
            records => Write::Records(records),
        }
    }

    /// The stored groups, if they are not those of the last call.
    pub(crate) fn take_names(&mut self) -> Option<BTreeSet<String>> {
        std::mem::take(&mut self.names_changed).then(|| self.stored.groups().keys().cloned().collect())
    }

    pub(crate) fn invite(&mut self, name: &str, id: &str, join: &Join, now: Now) -> Outcome {
        self.make_room_for(name, id, join)?;
        self.change(name, |group| group.invite(id, join, now))
    }

    pub(crate) fn join(&mut self, name: &str, join: Join, reply: Responder<Joined>, now: Now) {
        let (JoinId::Known(id) | JoinId::Fresh(id)) = &join.id;
        let gather = self.config.initial_rebalance_delay;
        match self.make_room_for(name, id, &join) {
            Ok(()) => self.change(name, |group| group.join(join, reply, gather, now)),
            Err(error) => answer(reply, Err(error)),
        }
    }

    fn make_room_for(&self, name: &str, id: &str, join: &Join) -> Outcome {
        let allowed = self.config.min_session_timeout..=self.config.max_session_timeout;
        if !allowed.contains(&millis(join.profile.session_timeout_ms)) {
            return Err(InvalidSessionTimeout);
        }
        let present = self.groups.get(name).and_then(|group| group.members().find(|(member, _)| *member == id));
        let weight = join.profile.weight(id) + join.protocol_type.len();
        let growth =
            weight.saturating_sub(present.map_or(0, |(_, profile)| profile.weight(id) + join.protocol_type.len()));
        if self.has_room(name, growth) { Ok(()) } else { Err(GroupMaxSizeReached) }
    }

    /// A full slot still takes whatever does not make it grow.
    fn has_room(&self, name: &str, growth: usize) -> bool {
        let fits = self.stored.weight() + self.groups_weight + growth + ENTRY_WEIGHT + name.len() <= MAX_WEIGHT;
        if self.groups.contains_key(name) { fits || growth == 0 } else { fits && self.groups.len() < MAX_GROUPS }
    }

    pub(crate) fn sync(&mut self, name: &str, sync: Sync<'_>, reply: Responder<Synced>, now: Now) {
        if self.has_room(name, sync.assignments.iter().map(|(_, assignment)| assignment.len()).sum()) {
            self.change(name, |group| group.sync(sync, reply, now));
        } else {
            answer(reply, Err(GroupMaxSizeReached));
        }
    }

    pub(crate) fn heartbeat(&mut self, name: &str, caller: Requester<'_>, now: Now) -> Outcome {
        self.groups.get_mut(name).ok_or(UnknownMemberId)?.heartbeat(caller, now)
    }

    pub(crate) fn leave(&mut self, name: &str, id: &str, instance: Option<&str>, now: Now) -> Outcome {
        self.change(name, |group| group.leave(id, instance, now))
    }

    pub(crate) fn commit(
        &mut self,
        name: &str,
        caller: Requester<'_>,
        offsets: Vec<(PartitionId, Committed)>,
        now: Now,
    ) -> Outcome {
        match self.groups.get_mut(name) {
            Some(group) => group.may_commit(caller, now)?,
            None if caller.generation >= 0 => return Err(IllegalGeneration),
            None => {}
        }
        let stored = self.offsets(name);
        let growth = offsets.iter().map(|(partition, new)| {
            new.weight().saturating_sub(stored.and_then(|stored| stored.get(partition)).map_or(0, Committed::weight))
        });
        if !self.has_room(name, growth.sum()) {
            return Err(InvalidCommitOffsetSize);
        }
        if !offsets.is_empty() {
            self.groups.entry(name.to_owned()).or_default();
            self.record(name, GroupUpdate::Committed(offsets));
        }
        Ok(())
    }

    pub(crate) fn delete(&mut self, name: &str) -> Outcome {
        if self.groups.get(name).ok_or(GroupIdNotFound)?.phase() != Phase::Empty {
            return Err(NonEmptyGroup);
        }
        self.groups_weight -= self.groups.remove(name).map_or(0, |group| group.weight());
        self.record(name, GroupUpdate::Deleted);
        Ok(())
    }

    /// Deletes these offsets, except those of topics that the members read. It returns the names of those.
    pub(crate) fn forget(&mut self, name: &str, offsets: &[(&str, PartitionId)]) -> Outcome<BTreeSet<String>> {
        let read = subscribed(self.groups.get(name).ok_or(GroupIdNotFound)?).ok_or(NonEmptyGroup)?;
        let unread = offsets.iter().filter(|(topic, _)| !read.contains(topic));
        let forgotten = unread.map(|(_, partition)| *partition).collect();
        let read = read.into_iter().map(str::to_owned).collect();
        self.record(name, GroupUpdate::Forgot(forgotten));
        Ok(read)
    }

    /// When to call [`Self::tick`], unless there is something to write before then.
    pub(crate) fn deadline(&self) -> Instant {
        self.wake
    }

    pub(crate) fn has_unwritten(&self) -> bool {
        !self.unwritten.is_empty()
    }

    pub(crate) fn tick(&mut self, state: &ClusterState, now: Now) {
        if now.tick < self.wake {
            return;
        }
        let sweeping = now.tick >= self.next_sweep;
        if sweeping {
            self.next_sweep = now.tick + self.config.offsets_retention.min(SWEEP_INTERVAL);
        }
        self.wake = self.next_sweep;
        let active = self.groups.iter().filter(|(_, group)| sweeping || !group.is_vacant());
        for name in active.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.change(&name, |group| group.tick(now));
            if sweeping {
                self.sweep(&name, state, now);
            }
        }
    }

    /// Drops the offsets that have expired or outlived their topic, and then the group if nothing is left of it.
    fn sweep(&mut self, name: &str, state: &ClusterState, now: Now) {
        let (Some(group), Some(stored)) = (self.groups.get(name), self.stored.groups().get(name)) else { return };
        let empty = group.phase() == Phase::Empty;
        let read = subscribed(group).filter(|_| empty || group.phase() == Phase::Stable);
        let is_stale = |partition: &PartitionId, committed: &Committed| match state.topic(partition.topic) {
            None => committed.topic_seen <= state.head().sequence,
            // An adoption may yet bring them back.
            Some(topic) if topic.is_deleted() => false,
            Some(topic) => {
                let idle_since = if empty { committed.at.max(stored.generation.since) } else { committed.at };
                let expires = committed.expires.unwrap_or(idle_since.plus(self.config.offsets_retention));
                expires <= now.surely && read.as_ref().is_some_and(|read| !read.contains(topic.name.as_str()))
            }
        };
        let stale = stored.offsets.iter().filter(|(partition, committed)| is_stale(partition, committed));
        let stale: Vec<_> = stale.map(|(partition, _)| *partition).collect();
        if stale.len() == stored.offsets.len() && group.is_vacant() {
            let _ = self.delete(name);
        } else if !stale.is_empty() {
            self.record(name, GroupUpdate::Forgot(stale));
        }
    }

    /// Runs a step of a group's membership, creating the group for it and keeping it only if the step used it.
    fn change<T>(&mut self, name: &str, step: impl FnOnce(&mut Group) -> T) -> T {
        let mut group = self.groups.remove(name).unwrap_or_default();
        self.groups_weight -= group.weight();
        let result = step(&mut group);
        for change in std::mem::take(&mut group.changes) {
            self.record(name, change);
        }
        self.wake = group.deadline().map_or(self.wake, |deadline| deadline.min(self.wake));
        if !group.is_vacant() || self.stored.groups().contains_key(name) {
            self.groups_weight += group.weight();
            self.groups.insert(name.to_owned(), group);
        }
        result
    }

    fn record(&mut self, name: &str, change: GroupUpdate) {
        let record = SlotEntry { group: name.to_owned(), change };
        let before = self.stored.groups().len();
        self.stored.apply(record.clone());
        self.names_changed |= self.stored.groups().len() != before;
        self.unwritten.push(record);
    }
}
