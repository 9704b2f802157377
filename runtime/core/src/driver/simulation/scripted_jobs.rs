//! A pool that queues its own jobs, through hours of simulated time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::cluster::Cluster;
use super::scripted::Script;
use crate::driver::reactor::{
    CheckpointReply, JobEnd, JobNews, JobNumber, JobOrder, Loss, ReactorEvent, WorldChange,
};
use crate::task::TaskId;
use crate::task::checkpoint::{Reply, Request};
use crate::wire::protocol::{Finished, ToDriver};

const HOUR: u64 = 3600;

/// A pool whose jobs start when a test says so.
struct Pool {
    script: Script,
    /// The nodes that jobs get, by the number of their rank.
    nodes: Cluster,
    ranks_per_job: u32,
    submitted: Vec<JobNumber>,
    ended: Vec<JobNumber>,
}

impl Pool {
    fn start(max_jobs: u32) -> Self {
        Self::with_idle_timeout(max_jobs, None)
    }

    fn with_idle_timeout(max_jobs: u32, idle_timeout: Option<Duration>) -> Self {
        let mut cluster = Cluster::new(&[(1, 0)], 1);
        cluster.grouping.nodes.clear();
        cluster.grouping.homes.clear();
        cluster.config.jobs.time = Some(Duration::from_secs(HOUR));
        cluster.config.jobs.max_jobs = Some(max_jobs);
        cluster.config.jobs.idle_timeout = idle_timeout;
        let nodes = Cluster::new(&[(1, 0); 3], 1);
        Self {
            script: Script::start(cluster),
            nodes,
            ranks_per_job: 1,
            submitted: Vec::new(),
            ended: Vec::new(),
        }
    }

    /// Does what the reactor has ordered, as the supervisor would.
    fn obey(&mut self) {
        while let Some((number, order)) = self.script.reactor.outbox.job_orders.pop() {
            match order {
                JobOrder::Submit => self.submitted.push(number),
                JobOrder::Launch { order, .. } => {
                    let nodes = (order.first_rank..order.first_rank + self.ranks_per_job)
                        .map(|rank| rank as usize);
                    let roster =
                        self.nodes.roster(order.world, &nodes.collect::<Vec<_>>(), Instant::now());
                    self.script.tell(ReactorEvent::World(WorldChange::Started(Arc::new(roster))));
                }
                JobOrder::End(world) => {
                    self.ended.push(number);
                    if let Some(world) = world {
                        let loss = Loss {
                            culprits: Vec::new(),
                            why: "scripted".into(),
                            printed: String::new(),
                        };
                        self.script.tell(ReactorEvent::World(WorldChange::Lost(world, loss)));
                        self.script.tell(ReactorEvent::World(WorldChange::Stopped(world)));
                    }
                    self.script.tell(ReactorEvent::Job(number, JobNews::Gone));
                }
            }
        }
    }

    fn wait(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.script.wait(1);
            self.obey();
        }
    }

    fn hear(&mut self, number: JobNumber, news: JobNews) {
        self.script.tell(ReactorEvent::Job(number, news));
        self.obey();
    }

    fn join(&mut self, number: JobNumber) {
        assert!(self.submitted.contains(&number));
        self.hear(number, JobNews::Accepted(number.to_string()));
        self.hear(number, JobNews::Joined { ranks: self.ranks_per_job });
        self.set_clock(number, HOUR);
    }

    fn set_clock(&mut self, number: JobNumber, left: u64) {
        self.hear(
            number,
            JobNews::Clock { left: Duration::from_secs(left), is_near_end: left <= 120 },
        );
        self.wait(2);
    }

    fn finish(&mut self, id: TaskId, seconds: u64) {
        let finished =
            Finished { id, run_time: Duration::from_secs(seconds), ..Finished::default() };
        self.script.tell(ReactorEvent::Received(
            0,
            vec![(ToDriver::Finished(finished), Bytes::from_static(&[1]))],
        ));
    }

    fn ask(&mut self, id: TaskId, request: Request) {
        self.script.tell(ReactorEvent::Received(
            0,
            vec![(ToDriver::Checkpoint(id, request), Bytes::new())],
        ));
    }

    fn save(&mut self, id: TaskId) {
        self.ask(id, Request::Save { type_name: Vec::new(), random_words: 0 });
        let attempt = self.script.reactor.outbox.checkpoint_requests.pop().unwrap().attempt;
        let reply =
            CheckpointReply { id, attempt, rank: None, reply: Reply::Saved, state: Bytes::new() };
        self.script.tell(ReactorEvent::Checkpoint(reply.into()));
    }
}

#[test]
fn one_job_is_pending_at_a_time_and_none_outlasts_the_work() {
    let mut pool = Pool::start(2);
    pool.wait(100);
    assert!(pool.submitted.is_empty());
    pool.script.submit(3, 1, 0);
    pool.wait(HOUR);
    assert_eq!(pool.submitted, [1]);
    pool.join(1);
    pool.wait(HOUR / 2);
    assert_eq!((&pool.submitted[..], &pool.ended[..]), (&[1, 2][..], &[][..]));
    (0..3).for_each(|id| pool.finish(id, 1));
    pool.wait(58);
    assert!(pool.ended.is_empty());
    pool.wait(3);
    assert_eq!((pool.submitted.len(), pool.ended.len(), pool.script.failures()), (2, 2, vec![]));
}

#[test]
fn later_refusals_are_tried_ever_more_rarely_and_not_for_ever() {
    let mut pool = Pool::start(1);
    pool.script.submit(1, 1, 0);
    pool.wait(1);
    pool.join(1);
    pool.hear(1, JobNews::Ended(JobEnd::ByScheduler, "scripted".into()));
    let mut gaps = vec![0];
    while pool.script.failures().is_empty() {
        pool.wait(1);
        *gaps.last_mut().unwrap() += 1;
        if pool.submitted.len() > pool.ended.len() {
            pool.hear(
                pool.submitted.len() as u32,
                JobNews::Ended(JobEnd::Refused, "scripted".into()),
            );
            gaps.push(0);
        }
    }
    assert_eq!(gaps[1..10], [10, 20, 40, 80, 160, 320, 600, 600, 600]);
    assert_eq!((pool.submitted.len(), pool.script.failures()), (11, vec!["start"]));
}

#[test]
fn a_job_takes_no_call_that_would_not_fit() {
    let mut pool = Pool::start(1);
    pool.script.submit(4, 1, 0);
    pool.wait(1);
    pool.join(1);
    pool.finish(0, 1400);
    pool.set_clock(1, 1300);
    assert_eq!((pool.script.sent(), &pool.ended[..]), (vec![(0, 0), (1, 0)], &[][..]));
    pool.finish(1, 1400);
    pool.wait(2);
    assert_eq!((pool.script.sent(), &pool.ended[..]), (vec![], &[1][..]));
    pool.join(2);
    assert_eq!(pool.script.sent(), [(2, 0)]);
}

#[test]
fn only_a_call_that_had_the_whole_job_fails_at_its_limit() {
    let mut pool = Pool::start(1);
    pool.script.submit(2, 1, 0);
    pool.wait(1);
    pool.join(1);
    pool.wait(HOUR / 3);
    pool.finish(0, 1);
    pool.wait(2 * HOUR / 3);
    pool.set_clock(1, 0);
    assert_eq!((pool.script.failures(), &pool.ended[..]), (vec![], &[1][..]));
    pool.join(2);
    pool.wait(HOUR);
    pool.set_clock(2, 0);
    assert_eq!((pool.script.failures(), pool.submitted), (vec!["worker_lost"], vec![1, 2]));
}

#[test]
fn checkpoints_that_lead_nowhere_do_not_take_jobs_for_ever() {
    let mut pool = Pool::start(1);
    pool.script.submit(1, 1, 0);
    pool.wait(1);
    while pool.script.failures().is_empty() {
        let job = pool.submitted.len() as u32;
        pool.join(job);
        pool.save(0);
        pool.set_clock(job, 100);
        assert!(!pool.ended.contains(&job), "it is given time for its last checkpoint");
        pool.save(0);
        pool.wait(2);
    }
    assert_eq!((pool.script.failures(), pool.submitted.len()), (vec!["worker_lost"], 100));
}

#[test]
fn a_call_that_first_loads_near_the_end_is_given_time_to_save() {
    let mut pool = Pool::start(1);
    pool.script.submit(1, 1, 0);
    pool.wait(1);
    pool.join(1);
    pool.set_clock(1, 100);
    pool.ask(0, Request::Load { type_name: Vec::new(), len: None });
    pool.wait(10);
    assert!(pool.ended.is_empty());
    pool.save(0);
    pool.wait(1);
    assert_eq!((pool.script.failures(), pool.ended), (vec![], vec![1]));
}

#[test]
fn jobs_that_are_too_small_are_counted_however_soon_they_are_given_back() {
    let mut pool = Pool::with_idle_timeout(1, Some(Duration::from_millis(100)));
    pool.script.submit(1, 2, 0);
    pool.wait(1);
    pool.ranks_per_job = 2;
    pool.join(1);
    pool.hear(1, JobNews::Ended(JobEnd::ByScheduler, "scripted".into()));
    pool.ranks_per_job = 1;
    for job in 2..=3 {
        pool.wait(2);
        pool.join(job);
    }
    pool.wait(10);
    assert_eq!((pool.script.failures(), pool.submitted.len()), (vec!["start"], 3));
}

#[test]
fn a_pool_that_has_given_up_tries_again_after_a_rest() {
    let mut pool = Pool::start(1);
    pool.script.submit(1, 1, 0);
    pool.wait(1);
    pool.hear(1, JobNews::Ended(JobEnd::Refused, "scripted".into()));
    for _ in 0..5 {
        pool.wait(5);
        pool.script.submit(1, 1, 0);
    }
    pool.wait(11);
    assert_eq!((pool.script.failures().len(), pool.submitted.len()), (6, 1));
    pool.script.submit(1, 1, 0);
    pool.wait(1);
    pool.join(2);
    assert_eq!(pool.script.sent(), [(6, 0)]);
}

#[test]
fn the_end_of_a_job_that_worked_ends_the_wait_after_a_refusal() {
    let mut pool = Pool::start(2);
    pool.script.submit(3, 1, 0);
    pool.wait(1);
    pool.join(1);
    pool.finish(0, 1);
    pool.hear(2, JobNews::Ended(JobEnd::Refused, "scripted".into()));
    pool.hear(1, JobNews::Ended(JobEnd::ByScheduler, "scripted".into()));
    pool.wait(2);
    assert_eq!(pool.submitted, [1, 2, 3]);
}

#[test]
fn a_call_that_was_sent_ahead_or_began_again_has_not_had_the_whole_job() {
    let mut pool = Pool::start(1);
    pool.script.submit(40, 1, 0);
    pool.wait(1);
    pool.join(1);
    (0..20).for_each(|id| pool.finish(id, 0));
    assert!(pool.script.sent().len() > 22, "calls are sent ahead");
    pool.wait(HOUR / 2);
    pool.finish(20, 0);
    pool.wait(HOUR / 2);
    pool.set_clock(1, 0);

    pool.join(2);
    pool.wait(HOUR / 3);
    let loss = Loss { culprits: Vec::new(), why: "scripted".into(), printed: String::new() };
    pool.script.tell(ReactorEvent::World(WorldChange::Lost(2, loss)));
    pool.script.tell(ReactorEvent::World(WorldChange::Stopped(2)));
    pool.wait(2 * HOUR / 3);
    pool.set_clock(2, 0);
    assert_eq!((pool.script.failures(), pool.submitted), (vec![], vec![1, 2, 3]));
}

#[test]
fn one_job_that_cannot_hold_the_pool_does_not_doom_one_that_works() {
    let mut pool = Pool::with_idle_timeout(2, Some(Duration::MAX));
    pool.script.submit(3, 1, 0);
    pool.wait(1);
    pool.join(1);
    pool.hear(2, JobNews::Ended(JobEnd::Hopeless, "scripted".into()));
    pool.wait(2);
    assert_eq!(pool.submitted, [1, 2, 3]);
    (0..3).for_each(|id| pool.finish(id, 1));
    pool.wait(600);
    assert_eq!((pool.script.failures(), pool.ended), (vec![], vec![2]));
}
