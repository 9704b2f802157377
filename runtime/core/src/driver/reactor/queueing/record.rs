//! How a pool's jobs have fared, and so whether and when it may submit another.

use std::time::Duration;

use super::job::{Ending, JobEnd};
use crate::text::message::{Message, message};

/// The wait after a refusal. It doubles with each further one.
const FIRST_BACKOFF: Duration = Duration::from_secs(10);
const LONGEST_BACKOFF: Duration = Duration::from_secs(600);
/// The refusals in a row at which the pool gives up, which takes most of an hour.
const MAX_REFUSALS: u32 = 10;
/// The jobs in a row that may end with nothing done.
const MAX_FRUITLESS: u32 = 3;
/// How long after a verdict has failed a call it still stands, so that a loop cannot outwit it.
const VERDICT_STANDS: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Record {
    has_been_accepted: bool,
    has_joined: bool,
    refusals: u32,
    submit_at: Duration,
    fruitless: u32,
    /// Why the last job that was refused or fruitless ended.
    last_failure: Message,
    is_hopeless: bool,
    stands_until: Duration,
}

impl Record {
    pub(super) fn note_accepted(&mut self) {
        self.has_been_accepted = true;
        self.refusals = 0;
    }

    pub(super) fn note_joined(&mut self) {
        self.has_joined = true;
    }

    /// Notes a job's end, and gives what the user should hear of it.
    pub(super) fn note_end(
        &mut self,
        ending: Ending,
        has_achieved: bool,
        why: Message,
        now: Duration,
    ) -> Option<Message> {
        if has_achieved {
            self.fruitless = 0;
            self.is_hopeless = false;
            // A job that works may have been what kept the scheduler from taking another.
            (self.refusals, self.submit_at) = (0, now);
        }
        match ending {
            Ending::Idle | Ending::Reported(JobEnd::Dismissed) => return None,
            Ending::AtLimit | Ending::Unfit if has_achieved => return None,
            _ if has_achieved => return Some(why.headline()),
            Ending::Reported(JobEnd::Refused) if self.has_been_accepted => {
                let wait = (FIRST_BACKOFF * (1 << self.refusals)).min(LONGEST_BACKOFF);
                (self.submit_at, self.refusals) = (now + wait, self.refusals + 1);
                let next = format!(" (the next try is in {})", humantime::format_duration(wait));
                self.last_failure = why;
                return self
                    .verdict()
                    .is_none()
                    .then(|| message![self.last_failure.headline(), next]);
            }
            // Since one job has been of use, the fault may be a node's.
            Ending::Reported(JobEnd::Hopeless | JobEnd::Unreachable) if self.has_joined => {
                self.fruitless += 1
            }
            Ending::Reported(JobEnd::Refused | JobEnd::Hopeless | JobEnd::Unreachable) => {
                self.is_hopeless = true
            }
            _ => self.fruitless += 1,
        }
        self.last_failure = why;
        // Otherwise the calls' own error will say it, unless other jobs go on.
        (self.has_joined || self.verdict().is_none()).then(|| self.last_failure.headline())
    }

    pub(super) fn note_failed_calls(&mut self, now: Duration) {
        self.stands_until = now + VERDICT_STANDS;
    }

    /// Notes that the pool has neither jobs nor calls. The next call starts with a clean record.
    pub(super) fn note_rest(&mut self, now: Duration) {
        if now >= self.stands_until {
            let Self { has_been_accepted, has_joined, .. } = *self;
            *self = Self { has_been_accepted, has_joined, ..Self::default() };
        }
    }

    pub(super) fn may_submit(&self, now: Duration) -> bool {
        now >= self.submit_at
    }

    /// Why no more jobs are submitted, if none are.
    pub(super) fn verdict(&self) -> Option<Message> {
        let last = || self.last_failure.clone();
        match (self.refusals, self.fruitless) {
            _ if self.is_hopeless => Some(last()),
            (MAX_REFUSALS.., _) => {
                Some(message![format_args!("{MAX_REFUSALS} times in a row, "), last()])
            }
            (_, MAX_FRUITLESS..) => Some(message![
                format_args!("{MAX_FRUITLESS} jobs in a row got nothing done. Of the last: "),
                last()
            ]),
            _ => None,
        }
    }
}
