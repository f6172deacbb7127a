//! Decisions inside a frame: a format version, then each decision's length, hash and body. An empty frame is a
//! commit mark.

use std::path::Path;

use crate::codec;
use crate::decision::Decision;
use crate::error::LogError;
use crate::fenced::Frame;
use crate::ids::{ChainHash, ControllerEpoch, FormatVersion, NodeId, Sequence, WallTime};

pub(crate) struct Framed<'a> {
    pub decision: Decision,
    pub hash: ChainHash,
    body: &'a [u8],
}

fn chain(previous: ChainHash, body: &[u8]) -> ChainHash {
    ChainHash(blake3::Hasher::new().update(&previous.0).update(body).finalize().into())
}

impl Framed<'_> {
    pub(crate) fn follows(&self, previous: ChainHash) -> bool {
        self.hash == chain(previous, self.body)
    }
}

/// Adds `decision` to a frame's payload, and returns its hash.
pub(crate) fn encode(decision: &Decision, previous: ChainHash, payload: &mut Vec<u8>) -> ChainHash {
    if payload.is_empty() {
        payload.extend(FormatVersion::CURRENT.0.to_le_bytes());
    }
    let body = codec::encode(decision);
    let hash = chain(previous, &body);
    payload.extend((body.len() as u32).to_le_bytes());
    payload.extend(hash.0);
    payload.extend(body);
    hash
}

pub(crate) fn decode<'a>(path: &Path, frame: Frame<'a>) -> Result<Vec<Framed<'a>>, LogError> {
    let damaged = |problem: &dyn std::fmt::Display| {
        LogError::damaged(path, frame.position, format!("a decision does not decode: {problem}"))
    };
    if frame.payload.is_empty() {
        return Ok(Vec::new());
    }
    let (version, mut rest) = frame.payload.split_first_chunk().ok_or_else(|| damaged(&"it has no version"))?;
    let version = FormatVersion(u16::from_le_bytes(*version));
    if version > FormatVersion::CURRENT {
        return Err(LogError::NewerFormat { path: path.to_owned(), version });
    }
    let mut records = Vec::new();
    while !rest.is_empty() {
        let (hash, body, after) = split(rest).ok_or_else(|| damaged(&"it overruns its frame"))?;
        // The frame has passed its checksum, so these are the bytes that were meant. Calling them damage would invite
        // a recovery that cuts good history.
        let decision = codec::decode(body).map_err(|_| LogError::NewerFormat { path: path.to_owned(), version })?;
        records.push(Framed { decision, hash, body });
        rest = after;
    }
    Ok(records)
}

/// Each decision's sequence number and time, without decoding its events. The payload may be cut short.
pub(crate) fn stamps(payload: &[u8]) -> impl Iterator<Item = (Sequence, WallTime)> {
    let records = std::iter::successors(payload.get(size_of::<FormatVersion>()..), |rest| Some(split(rest)?.2));
    records.map_while(|record| {
        let body = record.get(size_of::<u32>() + size_of::<ChainHash>()..)?;
        let (sequence, _, _, time): (_, ControllerEpoch, NodeId, _) = codec::decode_start(body)?;
        Some((sequence, time))
    })
}

fn split(bytes: &[u8]) -> Option<(ChainHash, &[u8], &[u8])> {
    let (len, rest) = bytes.split_first_chunk()?;
    let (hash, rest) = rest.split_first_chunk()?;
    let (body, rest) = rest.split_at_checked(u32::from_le_bytes(*len) as usize)?;
    Some((ChainHash(*hash), body, rest))
}
