//! What the disk does with nothing in the way.

use std::fs::File;
use std::io::Write;
use std::time::Instant;

/// Appends `bytes` and syncs them, and returns the milliseconds that this took.
pub(crate) fn synced_write_ms(mut file: &File, bytes: &[u8]) -> f64 {
    let started = Instant::now();
    file.write_all(bytes).and_then(|()| file.sync_data()).expect("a disk with room");
    started.elapsed().as_secs_f64() * 1000.0
}

pub(crate) fn synced_megabytes_per_second(files: u32) -> f64 {
    const WRITES: usize = 85;
    let block: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(1 << 20).collect();
    let files: Vec<_> = (0..files).map(|_| tempfile::tempfile().expect("a scratch file")).collect();
    rustix::fs::sync();
    let started = Instant::now();
    std::thread::scope(|scope| {
        for file in &files {
            scope.spawn(|| (0..WRITES).for_each(|_| _ = synced_write_ms(file, &block)));
        }
    });
    (files.len() * WRITES * block.len()) as f64 / 1e6 / started.elapsed().as_secs_f64()
}
