//! Fetch: read what there is, with one trip to each volume, and wait for more if that is not enough.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::{join_all, select_all};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::{FetchableTopicResponse, LeaderIdAndEpoch, NodeEndpoint, PartitionData};
use kafka_protocol::messages::{FetchRequest, FetchResponse};
use tenure_journal::ids::Offset;
use tenure_storage::batch;
use tenure_storage::partition::View;
use tokio::time::{Instant, timeout, timeout_at};

use crate::api::Context;
use crate::api::common::lanes::PATIENCE;
use crate::api::common::reading::{self, Allowance, Wanted};
use crate::api::common::target::{self, Hints, Named, signed};
use crate::api::errors::KafkaResult;
use crate::partitions::Partition;
use crate::security::Operation;
use crate::volumes::{Hung, Pool};

/// Kafka's default for `fetch.max.bytes` on a broker. One batch may exceed it.
const MAX_ANSWER_BYTES: usize = 55 << 20;

/// How long a fetch waits for memory before it goes without records.
const MEMORY_WAIT: Duration = Duration::from_secs(5);

/// One partition of a fetch.
struct Fetched {
    partition: Arc<Partition>,
    offset: Offset,
    max_bytes: usize,
    /// The view that `records` were read from.
    view: Arc<View>,
    records: Bytes,
    /// Its volume is hung. Unlike other errors, this does not end the wait for the rest, or the consumer would spin.
    is_hung: bool,
}

impl Fetched {
    /// Whether there is more to read than this answer can hold, so that waiting would not add to it.
    fn is_behind(&self) -> bool {
        let reached = batch::split(&self.records).last().map(|(header, _)| header.next_offset());
        reached.is_some_and(|reached| reached < self.view.offsets().end)
    }

    fn is_on(&self, pool: &Arc<Pool>) -> bool {
        Arc::ptr_eq(self.partition.pool(), pool)
    }

    fn has_records_to_give(&self) -> bool {
        !self.is_hung && self.partition.view().is_ok_and(|view| self.offset < view.offsets().end)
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
    let mut pools = leaders.iter().flatten().map(|partition| partition.pool());
    let spans_volumes = pools.next().is_some_and(|first| pools.any(|pool| !Arc::ptr_eq(pool, first)));
    let asked = request.topics.iter().flat_map(|topic| &topic.partitions);
    let opening: Vec<_> = asked.zip(leaders).map(|(asked, leader)| locate(leader, asked, spans_volumes)).collect();
    let mut sources = join_all(opening).await;
    let (min_bytes, max_bytes) = (size(request.min_bytes), size(request.max_bytes).min(MAX_ANSWER_BYTES));
    let has_memory = read(&cx, &mut sources, max_bytes).await;
    if has_memory && wait(&cx, &sources, min_bytes, deadline).await {
        read(&cx, &mut sources, max_bytes).await;
    }
    respond(&cx, &request, sources)
}

async fn locate(
    leader: KafkaResult<Arc<Partition>>,
    asked: &FetchPartition,
    spans_volumes: bool,
) -> KafkaResult<Fetched> {
    let partition = leader?;
    let offset = Offset(asked.fetch_offset.cast_unsigned());
    let reaches = |view: &View| (view.offsets().start..=view.offsets().end).contains(&offset);
    let mut view = partition.view()?;
    if !reaches(&view) {
        // The consumer resets its position on this error, so a deposed leader must not give it.
        let checked = timeout(if spans_volumes { PATIENCE } else { Duration::MAX }, partition.checked_view());
        view = checked.await.map_err(|_| Hung)??;
        if !reaches(&view) {
            return Err(ResponseError::OffsetOutOfRange);
        }
    }
    let max_bytes = size(asked.partition_max_bytes);
    Ok(Fetched { partition, offset, max_bytes, view, records: Bytes::new(), is_hung: false })
}

/// Waits until the answer would be large enough. Returns whether a partition has changed since it was read.
async fn wait(cx: &Context, sources: &[KafkaResult<Fetched>], min_bytes: usize, deadline: Instant) -> bool {
    let Ok(mut sources) = sources.iter().map(Result::as_ref).collect::<Result<Vec<_>, _>>() else { return false };
    sources.retain(|source| !source.is_hung);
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
            () = cx.parts.memory.until_full(), if read_bytes > 0 => true,
        };
    }
}

/// Fills the sources afresh, within `max_bytes`. Returns false if there was not the memory to.
async fn read(cx: &Context, sources: &mut [KafkaResult<Fetched>], max_bytes: usize) -> bool {
    let (memory, deadline) = (&cx.parts.memory, Instant::now() + MEMORY_WAIT);
    let holds_records = |sources: &[KafkaResult<Fetched>]| sources.iter().flatten().any(|one| !one.records.is_empty());
    if memory.is_full() && holds_records(sources) {
        return false;
    }
    sources.iter_mut().flatten().for_each(|source| source.records = Bytes::new());
    while read_each_volume(cx, sources, max_bytes).await.lacked_memory {
        // Requests that waited while they held memory could wait for each other.
        if holds_records(sources)
            || Instant::now() >= deadline
            || timeout_at(deadline, memory.until_room()).await.is_err()
        {
            return false;
        }
    }
    true
}

/// Reads from the latest views. Volumes go in the order that the request first names them, since clients take turns by
/// changing that order.
async fn read_each_volume(cx: &Context, sources: &mut [KafkaResult<Fetched>], max_bytes: usize) -> Allowance {
    let (mut allowance, mut unread) = (Allowance::new(max_bytes), Vec::new());
    for (at, entry) in sources.iter_mut().enumerate() {
        let Ok(source) = entry else { continue };
        match source.partition.view() {
            Err(closed) => *entry = Err(closed.into()),
            Ok(view) if source.offset < view.offsets().start => *entry = Err(ResponseError::OffsetOutOfRange),
            Ok(view) => {
                if source.offset < view.offsets().end {
                    unread.push(Wanted { at, view: view.clone(), offset: source.offset, max_bytes: source.max_bytes });
                }
                source.view = view;
            }
        }
    }
    while let Some(Ok(first)) = unread.first().map(|first| &sources[first.at])
        && !allowance.is_spent()
    {
        let (pool, mut wanted) = (first.partition.pool().clone(), unread);
        unread =
            wanted.extract_if(1.., |one| !sources[one.at].as_ref().is_ok_and(|source| source.is_on(&pool))).collect();
        if cx.parts.memory.is_full() && !pool.is_hung() {
            allowance.lacked_memory = true;
            break;
        }
        let holds_up_others = || {
            let mut sources = sources.iter().flatten();
            let holds_others_back = sources.any(|source| !source.is_on(&pool) && source.has_records_to_give());
            holds_others_back || cx.parts.memory.is_full() || cx.client.leaving.is_cancelled()
        };
        let (haul, outcome) = reading::read(&cx.parts, &pool, wanted, allowance, holds_up_others).await;
        allowance = haul.allowance;
        for (at, records) in haul.records {
            let Ok(source) = &mut sources[at] else { continue };
            match records {
                Ok(records) => source.records = records,
                Err(error) => sources[at] = Err(target::read_failure(&source.partition, &source.view, error).await),
            }
        }
        for source in sources.iter_mut().flatten().filter(|source| source.is_on(&pool)) {
            source.is_hung = outcome.is_err() && source.records.is_empty() && source.offset < source.view.offsets().end;
        }
    }
    allowance
}

fn respond(cx: &Context, request: &FetchRequest, sources: Vec<KafkaResult<Fetched>>) -> FetchResponse {
    let (mut response, mut hints, mut sources) = (FetchResponse::default(), Hints::new(cx), sources.into_iter());
    for topic in &request.topics {
        let mut answered =
            FetchableTopicResponse::default().with_topic(topic.topic.clone()).with_topic_id(topic.topic_id);
        for (asked, source) in topic.partitions.iter().zip(&mut sources) {
            let data = PartitionData::default().with_partition_index(asked.partition);
            answered.partitions.push(
                match source.and_then(|source| if source.is_hung { Err(Hung.into()) } else { Ok(source) }) {
                    Ok(Fetched { view, records, .. }) => data
                        .with_high_watermark(signed(view.offsets().end))
                        .with_last_stable_offset(signed(view.offsets().end))
                        .with_log_start_offset(signed(view.offsets().start))
                        .with_records(Some(records)),
                    Err(error) => {
                        let hint =
                            (cx.version >= 16).then(|| hints.leader(named(cx.version, topic), asked.partition, error));
                        let leader =
                            |(id, epoch)| LeaderIdAndEpoch::default().with_leader_id(id).with_leader_epoch(epoch);
                        data.with_error_code(error.code())
                            .with_high_watermark(-1)
                            .with_current_leader(hint.flatten().map(leader).unwrap_or_default())
                    }
                },
            );
        }
        response.responses.push(answered);
    }
    let endpoint = |(id, host, port)| NodeEndpoint::default().with_node_id(id).with_host(host).with_port(port);
    response.with_node_endpoints(hints.endpoints().map(endpoint).collect())
}
