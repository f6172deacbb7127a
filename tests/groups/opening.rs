//! What clients are told while their group's coordinator moves, and while its slot opens.

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::offset_fetch_request::*;
use kafka_protocol::messages::*;
use tenure_journal::Layout;
use tenure_journal::ids::SlotId;

use super::client::Group;
use crate::harness::{Cluster, Process, Signal, inside, isolation, python, run, source, tool, wait_until};
use crate::protocol::client::{Client, name};

#[test]
fn aiokafka_finds_its_offsets_although_it_asks_a_broker_that_is_no_longer_the_coordinator() {
    let mut cluster = Cluster::start(2);
    cluster.create_topic("orders", 1);
    let mut group = Group::find(&cluster, "billing");
    assert_eq!(group.commit("orders", 0, 7), 0);
    let home = group.coordinator;
    cluster[home].drain();
    group.follow(&cluster);
    let mut command = python();
    command.arg(source("tests/clients/committed.py")).args([&cluster.bootstrap(), "orders", "billing"]);
    let mut consumer = Process::spawn("aiokafka", &command);
    consumer.wait_for_output("\n");

    cluster[home].start();
    wait_until("the group's return", || Group::find(&cluster, "billing").coordinator == home);
    for version in 1..=9 {
        assert_eq!(partition_errors(&mut group, version), [NotCoordinator.code(); 2], "version {version}");
    }
    consumer.write("again\n");
    assert_eq!(consumer.finish().success(), "7\n7\n");
}

fn partition_errors(group: &mut Group, version: i16) -> Vec<i16> {
    if version < 8 {
        let topic = OffsetFetchRequestTopic::default().with_name(name("orders")).with_partition_indexes(vec![0, 1]);
        let fetched = group.client.call(version, &group.fetch_request().with_topics(Some(vec![topic])));
        return fetched.topics.iter().flat_map(|topic| &topic.partitions).map(|found| found.error_code).collect();
    }
    let topic = OffsetFetchRequestTopics::default().with_name(name("orders")).with_partition_indexes(vec![0, 1]);
    let asked = OffsetFetchRequestGroup::default().with_group_id(group.id.clone()).with_topics(Some(vec![topic]));
    let fetched = group.client.call(version, &OffsetFetchRequest::default().with_groups(vec![asked]));
    fetched.groups[0].topics.iter().flat_map(|topic| &topic.partitions).map(|found| found.error_code).collect()
}

#[test]
fn while_a_slot_opens_a_heartbeat_is_taken_and_a_sync_is_told_to_join_again() {
    inside(isolation(), || {
        let mut cluster = Cluster::new(1).with_config("[timeouts]\nvolume_stall = '10m'").started();
        cluster.create_topic("orders", 1);
        let mut group = Group::find(&cluster, "billing");
        group.join(9);
        group.sync(5, "mine");
        cluster[0].drain();

        // The slot's folder goes behind a file server, and that is stopped.
        let slot = Layout::new(&cluster.data).slot(SlotId::of_group("billing"));
        let server = Process::spawn("bindfs", tool("bindfs").args(["-f", "-o", "nonempty"]).args([&slot, &slot]));
        wait_until("the mount", || run(tool("mountpoint").arg(&slot)).code == Some(0));
        server.signal(Signal::STOP);
        cluster[0].spawn();
        wait_until("the broker to serve", || cluster[0].health()["partitions_opening"] == 0);
        group.client = Client::connect(cluster[0].address());

        assert_eq!(partition_errors(&mut group, 3), [CoordinatorLoadInProgress.code(); 2]);
        assert_eq!(group.heartbeat(4), 0);
        let sync = SyncGroupRequest::default().with_group_id(group.id.clone()).with_member_id(group.member.clone());
        assert_eq!(group.client.call(5, &sync).error_code, RebalanceInProgress.code());

        server.signal(Signal::CONT);
        group.follow(&cluster);
        assert_eq!((group.heartbeat(4), group.sync(5, "ignored")), (0, "mine".into()));
        cluster[0].kill();
        run(tool("umount").arg("--lazy").arg(&slot)).success();
    });
}
