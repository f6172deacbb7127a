//! The one thing that the coordinator reads in members' metadata: which topics a consumer wants.

use std::collections::BTreeSet;

use bytes::Buf;

use super::group::Group;

/// The topics that the group's members read. `None` if they are not consumers, or do not say so in the usual way.
pub(super) fn subscribed(group: &Group) -> Option<BTreeSet<&str>> {
    let mut topics = BTreeSet::new();
    for (_, profile) in group.members() {
        let metadata = profile.metadata(group.protocol()).or(profile.protocols.first().map(|(_, first)| first));
        read_topics(metadata.filter(|_| group.protocol_type() == "consumer")?, &mut topics)?;
    }
    Some(topics)
}

/// Every version starts with its number and the topics. The codec crate would allocate for the count unchecked.
fn read_topics<'a>(mut metadata: &'a [u8], topics: &mut BTreeSet<&'a str>) -> Option<()> {
    metadata.try_get_i16().ok()?;
    for _ in 0..metadata.try_get_u32().ok()? {
        let len = metadata.try_get_u16().ok()?;
        topics.insert(str::from_utf8(metadata.split_off(..usize::from(len))?).ok()?);
    }
    Some(())
}
