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

/// A pool whose jobs have one rank each, and start when a test says so.
struct Pool {
    script: Script,
    /// The nodes that jobs get, by the number of their rank.
    nodes: Cluster,
    submitted: Vec<JobNumber>,
    ended: Vec<JobNumber>,
}

impl Pool {
    fn start(max_jobs: u32) -> Self {
        let mut cluster = Cluster::new(&[(1, 0)], 1);
        cluster.grouping.nodes.clear();
        cluster.grouping.homes.clear();
        cluster.config.jobs.time = Some(Duration::from_secs(HOUR));
        cluster.config.jobs.max_jobs = Some(max_jobs);
        let nodes = Cluster::new(&[(1, 0); 3], 1);
        Self { script: Script::start(cluster), nodes, submitted: Vec::new(), ended: Vec::new() }
    }

    /// Does what the reactor has ordered, as the supervisor would.
    fn obey(&mut self) {
        while let Some((number, order)) = self.script.reactor.outbox.job_orders.pop() {
            match order {
                JobOrder::Submit => self.submitted.push(number),
                JobOrder::Launch { order, .. } => {
                    let roster = self.nodes.roster(
                        order.world,
                        &[order.first_rank as usize],
                        Instant::now(),
                    );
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
        self.hear(number, JobNews::Joined { ranks: 1 });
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

    fn save(&mut self, id: TaskId) {
        let request = Request::Save { type_name: Vec::new(), random_words: 0 };
        self.script.tell(ReactorEvent::Received(
            0,
            vec![(ToDriver::Checkpoint(id, request), Bytes::new())],
        ));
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
