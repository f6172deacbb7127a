//! Frames in and out, within the memory that all connections share.

use std::io::{self, IoSlice};

use bytes::{BufMut, Bytes};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use super::Wire;
use super::disconnect::Disconnect;
use crate::api::{Encoded, Reservation, SMALL_BYTES, Unanswered};

/// How far a request's reservation runs ahead of the bytes that have arrived. Announcing a size holds nothing.
const STEP_BYTES: usize = 1 << 20;

const LARGE_ANSWER_BYTES: usize = 1 << 20;

/// Reads one request, of which the first byte has arrived.
pub(super) async fn read(
    wire: &Wire,
    reader: &mut (impl AsyncRead + Unpin),
) -> Result<(Bytes, Reservation), Disconnect> {
    let whole = async {
        let (size, limit) = (reader.read_u32().await?, wire.parts.config.max_request_size);
        if u64::from(size) > limit.as_u64() {
            return Err(match &size.to_be_bytes() {
                [0x16, 0x03, ..] => Disconnect::Tls,
                b"GET " | b"HEAD" | b"POST" => Disconnect::Http,
                _ => Disconnect::TooLarge { size, limit },
            });
        }
        let size = size as usize;
        let (mut frame, mut reserved) = (Vec::with_capacity(size.min(SMALL_BYTES)), wire.parts.memory.reservation());
        fill(reader, &mut frame, size.min(SMALL_BYTES)).await?;
        if size > SMALL_BYTES {
            reserved.grow(size.min(STEP_BYTES)).await;
            let rest = async {
                frame.try_reserve_exact(size - SMALL_BYTES).map_err(|_| Disconnect::Memory)?;
                loop {
                    fill(reader, &mut frame, reserved.bytes()).await?;
                    if frame.len() == size {
                        return Ok(());
                    }
                    reserved.grow(STEP_BYTES.min(size - frame.len())).await;
                }
            };
            unless_hoarding(wire, rest).await?;
        }
        reserved.set(size);
        wire.metrics.received.inc_by(4 + size as u64);
        Ok((frame.into(), reserved))
    };
    timeout(wire.parts.config.transfer_timeout, whole).await.map_err(|_| Disconnect::Slow)?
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

async fn unless_hoarding(
    wire: &Wire,
    transfer: impl Future<Output = Result<(), Disconnect>>,
) -> Result<(), Disconnect> {
    tokio::select! {
        biased;
        done = transfer => done,
        () = wire.parts.memory.until_hoarded() => Err(Disconnect::Memory),
    }
}

/// Sends the answer to the request that had `correlation_id`.
pub(super) async fn write(
    wire: &Wire,
    writer: &mut (impl AsyncWrite + Unpin),
    answer: Encoded,
    correlation_id: i32,
    header_version: i16,
) -> Result<(), Disconnect> {
    // Such an answer was made without asking for memory, so this is the only place to bound how many are held.
    if !answer.was_granted && answer.unreserved_bytes() > LARGE_ANSWER_BYTES && wire.parts.memory.is_exhausted() {
        return Err(Disconnect::NoMemory);
    }
    let mut reserved = wire.parts.memory.reservation();
    reserved.set(answer.unreserved_bytes());
    let no_tags: &[u8] = if header_version >= 1 { &[0] } else { &[] };
    let size =
        i32::try_from(4 + no_tags.len() + answer.len()).map_err(|why| Unanswered::Unencodable(why.to_string()))?;
    let mut pieces = answer.into_pieces();
    pieces.push_front([&size.to_be_bytes(), &correlation_id.to_be_bytes(), no_tags].concat().into());
    wire.metrics.sent.inc_by(4 + size as u64);
    let send = async {
        let mut slices: Vec<_> = pieces.iter().map(|piece| IoSlice::new(piece)).collect();
        let mut unsent = &mut slices[..];
        while !unsent.is_empty() {
            match writer.write_vectored(unsent).await? {
                0 => return Err(Disconnect::Gone(io::ErrorKind::WriteZero.into())),
                sent => IoSlice::advance_slices(&mut unsent, sent),
            }
        }
        Ok(writer.flush().await?)
    };
    timeout(wire.parts.config.transfer_timeout, unless_hoarding(wire, send)).await.map_err(|_| Disconnect::Slow)?
}
