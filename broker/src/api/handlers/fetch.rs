//! Fetch: wait until there is enough to read, then read it in one trip to the volume's threads.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::{join_all, select_all};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::{FetchableTopicResponse, LeaderIdAndEpoch, NodeEndpoint, PartitionData};
use kafka_protocol::messages::{FetchRequest, FetchResponse};
use tenure_journal::LogError;
use tenure_journal::ids::Offset;
use tenure_storage::batch;
use tenure_storage::partition::View;
use tokio::time::Instant;

use crate::api::Context;
use crate::api::common::target::{self, Hints, Named, signed};
use crate::api::errors::KafkaResult;
use crate::partitions::Partition;
use crate::security::Operation;

/// Kafka's default for `fetch.max.bytes` on a broker. One batch may exceed it.
const MAX_ANSWER_BYTES: usize = 55 << 20;

/// One partition of a fetch.
struct Source {
    partition: Arc<Partition>,
    offset: Offset,
    max_bytes: usize,
    /// The view that `records` were read from.
    view: Arc<View>,
    records: Bytes,
}

impl Source {
    /// Whether there is more to read than this answer can hold, so that waiting would not add to it.
    fn is_behind(&self) -> bool {
        let reached = batch::split(&self.records).last().map(|(header, _)| header.next_offset());
        reached.is_some_and(|reached| reached < self.view.offsets().end)
    }
}

fn named(version: i16, topic: &FetchTopic) -> Named<'_> {
    if version >= 13 { Named::Id(topic.topic_id) } else { Named::Name(&topic.topic) }
}

fn size(bytes: i32) -> usize {
    bytes.try_into().unwrap_or(0)
}

pub(crate) async fn handle(cx: Context, request: FetchRequest) -> FetchResponse {
    // No session is ever granted, so each fetch is a full one, whose epoch is 0 or -1.
    if request.session_epoch > 0 {
        return FetchResponse::default().with_error_code(ResponseError::FetchSessionIdNotFound.code());
    }
    let deadline = cx.within_session(Instant::now() + Duration::from_millis(size(request.max_wait_ms) as u64));
    let at = |asked: &FetchPartition| (asked.partition, asked.current_leader_epoch);
    let asked =
        request.topics.iter().map(|topic| (named(cx.version, topic), topic.partitions.iter().map(at).collect()));
    let leaders = target::leaders(&cx, Operation::Read, asked.collect()).await;
    let asked = request.topics.iter().flat_map(|topic| &topic.partitions);
    let opening: Vec<_> = asked.zip(leaders).map(|(asked, leader)| source(leader, asked)).collect();
    let mut sources = join_all(opening).await;
    let (min_bytes, max_bytes) = (size(request.min_bytes), size(request.max_bytes).min(MAX_ANSWER_BYTES));
    let has_memory = read(&cx, &mut sources, max_bytes).await;
    if has_memory && wait(&cx, &sources, min_bytes, deadline).await {
        read(&cx, &mut sources, max_bytes).await;
    }
    respond(&cx, &request, sources)
}

async fn source(leader: KafkaResult<Arc<Partition>>, asked: &FetchPartition) -> KafkaResult<Source> {
    let partition = leader?;
    let offset = Offset(asked.fetch_offset.cast_unsigned());
    let reaches = |view: &View| (view.offsets().start..=view.offsets().end).contains(&offset);
    let mut view = partition.view()?;
    if !reaches(&view) {
        // The consumer resets its position on this error, so a deposed leader must not give it.
        view = Some(partition.checked_view().await?)
            .filter(|view| reaches(view))
            .ok_or(ResponseError::OffsetOutOfRange)?;
    }
    Ok(Source { partition, offset, max_bytes: size(asked.partition_max_bytes), view, records: Bytes::new() })
}

/// Waits until the answer would be large enough. Returns whether a partition has changed since it was read.
async fn wait(cx: &Context, sources: &[KafkaResult<Source>], min_bytes: usize, deadline: Instant) -> bool {
    let Ok(sources) = sources.iter().map(Result::as_ref).collect::<Result<Vec<_>, _>>() else { return false };
    let read_bytes: usize = sources.iter().map(|source| source.records.len()).sum();
    if sources.is_empty() || read_bytes >= min_bytes || sources.iter().any(|source| source.is_behind()) {
        return false;
    }
    let mut is_over = false;
    loop {
        let changes: Vec<_> = sources.iter().map(|source| Box::pin(source.partition.changed())).collect();
        let mut grown_bytes = 0;
        for source in &sources {
            let Ok(view) = source.partition.view() else { return true };
            if view.offsets() != source.view.offsets() {
                grown_bytes += view.written_bytes().saturating_sub(source.view.written_bytes()) as usize;
            }
        }
        if is_over || read_bytes + grown_bytes >= min_bytes {
            return grown_bytes > 0;
        }
        is_over = tokio::select! {
            _ = select_all(changes) => false,
            () = tokio::time::sleep_until(deadline) => true,
            () = cx.cancelled() => true,
        };
    }
}

/// Fills each source from its latest view, in order, within `max_bytes`. Returns false if there was no memory to.
async fn read(cx: &Context, sources: &mut [KafkaResult<Source>], max_bytes: usize) -> bool {
    let mut wanted = Vec::new();
    for (at, entry) in sources.iter_mut().enumerate() {
        let Ok(source) = entry else { continue };
        match source.partition.view() {
            Err(closed) => *entry = Err(closed.into()),
            Ok(view) if source.offset < view.offsets().start => *entry = Err(ResponseError::OffsetOutOfRange),
            Ok(view) => {
                if source.offset < view.offsets().end {
                    wanted.push((at, view.clone(), source.offset, source.max_bytes));
                }
                source.view = view;
            }
        }
    }
    let Some(Ok(first)) = wanted.first().map(|(at, ..)| &sources[*at]) else { return true };
    let pool = first.partition.pool().clone();
    let most = wanted.iter().map(|(_, view, offset, limit)| view.most_from(*offset).unwrap_or(*limit).min(*limit));
    let most_bytes = most.sum::<usize>().min(max_bytes);
    if !cx.reserve(most_bytes).await {
        return false;
    }
    let read_each = move || {
        let (mut room, mut is_first) = (max_bytes, true);
        let read_one = |(at, view, offset, limit): (usize, Arc<View>, Offset, usize)| {
            // The first batch goes whatever its size, or the consumer would never get past it.
            let records =
                if is_first || room > 0 { view.read(offset, limit.min(room), is_first) } else { Ok(Vec::new()) };
            match records.as_ref().map_or(0, Vec::len) {
                // The answer is as good as full, so the partitions that follow are not read in vain.
                0 if room < limit => room = 0,
                0 => {}
                len => (room, is_first) = (room.saturating_sub(len), false),
            }
            (at, records)
        };
        wanted.into_iter().map(read_one).collect::<Vec<(usize, Result<Vec<u8>, LogError>)>>()
    };
    let Ok(read) = pool.run(read_each).await else {
        sources.iter_mut().for_each(|source| *source = Err(ResponseError::KafkaStorageError));
        return true;
    };
    for (at, records) in read {
        let Ok(source) = &mut sources[at] else { continue };
        match records {
            Ok(records) => source.records = records.into(),
            Err(error) => sources[at] = Err(target::read_failure(&source.partition, &source.view, error).await),
        }
    }
    true
}

fn respond(cx: &Context, request: &FetchRequest, sources: Vec<KafkaResult<Source>>) -> FetchResponse {
    let (mut response, mut hints, mut sources) = (FetchResponse::default(), Hints::new(cx), sources.into_iter());
    for topic in &request.topics {
        let mut answered =
            FetchableTopicResponse::default().with_topic(topic.topic.clone()).with_topic_id(topic.topic_id);
        for (asked, source) in topic.partitions.iter().zip(&mut sources) {
            let data = PartitionData::default().with_partition_index(asked.partition);
            answered.partitions.push(match source {
                Ok(Source { view, records, .. }) => data
                    .with_high_watermark(signed(view.offsets().end))
                    .with_last_stable_offset(signed(view.offsets().end))
                    .with_log_start_offset(signed(view.offsets().start))
                    .with_records(Some(records)),
                Err(error) => {
                    let hint =
                        (cx.version >= 16).then(|| hints.leader(named(cx.version, topic), asked.partition, error));
                    let leader = |(id, epoch)| LeaderIdAndEpoch::default().with_leader_id(id).with_leader_epoch(epoch);
                    data.with_error_code(error.code())
                        .with_high_watermark(-1)
                        .with_current_leader(hint.flatten().map(leader).unwrap_or_default())
                }
            });
        }
        response.responses.push(answered);
    }
    let endpoint = |(id, host, port)| NodeEndpoint::default().with_node_id(id).with_host(host).with_port(port);
    response.with_node_endpoints(hints.endpoints().map(endpoint).collect())
}
