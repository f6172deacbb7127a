//! The group APIs in each of their versions, and what they refuse.

use std::io::Write;

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::offset_delete_request::{OffsetDeleteRequestPartition, OffsetDeleteRequestTopic};
use kafka_protocol::messages::offset_fetch_request::*;
use kafka_protocol::messages::*;

use super::client::{Group, SUBSCRIPTION};
use crate::harness::Cluster;
use crate::protocol::client::{frame, name};

#[test]
fn a_group_lives_its_whole_life_in_every_version_and_bad_requests_change_nothing() {
    let cluster = Cluster::new(1).with_config("[groups]\ninitial_rebalance_delay = '0s'").started();
    cluster.create_topic("orders", 2);
    for version in 0..=9 {
        live(&cluster, version);
    }
    refusals(&cluster);
}

#[test]
fn commit_metadata_that_is_not_utf8_is_stored_as_kafka_stores_it() {
    let cluster = Cluster::start(1);
    cluster.create_topic("orders", 1);
    let mut group = Group::find(&cluster, "billing");
    for (version, len) in [(2, 3), (8, 3), (7, 4096), (9, 4096)] {
        let mut request = group.commit_request("orders", 0, version.into());
        request.topics[0].partitions[0].committed_metadata = Some(name(&"~".repeat(len)));
        let binary = frame(version, 7, &request).into_iter().map(|byte| if byte == b'~' { 0xff } else { byte });
        group.client.stream.write_all(&Vec::from_iter(binary)).unwrap();
        assert_eq!(group.client.receive::<OffsetCommitRequest>(version, 7).topics[0].partitions[0].error_code, 0);
        let stored = group.client.call(7, &group.fetch_request()).topics.remove(0).partitions.remove(0);
        assert_eq!(stored.committed_offset, i64::from(version));
        assert_eq!(stored.metadata.unwrap().as_str(), "\u{FFFD}".repeat(len));
    }
}

/// Each API is asked in the nearest version that it has.
fn live(cluster: &Cluster, version: i16) {
    let id = format!("grüppe {version}/..");
    let mut group = Group::find(cluster, &id);
    let port = if version < 4 {
        group.client.call(version, &FindCoordinatorRequest::default().with_key(name(&id))).port
    } else {
        let request = FindCoordinatorRequest::default().with_coordinator_keys(vec![name("other"), name(&id)]);
        group.client.call(version.min(6), &request).coordinators[1].port
    };
    assert_eq!(port, i32::from(cluster[0].kafka_port));

    let joined = group.join(version);
    assert_eq!((&joined.leader, &joined.members[0].metadata[..]), (&group.member, SUBSCRIPTION));
    assert_eq!(group.sync(version.min(5), "mine"), "mine");
    assert_eq!(group.heartbeat(version.min(4)), 0);
    let committed = group.client.call(version.max(2), &group.commit_request("orders", 1, 42));
    assert_eq!(committed.topics[0].partitions[0].error_code, 0);
    assert_eq!(fetch(&mut group, version.max(1)), [-1, 42]);

    let described = group.describe(version.min(6));
    assert_eq!((described.group_state.as_str(), described.protocol_data.as_str()), ("Stable", "range"));
    assert_eq!(described.members[0].member_assignment, "mine");
    let listed = group.client.call(version.min(5), &ListGroupsRequest::default()).groups;
    assert_eq!(Vec::from_iter(listed.iter().map(|listed| listed.group_id.as_str())), [&id]);
    let empty_ones = ListGroupsRequest::default().with_states_filter(vec![name("empty")]);
    assert_eq!(group.client.call(4, &empty_ones).groups.len(), 0);
    let delete = DeleteGroupsRequest::default().with_groups_names(vec![name(&id)]);
    assert_eq!(group.client.call(version.min(2), &delete).results[0].error_code, NonEmptyGroup.code());
    assert_eq!(delete_offset(&mut group), GroupSubscribedToTopic.code());

    let leave = LeaveGroupRequest::default().with_group_id(name(&id));
    let leave = match version {
        ..3 => leave.with_member_id(group.member.clone()),
        _ => leave.with_members(vec![MemberIdentity::default().with_member_id(group.member.clone())]),
    };
    assert_eq!(group.client.call(version.min(5), &leave).error_code, 0);
    assert_eq!(group.client.call(5, &empty_ones).groups.len(), 1);
    assert_eq!((delete_offset(&mut group), group.offsets()), (0, vec![]));
    assert_eq!(group.client.call(version.min(2), &delete).results[0].error_code, 0);
    let gone = group.describe(version.min(6));
    assert_eq!((gone.group_state.as_str(), gone.error_code == GroupIdNotFound.code()), ("Dead", version >= 6));
}

fn fetch(group: &mut Group, version: i16) -> Vec<i64> {
    if version < 8 {
        let topic = OffsetFetchRequestTopic::default().with_name(name("orders")).with_partition_indexes(vec![0, 1]);
        let fetched = group.client.call(version, &group.fetch_request().with_topics(Some(vec![topic])));
        return fetched.topics[0].partitions.iter().map(|found| found.committed_offset).collect();
    }
    let topic = OffsetFetchRequestTopics::default().with_name(name("orders")).with_partition_indexes(vec![0, 1]);
    let asked = OffsetFetchRequestGroup::default().with_group_id(group.id.clone()).with_topics(Some(vec![topic]));
    let fetched = group.client.call(version, &OffsetFetchRequest::default().with_groups(vec![asked]));
    fetched.groups[0].topics[0].partitions.iter().map(|found| found.committed_offset).collect()
}

fn delete_offset(group: &mut Group) -> i16 {
    let partition = OffsetDeleteRequestPartition::default().with_partition_index(1);
    let topic = OffsetDeleteRequestTopic::default().with_name(name("orders")).with_partitions(vec![partition]);
    let request = OffsetDeleteRequest::default().with_group_id(group.id.clone()).with_topics(vec![topic]);
    group.client.call(0, &request).topics[0].partitions[0].error_code
}

fn refusals(cluster: &Cluster) {
    let mut group = Group::find(cluster, "refused");
    for (topic, partition) in [("missing", 0), ("orders", 2), ("orders", -1)] {
        assert_eq!(group.commit(topic, partition, 1), UnknownTopicOrPartition.code());
    }
    let mut wordy = group.commit_request("orders", 0, 1);
    wordy.topics[0].partitions[0].committed_metadata = Some(name(&"x".repeat(4097)));
    assert_eq!(group.client.call(8, &wordy).topics[0].partitions[0].error_code, OffsetMetadataTooLarge.code());

    let join = group.join_request();
    for (request, error) in [
        (join.clone().with_group_id(name("")), InvalidGroupId),
        (join.clone().with_group_id(name(&"g".repeat(1025))), InvalidGroupId),
        (join.clone().with_session_timeout_ms(-1), InvalidSessionTimeout),
        (join.clone().with_protocols(vec![]), InconsistentGroupProtocol),
        (join.clone().with_protocols(vec![join.protocols[0].clone(); 33]), InvalidRequest),
        (join.clone().with_member_id(name("stranger")), UnknownMemberId),
    ] {
        for version in [0, 9] {
            assert_eq!(group.client.call(version, &request).error_code, error.code(), "{error}");
        }
    }
    assert_eq!(group.client.call(5, &ListGroupsRequest::default()).groups.len(), 0);
}
