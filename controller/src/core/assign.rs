//! Turns the brokers' health into assignments, each with its reason.

use std::collections::BTreeMap;

use tenure_journal::decision::{Event, Health, Reason};
use tenure_journal::ids::{LeaderEpoch, LogId, NodeId};
use tenure_journal::state::{ClusterState, Leadership};

use crate::placement::{self, Balance};

/// Logs that need a new epoch even if they stay where they are: why, and an epoch that it must exceed.
pub(super) type Renewals = BTreeMap<LogId, (Reason, LeaderEpoch)>;

pub(super) fn assign(state: &ClusterState, mut renewals: Renewals) -> Vec<Event> {
    let health = |leader: Option<NodeId>| Some(state.brokers().get(&leader?)?.health);
    let heirs: Vec<NodeId> =
        state.brokers().keys().copied().filter(|broker| health(Some(*broker)) == Some(Health::Alive)).collect();
    let stays_put = |led: &Leadership| health(led.leader) == Some(Health::Suspect);
    let vacated = |led: &Leadership| match health(led.leader) {
        Some(Health::Dead) => Reason::LeaderDead,
        Some(Health::Draining) => Reason::Drain,
        Some(Health::Alive | Health::Suspect) => Reason::Ranking,
        None if led.epoch == LeaderEpoch::default() => Reason::New,
        None => Reason::Adopted,
    };
    let mut events = Vec::new();
    let mut give = |log: LogId, led: Leadership, to: NodeId, reason: Reason, above: Option<LeaderEpoch>| {
        let epoch = led.epoch.max(above.unwrap_or_default()).next();
        events.push(Event::Assigned { log, from: led.leader, to, epoch, reason });
    };

    // When nobody can inherit, the assignment stands.
    if !heirs.is_empty() {
        let topics: Vec<_> = state.topics().collect();
        let movable: Vec<Vec<u32>> = topics
            .iter()
            .map(|topic| topic.leaderships().filter(|(_, led)| !stays_put(led)).map(|(id, _)| id.index.0).collect())
            .collect();
        let leaders = topics
            .iter()
            .zip(&movable)
            .map(|(topic, movable)| movable.iter().map(|&index| topic.partitions[index as usize].leader).collect());
        for step in placement::place(&heirs, &leaders.collect::<Vec<_>>()) {
            let (topic, index) = (topics[step.topic], movable[step.topic][step.partition.0 as usize]);
            let (log, led) = (LogId::Partition(topic.partition(index)), topic.partitions[index as usize]);
            let reason = match step.balance {
                Some(Balance::Cluster) => Reason::ClusterBalance,
                Some(Balance::Topic) => Reason::TopicBalance,
                None => vacated(&led),
            };
            give(log, led, step.to, reason, renewals.remove(&log).map(|(_, above)| above));
        }
    }
    for (slot, led) in state.slots().filter(|(_, led)| !stays_put(led)) {
        if let Some(first) =
            heirs.iter().copied().max_by_key(|broker| slot.weight(*broker)).filter(|first| led.leader != Some(*first))
        {
            give(
                LogId::Slot(slot),
                led,
                first,
                vacated(&led),
                renewals.remove(&LogId::Slot(slot)).map(|(_, above)| above),
            );
        }
    }
    for (log, (reason, above)) in renewals {
        if let Some(led @ Leadership { leader: Some(leader), .. }) = state.leadership(log)
            && health(led.leader) != Some(Health::Dead)
        {
            give(log, led, leader, reason, Some(above));
        }
    }
    events
}
