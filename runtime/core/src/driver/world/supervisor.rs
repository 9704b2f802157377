//! Launches and ends worlds as the reactor orders, holds their connections, and notices when one is
//! lost.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;

use super::connection::Connection;
use super::job::{JobLine, JobRun};
use super::{RankId, World};
use crate::cluster::{LaunchPlan, Switchboard};
use crate::driver::reactor::{JobNumber, JobOrder, LaunchOrder, Loss, ReactorEvent, WorldChange};
use crate::driver::{Event, Events, TICK};
use crate::error::Result;
use crate::os::machine;
use crate::task::WorldId;
use crate::text::message::{Message, message};
use crate::wire::protocol::{HEARTBEAT, RANK_EXIT_LIMIT, ToRank};

/// The ticks of silence, which are several heartbeats, after which a rank is taken for frozen.
const FROZEN_TICKS: u32 = 15;
/// How much longer than the heartbeat timeout a rank that is cut off may take to stop. Its clock
/// starts with the first heartbeat that is lost, and its guest may have to be ended with its process.
const STOP_MARGIN: Duration = HEARTBEAT.saturating_mul(3).saturating_add(RANK_EXIT_LIMIT);

pub(in crate::driver) enum WorldEvent {
    /// A launch has succeeded or failed.
    Launched(WorldId, Box<Result<World>>),
    /// A rank's connection has ended. There is an error if it was we who refused its frame.
    HungUp(RankId, Option<std::io::Error>),
}

pub(in crate::driver) struct Supervisor {
    plan: Arc<LaunchPlan>,
    events: Events,
    switchboard: Option<Switchboard>,
    worlds: BTreeMap<WorldId, World>,
    /// The pool's own jobs. Dropping one's sender dismisses it.
    jobs: BTreeMap<JobNumber, (JobLine, oneshot::Sender<()>)>,
    /// For each of the pool's ranks, its connection if it is in a world.
    connections: Vec<Option<Connection>>,
    /// The ranks that have something to be flushed.
    touched: Vec<u32>,
    /// Launches and teardowns in progress.
    chores: JoinSet<()>,
    ending: watch::Sender<bool>,
}

impl Supervisor {
    pub(in crate::driver) fn new(plan: Arc<LaunchPlan>, events: Events) -> Self {
        // A world may come before the one that it replaces has gone, and each launcher takes a few.
        let launchers = plan.grouping().homes.len() as u64;
        machine::allow_open_files(2 * u64::from(plan.ranks()) + 8 * launchers + 1024);
        Self {
            switchboard: Switchboard::start(&plan),
            connections: (0..plan.ranks()).map(|_| None).collect(),
            plan,
            events,
            worlds: BTreeMap::new(),
            jobs: BTreeMap::new(),
            touched: Vec::new(),
            chores: JoinSet::new(),
            ending: watch::Sender::new(false),
        }
    }

    pub(in crate::driver) fn launch(&mut self, order: LaunchOrder) {
        let id = order.world;
        let ended = self.until_ending();
        let starting = World::start(self.plan.clone(), order, self.switchboard.clone(), ended);
        self.report_launch(id, starting);
    }

    fn report_launch(
        &mut self,
        id: WorldId,
        starting: impl Future<Output = Result<World>> + Send + 'static,
    ) {
        let events = self.events.clone();
        self.chores.spawn(async move {
            events.send(Event::World(WorldEvent::Launched(id, Box::new(starting.await))));
        });
    }

    pub(in crate::driver) fn order_job(&mut self, number: JobNumber, order: JobOrder) {
        let Some((site, switchboard)) = self.plan.site.clone().zip(self.switchboard.clone()) else {
            return;
        };
        let plan = self.plan.clone();
        match order {
            JobOrder::Submit => {
                let (keep, dismissed) = oneshot::channel();
                let run = JobRun { number, plan, site, switchboard, events: self.events.clone() };
                let (line, life) = run.begin(async { _ = dismissed.await });
                self.jobs.insert(number, (line, keep));
                self.chores.spawn(life);
            }
            JobOrder::Launch { order, pool_size } => {
                let Some((line, _)) = self.jobs.get(&number) else { return };
                self.connections
                    .resize_with(self.connections.len().max(pool_size as usize), || None);
                machine::allow_open_files(2 * u64::from(pool_size) + 1024);
                let world = order.world;
                self.report_launch(
                    world,
                    World::start_in_job(
                        plan,
                        order,
                        line.clone(),
                        switchboard,
                        self.until_ending(),
                    ),
                );
            }
            JobOrder::End(world) => {
                if let Some(lost) =
                    world.and_then(|world| self.lose(world, Vec::new(), "its job has ended".into()))
                {
                    self.events.tell_reactor(ReactorEvent::World(lost));
                }
                self.jobs.remove(&number);
            }
        }
    }

    fn until_ending(&self) -> impl Future<Output = ()> + use<> {
        let mut ending = self.ending.subscribe();
        async move { _ = ending.wait_for(|ending| *ending).await }
    }

    /// Queues a message for the next [`flush`](Self::flush). Without a world it is dropped.
    pub(in crate::driver) fn send(&mut self, rank: u32, message: &ToRank, payload: &Bytes) {
        if let Some(connection) = &mut self.connections[rank as usize] {
            if !connection.has_unsent() {
                self.touched.push(rank);
            }
            connection.send(message, payload);
        }
    }

    pub(in crate::driver) fn flush(&mut self) {
        for rank in self.touched.drain(..) {
            if let Some(connection) = &mut self.connections[rank as usize] {
                connection.flush();
            }
        }
    }

    /// Notes a sign of life. False if it comes from a world that is gone.
    pub(in crate::driver) fn heard(&mut self, from: RankId) -> bool {
        let connection = self.connections[from.rank as usize].as_mut();
        let current = connection.filter(|connection| connection.world == from.world);
        current.map(|connection| connection.silence = 0).is_some()
    }

    pub(in crate::driver) fn handle(&mut self, event: WorldEvent) -> Option<WorldChange> {
        match event {
            WorldEvent::HungUp(from, refusal) => {
                let world = self.worlds.get_mut(&from.world)?;
                let fate = refusal
                    .map_or("died".into(), |why| format!("sent what cannot be read ({why})"));
                let rank = format!("{} {fate}", world.roster.describe(from.rank));
                let why = match world.launch.exit() {
                    // A launcher ends only after the rank that made it end has hung up.
                    Some(launcher) => format!("{rank}, and {launcher}"),
                    None => rank,
                };
                // Threads of one process hang up together, in an order that says nothing.
                let culprits = if world.roster.layout.lacks_mpi { vec![] } else { vec![from.rank] };
                self.lose(from.world, culprits, why.into())
            }
            WorldEvent::Launched(id, launched) => Some(match *launched {
                Ok(world) => self.adopt(world),
                Err(error) => WorldChange::NotStarted(id, error),
            }),
        }
    }

    /// Starts to pass on what a world's ranks say, now that there is someone to hear of their deaths.
    fn adopt(&mut self, mut world: World) -> WorldChange {
        let roster = world.roster.clone();
        log::info!("{} ranks have connected", roster.members.len());
        for (rank, greeted) in std::mem::take(&mut world.unheard) {
            let Some(rank) = rank else {
                world.unheard.push((None, greeted));
                continue;
            };
            let id = RankId { world: roster.world, rank };
            self.connections[rank as usize] =
                Some(Connection::open(greeted, id, self.events.clone()));
        }
        self.worlds.insert(roster.world, world);
        WorldChange::Started(roster)
    }

    /// Counts a tick, and gives the worlds that are lost. `stalled` is a rank whose team stands
    /// still, and what is wrong with that.
    pub(in crate::driver) fn tick(&mut self, stalled: Option<(u32, Message)>) -> Vec<WorldChange> {
        while self.chores.try_join_next().is_some() {}
        let timeout = self.plan.config.heartbeat_timeout;
        // Ticks are counted, and not time, so that a driver that was itself suspended blames nobody.
        let limit = timeout.div_duration_f64(TICK) as u32;
        let mut complaints = Vec::from_iter(stalled);
        for (rank, connection) in (0..).zip(&mut self.connections) {
            let Some(connection) = connection else { continue };
            connection.silence += 1;
            if connection.silence > limit {
                let timeout = humantime::format_duration(timeout);
                complaints.push((rank, format!("sent no heartbeat for {timeout}").into()));
            }
        }
        let mut losses = Vec::new();
        for (rank, complaint) in complaints {
            losses.extend(self.lose_rank(rank, complaint, FROZEN_TICKS.min(limit / 2)));
        }
        let exits =
            self.worlds.iter_mut().filter_map(|(id, world)| Some((*id, world.launch.exit()?)));
        for (world, why) in exits.collect::<Vec<_>>() {
            losses.extend(self.lose(world, Vec::new(), why.into()));
        }
        losses
    }

    /// Gives up a world for what one of its ranks has done. Those that have been silent for so many
    /// ticks are as much to blame, since a node's ranks fall silent together.
    fn lose_rank(&mut self, rank: u32, complaint: Message, ticks: u32) -> Option<WorldChange> {
        let roster = &self.worlds[&self.connections[rank as usize].as_ref()?.world].roster;
        let is_silent = |other: u32| {
            self.connections[other as usize].as_ref().is_some_and(|other| other.silence > ticks)
        };
        let culprits = roster.ranks().filter(|other| *other == rank || is_silent(*other)).collect();
        self.lose(roster.world, culprits, message![roster.describe(rank), " ", complaint])
    }

    /// Ends a world in which MPI can finish nothing, and tells the reactor when its guests have stopped.
    fn lose(&mut self, id: WorldId, culprits: Vec<u32>, why: Message) -> Option<WorldChange> {
        let (world, connections) = self.remove(id, |_| true)?;
        let printed = world.launch.printed();
        log::warn!("world {id} is lost, since {}{printed}", why.in_rust());
        let limit = self.plan.config.heartbeat_timeout.saturating_add(STOP_MARGIN);
        let leaving = connections.into_iter().map(|connection| connection.see_off(limit));
        let leaving = futures::future::join_all(leaving);
        let ended = self.until_ending();
        let events = self.events.clone();
        self.chores.spawn(async move {
            tokio::select! {
                _ = leaving => events.tell_reactor(ReactorEvent::World(WorldChange::Stopped(id))),
                () = ended => {}
            }
        });
        self.chores.spawn(world.end());
        Some(WorldChange::Lost(id, Loss { culprits, why, printed }))
    }

    /// Ends a world. A rank that is frozen cannot leave, and is killed.
    pub(in crate::driver) fn dismiss(&mut self, id: WorldId) {
        if let Some((world, _)) = self.remove(id, |connection| connection.silence > FROZEN_TICKS) {
            self.chores.spawn(world.end());
        }
    }

    /// Takes a world and its connections out of use, and kills some of its ranks if they are on
    /// this node.
    fn remove(
        &mut self,
        id: WorldId,
        is_to_die: impl Fn(&Connection) -> bool,
    ) -> Option<(World, Vec<Connection>)> {
        let world = self.worlds.remove(&id)?;
        let connections: Vec<_> = world
            .roster
            .ranks()
            .filter_map(|rank| self.connections[rank as usize].take())
            .collect();
        let doomed = connections.iter().filter(|connection| is_to_die(connection));
        doomed.filter_map(Connection::live_process).for_each(|pid| world.launch.kill_rank(pid));
        Some((world, connections))
    }

    /// Waits until no process of any world is left. `unread` drains the events that nobody handled.
    pub(in crate::driver) async fn end(mut self, unread: impl Iterator<Item = Event>) {
        self.ending.send_replace(true);
        while let Some(id) = self.worlds.keys().next() {
            self.dismiss(*id);
        }
        self.jobs.clear();
        while self.chores.join_next().await.is_some() {}
        for event in unread {
            if let Event::World(WorldEvent::Launched(_, world)) = event
                && let Ok(world) = *world
            {
                self.chores.spawn(world.end());
            }
        }
        self.chores.join_all().await;
    }
}
