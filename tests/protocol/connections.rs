//! Order on one connection, and how a connection ends.

use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{FetchRequest, ListOffsetsRequest, ProduceRequest};
use tenure_journal::fenced::{Frame, Segment};
use tenure_journal::ids::SegmentNumber;
use tenure_journal::volume::RealVolume;

use super::client::{Client, batch, fetch, name, produce, values};
use super::{create, metric};
use crate::harness::{Cluster, wait_until};

#[test]
fn requests_sent_without_waiting_take_effect_and_are_answered_in_order() {
    let cluster = Cluster::start(1);
    let mut client = Client::connect(cluster[0].address());
    create(&mut client, "orders", 1);

    // More than a connection keeps in flight. Every third asks for no answer, the last among them.
    let numbers = Vec::from_iter((0..300).map(|number: i64| number.to_string()));
    let mut awaited = Vec::new();
    for (offset, number) in (0..).zip(&numbers) {
        let acks = if offset % 3 == 2 { 0 } else { -1 };
        let sent = client.send(9, &produce("orders", 0, batch(&[number])).with_acks(acks));
        awaited.extend((acks != 0).then_some((sent, offset)));
    }
    let latest = ListOffsetsPartition::default().with_timestamp(-1);
    let latest = ListOffsetsTopic::default().with_name(name("orders")).with_partitions(vec![latest]);
    let listed = client.send(7, &ListOffsetsRequest::default().with_topics(vec![latest]));

    for (sent, offset) in awaited {
        let answer = &client.receive::<ProduceRequest>(9, sent).responses[0].partition_responses[0];
        assert_eq!((answer.error_code, answer.base_offset), (0, offset));
    }
    assert_eq!(client.receive::<ListOffsetsRequest>(7, listed).topics[0].partitions[0].offset, 300);
    let mut read = Vec::new();
    while read.len() < numbers.len() {
        let mut fetched = client.call(12, &fetch("orders", 0, read.len() as i64));
        let found = values(fetched.responses[0].partitions[0].records.take().unwrap());
        assert!(!found.is_empty(), "{fetched:?}");
        read.extend(found);
    }
    assert_eq!(read, numbers);

    assert_eq!(metric(&cluster[0], r#"tenure_requests_total{api="Produce"}"#), 300);
    assert_eq!(metric(&cluster[0], r#"tenure_request_duration_seconds_count{api="Produce"}"#), 300);
    wait_until("all memory to be given back", || metric(&cluster[0], "tenure_memory_in_flight_bytes") == 0);

    client.send(9, &produce("missing", 0, batch(&["lost"])).with_acks(0));
    assert_eq!(client.next_frame(), None, "a producer that takes no answers learns of an error by the hang-up");
}

#[test]
fn produce_requests_on_one_connection_share_syncs() {
    let mut cluster = Cluster::start(1);
    let mut client = Client::connect(cluster[0].address());
    create(&mut client, "orders", 1);
    let request = produce("orders", 0, batch(&["one"]));
    cluster[0].pause();
    let sent = [(); 200].map(|()| client.send(9, &request));
    cluster[0].resume();
    for sent in sent {
        assert_eq!(client.receive::<ProduceRequest>(9, sent).responses[0].partition_responses[0].error_code, 0);
    }

    // A frame is one write and one sync.
    let folder = std::fs::read_dir(cluster.data.join("topics")).unwrap().next().unwrap().unwrap().path().join("0");
    let segment = Segment::open(&RealVolume::at(&folder).unwrap(), &folder, SegmentNumber(0)).unwrap();
    let frames = Frame::all_in(segment.header().id, 0, &std::fs::read(segment.path()).unwrap()).count();
    assert!((1..sent.len()).contains(&frames), "{frames} frames");
}

#[test]
fn a_long_poll_ends_with_its_client_and_is_answered_when_the_broker_stops() {
    let mut cluster = Cluster::start(1);
    let mut patient = Client::connect(cluster[0].address());
    create(&mut patient, "quiet", 1);
    let long_poll = fetch("quiet", 0, 0).with_min_bytes(1).with_max_wait_ms(i32::MAX);
    let start_polling = |client: &mut Client| {
        let before = metric(&cluster[0], "tenure_received_bytes_total");
        let sent = client.send(12, &long_poll);
        wait_until("the poll to arrive", || metric(&cluster[0], "tenure_received_bytes_total") > before);
        sent
    };
    let sent = start_polling(&mut patient);

    let mut impatient = Client::connect(cluster[0].address());
    start_polling(&mut impatient);
    assert_eq!(metric(&cluster[0], "tenure_connections"), 2);
    drop(impatient);
    wait_until("the abandoned poll to end", || metric(&cluster[0], "tenure_connections") == 1);

    cluster[0].drain();
    assert_eq!(patient.receive::<FetchRequest>(12, sent).responses[0].partitions.len(), 1);
    assert_eq!(patient.next_frame(), None);
}
