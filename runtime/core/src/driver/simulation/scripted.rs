//! Chosen orders of events, for what a random one would not show to be wasteful or unfair.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::calls::MODULES;
use super::cluster::{self, Cluster};
use super::outboxes::ReactorOutbox;
use crate::cluster::CLUSTER_PATIENCE;
use crate::driver::events::Inbox;
use crate::driver::reactor::{Job, LaunchOrder, Loss, Reactor, ReactorEvent, WorldChange};
use crate::driver::{Call, CallHandle, EncodedCall, Events, Expected, Promise, TICK};
use crate::error::cannot_start;
use crate::task::options::Options;
use crate::task::{TaskId, WorldId};
use crate::wire::protocol::{Finished, ToDriver, ToRank};

/// A reactor whose calls run until a test ends them.
pub(super) struct Script {
    pub(super) cluster: Cluster,
    pub(super) reactor: Reactor<ReactorOutbox>,
    events: Events,
    _inbox: Inbox,
    pub(super) calls: Vec<CallHandle>,
    /// For each node, the last world that started on it.
    worlds: Vec<WorldId>,
}

impl Script {
    pub(super) fn start(cluster: Cluster) -> Self {
        let (events, _inbox) = Events::queue();
        let Cluster { grouping, config, nodes, .. } = &cluster;
        let outbox = ReactorOutbox::default();
        let reactor = Reactor::new(outbox, grouping.clone(), cluster::settings(), config.clone());
        let worlds = vec![0; nodes.len()];
        let mut script = Self { cluster, reactor, events, _inbox, calls: Vec::new(), worlds };
        script.finish_launches(|_| true);
        script
    }

    pub(super) fn tell(&mut self, event: ReactorEvent) {
        self.reactor.handle(event);
        self.reactor.dispatch();
    }

    pub(super) fn submit(&mut self, count: usize, ranks: u32, gpus: u32) {
        let options = Arc::new(Options { ranks: Some(ranks), gpus, ..Options::default() });
        for _ in 0..count {
            let promise = Promise::new(self.calls.len() as TaskId, self.events.clone(), None);
            self.calls.push(promise.handle().clone());
            let expected = Expected::one::<u64>();
            let call = EncodedCall::new(&MODULES[0], "calc", &options, expected, &(1,), &[]);
            self.reactor
                .handle(ReactorEvent::Submit(Job::new(promise, Call::Encoded(call.unwrap()))));
        }
        self.reactor.dispatch();
    }

    /// Lets each launch that has been ordered succeed or fail, and gives their nodes.
    pub(super) fn finish_launches(&mut self, starts: impl Fn(&[usize]) -> bool) -> Vec<Vec<usize>> {
        let orders = std::mem::take(&mut self.reactor.outbox.launches);
        for LaunchOrder { world, nodes, .. } in &orders {
            let change = if starts(nodes) {
                nodes.iter().for_each(|node| self.worlds[*node] = *world);
                WorldChange::Started(Arc::new(self.cluster.roster(*world, nodes, Instant::now())))
            } else {
                WorldChange::NotStarted(*world, cannot_start("it was scripted"))
            };
            self.tell(ReactorEvent::World(change));
        }
        orders.into_iter().map(|order| order.nodes).collect()
    }

    pub(super) fn wait(&mut self, seconds: u64) {
        for _ in 0..Duration::from_secs(seconds).as_nanos() / TICK.as_nanos() {
            assert!(self.reactor.tick().is_none());
            self.reactor.dispatch();
        }
    }

    /// Fails every launch for so long, and gives the second of each.
    pub(super) fn outage(&mut self, seconds: u64) -> Vec<u64> {
        let has_launch = |_: &u64| {
            self.wait(1);
            !self.finish_launches(|_| false).is_empty()
        };
        (0..seconds).filter(has_launch).collect()
    }

    pub(super) fn lose(&mut self, node: usize) {
        let culprits = self.cluster.grouping.nodes[node].ranks.clone().collect();
        let loss = Loss { culprits, why: "it was scripted".into(), printed: String::new() };
        self.tell(ReactorEvent::World(WorldChange::Lost(self.worlds[node], loss)));
        self.tell(ReactorEvent::World(WorldChange::Stopped(self.worlds[node])));
    }

    pub(super) fn finish_call(&mut self, id: TaskId, rank: u32) {
        let finished = Finished { id, run_time: Duration::from_secs(1), ..Finished::default() };
        let message = (ToDriver::Finished(finished), Bytes::from_static(&[1]));
        self.tell(ReactorEvent::Received(rank, vec![message]));
    }

    /// The calls that have been sent since this was last asked, each with its first rank.
    pub(super) fn sent(&mut self) -> Vec<(TaskId, u32)> {
        let run = |(rank, message, _)| match message {
            ToRank::Run(run) => Some((run.id, rank)),
            _ => None,
        };
        let mut sent: Vec<_> = self.reactor.outbox.sent.drain(..).filter_map(run).collect();
        sent.dedup_by_key(|(id, _)| *id);
        sent
    }

    pub(super) fn failures(&self) -> Vec<&'static str> {
        self.calls.iter().filter_map(|call| Some(call.result()?.as_ref().err()?.kind())).collect()
    }
}

#[test]
fn merges_that_one_outage_fails_are_tried_again() {
    let mut script = Script::start(Cluster::new(&[(4, 0); 6], 1));
    script.submit(3, 8, 0);
    assert_eq!(script.finish_launches(|_| false).len(), 3);
    while !script.finish_launches(|_| true).is_empty() {
        script.wait(1);
    }
    assert_eq!((script.failures().len(), script.sent().len()), (0, 3));
}

#[test]
fn nodes_that_cannot_be_merged_fail_no_call_that_others_can_run() {
    let mut script = Script::start(Cluster::new(&[(4, 0); 4], 1));
    script.submit(5, 8, 0);
    let mut tries = 0;
    for _ in 0..200 {
        let launched = script.finish_launches(|nodes| nodes != [2, 3]);
        tries += launched.iter().filter(|nodes| **nodes == [2, 3]).count();
        script.wait(1);
    }
    assert_eq!((script.failures().len(), script.sent(), tries), (0, vec![(0, 0)], 3));
}

#[test]
fn calls_fail_if_no_merge_ever_starts() {
    let mut script = Script::start(Cluster::new(&[(4, 0); 4], 1));
    script.submit(2, 8, 0);
    for _ in 0..10 {
        script.finish_launches(|nodes| nodes.len() == 1);
    }
    assert_eq!(script.failures(), ["worker_lost"; 2]);
}

#[test]
fn calls_that_are_wide_in_gpus_get_a_world_each() {
    let mut script = Script::start(Cluster::new(&[(32, 2); 4], 1));
    script.submit(20, 2, 4);
    assert_eq!(script.finish_launches(|_| true), [[0, 1], [2, 3]]);
    assert_eq!(script.sent(), [(0, 0), (1, 64)]);
}

#[test]
fn a_poor_node_is_left_out_of_a_merge_for_gpus() {
    let mut cluster = Cluster::new(&[(2, 4), (2, 1), (2, 4)], 1);
    cluster.merges_lose_gpus = true;
    let mut script = Script::start(cluster);
    script.submit(1, 2, 5);
    assert_eq!(script.finish_launches(|_| true), [[0, 2]]);
    assert_eq!(script.sent(), [(0, 0)]);
}

#[test]
fn no_world_goes_on_draining_for_a_node_that_is_missing() {
    let mut script = Script::start(Cluster::new(&[(1, 0); 3], 1));
    script.lose(2);
    script.submit(1, 3, 0);
    script.submit(2, 1, 0);
    script.wait(6);
    assert_eq!(script.sent(), [(1, 0), (2, 1)]);
}

#[test]
fn a_node_that_keeps_dying_does_not_get_a_calls_last_attempt() {
    let mut script = Script::start(Cluster::new(&[(1, 0); 2], 1));
    script.submit(2, 1, 0);
    for _ in 0..2 {
        script.lose(1);
        script.finish_launches(|_| true);
    }
    assert_eq!(script.sent(), [(0, 0), (1, 1)], "the same call is listed once");
    script.finish_call(0, 0);
    assert_eq!(script.sent(), [(1, 0)]);
}

#[test]
fn a_slow_launch_is_not_the_last_where_patience_is_short() {
    let mut script = Script::start(Cluster::new(&[(1, 0)], 1));
    script.submit(1, 1, 0);
    script.lose(0);
    for _ in 0..3 {
        script.wait(20);
        assert!(script.failures().is_empty());
        assert_eq!(script.finish_launches(|_| false), [[0]]);
    }
    script.wait(1);
    assert_eq!(script.failures(), ["worker_lost"]);
}

/// A job on a cluster that has just lost its only node, with one call waiting.
fn job_without_a_world() -> Script {
    let mut cluster = Cluster::new(&[(1, 0)], 1);
    cluster.grouping.patience = CLUSTER_PATIENCE;
    let mut script = Script::start(cluster);
    script.lose(0);
    script.submit(1, 1, 0);
    script
}

#[test]
fn launches_back_off_and_ride_out_a_scheduler_that_is_away_for_minutes() {
    let mut script = job_without_a_world();
    let launches = script.outage(7 * 60);
    let gaps: Vec<_> = launches.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert_eq!(gaps[..7], [1, 2, 4, 8, 16, 30, 30]);
    script.wait(30);
    assert_eq!(script.finish_launches(|_| true), [[0]]);
    assert_eq!((script.failures().len(), script.sent()), (0, vec![(0, 0)]));
}

#[test]
fn a_pool_with_no_world_fails_its_calls_within_ten_minutes() {
    let mut script = job_without_a_world();
    script.outage(10 * 60);
    assert_eq!(script.failures(), ["worker_lost"]);
}
