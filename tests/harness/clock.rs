//! A wall clock of a broker's own, by libfaketime. Its monotonic clock stays true.

use std::fs;
use std::path::PathBuf;

use super::Cluster;

pub(crate) struct HostClock(PathBuf);

impl Cluster {
    /// It holds from that broker's next start.
    pub(crate) fn own_clock(&mut self, broker: usize) -> HostClock {
        let library = format!("/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", std::env::consts::ARCH);
        assert!(fs::exists(&library).unwrap_or(false), "{library} is missing: run tests/setup");
        let clock = HostClock(self.scratch().join(format!("clock-{broker}")));
        clock.set_ahead(0);
        let settings = [
            ("LD_PRELOAD", library.as_str()),
            ("FAKETIME_TIMESTAMP_FILE", clock.0.to_str().expect("a plain path")),
            ("FAKETIME_NO_CACHE", "1"),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
            ("FAKETIME_FORCE_MONOTONIC_FIX", "0"),
            ("NO_FAKE_STAT", "1"),
        ];
        self[broker].env.extend(settings.map(|(key, value)| (key.to_owned(), value.to_owned())));
        clock
    }
}

impl Cluster {
    /// Makes a broker seem to run on a kernel of its own, for a test that runs in [`super::isolation`].
    pub(crate) fn own_host(&mut self, broker: usize) {
        let id = self.scratch().join(format!("boot-{broker}"));
        fs::write(&id, uuid::Uuid::new_v4().to_string()).expect("a boot id");
        let script = format!("mount --bind {} /proc/sys/kernel/random/boot_id && exec \"$@\"", id.display());
        self[broker].prefix.extend(["unshare", "--mount", "sh", "-c", &script, "sh"].map(String::from));
    }
}

impl HostClock {
    pub(crate) fn set_ahead(&self, days: i32) {
        let next = self.0.with_extension("next");
        fs::write(&next, format!("{days:+}d\n")).and_then(|()| fs::rename(&next, &self.0)).expect("a clock file");
    }
}
