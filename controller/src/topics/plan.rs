//! Matches the catalog's objects with the journal's topics.
//!
//! A topic belongs to the object whose UID the journal recorded. An object that is refused changes nothing, and keeps
//! the topic that it has.

use std::collections::{BTreeMap, BTreeSet};

use tenure_journal::decision::{ConfigChange, Event, Origin};
use tenure_journal::ids::{PartitionId, TopicId, TopicName, WallTime};
use tenure_journal::state::{ClusterState, Topic};

use super::config::{self, ConfigError};
use super::{Rules, annotation};
use crate::catalog::{TopicListing, TopicObject};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// The journal says what the object says.
    Ready(TopicId),
    /// The controller has yet to journal it.
    Pending,
    Refused(Refusal),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("{0}")]
    BadName(String),
    #[error("a topic has from 1 to {} partitions, not {}", Topic::MAX_PARTITIONS, .0)]
    BadCount(i64),
    #[error(transparent)]
    BadConfig(#[from] ConfigError),
    #[error("topic {topic} belongs to the KafkaTopic {holder}")]
    Duplicate { topic: TopicName, holder: String },
    #[error("the topic has {has} partitions, and cannot shrink to {asked}")]
    Shrunk { has: u32, asked: u32 },
    #[error("this resource holds topic {0}, and a topic cannot be renamed")]
    Renamed(TopicName),
    #[error("the annotation {} names the deleted topic {}, and a topic cannot be renamed", annotation::TOPIC_ID, .0)]
    AdoptsOtherName(TopicName),
    #[error("the cluster would have more than its limit of {0} partitions")]
    OverLimit(u32),
}

impl Refusal {
    /// For a status condition.
    pub(crate) fn reason(&self) -> &'static str {
        match self {
            Self::BadName(_) => "InvalidName",
            Self::BadCount(_) | Self::Shrunk { .. } => "InvalidPartitions",
            Self::BadConfig(_) => "InvalidConfig",
            Self::Duplicate { .. } => "ResourceConflict",
            Self::Renamed(_) | Self::AdoptsOtherName(_) => "NotSupported",
            Self::OverLimit(_) => "PartitionLimit",
        }
    }
}

pub(crate) fn adoption_hint(old: &Topic, resource: &str) -> String {
    format!(
        "an earlier topic named {} was deleted, and its data is still kept: to get it back, give the KafkaTopic \
         {resource} the partitions and config that it had, then annotate it with {}={}",
        old.name,
        annotation::TOPIC_ID,
        old.id
    )
}

/// An object's origin tells who wrote its spec. That is not who adopts, if the annotation was added to an object that
/// held a namesake, or if the spec came from an admin request, of which none adopts.
fn as_adopter(object: &TopicObject, holds_namesake: bool) -> TopicObject {
    let mut object = object.clone();
    if object.origin.principal.take().is_some() || holds_namesake {
        object.origin.manager = None;
    }
    object
}

pub(super) fn plan(
    state: &ClusterState,
    listing: &TopicListing,
    rules: &Rules,
    now: WallTime,
    new_id: &mut dyn FnMut() -> TopicId,
) -> (Vec<Event>, Vec<Verdict>) {
    let objects = &listing.objects;
    let by_uid = objects.iter().enumerate().map(|(at, object)| (object.origin.uid.as_str(), at)).collect();
    let partitions = state.topics().map(|topic| u64::from(topic.partition_count())).sum();
    let verdicts = vec![Verdict::Pending; objects.len()];
    let mut plan = Plan { state, listing, rules, now, by_uid, partitions, events: Vec::new(), verdicts };

    let held: BTreeMap<usize, &TopicName> =
        state.topics().filter_map(|topic| Some((plan.holder(topic)?, &topic.name))).collect();
    let mut claims: BTreeMap<TopicName, Vec<usize>> = BTreeMap::new();
    for (at, object) in objects.iter().enumerate() {
        match (object.topic_name.parse::<TopicName>(), held.get(&at)) {
            (_, Some(&name)) if name.as_str() != object.topic_name => {
                plan.verdicts[at] = Verdict::Refused(Refusal::Renamed(name.clone()));
            }
            (Ok(name), _) => claims.entry(name).or_default().push(at),
            (Err(error), _) => plan.verdicts[at] = Verdict::Refused(Refusal::BadName(error.to_string())),
        }
    }
    // Deletions come first, so that the room they make under the limit is there for the rest.
    for topic in state.topics() {
        let adopted = claims.get(&topic.name).into_iter().flatten().any(|&at| objects[at].adopts == Some(topic.id));
        if plan.holder(topic).is_none() && !adopted {
            plan.delete(topic, &topic.origin);
        }
    }
    for (name, mut claimants) in claims {
        claimants.sort_by_key(|&at| (objects[at].created, &objects[at].origin.resource));
        plan.settle(&name, &claimants, new_id);
    }
    (plan.events, plan.verdicts)
}

struct Plan<'a> {
    state: &'a ClusterState,
    listing: &'a TopicListing,
    rules: &'a Rules,
    now: WallTime,
    by_uid: BTreeMap<&'a str, usize>,
    /// The cluster's total, once the events so far have been applied.
    partitions: u64,
    events: Vec<Event>,
    verdicts: Vec<Verdict>,
}

impl<'a> Plan<'a> {
    fn holder(&self, topic: &Topic) -> Option<usize> {
        self.by_uid.get(topic.origin.uid.as_str()).copied()
    }

    /// Gives a name to one of the objects that claim it, which come oldest first.
    fn settle(&mut self, name: &TopicName, claimants: &[usize], new_id: &mut dyn FnMut() -> TopicId) {
        let objects = &self.listing.objects;
        let adopter = |topic: &Topic| claimants.iter().copied().find(|&at| objects[at].adopts == Some(topic.id));
        let live = self.state.topic_named(name.as_str());
        let incumbent = live.and_then(|topic| Some((self.holder(topic).or_else(|| adopter(topic))?, &**topic)));
        let revival = claimants.iter().rev().find_map(|&at| Some((at, self.revives(at, name, incumbent)?)));

        let mut owner = None;
        if let Some((at, topic)) = revival.or(incumbent) {
            let adopts = topic.is_deleted() || self.holder(topic) != Some(at);
            let adopter = adopts
                .then(|| as_adopter(&objects[at], incumbent.is_some_and(|(_, held)| self.holder(held) == Some(at))));
            let (object, before) = (adopter.as_ref().unwrap_or(&objects[at]), self.events.len());
            if topic.is_deleted() {
                if let Some((_, namesake)) = incumbent {
                    self.delete(namesake, &object.origin);
                }
                self.partitions += u64::from(topic.partition_count());
            }
            if adopts {
                self.events.push(Event::TopicAdopted { topic: topic.id, origin: Box::new(object.origin.clone()) });
            }
            if claimants.contains(&at) {
                self.verdicts[at] = match self.update(object, topic) {
                    Ok(()) if self.events.len() == before => Verdict::Ready(topic.id),
                    Ok(()) => Verdict::Pending,
                    Err(refusal) => Verdict::Refused(refusal),
                };
            }
            owner = Some(at);
        }
        for &at in claimants {
            match owner {
                Some(owner) if owner == at => {}
                Some(owner) => {
                    let holder = objects[owner].origin.resource.clone();
                    self.verdicts[at] = Verdict::Refused(Refusal::Duplicate { topic: name.clone(), holder });
                }
                None => match self.create(&objects[at], name, new_id) {
                    Ok(()) => owner = Some(at),
                    Err(refusal) => self.verdicts[at] = Verdict::Refused(refusal),
                },
            }
        }
    }

    fn tombstone(&self, object: &TopicObject) -> Option<&'a Topic> {
        self.state.topic(object.adopts?).map(|topic| &**topic).filter(|topic| topic.is_deleted() && !topic.purging)
    }

    /// The deleted topic that an object may bring back.
    fn revives(&self, at: usize, name: &TopicName, incumbent: Option<(usize, &Topic)>) -> Option<&'a Topic> {
        let objects = &self.listing.objects;
        let tombstone = self.tombstone(&objects[at]).filter(|topic| topic.name == *name)?;
        // A displaced object is still annotated with its own topic. Without these conditions it would take the name
        // straight back, and the two would alternate for ever.
        let displaces =
            |other: usize| objects[at].created >= objects[other].created && self.holder(tombstone).is_none();
        incumbent.is_none_or(|(other, _)| other == at || displaces(other)).then_some(tombstone)
    }

    /// Checks what does not depend on the topic, and returns the number of partitions asked for.
    fn check(&self, object: &TopicObject) -> Result<Option<u32>, Refusal> {
        if let Some(other) = self.tombstone(object).filter(|topic| topic.name.as_str() != object.topic_name) {
            return Err(Refusal::AdoptsOtherName(other.name.clone()));
        }
        config::check(&object.config)?;
        let count = |asked: i64| {
            let count = u32::try_from(asked).ok();
            count.filter(|count| (1..=Topic::MAX_PARTITIONS).contains(count)).ok_or(Refusal::BadCount(asked))
        };
        object.partitions.map(count).transpose()
    }

    fn reserve(&mut self, more: u32) -> Result<(), Refusal> {
        if self.partitions + u64::from(more) > self.rules.max_partitions.into() {
            return Err(Refusal::OverLimit(self.rules.max_partitions));
        }
        self.partitions += u64::from(more);
        Ok(())
    }

    fn create(
        &mut self,
        object: &TopicObject,
        name: &TopicName,
        new_id: &mut dyn FnMut() -> TopicId,
    ) -> Result<(), Refusal> {
        let partitions = self.check(object)?.unwrap_or(1);
        self.reserve(partitions)?;
        let (topic, config, origin) = (new_id(), object.config.clone(), Box::new(object.origin.clone()));
        self.events.push(Event::TopicCreated { topic, name: name.clone(), partitions, config, origin });
        self.relocate(object, topic, partitions, None);
        Ok(())
    }

    fn update(&mut self, object: &TopicObject, topic: &Topic) -> Result<(), Refusal> {
        let origin = || Box::new(object.origin.clone());
        let has = topic.partition_count();
        let asked = self.check(object)?.unwrap_or(has);
        if asked < has {
            return Err(Refusal::Shrunk { has, asked });
        }
        if asked > has {
            self.reserve(asked - has)?;
            self.events.push(Event::TopicExpanded { topic: topic.id, from: has, to: asked, origin: origin() });
        }
        if object.config != topic.config {
            let keys: BTreeSet<&String> = topic.config.keys().chain(object.config.keys()).collect();
            let change = |key: &String| ConfigChange {
                key: key.clone(),
                old: topic.config.get(key).cloned(),
                new: object.config.get(key).cloned(),
            };
            let changes = keys.into_iter().map(change).filter(|change| change.old != change.new).collect();
            self.events.push(Event::TopicConfigured { topic: topic.id, changes, origin: origin() });
        }
        self.relocate(object, topic.id, asked, Some(topic));
        Ok(())
    }

    /// A partition that the object does not mention stays where it is, so losing a status moves nothing.
    fn relocate(&mut self, object: &TopicObject, topic: TopicId, partitions: u32, known: Option<&Topic>) {
        for (&index, to) in object.volumes.iter().filter(|(index, _)| index.0 < partitions) {
            if known.and_then(|topic| topic.routes.get(&index)?.last()) != Some(to) {
                let origin = Box::new(Origin { principal: object.moved_by.clone(), ..object.origin.clone() });
                let partition = PartitionId { topic, index };
                self.events.push(Event::PartitionRelocated { partition, to: to.clone(), origin });
            }
        }
    }

    fn delete(&mut self, topic: &Topic, by: &Origin) {
        let deletion = self.listing.deletions.iter().find(|deletion| deletion.origin.uid == topic.origin.uid);
        let origin = match deletion {
            Some(deletion) => deletion.origin.clone(),
            // Whoever last changed the object is not known to be who deleted it.
            None if *by == topic.origin => Origin { manager: None, principal: None, ..by.clone() },
            None => by.clone(),
        };
        let at_once = deletion.is_some_and(|deletion| deletion.purge);
        let purge_at = if at_once { self.now } else { self.now.plus(self.rules.purge_delay) };
        self.partitions -= u64::from(topic.partition_count());
        self.events.push(Event::TopicDeleted { topic: topic.id, purge_at, origin: Box::new(origin) });
    }
}
