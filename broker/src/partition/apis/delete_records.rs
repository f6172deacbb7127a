//! DeleteRecords.

use std::sync::Arc;

use futures::future::join_all;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use kafka_protocol::messages::delete_records_response::{DeleteRecordsPartitionResult, DeleteRecordsTopicResult};
use kafka_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse};
use tenure_journal::ids::{Offset, WallTime};
use tenure_journal::state::Topic;

use super::target::{self, Answer, Named, code, wire};
use crate::api::{Context, Operation};

const HIGH_WATERMARK: i64 = -1;

pub(super) async fn delete_records(cx: Context, request: DeleteRecordsRequest) -> DeleteRecordsResponse {
    DeleteRecordsResponse::default()
        .with_topics(join_all(request.topics.iter().map(|topic| in_topic(&cx, topic))).await)
}

async fn in_topic(cx: &Context, asked: &DeleteRecordsTopic) -> DeleteRecordsTopicResult {
    let topic = target::topic(cx, Named::Name(&asked.name), Operation::Delete);
    let answers = join_all(asked.partitions.iter().map(|asked| delete(cx, &topic, asked))).await;
    let partitions = asked.partitions.iter().zip(answers).map(|(asked, answer)| {
        DeleteRecordsPartitionResult::default()
            .with_partition_index(asked.partition_index)
            .with_error_code(code(&answer))
            .with_low_watermark(answer.map_or(-1, wire))
    });
    DeleteRecordsTopicResult::default().with_name(asked.name.clone()).with_partitions(partitions.collect())
}

/// Returns the log's new start.
async fn delete(cx: &Context, topic: &Answer<Arc<Topic>>, asked: &DeleteRecordsPartition) -> Answer<Offset> {
    let partition = target::lead(cx, topic, asked.partition_index, -1).await?;
    let end = partition.checked_view().await?.offsets().end;
    let offset = if asked.offset == HIGH_WATERMARK { end } else { Offset(asked.offset.cast_unsigned()) };
    if offset > end {
        return Err(ResponseError::OffsetOutOfRange);
    }
    let deleted = partition.with_log(move |log| {
        log.delete_before(offset, WallTime::now())?;
        Ok(log.view().offsets().start)
    });
    deleted.await?.map_err(|error| {
        partition.complain("cannot delete records", &error);
        ResponseError::KafkaStorageError
    })
}
