//! The records inside a batch, walked only to check their shape and to read their timestamps.

use tenure_journal::ids::WallTime;

use super::{BadBatch, BatchHeader};

pub(super) struct Record {
    pub(super) offset_delta: i32,
    pub(super) timestamp: WallTime,
}

pub(super) struct Records<'a> {
    base_timestamp: i64,
    rest: Fields<'a>,
}

impl<'a> Records<'a> {
    pub(super) fn new(header: &BatchHeader, decompressed: &'a [u8]) -> Self {
        Self { base_timestamp: header.base_timestamp(), rest: Fields(decompressed) }
    }

    fn record(&mut self) -> Option<Record> {
        let mut fields = Fields(self.rest.bytes()??);
        let _attributes = fields.0.split_off_first()?;
        let timestamp = WallTime(self.base_timestamp.wrapping_add(fields.long()?));
        let offset_delta = fields.int()?;
        let (_key, _value) = (fields.bytes()?, fields.bytes()?);
        for _ in 0..u32::try_from(fields.int()?).ok()? {
            let (_name, _value) = (fields.bytes()??, fields.bytes()?);
        }
        fields.0.is_empty().then_some(Record { offset_delta, timestamp })
    }
}

impl Iterator for Records<'_> {
    type Item = Result<Record, BadBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.rest.0.is_empty()).then(|| self.record().ok_or(BadBatch::Invalid("one of its records is malformed")))
    }
}

/// Each method returns `None` if the bytes are malformed.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn zigzag(&mut self, bits: u32) -> Option<i64> {
        let (mut value, mut shift) = (0u64, 0);
        while shift < bits {
            let byte = *self.0.split_off_first()?;
            value |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Some((value >> 1) as i64 ^ -((value & 1) as i64));
            }
            shift += 7;
        }
        None
    }

    fn long(&mut self) -> Option<i64> {
        self.zigzag(i64::BITS)
    }

    fn int(&mut self) -> Option<i32> {
        self.zigzag(i32::BITS)?.try_into().ok()
    }

    /// A length and that many bytes. The inner `None` is Kafka's null.
    fn bytes(&mut self) -> Option<Option<&'a [u8]>> {
        match self.int()? {
            -1 => Some(None),
            len => self.0.split_off(..usize::try_from(len).ok()?).map(Some),
        }
    }
}
