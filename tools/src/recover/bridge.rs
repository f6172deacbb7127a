//! The events that lead from the journal's intact part to a cluster that can run on what the volume holds.

use tenure_catalog::resource::names_for;
use tenure_catalog::topics::Rules;
use tenure_journal::decision::{Custody, Event, Origin, Reason, Registration};
use tenure_journal::ids::{FormatVersion, LeaderEpoch, LogId, SlotId, TopicId, TopicName, WallTime};
use tenure_journal::state::{ClusterState, Leadership};

use super::diagnosis::{Diagnosis, Loss};
use crate::audit::Outcome;

struct Bridge<'a> {
    diagnosis: &'a Diagnosis,
    /// With `events` applied.
    state: ClusterState,
    events: Vec<Event>,
    now: WallTime,
}

pub(super) fn events(
    intact: &ClusterState,
    diagnosis: &Diagnosis,
    kept_in: &str,
    now: WallTime,
) -> Outcome<Vec<Event>> {
    let mut bridge = Bridge { diagnosis, state: intact.clone(), events: Vec::new(), now };
    let recovered = |log, Loss { damage, lost }: &Loss| Event::Recovered {
        log,
        damage: damage.clone(),
        lost: lost.clone(),
        kept_in: kept_in.into(),
    };
    bridge.events.extend(diagnosis.rewound.iter().map(|loss| recovered(None, loss)));
    bridge.events.extend(diagnosis.repairs.iter().map(|repair| recovered(Some(repair.log), &repair.loss)));
    diagnosis.salvaged.iter().for_each(|event| bridge.push(event.clone()));
    if let Some(name) = diagnosis.writer.clone().filter(|_| bridge.state.brokers().is_empty()) {
        // An epoch can only be raised by an assignment, and that needs a broker.
        bridge.push(Event::BrokerRegistered(Box::new(Registration {
            name,
            incarnation: Default::default(),
            control_address: String::new(),
            endpoints: Vec::new(),
            reads_format: FormatVersion::CURRENT,
            software_version: String::new(),
        })));
    }
    bridge.deleted_topics()?;
    let live: Vec<_> = bridge.state.topics().map(|topic| topic.id).collect();
    live.into_iter().try_for_each(|topic| bridge.raise_topic(topic))?;
    SlotId::all().try_for_each(|slot| bridge.raise(LogId::Slot(slot)))?;
    Ok(bridge.events)
}

impl Bridge<'_> {
    /// A salvaged event that builds on a lost one does not fit, and is left out.
    fn push(&mut self, event: Event) {
        if self.state.preview(self.state.head().sequence, std::slice::from_ref(&event)).is_empty() {
            self.events.push(event);
        }
    }

    /// Topics that need their epochs raised and do not hold their name. The catalog's annotations then tell the
    /// controller which of two namesakes is wanted.
    fn deleted_topics(&mut self) -> Outcome {
        let is_behind = |(id, led): (_, Leadership)| {
            let log = LogId::Partition(id);
            self.is_repaired(log) || self.diagnosis.leader_epochs.get(&log).is_some_and(|seen| *seen > led.epoch)
        };
        let behind: Vec<_> = self
            .state
            .tombstones()
            .filter(|topic| !topic.purging && topic.leaderships().any(is_behind))
            .cloned()
            .collect();
        for topic in behind {
            let revival = Event::TopicAdopted { topic: topic.id, origin: Box::new(topic.origin.clone()) };
            self.visit(topic.id, &topic.name, revival, topic.purge_at.unwrap_or(self.now))?;
        }
        for orphan in &self.diagnosis.orphans {
            let (topic, name, partitions) = (orphan.id, orphan.name.clone(), orphan.partitions);
            // Its own retention is lost with its history, and the default may be shorter.
            let config = [("retention.ms".into(), "-1".into())].into();
            // It is then like any topic whose resource has been lost.
            let resource = names_for(name.as_str()).into_iter().next().unwrap_or_default();
            let origin = Box::new(Origin { resource, uid: topic.to_string(), ..Origin::default() });
            let creation = Event::TopicCreated { topic, name, partitions, config, origin };
            match self.state.topic_named(orphan.name.as_str()) {
                None => self.push(creation),
                Some(_) => self.visit(topic, &orphan.name, creation, self.now.plus(Rules::default().purge_delay))?,
            }
        }
        Ok(())
    }

    /// Only a topic that holds its name can be assigned, so this one borrows it for a moment.
    fn visit(&mut self, topic: TopicId, name: &TopicName, arrival: Event, purge_at: WallTime) -> Outcome {
        let holder = self.state.topic_named(name.as_str()).cloned();
        if let Some(holder) = &holder {
            self.push(Event::TopicDeleted { topic: holder.id, purge_at, origin: Box::new(holder.origin.clone()) });
        }
        self.push(arrival);
        self.raise_topic(topic)?;
        self.push(Event::TopicDeleted { topic, purge_at, origin: Box::default() });
        if let Some(holder) = holder {
            let (topic, origin) = (holder.id, Box::new(holder.origin.clone()));
            self.push(Event::TopicAdopted { topic, origin: origin.clone() });
            // One that stood without a resource must not be taken to have lost it just now.
            if holder.custody != Custody::Managed {
                self.push(Event::TopicCustodyChanged { topic, to: holder.custody, origin });
            }
        }
        Ok(())
    }

    fn raise_topic(&mut self, id: TopicId) -> Outcome {
        let Some(topic) = self.state.topic(id) else { return Ok(()) };
        let (from, origin) = (topic.partition_count(), Box::new(topic.origin.clone()));
        if let Some(&to) = self.diagnosis.widths.get(&id).filter(|width| **width > from) {
            self.push(Event::TopicExpanded { topic: id, from, to, origin });
        }
        let partitions: Vec<_> = self.state.topic(id).into_iter().flat_map(|topic| topic.leaderships()).collect();
        partitions.into_iter().try_for_each(|(partition, _)| self.raise(LogId::Partition(partition)))
    }

    fn is_repaired(&self, log: LogId) -> bool {
        self.diagnosis.repairs.iter().any(|repair| repair.log == log)
    }

    fn raise(&mut self, log: LogId) -> Outcome {
        if self.diagnosis.rewound.is_none() && !self.is_repaired(log) {
            return Ok(());
        }
        let led = self.state.leadership(log).unwrap_or_default();
        let Some(to) = led.leader.or(self.state.brokers().keys().next().copied()) else { return Ok(()) };
        let highest = self.diagnosis.leader_epochs.get(&log).copied().unwrap_or_default().max(led.epoch);
        let epoch = LeaderEpoch(self.diagnosis.raised(highest.0)?);
        self.push(Event::Assigned { log, from: led.leader, to, epoch, reason: Reason::Recovery });
        Ok(())
    }
}
