//! What shares a request, the memory or a permit with a partition whose reads never return.

use std::fs::File;

use kafka_protocol::ResponseError::KafkaStorageError;
use kafka_protocol::messages::{DescribeLogDirsRequest, FetchRequest};
use rustix::fs::{Advice, CWD, Mode};

use super::hung::{NEVER, SOON, Site};
use super::*;
use crate::harness::{Signal, inside, isolation, wait_until};
use crate::protocol::client::values;
use crate::protocol::metric;

/// Without this, reads would be answered from the page cache.
fn hang(site: &Site) {
    for segment in
        segments(&topic_folder(&site.point, "orders").unwrap().read_dir().unwrap().next().unwrap().unwrap().path())
    {
        rustix::fs::fadvise(File::open(segment).unwrap(), 0, None, Advice::DontNeed).unwrap();
    }
    site.server.signal(Signal::STOP);
}

fn fetch_both(healthy_offset: i64) -> FetchRequest {
    let mut both = fetch("orders", 0, 0).with_min_bytes(1).with_max_wait_ms(i32::MAX);
    both.topics.append(&mut fetch("healthy", 0, healthy_offset).topics);
    both
}

#[test]
fn the_healthy_part_of_a_request_is_answered_before_the_other_volume_is_found_to_be_hung() {
    inside(isolation(), || {
        let site = Site::new(1, NEVER);
        let mut client = site.client();
        store(&mut client, "healthy", batch(&["alive"])).unwrap();
        hang(&site);

        let fetched = client.call(12, &fetch_both(0)).responses.into_iter().flat_map(|topic| topic.partitions);
        let fetched = Vec::from_iter(fetched.map(|data| (data.error_code, values(data.records.unwrap()))));
        assert_eq!(fetched, [(0, vec![]), (0, vec!["alive".into()])]);

        let mut both = list_offsets("orders", 0);
        both.topics.append(&mut list_offsets("healthy", 0).topics);
        let found = client.call(10, &both).topics.into_iter().flat_map(|topic| topic.partitions);
        let found = Vec::from_iter(found.map(|found| outcome(found.error_code, found.offset)));
        assert_eq!(found, [Err(KafkaStorageError), Ok(0)]);

        let dirs = client.call(4, &DescribeLogDirsRequest::default().with_topics(None)).results;
        let dirs = Vec::from_iter(dirs.iter().map(|dir| outcome(dir.error_code, dir.topics.len())));
        assert_eq!(dirs, [Ok(1), Err(KafkaStorageError)]);
    });
}

#[test]
fn a_long_poll_still_waits_for_its_healthy_partitions_beside_a_hung_one() {
    inside(isolation(), || {
        let site = Site::new(1, SOON);
        let (mut consumer, mut producer) = (site.client(), site.client());
        hang(&site);
        assert_eq!(read(&mut consumer, "orders", 0).err(), Some(KafkaStorageError));
        let sent = consumer.send(12, &fetch_both(0));
        store(&mut producer, "healthy", batch(&["later"])).unwrap();
        let fetched =
            consumer.receive::<FetchRequest>(12, sent).responses.into_iter().flat_map(|topic| topic.partitions);
        let fetched = fetched.map(|data| outcome(data.error_code, values(data.records.unwrap_or_default())));
        assert_eq!(Vec::from_iter(fetched), [Err(KafkaStorageError), Ok(vec!["later".into()])]);
    });
}

#[test]
fn reads_that_are_stuck_on_one_volume_leave_memory_for_the_others() {
    inside(isolation(), || {
        let site = Site::new(1, NEVER);
        let (mut client, large) = (site.client(), batch(&[vec![7; 900_000]]));
        store(&mut client, "orders", large.clone()).unwrap();
        hang(&site);
        let mut stuck = [(); 60].map(|()| site.client());
        stuck.iter_mut().for_each(|client| _ = client.send(12, &fetch("orders", 0, 0)));
        let held = || metric(&site.cluster[0], "tenure_memory_in_flight_bytes");
        wait_until("the reads to take their share", || held() >= 6 << 20);
        for offset in 0..10 {
            assert_eq!(store(&mut client, "healthy", large.clone()), Ok(offset));
            assert_eq!(read(&mut client, "healthy", offset).unwrap().records.unwrap().len(), large.len());
        }
        wait_until("little more than a quarter of the memory to be held", || held() < 9 << 20);
    });
}

/// A batch of one short record, as a Snappy block that is one literal.
fn compressed(value: &str) -> Bytes {
    let plain = batch(&[value]);
    let (header, records) = plain.split_at(61);
    let mut bytes = [header, &[records.len() as u8, (records.len() as u8 - 1) << 2], records].concat();
    let length = bytes.len() as u32 - 12;
    bytes[8..12].copy_from_slice(&length.to_be_bytes());
    bytes[22] = 2;
    let checksum = crc32c::crc32c(&bytes[21..]);
    bytes[17..21].copy_from_slice(&checksum.to_be_bytes());
    bytes.into()
}

#[test]
fn searches_by_time_that_are_stuck_in_a_read_hold_up_no_compressed_produce() {
    let mut cluster = Cluster::new(1).with_config("[timeouts]\nvolume_stall = '1h'").started();
    let mut client = create(&cluster, "orders", &[]);
    store(&mut client, "orders", compressed("first")).unwrap();
    assert_eq!(offset_at(&mut client, "orders", 0), Ok(0));
    let folder = topic_folder(&cluster.data, "orders").unwrap().join("0");
    let oldest = segments(&folder).remove(0);
    cluster[0].drain();
    cluster[0].start();
    let mut client = leader(&cluster, "orders");
    // Opening a pipe waits for a writer, and none comes.
    std::fs::remove_file(&oldest).unwrap();
    rustix::fs::mkfifoat(CWD, &oldest, Mode::RUSR).unwrap();

    let cores = std::thread::available_parallelism().unwrap().get();
    let mut stuck = Vec::from_iter((0..cores).map(|_| Client::connect(cluster[0].address())));
    stuck.iter_mut().for_each(|client| _ = client.send(10, &list_offsets("orders", 0)));
    (1..50).for_each(|offset| assert_eq!(store(&mut client, "orders", compressed("more")), Ok(offset)));
    for search in stuck {
        search.stream.set_nonblocking(true).unwrap();
        assert!(search.stream.peek(&mut [0]).is_err(), "the search is still stuck");
    }
}

#[test]
fn writes_that_are_stuck_on_one_volume_leave_memory_for_the_others() {
    inside(isolation(), || {
        let (site, large) = (Site::new(1, NEVER), batch(&["x".repeat(900_000)]));
        site.server.signal(Signal::STOP);
        // Twice the broker's memory.
        let stuck = (0..72).map(|_| {
            let mut client = site.client();
            let sent = client.send(12, &produce("orders", 0, large.clone()));
            (client, sent)
        });
        let stuck: Vec<_> = stuck.collect();
        assert_eq!(store(&mut site.client(), "healthy", large.clone()), Ok(0));

        site.server.signal(Signal::CONT);
        let code = |(mut client, sent): (Client, _)| {
            client.receive::<kafka_protocol::messages::ProduceRequest>(12, sent).responses[0].partition_responses[0]
                .error_code
        };
        let codes: std::collections::BTreeSet<_> = stuck.into_iter().map(code).collect();
        assert_eq!(Vec::from_iter(codes), [0, ResponseError::KafkaStorageError.code()]);
        assert!(store(&mut site.client(), "orders", large).is_ok());
    });
}

#[test]
fn a_broker_that_stops_beside_a_silent_volume_still_records_how_far_its_other_logs_reached() {
    inside(isolation(), || {
        let mut site = Site::new(1, SOON);
        store(&mut site.client(), "orders", batch(&["second"])).unwrap();
        site.server.signal(Signal::STOP);
        site.cluster[0].process().signal(Signal::TERM);
        let reaches = site.cluster.data.join("__cluster/reaches/0");
        crate::harness::wait_until("the reaches", || reaches.exists());
        site.server.signal(Signal::CONT);
        assert!(site.cluster[0].wait_exit().success());
    });
}
