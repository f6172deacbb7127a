//! Sizes in the configuration file.

use bytesize::ByteSize;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::Value;

/// How the error for a bad size begins. Only the reader of the file can put the value before it as it was typed.
pub(crate) const NOT_A_SIZE: &str = "is not a size";

/// Reads what `ByteSize` does, whose own errors give no cause.
pub(crate) fn read<'de, D: Deserializer<'de>>(from: D) -> Result<ByteSize, D::Error> {
    let text = match Value::deserialize(from)? {
        Value::String(text) => Ok(text),
        Value::Integer(bytes) => Ok(bytes.to_string()),
        _ => Err("it is neither a whole number nor a string".into()),
    };
    text.and_then(|text| text.parse().map_err(|_| cause(&text))).map_err(|cause| {
        D::Error::custom(format!(
            "{NOT_A_SIZE}: {cause}; give a number of bytes, or a number and a unit such as \"128 MiB\""
        ))
    })
}

fn cause(size: &str) -> String {
    let (number, unit) = size.split_at(size.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(size.len()));
    match unit.trim_start() {
        _ if size.starts_with('-') => "it is negative".into(),
        _ if number.parse::<f64>().is_err() => "it does not start with a number".into(),
        "" => "it has no unit".into(),
        unit => format!("{unit:?} is not a unit"),
    }
}
