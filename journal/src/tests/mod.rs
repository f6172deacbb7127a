//! Tests that span the crate.

mod damage;
mod ends;
mod format;
mod simulation;
mod succession;

use std::ops::ControlFlow;
use std::sync::Arc;

use uuid::Uuid;

use crate::decision::{Cause, Event};
use crate::fenced::Claimant;
use crate::ids::*;
use crate::state::ClusterState;
use crate::volume::{RealVolume, Volume};
use crate::{Cursor, Journal, Layout, LogError, Replay, Tailer};

fn claimant(broker: usize, epoch: u32) -> Claimant {
    let incarnation = Incarnation(Uuid::from_u128(broker as u128));
    Claimant { name: format!("broker-{broker}").parse().unwrap(), incarnation, epoch: LogEpoch(epoch) }
}

fn decide(journal: &mut Journal, group: &str) -> Result<(), LogError> {
    journal.stage(WallTime(1_772_366_670_212), Cause::Catalog, vec![Event::GroupAppeared { group: group.into() }]);
    journal.commit()
}

/// A volume in a temporary folder.
struct Site {
    _folder: tempfile::TempDir,
    volume: Arc<dyn Volume>,
    layout: Layout,
}

impl Site {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            volume: Arc::new(RealVolume::at(folder.path()).unwrap()),
            layout: Layout::new(folder.path()),
            _folder: folder,
        }
    }

    fn claim(&self, broker: usize, epoch: u32) -> Result<Journal, LogError> {
        Journal::claim(self.volume.clone(), &self.layout.folders(), &claimant(broker, epoch), &Cursor::default())
    }

    fn tailer(&self) -> Tailer {
        Tailer::open(self.volume.clone(), &self.layout.folders())
    }

    fn replay(&self) -> (ClusterState, Result<(), LogError>) {
        let (cursor, outcome) =
            Replay::from_start(&*self.volume, &self.layout.folders()).run(|_, _| ControlFlow::Continue(()));
        (cursor.into_state(), outcome)
    }

    fn segment(&self, number: u64) -> std::path::PathBuf {
        crate::fenced::segment_path(&self.layout.journal(), SegmentNumber(number))
    }
}

fn groups(state: &ClusterState) -> Vec<&str> {
    state.groups().iter().map(String::as_str).collect()
}
