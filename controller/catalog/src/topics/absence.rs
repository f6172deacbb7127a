//! What to make of a topic whose resource is not in a listing.

use std::collections::{BTreeMap, BTreeSet};

use tenure_journal::decision::Custody;
use tenure_journal::state::{ClusterState, Topic};

use super::{Deletion, TopicListing, TopicObject};

/// So many topics do not vanish at once on purpose, nor do so few if they are half of all.
const MANY: usize = 10;
const FEW: usize = 3;

#[derive(Clone, Copy, Debug)]
pub(super) enum Absence<'a> {
    Deleted(&'a Deletion),
    /// It was deleted, but another resource named the topic, and still does.
    Bequeathed,
    /// It was deleted, and its topic was meant to stay.
    Released,
    Unexplained,
}

/// A listing, and what the journal says about it.
pub(crate) struct Census<'a> {
    by_uid: BTreeMap<&'a str, usize>,
    deletions: BTreeMap<&'a str, (usize, &'a Deletion)>,
    /// The objects that the journal saw deleted.
    ghosts: BTreeSet<usize>,
    /// The catalog has gone back in time.
    pub(crate) is_older: bool,
}

impl<'a> Census<'a> {
    pub(crate) fn new(state: &ClusterState, listing: &'a TopicListing) -> Self {
        let objects = &listing.objects;
        let by_uid = objects.iter().enumerate().map(|(at, object)| (object.origin.uid.as_str(), at)).collect();
        let mut deletions = BTreeMap::new();
        for (order, deletion) in listing.deletions.iter().enumerate() {
            let uids = std::iter::once(&deletion.origin.uid).chain(&deletion.replaces);
            deletions.extend(uids.map(|uid| (uid.as_str(), (order, deletion))));
        }
        let mut survey = Self { by_uid, deletions, ghosts: BTreeSet::new(), is_older: false };

        let (deleted, other): (Vec<_>, Vec<_>) = state.tombstones().partition(|old| old.custody == Custody::Managed);
        let mut ghosts: BTreeSet<_> = deleted.into_iter().filter_map(|topic| survey.holder(topic)).collect();
        for at in state.topics().chain(other).filter_map(|topic| survey.holder(topic)) {
            ghosts.remove(&at);
        }
        let went_back = |topic: &Topic| survey.holder(topic).is_some_and(|at| went_back(&objects[at], topic));
        survey.is_older =
            listing.is_behind(state.catalog()) || !ghosts.is_empty() || state.topics().any(|topic| went_back(topic));
        survey.ghosts = ghosts;
        survey
    }

    /// The position of the object whose UID the journal recorded.
    pub(crate) fn holder(&self, topic: &Topic) -> Option<usize> {
        self.by_uid.get(topic.origin.uid.as_str()).copied()
    }

    pub(crate) fn is_ghost(&self, at: usize) -> bool {
        self.ghosts.contains(&at)
    }

    /// Follows the topic from heir to heir, since several may have gone between two listings.
    pub(super) fn explain(&self, topic: &Topic) -> Absence<'a> {
        let Some(mut last) = self.deletions.get(topic.origin.uid.as_str()).copied() else {
            return if topic.custody == Custody::Released { Absence::Released } else { Absence::Unexplained };
        };
        loop {
            let (order, deletion) = last;
            if deletion.heirs.iter().any(|heir| self.by_uid.contains_key(heir.as_str())) {
                return Absence::Bequeathed;
            }
            let gone = deletion.heirs.iter().filter_map(|heir| self.deletions.get(heir.as_str()));
            match gone.filter(|(later, _)| *later > order).max_by_key(|(later, _)| *later) {
                Some(&next) => last = next,
                None if deletion.unmanaged => return Absence::Released,
                None => return Absence::Deleted(deletion),
            }
        }
    }

    /// Whether a topic's resource is gone and no deletion accounts for it.
    pub(crate) fn has_lost(&self, topic: &Topic) -> bool {
        self.holder(topic).is_none() && matches!(self.explain(topic), Absence::Unexplained) && has_had_resource(topic)
    }

    pub(crate) fn saw_deleted(&self, topic: &Topic) -> bool {
        self.deletions.contains_key(topic.origin.uid.as_str())
    }
}

/// In format 1, a recovery gave none to a topic that it knew from its folder alone.
pub(crate) fn has_had_resource(topic: &Topic) -> bool {
    !topic.origin.uid.is_empty()
}

/// Whether the object that holds `topic` is an earlier version of the one that was journalled.
pub(super) fn went_back(object: &TopicObject, topic: &Topic) -> bool {
    object.origin.generation < topic.origin.generation
}

pub(super) fn is_mass(lost: usize, all: usize) -> bool {
    lost >= MANY || (lost >= FEW && lost * 2 >= all)
}
