//! Frames in and out, and the reasons for ending a connection.

use std::any::Any;
use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::time::Duration;

use bytes::{BufMut, Bytes};
use bytesize::ByteSize;
use kafka_protocol::messages::FetchResponse;
use kafka_protocol::protocol::Encodable;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{sleep, timeout};

use super::Shared;
use super::memory::Claim;
use crate::security::Ending;

/// A frame of up to this size never waits for memory, so heartbeats and commits pass while the broker is full.
pub(super) const SMALL: usize = 64 << 10;

/// How far a request's claim runs ahead of the bytes that have arrived. Announcing a size holds nothing.
const STEP: usize = 1 << 20;

/// While memory is full, a transfer that has held some for this long loses its connection.
const SLOW: Duration = Duration::from_secs(2);

/// Why the broker ends a connection. The protocol has no way to tell the client, so it is logged and counted.
#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("the listener has {0} connections already (api.max_connections)")]
    Connections(u32),
    #[error("the broker has {0} connections already, a third of its limit on open files (ulimit -Hn)")]
    OpenFiles(u64),
    #[error("a request of {size} bytes is over the limit of {limit} (api.max_request_size)")]
    TooLarge { size: u32, limit: ByteSize },
    #[error("the client is speaking TLS to a listener that has none")]
    Tls,
    #[error("the client is speaking HTTP to the Kafka port")]
    Http,
    #[error("malformed request: {0}")]
    Malformed(String),
    #[error("{api} version {version} is not supported")]
    Unsupported { api: String, version: i16 },
    #[error("the client sent no request for too long (api.idle_timeout)")]
    Idle,
    #[error("a request or an answer took too long to transfer (api.transfer_timeout)")]
    Slow,
    #[error("a slow transfer held memory while there was none left (api.memory_in_flight)")]
    Memory,
    #[error("it was logged in as {principal:?}, and {ending}")]
    SessionEnded { principal: String, ending: Ending },
    #[error("a request that has no answer failed")]
    Unanswerable,
    #[error("the answer cannot be encoded: {0}")]
    Unencodable(String),
    #[error(transparent)]
    Gone(#[from] io::Error),
}

impl Refusal {
    pub(super) fn record(&self, shared: &Shared, client: SocketAddr) {
        let reason = match self {
            Self::Gone(_) | Self::Idle => return tracing::debug!(%client, "connection closed: {self}"),
            Self::Connections(_) | Self::OpenFiles(_) => "connections",
            Self::TooLarge { .. } => "request_size",
            Self::Tls | Self::Http | Self::Malformed(_) => "malformed",
            Self::Unsupported { .. } => "unsupported",
            Self::Slow => "slow",
            Self::Memory => "memory",
            Self::SessionEnded { .. } => "session_ended",
            Self::Unanswerable => "unacknowledged_error",
            Self::Unencodable(_) => "internal",
        };
        // A client that reconnects in a loop must not fill the log.
        let count = shared.metrics.refused(reason);
        if count <= 20 || count.is_multiple_of(100) {
            tracing::warn!(%client, count, "connection closed: {self}");
        }
    }
}

/// Reads one request, of which the first byte has arrived.
pub(super) async fn read(shared: &Shared, reader: &mut (impl AsyncRead + Unpin)) -> Result<(Bytes, Claim), Refusal> {
    let whole = async {
        let (size, limit) = (reader.read_u32().await?, shared.config.max_request_size);
        if u64::from(size) > limit.as_u64() {
            return Err(match &size.to_be_bytes() {
                [0x16, 0x03, ..] => Refusal::Tls,
                b"GET " | b"HEAD" | b"POST" => Refusal::Http,
                _ => Refusal::TooLarge { size, limit },
            });
        }
        let size = size as usize;
        let (mut frame, mut claim) = (Vec::with_capacity(size.min(SMALL)), shared.memory.claim());
        fill(reader, &mut frame, size.min(SMALL)).await?;
        if size > SMALL {
            claim.grow(size.min(STEP)).await;
            let rest = async {
                frame.try_reserve_exact(size - SMALL).map_err(|_| Refusal::Memory)?;
                loop {
                    fill(reader, &mut frame, claim.bytes()).await?;
                    if frame.len() == size {
                        return Ok(());
                    }
                    claim.grow(STEP.min(size - frame.len())).await;
                }
            };
            unless_hoarding(shared, rest).await?;
        }
        claim.set(size);
        shared.metrics.received.inc_by(4 + size as u64);
        Ok((frame.into(), claim))
    };
    timeout(shared.config.transfer_timeout, whole).await.map_err(|_| Refusal::Slow)?
}

async fn fill(reader: &mut (impl AsyncRead + Unpin), frame: &mut Vec<u8>, length: usize) -> io::Result<()> {
    while frame.len() < length {
        let missing = length - frame.len();
        if reader.read_buf(&mut (&mut *frame).limit(missing)).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(())
}

/// Resolves when whoever has held memory since the call must give it up.
pub(super) async fn hoarding(shared: &Shared) {
    sleep(SLOW).await;
    shared.memory.until_full().await;
}

async fn unless_hoarding(shared: &Shared, transfer: impl Future<Output = Result<(), Refusal>>) -> Result<(), Refusal> {
    tokio::select! {
        biased;
        done = transfer => done,
        () = hoarding(shared) => Err(Refusal::Memory),
    }
}

/// An encoded response, in pieces.
pub(super) struct Body(VecDeque<Bytes>);

impl Body {
    pub(super) fn encode<R: Encodable + 'static>(mut response: R, version: i16) -> Result<Self, Refusal> {
        let records = (&mut response as &mut dyn Any).downcast_mut().map(lift_records);
        let mut encoded = Vec::new();
        response.encode(&mut encoded, version).map_err(|why| Refusal::Unencodable(why.to_string()))?;
        match records {
            Some((marker, records)) => splice_records(encoded.into(), &marker, records, version),
            None => Ok(Self([encoded.into()].into())),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.0.iter().map(Bytes::len).sum()
    }

    /// Sends it as the answer to the request that had `correlation_id`.
    pub(super) async fn write(
        mut self,
        shared: &Shared,
        writer: &mut (impl AsyncWrite + Unpin),
        correlation_id: i32,
        header_version: i16,
    ) -> Result<(), Refusal> {
        let no_tags: &[u8] = if header_version >= 1 { &[0] } else { &[] };
        let size =
            i32::try_from(4 + no_tags.len() + self.len()).map_err(|why| Refusal::Unencodable(why.to_string()))?;
        self.0.push_front([&size.to_be_bytes(), &correlation_id.to_be_bytes(), no_tags].concat().into());
        shared.metrics.sent.inc_by(4 + size as u64);
        let send = async {
            let mut slices: Vec<_> = self.0.iter().map(|piece| IoSlice::new(piece)).collect();
            let mut unsent = &mut slices[..];
            while !unsent.is_empty() {
                match writer.write_vectored(unsent).await? {
                    0 => return Err(Refusal::Gone(io::ErrorKind::WriteZero.into())),
                    sent => IoSlice::advance_slices(&mut unsent, sent),
                }
            }
            Ok(writer.flush().await?)
        };
        timeout(shared.config.transfer_timeout, unless_hoarding(shared, send)).await.map_err(|_| Refusal::Slow)?
    }
}

/// The encoder copies whatever it is given. So large runs of records are swapped for a random marker, and go to the
/// socket from where they lie.
fn lift_records(response: &mut FetchResponse) -> (Bytes, Vec<Bytes>) {
    let partitions = response.responses.iter_mut().flat_map(|topic| &mut topic.partitions);
    let large: Vec<_> = partitions.filter_map(|found| found.records.as_mut()).filter(|run| run.len() >= 4096).collect();
    let marker = if large.is_empty() { Bytes::new() } else { Bytes::copy_from_slice(uuid::Uuid::new_v4().as_bytes()) };
    let records = large.into_iter().map(|run| std::mem::replace(run, marker.clone())).collect();
    (marker, records)
}

fn splice_records(mut encoded: Bytes, marker: &[u8], records: Vec<Bytes>, version: i16) -> Result<Body, Refusal> {
    let length_prefix = |length: usize| {
        if version < 12 {
            return (length as u32).to_be_bytes().to_vec();
        }
        let (mut varint, mut rest) = (Vec::new(), length + 1);
        while rest >= 0x80 {
            varint.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        varint.push(rest as u8);
        varint
    };
    let field = [&length_prefix(marker.len()), marker].concat();
    let mut pieces = VecDeque::new();
    for run in records {
        let at = memchr::memmem::find(&encoded, &field).ok_or_else(|| Refusal::Unencodable("lost records".into()))?;
        pieces.extend([encoded.slice(..at), length_prefix(run.len()).into(), run]);
        encoded = encoded.slice(at + field.len()..);
    }
    pieces.push_back(encoded);
    Ok(Body(pieces))
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};

    use super::*;

    #[test]
    fn fetched_records_are_sent_uncopied_as_the_bytes_that_the_encoder_would_make() {
        let runs = [0, 4095, 4096, 16_383, 7, 3 << 20].map(|size| Bytes::from(vec![size as u8; size]));
        let partitions = runs.iter().map(|run| PartitionData::default().with_records(Some(run.clone()))).collect();
        let topic = FetchableTopicResponse::default().with_partitions(partitions);
        let response = FetchResponse::default().with_responses(vec![topic.clone(), topic]);
        for version in 4..=18 {
            let mut copied = Vec::new();
            response.encode(&mut copied, version).unwrap();
            let Body(mut pieces) = Body::encode(response.clone(), version).unwrap();
            assert!(pieces.iter().any(|piece| piece.as_ptr() == runs[5].as_ptr()));
            assert!(pieces.make_contiguous().concat() == copied, "version {version}");
        }
    }
}
