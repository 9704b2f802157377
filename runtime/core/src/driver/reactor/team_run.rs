//! What the ranks of one task say, and the one outcome that is made of it.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::comm::find_deadlock;
use crate::error::{self, Error};
use crate::task::{Blocked, Fault};
use crate::wire::protocol::Finished;

/// A task with several ranks, while it runs.
#[derive(Default)]
pub(super) struct TeamRun {
    parts: BTreeMap<u32, (Finished, Bytes)>,
    blocked: BTreeMap<u32, Blocked>,
    has_news: bool,
    cancelled_before_start: usize,
    deadlock: Option<String>,
    /// Its ranks, in the order in which they failed.
    failed: Vec<u32>,
}

impl TeamRun {
    pub(super) fn note_blocked(&mut self, report: Blocked) {
        self.has_news = true;
        self.blocked.insert(report.rank, report);
    }

    /// Notes that a rank will not start its guest, and gives how many have said so.
    pub(super) fn note_cancelled_before_start(&mut self) -> usize {
        self.cancelled_before_start += 1;
        self.cancelled_before_start
    }

    /// Notes a rank's failure. It gives true for the first, which is when the others have to be
    /// stopped.
    pub(super) fn note_failed(&mut self, rank: u32) -> bool {
        self.failed.push(rank);
        self.failed.len() == 1
    }

    /// Looks for a deadlock, and gives true when one has just been found.
    pub(super) fn look_for_deadlock(&mut self) -> bool {
        if !std::mem::take(&mut self.has_news) || self.deadlock.is_some() || !self.failed.is_empty()
        {
            return false;
        }
        self.deadlock = find_deadlock(&self.blocked);
        self.deadlock.is_some()
    }

    pub(super) fn finished(&self) -> usize {
        self.parts.len()
    }

    /// Notes a rank's part, and gives how many ranks have finished.
    pub(super) fn note_finished(&mut self, finished: Finished, value: Bytes) -> usize {
        self.parts.insert(finished.rank, (finished, value));
        self.parts.len()
    }

    /// The error of the rank at fault, if there is one, and what each rank gave, in order.
    pub(super) fn conclude(mut self) -> (Option<Error>, Vec<Finished>, Vec<Bytes>) {
        let error = self.error();
        let (records, values) = self.parts.into_values().unzip();
        (error, records, values)
    }

    fn error(&mut self) -> Option<Error> {
        let failures = self.failed.iter().filter_map(|rank| {
            let (finished, _) = self.parts.get(rank)?;
            Some((*rank, finished.fault.as_deref()?, finished.was_waiting))
        });
        // A cancellation is only the echo of something else, if there is anything else.
        let Some((rank, fault, _)) =
            failures.clone().find(|(_, fault, _)| **fault != Fault::Cancelled)
        else {
            let cancelled = failures.count() > 0;
            return self
                .deadlock
                .take()
                .map(|message| Error::Comm { message })
                .or(cancelled.then_some(Error::Cancelled));
        };
        // All run out of time together. The one to name is the one that the others waited for.
        let busy = failures.clone().find(|(_, _, was_waiting)| !was_waiting);
        let (Fault::Timeout { limit, .. }, Some((busy, ..))) = (fault, busy) else {
            return Some(error::from_fault(fault.clone(), Some(rank)));
        };
        // Its own clock may not have run out before it was stopped for the others'.
        let backtrace = self.parts[&busy].0.findings.as_ref().map(|found| found.stopped_in.clone());
        Some(Error::Timeout {
            limit: *limit,
            backtrace: backtrace.unwrap_or_default(),
            rank: Some(busy),
        })
    }
}
