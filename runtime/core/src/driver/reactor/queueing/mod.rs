//! A pool that queues its own jobs: when one is submitted, drained and given back, and what its end
//! means for calls. Each job holds one world at a time.

mod job;
mod record;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::{Outbox, Reactor, WorldChange};
use crate::driver::TICK;
use crate::driver::admission::Admission;
use crate::driver::roster::Roster;
use crate::error::{cannot_start, describe, worker_lost};
use crate::scheduler::Layout;
use crate::task::{TaskId, WorldId};
use crate::text::message::{Mention, Message, message};
use job::{Ending, JobWorld, Phase, QueuedJob};
use record::Record;

pub(in crate::driver) use job::{JobEnd, JobNews, JobNumber, JobOrder, LaunchInJob};

/// How long calls have to wait beside a running job before another is queued, or an idle one that
/// cannot take them is replaced.
const LASTING_DEMAND: Duration = Duration::from_secs(1);
/// How long after its ranks have stopped a job's own end may still be heard of. A scheduler signals
/// them all at once, and if that was the cause, no call is to blame.
const NEWS_OF_END: Duration = Duration::from_secs(1);
/// The wait in the queue of which the user is told.
const NOTABLE_WAIT: Duration = Duration::from_secs(10);
/// The launches in a row that may fail, or be lost with nothing done, before a job is given back.
const MAX_FUTILE_LAUNCHES: u32 = 5;
/// The most jobs that one call may take, since its checkpoints need not be getting anywhere.
const MAX_ATTEMPTS: u32 = 100;

#[derive(Default)]
pub(super) struct Queueing {
    jobs: BTreeMap<JobNumber, QueuedJob>,
    submitted: JobNumber,
    launched: WorldId,
    record: Record,
    /// Since when some call has been waiting for ranks without a break.
    waiting_since: Option<Duration>,
    /// The tick at which the jobs were last looked at.
    steered: u32,
}

impl Queueing {
    fn job_of(&mut self, world: WorldId) -> Option<(JobNumber, &mut QueuedJob)> {
        let mut jobs = self.jobs.iter_mut().map(|(number, job)| (*number, job));
        jobs.find(|(_, job)| job.world.as_ref().is_some_and(|own| own.id == world))
    }

    /// The lowest number from which so many ranks are no job's.
    fn free_ranks(&self, count: u32) -> u32 {
        let mut taken: Vec<_> = self.jobs.values().map(|job| job.ranks.clone()).collect();
        taken.sort_by_key(|ranks| ranks.start);
        taken.iter().fold(0, |first, ranks| {
            if first + count <= ranks.start { first } else { first.max(ranks.end) }
        })
    }
}

impl<O: Outbox> Reactor<O> {
    fn now(&self) -> Duration {
        TICK * self.ticks
    }

    pub(super) fn queues_jobs(&self) -> bool {
        self.config.jobs.time.is_some()
    }

    pub(super) fn take_job_news(&mut self, number: JobNumber, news: JobNews) {
        let now = self.now();
        let Some(job) = self.queueing.jobs.get_mut(&number) else { return };
        match news {
            JobNews::Accepted(id) => {
                job.id = Some(id);
                self.queueing.record.note_accepted();
            }
            JobNews::Listed(listed) => {
                let is_notable = listed.state == "queued" && now >= job.submitted_at + NOTABLE_WAIT;
                if is_notable && !std::mem::replace(&mut job.is_known_to_wait, true) {
                    let reason = listed.reason.as_ref();
                    let reason = reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
                    self.outbox
                        .notify(format!("job {} waits in the queue{reason}", listed.id).into());
                }
                job.listed = Some(listed);
            }
            JobNews::Joined { ranks } if job.phase == Phase::Queued => {
                job.phase = Phase::Running;
                self.queueing.record.note_joined();
                let first = self.queueing.free_ranks(ranks);
                self.queueing.jobs.entry(number).and_modify(|job| job.ranks = first..first + ranks);
                self.launch_in_job(number, false);
            }
            JobNews::Joined { .. } => {}
            JobNews::Clock { left, is_near_end } => return job.set_clock(left, is_near_end),
            JobNews::Warned => job.was_warned = true,
            JobNews::Ended(end, why) => self.end_job(number, Ending::Reported(end), why),
            JobNews::Gone => job.is_gone = true,
        }
        self.update_queued_pool();
    }

    fn launch_in_job(&mut self, number: JobNumber, is_relaunch: bool) {
        let Queueing { jobs, launched, .. } = &mut self.queueing;
        let Some(job) = jobs.get_mut(&number) else { return };
        *launched += 1;
        job.futile_launches += 1;
        job.world = Some(JobWorld::launching(*launched));
        self.rosters.resize(self.rosters.len().max(job.ranks.end as usize), None);
        let order = LaunchInJob { world: *launched, first_rank: job.ranks.start, is_relaunch };
        self.outbox
            .order_job(number, JobOrder::Launch { order, pool_size: self.rosters.len() as u32 });
    }

    /// Takes a job out of use, unless that has been done. Its calls run again when its ranks have stopped.
    fn end_job(&mut self, number: JobNumber, ending: Ending, why: Message) {
        let now = self.now();
        let Some(job) = self.queueing.jobs.get_mut(&number).filter(|job| job.ending().is_none())
        else {
            return;
        };
        job.phase = Phase::Ending(ending);
        job.last_words = why.clone();
        let world = job.world.as_ref().filter(|world| world.roster.is_some()).map(|world| world.id);
        if let Some(world) = world {
            self.scheduler.set_open(world, false);
        }
        self.outbox.order_job(number, JobOrder::End(world));
        if let Some(notice) = self.queueing.record.note_end(ending, job.has_achieved, why, now) {
            self.outbox.notify(notice);
        }
        self.update_queued_pool();
    }

    pub(super) fn change_world_in_job(&mut self, change: WorldChange) {
        let now = self.now();
        let world = match &change {
            WorldChange::Started(roster) => roster.world,
            WorldChange::NotStarted(world, _)
            | WorldChange::Lost(world, _)
            | WorldChange::Stopped(world) => *world,
        };
        let Some((number, job)) = self.queueing.job_of(world) else { return };
        match change {
            WorldChange::Started(_) if job.ending().is_some() => {
                job.world = None;
                self.outbox.dismiss(world);
            }
            WorldChange::Started(roster) => {
                job.world =
                    Some(JobWorld { roster: Some(roster.clone()), ..JobWorld::launching(world) });
                job.used_at = now;
                self.add_world_of_job(&roster);
            }
            WorldChange::NotStarted(_, error) => {
                job.world = None;
                // A first launch that fails would fail again.
                let is_first = job.futile_launches == 1 && !job.has_achieved;
                self.relaunch_or_end(number, is_first, describe(&error));
            }
            WorldChange::Lost(_, loss) => {
                job.world.iter_mut().for_each(|world| world.is_lost = true);
                self.close_world(world, loss);
            }
            WorldChange::Stopped(_) => {
                job.world.iter_mut().for_each(|world| world.stopped_at = Some(now))
            }
        }
        self.update_queued_pool();
    }

    fn add_world_of_job(&mut self, roster: &Arc<Roster>) {
        self.seat_world(roster);
        // Until now, nothing was known of a job's size.
        if self.admission.is_none() {
            self.admission = Some(Admission::new(roster.layout.clone()));
            self.reject_what_does_not_fit();
        }
    }

    fn relaunch_or_end(&mut self, number: JobNumber, is_hopeless: bool, why: Message) {
        let Some(job) = self.queueing.jobs.get(&number) else { return };
        let why = message![format_args!("the ranks of {} did not get going: ", job.name()), why];
        match job.phase {
            Phase::Running if is_hopeless || job.futile_launches >= MAX_FUTILE_LAUNCHES => {
                self.end_job(number, Ending::Reported(JobEnd::Failed), why)
            }
            Phase::Running => self.launch_in_job(number, true),
            _ => self.end_job(number, Ending::AtLimit, why),
        }
    }

    /// Whether the job that has this rank has asked for checkpoints.
    pub(super) fn is_job_near_end(&self, rank: u32) -> bool {
        let mut jobs = self.queueing.jobs.values();
        jobs.any(|job| job.ranks.contains(&rank) && job.has_asked_for_checkpoints)
    }

    /// Notes that a call has ended or saved a checkpoint on a rank, which shows that its job is of use.
    pub(super) fn note_achievement(&mut self, rank: u32, run_time: Duration) {
        let now = self.now();
        if let Some(job) = self.queueing.jobs.values_mut().find(|job| job.ranks.contains(&rank)) {
            job.has_achieved = true;
            job.futile_launches = 0;
            job.used_at = now;
            job.last_achievements.insert(rank, now);
            job.longest_run = job.longest_run.max(run_time);
        }
    }

    pub(super) fn update_queued_pool(&mut self) {
        let jobs = self.queueing.jobs.values().filter(|job| job.ending().is_none());
        let rosters: Vec<_> = jobs.clone().filter_map(QueuedJob::live_roster).collect();
        let layout = Layout::joined(rosters.iter().map(|roster| &roster.layout));
        let mut ranks: Vec<_> = rosters
            .iter()
            .flat_map(|roster| &roster.members)
            .map(|member| member.info.clone())
            .collect();
        ranks.sort_by_key(|rank| rank.rank);
        let mut info =
            self.settings.with_ranks(ranks, self.config.workers_served(layout.gpus().into()));
        info.jobs = jobs.filter_map(QueuedJob::info).collect();
        self.scheduler.set_pool(&layout);
        self.outbox.announce(Ok(super::PoolStatus { info: Arc::new(info), admission: None }));
    }

    /// Decides on the jobs, once in each tick, when every call that can start has.
    pub(super) fn steer_jobs(&mut self) {
        if std::mem::replace(&mut self.queueing.steered, self.ticks) == self.ticks {
            return;
        }
        let now = self.now();
        let is_waiting = self.scheduler.demands().next().is_some();
        let since = is_waiting.then(|| self.queueing.waiting_since.unwrap_or(now));
        self.queueing.waiting_since = since;
        let has_lasting_demand = since.is_some_and(|since| now >= since + LASTING_DEMAND);
        for number in self.queueing.jobs.keys().copied().collect::<Vec<_>>() {
            self.settle_lost_world(number);
            self.drain_if_due(number);
            self.give_back_if_idle(number, has_lasting_demand);
        }
        self.queueing.jobs.retain(|_, job| !(job.is_gone && job.world.is_none()));
        if is_waiting && (has_lasting_demand || self.queueing.jobs.is_empty()) {
            self.queue_job();
        }
        let is_over = |job: &QueuedJob| job.ending().is_some() && job.world.is_none();
        if self.scheduler.demands().next().is_none() && self.queueing.jobs.values().all(is_over) {
            self.queueing.record.note_rest(now);
        }
    }

    fn queue_job(&mut self) {
        let now = self.now();
        let Queueing { jobs, submitted, record, .. } = &mut self.queueing;
        if let Some(why) = record.verdict() {
            if jobs.is_empty() {
                record.note_failed_calls(now);
                let error = cannot_start(why);
                for needs in self.scheduler.demands().map(|demand| demand.needs).collect::<Vec<_>>()
                {
                    self.reject_queued(needs, &error);
                }
                self.act_on_consequences();
            }
            return;
        }
        let has_room = jobs.len() < self.config.jobs.most_jobs() as usize;
        if has_room && record.may_submit(now) && !jobs.values().any(QueuedJob::is_coming) {
            *submitted += 1;
            jobs.insert(*submitted, QueuedJob::new(now));
            self.outbox.order_job(*submitted, JobOrder::Submit);
        }
    }

    fn give_back_if_idle(&mut self, number: JobNumber, has_lasting_demand: bool) {
        let now = self.now();
        let Some(job) = self.queueing.jobs.get_mut(&number) else { return };
        let world = job.live_roster().map(|roster| roster.world);
        let is_wanted = match world {
            Some(world) => self.scheduler.busy_ranks(world) > 0,
            None => self.queueing.waiting_since.is_some() || job.world.is_some(),
        };
        if is_wanted {
            job.used_at = now;
        } else if world.is_some() && has_lasting_demand && now >= job.used_at + LASTING_DEMAND {
            let why = format!("{} had no room for the tasks that wait", job.name());
            self.end_job(number, Ending::Unfit, why.into());
        } else if self.queueing.waiting_since.is_none()
            && now - job.used_at >= self.config.jobs.idle_limit()
        {
            self.end_job(number, Ending::Idle, Message::default());
        }
    }

    /// Gives a job near its limit no more calls, asks for its checkpoints, and ends it when nothing
    /// more is to be gained.
    fn drain_if_due(&mut self, number: JobNumber) {
        let Some(job) = self.queueing.jobs.get_mut(&number).filter(|job| job.ending().is_none())
        else {
            return;
        };
        let Some(world) = job.live_roster().filter(|_| job.must_drain()).map(|roster| roster.world)
        else {
            return;
        };
        let ranks = job.ranks.clone();
        let (is_near_end, is_over) = (job.is_near_end, job.left.is_some_and(|left| left.is_zero()));
        let ending =
            if job.was_warned { Ending::Reported(JobEnd::ByScheduler) } else { Ending::AtLimit };
        let why = match job.was_warned {
            true => format!("{} was told that it is about to end", job.name()).into(),
            false => message![
                format_args!("{} reached its limit (see ", job.name()),
                Mention::JobTime,
                ")"
            ],
        };
        let has_just_begun = std::mem::replace(&mut job.phase, Phase::Draining) != Phase::Draining;
        if is_near_end && !std::mem::replace(&mut job.has_asked_for_checkpoints, true) {
            self.ask_for_checkpoints(|_, booking| ranks.contains(&booking[0].rank));
        }
        if has_just_begun {
            self.scheduler.set_open(world, false);
            self.update_queued_pool();
        }
        let is_safe = |id: &&TaskId| {
            is_near_end && self.saver(**id).is_some_and(|saver| !saver.owes_checkpoint)
        };
        let bookings =
            self.savers.keys().filter(is_safe).filter_map(|id| self.scheduler.booking(*id));
        let safe_ranks = bookings.flatten().filter(|seat| ranks.contains(&seat.rank)).count();
        if is_over || self.scheduler.busy_ranks(world) as usize <= safe_ranks {
            self.end_job(number, ending, why);
        }
    }

    /// Has the calls of a world that has stopped run again, once it is clear why it has.
    fn settle_lost_world(&mut self, number: JobNumber) {
        let now = self.now();
        let Some(job) = self.queueing.jobs.get_mut(&number) else { return };
        let ending = job.ending();
        let is_clear = |world: &mut JobWorld| {
            world.stopped_at.is_some_and(|at| ending.is_some() || now >= at + NEWS_OF_END)
        };
        let Some(world) = job.world.take_if(is_clear) else { return };
        let whole_length = job.first_left.unwrap_or_default();
        let last_words = job.last_words.clone();
        let Some((_, loss)) = self.stopping.iter_mut().find(|(lost, _)| *lost == world.id) else {
            return;
        };
        match ending {
            None => {
                let why = message![loss.why.clone(), loss.printed.clone()];
                let notice = message![loss.why.clone(), ". Its job's ranks start anew"];
                self.outbox.notify(notice);
                self.requeue_calls_of(world.id);
                self.relaunch_or_end(number, false, why);
            }
            Some(Ending::Reported(JobEnd::Failed)) => {
                (loss.why, loss.printed) = (last_words, String::new());
                loss.culprits.clear();
                self.requeue_calls_of(world.id);
            }
            Some(ending) => {
                self.troubles.last_loss = last_words;
                let early = now.checked_sub(whole_length / 4 * 3);
                let early = early.filter(|_| ending == Ending::AtLimit);
                let had_whole_job = early.map(|early| self.running_since(early, number, world.id));
                self.cut_off(world.id, &had_whole_job.unwrap_or_default());
            }
        }
    }

    /// The calls of a job's world that began by a time. One that was sent ahead began only when the
    /// call before it ended.
    fn running_since(&self, time: Duration, number: JobNumber, world: WorldId) -> BTreeSet<TaskId> {
        let mut first_on_rank = BTreeMap::new();
        for id in self.scheduler.tasks_in(world) {
            let Some((job, seats)) = self.jobs.get(id).zip(self.scheduler.booking(id)) else {
                continue;
            };
            let call = (TICK * job.sent, id);
            let first = first_on_rank.entry(seats[0].rank).or_insert(call);
            *first = call.min(*first);
        }
        let achievements = &self.queueing.jobs[&number].last_achievements;
        first_on_rank
            .retain(|rank, (sent, _)| *achievements.get(rank).unwrap_or(sent).max(sent) <= time);
        first_on_rank.into_values().map(|(_, id)| id).collect()
    }

    /// Queues the calls of a job that has ended again, at no cost in retries. One that had nearly the
    /// whole job fails, unless it has saved a checkpoint.
    fn cut_off(&mut self, world: WorldId, had_whole_job: &BTreeSet<TaskId>) {
        let refusal = |id| {
            let (_, attempt) = self.scheduler.attempt(id)?;
            let has_saved = self.saver(id).is_some_and(|saver| saver.has_saved);
            let why = match had_whole_job.contains(&id) && !has_saved {
                true => "the task had nearly a whole job, and did not end: have it save checkpoints, or raise ".into(),
                false if attempt >= MAX_ATTEMPTS => format!("the task has not ended in {attempt} jobs: see that it loads its checkpoint, or raise "),
                false => return None,
            };
            Some((id, worker_lost(message![why, Mention::JobTime])))
        };
        let refusals: Vec<_> =
            self.scheduler.tasks_in(world).into_iter().filter_map(refusal).collect();
        self.scheduler.cut_off_world(world);
        self.stopping.retain(|(lost, _)| *lost != world);
        self.forget_world(world);
        for (id, error) in refusals {
            self.reject(id, error);
        }
        self.act_on_consequences();
    }
}
