//! Refuses the calls that a pool could not run even if it were idle.

use crate::error::{Result, bad_input, worker_lost};
use crate::scheduler::{Layout, Needs};
use crate::task::options::Options;
use crate::text::message::{Mention, message};

/// A pool's shape as it started and as it is now. They differ once it has given up a node.
#[derive(Clone)]
pub(super) struct Admission {
    first: Layout,
    latest: Layout,
}

impl Admission {
    pub(super) fn new(layout: Layout) -> Self {
        Self { first: layout.clone(), latest: layout }
    }

    /// Notes the pool's shape, and gives true if that has changed.
    pub(super) fn update(&mut self, layout: Layout) -> bool {
        std::mem::replace(&mut self.latest, layout) != self.latest
    }

    /// Says why the pool as it started could not run a task.
    pub(super) fn fits_first(&self, needs: Needs) -> Result<(), String> {
        self.first.admit(needs)
    }

    /// Refuses a call that does not fit: as `BadInput` if it never did, and as `WorkerLost` if it
    /// did before a node was lost.
    pub(super) fn check(&self, options: &Options) -> Result<()> {
        let needs = Needs::new(options.ranks(), options.gpus);
        self.latest.admit(needs).map_err(|why| match self.fits_first(needs) {
            Ok(()) => worker_lost(format_args!("the pool has lost a node, and {why}")),
            Err(why) if options.ranks() > self.first.ranks() => bad_input(message![
                why,
                ": raise ",
                Mention::Workers,
                ", or the size of the pool's job"
            ]),
            Err(why) => bad_input(why),
        })
    }
}
