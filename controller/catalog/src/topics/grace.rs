//! A retention that may have become shorter by accident waits a day.

use std::time::Duration;

use tenure_journal::decision::{Grace, TopicConfig};
use tenure_journal::ids::WallTime;
use tenure_journal::state::Topic;

use super::config::Settings;

const GRACE: Duration = Duration::from_secs(86_400);
const KEYS: [&str; 2] = ["retention.ms", "retention.bytes"];

/// `None` is no limit.
fn longer<T: Ord>(one: Option<T>, other: Option<T>) -> Option<T> {
    Some(one?.max(other?))
}

impl Settings {
    /// What a topic's logs go by at `now`.
    pub fn in_force(topic: &Topic, now: WallTime) -> Self {
        let settings = Self::of(&topic.config);
        let grace = topic.grace.as_ref().filter(|grace| now < grace.until);
        grace.map_or(settings, |grace| settings.keeping(&Self::of(&grace.retention)))
    }

    /// With a retention that keeps whatever `other` keeps too.
    fn keeping(self, other: &Self) -> Self {
        let retention = longer(self.retention, other.retention);
        Self { retention, retention_bytes: longer(self.retention_bytes, other.retention_bytes), ..self }
    }
}

/// Whether `config` no longer says what the topic's retention is. A line that is lost is no order to delete records.
pub(super) fn is_dropped(topic: &Topic, config: &TopicConfig) -> bool {
    KEYS.iter().any(|&key| topic.config.contains_key(key) && !config.contains_key(key))
}

/// The grace that a topic needs if `config` would delete records that it keeps now.
pub(super) fn grace(topic: &Topic, config: &TopicConfig, now: WallTime) -> Option<Grace> {
    let asked = Settings::of(config);
    if asked.keeping(&Settings::of(&topic.config)) == asked && topic.grace.as_ref().is_none_or(|old| old.until <= now) {
        return None;
    }
    let kept = asked.keeping(&Settings::in_force(topic, now));
    let limits = [kept.retention.map(|time| time.as_millis()), kept.retention_bytes.map(u128::from)];
    let spelled = limits.map(|limit| limit.map_or("-1".into(), |limit| limit.to_string()));
    let retention = KEYS.map(String::from).into_iter().zip(spelled).collect();
    (kept != asked).then(|| Grace { until: now.plus(GRACE), retention })
}

/// For the status, while the grace makes a difference.
pub(crate) fn grace_warning(topic: &Topic, now: WallTime) -> Option<String> {
    let grace = topic.grace.as_ref().filter(|_| Settings::in_force(topic, now) != Settings::of(&topic.config))?;
    let kept: Vec<_> = grace.retention.iter().map(|(key, value)| format!("{key}={value}")).collect();
    Some(format!(
        "this spec has a shorter retention than the topic had, which deletes older records from {}: to keep them, \
         set {} before then",
        grace.until,
        kept.join(" and ")
    ))
}
