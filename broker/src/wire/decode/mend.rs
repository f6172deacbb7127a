//! Kafka reads any bytes as text, with U+FFFD for those that are not UTF-8. The codec would refuse the request.

use bytes::{BufMut, Bytes};

/// The longest text that every version can carry.
const MAX_LEN: usize = i16::MAX as usize;

/// A text field that is not UTF-8. Its places are counted back from the end of the request.
pub(super) struct Broken {
    /// Where its length begins.
    pub(super) field_from_end: usize,
    pub(super) text_from_end: usize,
    pub(super) length: usize,
}

/// What is cut short here was already past the limit of any field that is stored.
pub(super) fn text(bytes: &[u8]) -> String {
    let mut text = String::from_utf8_lossy(bytes).into_owned();
    text.truncate(text.floor_char_boundary(MAX_LEN));
    text
}

/// A copy of `body` in which each of the `broken` fields, given in order, is UTF-8.
pub(super) fn body(body: &[u8], broken: &[Broken], flexible: bool) -> Bytes {
    let (mut mended, mut copied) = (Vec::with_capacity(body.len()), 0);
    for field in broken {
        let start = body.len() - field.text_from_end;
        let text = text(&body[start..start + field.length]);
        mended.extend(&body[copied..body.len() - field.field_from_end]);
        if flexible {
            put_varint(&mut mended, text.len() + 1);
        } else {
            mended.put_u16(text.len() as u16);
        }
        mended.extend(text.as_bytes());
        copied = start + field.length;
    }
    mended.extend(&body[copied..]);
    mended.into()
}

fn put_varint(out: &mut Vec<u8>, mut value: usize) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}
