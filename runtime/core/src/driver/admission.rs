//! Refuses the calls that a pool could not run even if it were idle.

use crate::error::{Result, bad_input, worker_lost};
use crate::scheduler::WorldLayout;
use crate::task::options::Options;

/// A pool's shape as it started and as it is now. They differ once it has lost a node.
pub(super) struct Admission {
    first: WorldLayout,
    latest: WorldLayout,
}

impl Admission {
    pub(super) fn new(layout: WorldLayout) -> Self {
        Self { first: layout.clone(), latest: layout }
    }

    pub(super) fn note_restart(&mut self, layout: WorldLayout) {
        self.latest = layout;
    }

    /// Refuses a call that does not fit: as `BadInput` if it never did, and as `WorkerLost` if it
    /// did before a node was lost.
    pub(super) fn check(&self, options: &Options) -> Result<()> {
        let fits = |layout: &WorldLayout| layout.admit(options.ranks(), options.gpus);
        fits(&self.latest).map_err(|why| match fits(&self.first) {
            Ok(()) => worker_lost(format_args!("the pool has lost a node, and {why}")),
            Err(why) => bad_input(why),
        })
    }
}
