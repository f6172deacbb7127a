//! The `--config` file.

use std::path::Path;
use std::time::Duration;

use jiff::fmt::serde::unsigned_duration::friendly::compact::required as friendly;
use serde::Deserialize;
use tenure_controller::{Timeouts, topics};

use crate::start::StartError;
use crate::{api, groups, partition, security};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub(crate) timeouts: Timeouts,
    topics: Topics,
    pub(crate) api: api::Config,
    pub(crate) storage: partition::Config,
    pub(crate) groups: groups::Config,
    pub(crate) security: security::Config,
    pub(crate) listeners: Vec<security::ListenerConfig>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Topics {
    #[serde(with = "friendly")]
    purge_delay: Duration,
}

impl Default for Topics {
    fn default() -> Self {
        Self { purge_delay: topics::Rules::default().purge_delay }
    }
}

impl Config {
    pub fn read(path: &Path) -> Result<Self, StartError> {
        let bad = |problem: String| StartError::Config { path: path.to_owned(), problem };
        let text = std::fs::read_to_string(path).map_err(|error| bad(error.to_string()))?;
        let config: Self = toml::from_str(&text).map_err(|error| bad(error.to_string()))?;
        config.timeouts.problem().map_or(Ok(()), |problem| Err(bad(format!("in [timeouts], {problem}"))))?;
        config.groups.problem().map_or(Ok(()), |problem| Err(bad(format!("in [groups], {problem}"))))?;
        Ok(config)
    }

    /// What the operator and `tenure apply` must share with the controller.
    pub fn rules(&self) -> topics::Rules {
        topics::Rules { purge_delay: self.topics.purge_delay, max_partitions: self.api.max_partitions.get() }
    }
}
