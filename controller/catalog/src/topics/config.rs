//! The topic configs that Tenure accepts. Any other is refused by name, so that none is silently ignored.

use std::time::Duration;

use tenure_journal::decision::TopicConfig;

/// One row of [`KEYS`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Key {
    pub name: &'static str,
    pub default: &'static str,
    pub values: Values,
    /// False if it is accepted only because ignoring it does no harm.
    pub has_effect: bool,
    pub doc: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Values {
    /// A 32-bit number, no less than this.
    Int(i64),
    /// A 64-bit number, no less than this.
    Long(i64),
    Ratio,
    Boolean,
    OneOf(&'static [&'static str]),
    /// A comma-separated list of these.
    ListOf(&'static [&'static str]),
}

const fn honoured(name: &'static str, default: &'static str, values: Values, doc: &'static str) -> Key {
    Key { name, default, values, has_effect: true, doc }
}

const fn inert(name: &'static str, default: &'static str, values: Values, doc: &'static str) -> Key {
    Key { name, default, values, has_effect: false, doc }
}

const NEVER: &str = "9223372036854775807";
const NO_COMPACTION: &str = "No effect: nothing is compacted.";
const NO_REPLICAS: &str = "No effect: the volume is the replica.";
const ALWAYS_SYNCED: &str = "No effect: every write is synced before it is acknowledged.";
const OWN_FILES: &str = "No effect: Tenure lays out its own files.";

/// In order of name.
pub const KEYS: &[Key] = &[
    honoured("cleanup.policy", "delete", Values::ListOf(&["delete"]), "Old segments are deleted, never compacted."),
    honoured("compression.type", "producer", Values::OneOf(&["producer"]), "Batches are stored as they arrive."),
    inert("delete.retention.ms", "86400000", Values::Long(0), NO_COMPACTION),
    inert("file.delete.delay.ms", "60000", Values::Long(0), OWN_FILES),
    inert("flush.messages", NEVER, Values::Long(1), ALWAYS_SYNCED),
    inert("flush.ms", NEVER, Values::Long(0), ALWAYS_SYNCED),
    inert("index.interval.bytes", "4096", Values::Int(0), OWN_FILES),
    inert("max.compaction.lag.ms", NEVER, Values::Long(1), NO_COMPACTION),
    honoured("max.message.bytes", "1048588", Values::Int(0), "The largest record batch, as it is sent."),
    honoured(
        "message.timestamp.type",
        "CreateTime",
        Values::OneOf(&["CreateTime", "LogAppendTime"]),
        "Whether records keep the producer's time or take the broker's.",
    ),
    inert("min.cleanable.dirty.ratio", "0.5", Values::Ratio, NO_COMPACTION),
    inert("min.compaction.lag.ms", "0", Values::Long(0), NO_COMPACTION),
    inert("min.insync.replicas", "1", Values::Int(1), NO_REPLICAS),
    inert("preallocate", "false", Values::Boolean, OWN_FILES),
    honoured("retention.bytes", "-1", Values::Long(-1), "How much each partition keeps; -1 for no limit."),
    honoured("retention.ms", "604800000", Values::Long(-1), "How long records are kept; -1 for ever."),
    honoured("segment.bytes", "1073741824", Values::Int(1024), "The size at which a new segment begins."),
    inert("segment.index.bytes", "10485760", Values::Int(4), OWN_FILES),
    inert("segment.jitter.ms", "0", Values::Long(0), OWN_FILES),
    honoured("segment.ms", "604800000", Values::Long(1), "The age at which a new segment begins."),
    inert("unclean.leader.election.enable", "false", Values::Boolean, NO_REPLICAS),
];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    #[error("topic config {0:?} is not supported")]
    Unsupported(String),
    #[error("topic config cleanup.policy cannot be {0:?}: compacted topics are not supported")]
    Compaction(String),
    #[error("topic config {key} cannot be {value:?}: use {expected}")]
    BadValue { key: &'static str, value: String, expected: String },
}

/// Enough of a user's text to recognize it in an error.
fn excerpt(text: &str) -> String {
    text.chars().take(100).collect()
}

pub fn key(name: &str) -> Result<&'static Key, ConfigError> {
    KEYS.iter().find(|key| key.name == name).ok_or_else(|| ConfigError::Unsupported(excerpt(name)))
}

pub fn check(config: &TopicConfig) -> Result<(), ConfigError> {
    config.iter().try_for_each(|(name, value)| key(name)?.check(value))
}

impl Key {
    /// Every value that makes sense is shorter, and each is kept in the journal for ever.
    const LONGEST_VALUE: usize = 64;

    pub fn check(&self, value: &str) -> Result<(), ConfigError> {
        if value.len() <= Self::LONGEST_VALUE && self.values.admit(value.trim()) {
            Ok(())
        } else if self.name == "cleanup.policy" && value.contains("compact") {
            Err(ConfigError::Compaction(excerpt(value)))
        } else {
            Err(ConfigError::BadValue { key: self.name, value: excerpt(value), expected: self.values.expected() })
        }
    }

    /// The value in force for a topic.
    pub fn value<'a>(&self, config: &'a TopicConfig) -> &'a str {
        config.get(self.name).map(|value| value.trim()).filter(|value| self.values.admit(value)).unwrap_or(self.default)
    }
}

impl Values {
    fn admit(self, value: &str) -> bool {
        match self {
            Self::Int(least) => value.parse::<i32>().is_ok_and(|number| i64::from(number) >= least),
            Self::Long(least) => value.parse::<i64>().is_ok_and(|number| number >= least),
            Self::Ratio => value.parse::<f64>().is_ok_and(|ratio| (0.0..=1.0).contains(&ratio)),
            Self::Boolean => value.eq_ignore_ascii_case("true") || value.eq_ignore_ascii_case("false"),
            Self::OneOf(words) => words.contains(&value),
            Self::ListOf(words) => value.split(',').all(|word| words.contains(&word.trim())),
        }
    }

    fn expected(self) -> String {
        match self {
            Self::Int(least) => format!("a whole number from {least} to {}", i32::MAX),
            Self::Long(least) => format!("a whole number from {least} to {}", i64::MAX),
            Self::Ratio => "a number from 0 to 1".into(),
            Self::Boolean => "true or false".into(),
            Self::OneOf(words) | Self::ListOf(words) => words.join(" or "),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimestampType {
    CreateTime,
    LogAppendTime,
}

/// What a topic's config means for its logs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// `None` keeps records for ever.
    pub retention: Option<Duration>,
    pub retention_bytes: Option<u64>,
    pub segment_bytes: u64,
    pub segment_age: Duration,
    pub max_message_bytes: usize,
    pub timestamp_type: TimestampType,
}

impl Settings {
    pub fn of(config: &TopicConfig) -> Self {
        let text = |name| key(name).map_or("", |key| key.value(config));
        // -1, "no limit", is the only value admitted that does not parse.
        let limit = |name| text(name).parse::<u64>().ok();
        let number = |name| limit(name).unwrap_or(u64::MAX);
        Self {
            retention: limit("retention.ms").map(Duration::from_millis),
            retention_bytes: limit("retention.bytes"),
            segment_bytes: number("segment.bytes"),
            segment_age: Duration::from_millis(number("segment.ms")),
            max_message_bytes: number("max.message.bytes") as usize,
            timestamp_type: match text("message.timestamp.type") {
                "LogAppendTime" => TimestampType::LogAppendTime,
                _ => TimestampType::CreateTime,
            },
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::of(&TopicConfig::new())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(pairs: &[(&str, &str)]) -> TopicConfig {
        pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()
    }

    #[test]
    fn defaults_are_valid_and_are_kafkas() {
        KEYS.iter().for_each(|key| key.check(key.default).unwrap());
        let week = Duration::from_secs(7 * 86_400);
        let kafkas = Settings {
            retention: Some(week),
            retention_bytes: None,
            segment_bytes: 1 << 30,
            segment_age: week,
            max_message_bytes: 1_048_588,
            timestamp_type: TimestampType::CreateTime,
        };
        assert_eq!(Settings::default(), kafkas);
    }

    #[test]
    fn values_take_effect_as_typed() {
        let typed =
            config(&[("retention.ms", "-1"), ("retention.bytes", " 10 "), ("message.timestamp.type", "LogAppendTime")]);
        check(&typed).unwrap();
        let settings = Settings::of(&typed);
        assert_eq!((settings.retention, settings.retention_bytes), (None, Some(10)));
        assert_eq!(settings.timestamp_type, TimestampType::LogAppendTime);
    }

    #[test]
    fn what_is_not_honoured_is_refused_by_name() {
        for (key, value, says) in [
            ("cleanup.policy", "delete, compact", "compacted topics are not supported"),
            ("remote.storage.enable", "true", "is not supported"),
            ("compression.type", "zstd", "use producer"),
            ("retention.ms", "7d", "a whole number from -1"),
            ("retention.ms", "-2", "a whole number from -1"),
            ("segment.bytes", "2147483648", "to 2147483647"),
        ] {
            let error = check(&config(&[(key, value)])).unwrap_err().to_string();
            assert!(error.contains(key) && error.contains(says), "{error}");
        }
    }
}
