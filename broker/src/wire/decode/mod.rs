//! Reads a request's header, and checks its body against its shape before the codec sees it.
//!
//! The codec passes each list's count straight to `Vec::with_capacity`, so a dozen bytes could abort the process. A
//! request that passes this walk has every entry that it announces, and a bounded number of them.

mod mend;
#[cfg(test)]
mod tests;

use bytes::{Buf, Bytes};
use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::StrBytes;

use super::disconnect::Disconnect;
use crate::api::{Api, Shape, Unanswered};

/// The most list entries and tagged fields in one request. An entry of one byte can cost hundreds.
const MAX_ENTRIES: usize = 500_000;

/// The most text in one request that is not UTF-8. Mending it can triple its size.
const MAX_MENDED_BYTES: usize = 4 << 20;

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Flaw {
    #[error("it ends in the middle of a field")]
    Truncated,
    #[error("it has a negative length")]
    Negative,
    #[error("it has more than {MAX_ENTRIES} entries")]
    TooManyEntries,
    #[error("a tagged field has the wrong size")]
    TagSize,
    #[error("it has more than {MAX_MENDED_BYTES} bytes of text that is not UTF-8")]
    NotText,
}

impl From<bytes::TryGetError> for Flaw {
    fn from(_: bytes::TryGetError) -> Self {
        Self::Truncated
    }
}

impl From<Flaw> for Disconnect {
    fn from(flaw: Flaw) -> Self {
        Unanswered::Malformed(flaw.to_string()).into()
    }
}

/// The part of a request's header that all versions share.
pub(super) struct RequestPrefix {
    pub(super) key: i16,
    pub(super) version: i16,
    pub(super) correlation_id: i32,
    pub(super) client_id: StrBytes,
}

impl RequestPrefix {
    pub(super) fn take(frame: &mut Bytes) -> Result<Self, Flaw> {
        let (key, version, correlation_id) = (frame.try_get_i16()?, frame.try_get_i16()?, frame.try_get_i32()?);
        let length = nullable(frame.try_get_i16()?.into())?;
        // A copy, because a group keeps its members' client ids, and a slice would keep the whole frame.
        let client_id = StrBytes::from_string(mend::text(frame.get(..length).ok_or(Flaw::Truncated)?));
        frame.advance(length);
        Ok(Self { key, version, correlation_id, client_id })
    }
}

/// Takes the rest of the header off `frame`, and checks the body that remains. Returns its number of entries.
///
/// Bytes after the body are ignored, and text that is not UTF-8 is mended, as in Kafka.
pub(super) fn check(api: &Api, version: i16, frame: &mut Bytes) -> Result<usize, Flaw> {
    let mut walk = Walk::new(api.key, version, frame);
    walk.tags(&[])?;
    let header_bytes = frame.len() - walk.rest.len();
    walk.field(Shape::Struct(api.shape))?;
    let Walk { entries, broken, .. } = walk;
    frame.advance(header_bytes);
    if !broken.is_empty() {
        *frame = mend::body(frame, &broken, api.key.request_header_version(version) >= 2);
    }
    Ok(entries)
}

fn nullable(length: i32) -> Result<usize, Flaw> {
    if length == -1 { Ok(0) } else { length.try_into().map_err(|_| Flaw::Negative) }
}

struct Walk<'a> {
    rest: &'a [u8],
    version: i16,
    flexible: bool,
    entries: usize,
    broken: Vec<mend::Broken>,
    broken_bytes: usize,
}

impl<'a> Walk<'a> {
    fn new(key: ApiKey, version: i16, rest: &'a [u8]) -> Self {
        let flexible = key.request_header_version(version) >= 2;
        Self { rest, version, flexible, entries: 0, broken: Vec::new(), broken_bytes: 0 }
    }

    fn field(&mut self, field: Shape) -> Result<(), Flaw> {
        match field {
            Shape::Fixed(size) => self.skip(size),
            Shape::Flag => self.skip(1),
            Shape::Text => self.text(),
            Shape::Blob => self.length().and_then(|length| self.skip(length)),
            Shape::List(entry) => self.list(*entry),
            Shape::Rows(fields) => self.list(Shape::Struct(fields)),
            Shape::Struct(fields) => {
                fields.iter().try_for_each(|field| self.field(*field))?;
                self.tags(fields)
            }
            Shape::Optional(fields) if self.rest.try_get_i8()? == 1 => self.field(Shape::Struct(fields)),
            Shape::Since(first, field) if self.version >= first => self.field(*field),
            Shape::Until(last, field) if self.version <= last => self.field(*field),
            Shape::Optional(_) | Shape::Since(..) | Shape::Until(..) | Shape::Tag(..) => Ok(()),
        }
    }

    fn text(&mut self) -> Result<(), Flaw> {
        let field_from_end = self.rest.len();
        let length = if self.flexible { self.length()? } else { nullable(self.rest.try_get_i16()?.into())? };
        if str::from_utf8(self.rest.get(..length).ok_or(Flaw::Truncated)?).is_err() {
            self.broken_bytes += length;
            if self.broken_bytes > MAX_MENDED_BYTES {
                return Err(Flaw::NotText);
            }
            self.broken.push(mend::Broken { field_from_end, text_from_end: self.rest.len(), length });
        }
        self.skip(length)
    }

    fn list(&mut self, entry: Shape) -> Result<(), Flaw> {
        let count = self.length()?;
        self.count(count)?;
        (0..count).try_for_each(|_| self.field(entry))
    }

    fn tags(&mut self, known: &[Shape]) -> Result<(), Flaw> {
        let count = if self.flexible { self.varint()? as usize } else { 0 };
        self.count(count)?;
        for _ in 0..count {
            let (tag, size) = (self.varint()?, self.varint()? as usize);
            if known.iter().any(|field| matches!(*field, Shape::Tag(its, fixed) if its == tag && fixed != size)) {
                return Err(Flaw::TagSize);
            }
            self.skip(size)?;
        }
        Ok(())
    }

    fn count(&mut self, entries: usize) -> Result<(), Flaw> {
        self.entries = self.entries.saturating_add(entries);
        if self.entries > MAX_ENTRIES { Err(Flaw::TooManyEntries) } else { Ok(()) }
    }

    fn length(&mut self) -> Result<usize, Flaw> {
        if self.flexible { Ok(self.varint()?.saturating_sub(1) as usize) } else { nullable(self.rest.try_get_i32()?) }
    }

    /// Reads exactly what the codec reads: five bytes at most, whatever the fifth one says.
    fn varint(&mut self) -> Result<u32, Flaw> {
        let mut value = 0;
        for shift in [0, 7, 14, 21, 28] {
            let byte = self.rest.try_get_u8()?;
            value |= u32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        Ok(value)
    }

    fn skip(&mut self, bytes: usize) -> Result<(), Flaw> {
        self.rest = self.rest.get(bytes..).ok_or(Flaw::Truncated)?;
        Ok(())
    }
}
