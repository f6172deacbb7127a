//! The fields of each request in wire order, for every version that the codec reads.

use kafka_protocol::messages::ApiKey;

use super::Field::{self, *};

const I8: Field = Fixed(1);
const I16: Field = Fixed(2);
const I32: Field = Fixed(4);
const I64: Field = Fixed(8);
const UUID: Field = Fixed(16);

/// Topics by name, each with partition numbers.
const PARTITIONS: Field = Rows(&[Text, List(&I32)]);
const ACL: &[Field] = &[I8, Text, I8, Text, Text, I8, I8];
const FETCH_PARTITIONS: Field =
    Rows(&[I32, Since(9, &I32), I64, Since(12, &I32), Since(5, &I64), I32, Tag(0, 16), Tag(1, 8)]);

#[rustfmt::skip]
pub(super) fn shape(key: ApiKey) -> Option<&'static [Field]> {
    use ApiKey::*;
    Some(match key {
        Produce => &[Text, I16, I32, Rows(&[Until(12, &Text), Since(13, &UUID), Rows(&[I32, Blob])])],
        // The codec knows two tags of the request itself too, but they come last and hold no list.
        Fetch => &[
            Until(14, &I32), I32, I32, I32, I8, Since(7, &I32), Since(7, &I32),
            Rows(&[Until(12, &Text), Since(13, &UUID), FETCH_PARTITIONS]),
            Since(7, &Rows(&[Until(12, &Text), Since(13, &UUID), List(&I32)])),
            Since(11, &Text),
        ],
        ListOffsets => &[I32, Since(2, &I8), Rows(&[Text, Rows(&[I32, Since(4, &I32), I64])]), Since(10, &I32)],
        OffsetForLeaderEpoch => &[Since(3, &I32), Rows(&[Text, Rows(&[I32, I32, I32])])],
        DeleteRecords => &[Rows(&[Text, Rows(&[I32, I64])]), I32],
        InitProducerId => &[Text, I32, Since(3, &I64), Since(3, &I16)],
        DescribeLogDirs => &[PARTITIONS],
        AlterReplicaLogDirs => &[Rows(&[Text, PARTITIONS])],

        FindCoordinator => &[Until(3, &Text), Since(1, &I8), Since(4, &List(&Text))],
        JoinGroup => &[Text, I32, Since(1, &I32), Text, Since(5, &Text), Text, Rows(&[Text, Blob]), Since(8, &Text)],
        SyncGroup => &[Text, I32, Text, Since(3, &Text), Since(5, &Text), Since(5, &Text), Rows(&[Text, Blob])],
        Heartbeat => &[Text, I32, Text, Since(3, &Text)],
        LeaveGroup => &[Text, Until(2, &Text), Since(3, &Rows(&[Text, Text, Since(5, &Text)]))],
        OffsetCommit => &[
            Text, I32, Text, Since(7, &Text), Until(4, &I64),
            Rows(&[Text, Rows(&[I32, I64, Since(6, &I32), Text])]),
        ],
        OffsetFetch => &[
            Until(7, &Text), Until(7, &PARTITIONS),
            Since(8, &Rows(&[Text, Since(9, &Text), Since(9, &I32), PARTITIONS])),
            Since(7, &Flag),
        ],
        OffsetDelete => &[Text, Rows(&[Text, Rows(&[I32])])],
        DescribeGroups => &[List(&Text), Since(3, &Flag)],
        ListGroups => &[Since(4, &List(&Text)), Since(5, &List(&Text))],
        DeleteGroups => &[List(&Text)],

        ApiVersions => &[Since(3, &Text), Since(3, &Text)],
        Metadata => &[Rows(&[Since(10, &UUID), Text]), Since(4, &Flag), Since(8, &Until(10, &Flag)), Since(8, &Flag)],
        DescribeCluster => &[Flag, Since(1, &I8), Since(2, &Flag)],
        UnregisterBroker => &[I32],
        DescribeTopicPartitions => &[Rows(&[Text]), I32, Optional(&[Text, I32])],
        CreateTopics => &[Rows(&[Text, I32, I16, Rows(&[I32, List(&I32)]), Rows(&[Text, Text])]), I32, Flag],
        CreatePartitions => &[Rows(&[Text, I32, Rows(&[List(&I32)])]), I32, Flag],
        DeleteTopics => &[Since(6, &Rows(&[Text, UUID])), Until(5, &List(&Text)), I32],
        ListPartitionReassignments => &[I32, PARTITIONS],
        DescribeConfigs => &[Rows(&[I8, Text, List(&Text)]), Flag, Since(3, &Flag)],
        AlterConfigs => &[Rows(&[I8, Text, Rows(&[Text, Text])]), Flag],
        IncrementalAlterConfigs => &[Rows(&[I8, Text, Rows(&[Text, I8, Text])]), Flag],

        SaslHandshake => &[Text],
        SaslAuthenticate => &[Blob],
        DescribeAcls => ACL,
        CreateAcls | DeleteAcls => &[Rows(ACL)],
        DescribeClientQuotas => &[Rows(&[Text, I8, Text]), Flag],
        DescribeUserScramCredentials => &[Rows(&[Text])],
        AlterUserScramCredentials => &[Rows(&[Text, I8]), Rows(&[Text, I8, I32, Blob, Blob])],
        _ => return None,
    })
}
