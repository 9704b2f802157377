//! Keeps a world running: notices when it is lost, clears it away and launches another.

use bytes::Bytes;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::{RankId, World};
use crate::cluster::LaunchPlan;
use crate::driver::reactor::WorldChange;
use crate::driver::thread::Progress;
use crate::driver::{Event, Events, TICK};
use crate::error::{Error, Result, describe};
use crate::text::message::{Mention, Message, message};
use crate::text::notice;
use crate::wire::protocol::ToRank;

/// Launches that may fail in a row before the pool is given up.
const RELAUNCHES: u32 = 3;

pub(in crate::driver) enum WorldEvent {
    /// A launch has succeeded or failed. The plan has the nodes that were tried.
    Launched(Box<(LaunchPlan, Result<World>)>),
    /// A rank's connection has ended. There is an error if it was we who refused its frame.
    HungUp(RankId, Option<std::io::Error>),
}

/// A check of whether the node of one rank, or every node, is still there.
struct Probe {
    suspect: Option<u32>,
}

pub(in crate::driver) struct Supervisor {
    plan: LaunchPlan,
    events: Events,
    progress: watch::Sender<Progress>,
    world: Option<World>,
    /// The number of the current launch, so that what an old world said is not taken for the new
    /// one's.
    generation: u32,
    /// Launches that may still fail. None may before the first has succeeded.
    spare_launches: u32,
    /// Launches and teardowns in progress.
    chores: JoinSet<()>,
    ending: watch::Sender<bool>,
}

impl Supervisor {
    pub(in crate::driver) fn start(
        plan: LaunchPlan,
        events: Events,
        progress: watch::Sender<Progress>,
    ) -> Self {
        let mut supervisor = Self {
            plan,
            events,
            progress,
            world: None,
            generation: 0,
            spare_launches: 0,
            chores: JoinSet::new(),
            ending: watch::Sender::new(false),
        };
        supervisor.launch(None);
        supervisor
    }

    fn launch(&mut self, probe: Option<Probe>) {
        self.generation += 1;
        let generation = self.generation;
        let mut plan = self.plan.clone();
        let events = self.events.clone();
        let mut ending = self.ending.subscribe();
        self.chores.spawn(async move {
            let mut ended = std::pin::pin!(async { _ = ending.wait_for(|ending| *ending).await });
            if let Some(Probe { suspect }) = probe {
                let all = plan.clone();
                let probing = tokio::task::spawn_blocking(move || all.without_dead_nodes(suspect));
                tokio::select! {
                    alive = probing => plan = alive.unwrap_or(plan),
                    () = &mut ended => return,
                }
            }
            let world = World::start(&plan, generation, ended).await;
            events.send(Event::World(WorldEvent::Launched(Box::new((plan, world)))));
        });
    }

    /// Queues a message for the next [`flush`](Self::flush). Without a world it is dropped.
    pub(in crate::driver) fn send(&mut self, rank: u32, message: &ToRank, payload: &Bytes) {
        if let Some(world) = &mut self.world {
            world.send(rank, message, payload);
        }
    }

    pub(in crate::driver) fn flush(&mut self) {
        if let Some(world) = &mut self.world {
            world.flush();
        }
    }

    /// Notes a sign of life. False if it comes from a world that is gone.
    pub(in crate::driver) fn heard(&mut self, from: RankId) -> bool {
        let world = self.world.as_mut().filter(|_| from.generation == self.generation);
        world.map(|world| world.heard(from.rank)).is_some()
    }

    pub(in crate::driver) fn handle(&mut self, event: WorldEvent) -> Option<WorldChange> {
        match event {
            WorldEvent::HungUp(from, refusal) if from.generation == self.generation => {
                let world = self.world.as_mut()?;
                let fate = refusal
                    .map_or("died".into(), |why| format!("sent what cannot be read ({why})"));
                let rank = format!("{} {fate}", world.roster.describe(from.rank));
                Some(match world.launcher_exit() {
                    // A launcher ends only after the rank that made it end has hung up.
                    Some(launcher) => {
                        self.lose(Some(from.rank), format!("{rank}, and {launcher}").into())
                    }
                    None => self.lose(Some(from.rank), rank.into()),
                })
            }
            WorldEvent::HungUp(..) => None,
            WorldEvent::Launched(launched) => match *launched {
                (plan, Ok(world)) => Some(self.adopt(plan, world)),
                (_, Err(error)) => self.retry_launch(error),
            },
        }
    }

    /// Makes a world that has just been launched the current one.
    fn adopt(&mut self, plan: LaunchPlan, world: World) -> WorldChange {
        log::info!("{} ranks have connected", plan.ranks());
        let dropped = self.plan.hosts_missing_from(&plan);
        if !dropped.is_empty() {
            notice::give(format_args!(
                "no answer from {}: the pool goes on with {} of its {} ranks",
                dropped.join(", "),
                plan.ranks(),
                self.plan.ranks(),
            ));
        }
        self.plan = plan;
        self.spare_launches = RELAUNCHES - 1;
        let roster = world.roster.clone();
        self.progress.send_modify(|progress| progress.started = Some(Ok(roster.clone())));
        self.world = Some(world.listening(&self.events));
        WorldChange::Started(roster)
    }

    /// Launches again after a failure, or gives the pool up.
    fn retry_launch(&mut self, error: Error) -> Option<WorldChange> {
        let why = describe(&error);
        if self.spare_launches == 0 {
            self.progress.send_modify(|progress| _ = progress.started.get_or_insert(Err(error)));
            return Some(WorldChange::Broken(why));
        }
        notice::give(message![
            "the pool did not start: ",
            why.headline(),
            ". It is tried again, without any node that does not answer"
        ]);
        self.spare_launches -= 1;
        self.launch(Some(Probe { suspect: None }));
        None
    }

    pub(in crate::driver) fn tick(&mut self) -> Option<WorldChange> {
        while self.chores.try_join_next().is_some() {}
        let world = self.world.as_mut()?;
        let limit = self.plan.config.heartbeat_timeout;
        // Ticks are counted, and not time, so that a driver that was itself suspended blames nobody.
        if let Some(rank) = world.silent_for(limit.div_duration_f64(TICK) as u32) {
            let limit = humantime::format_duration(limit);
            return self.lose_rank(rank, format!("sent no heartbeat for {limit}").into());
        }
        let why = world.launcher_exit()?;
        Some(self.lose(None, why.into()))
    }

    /// Gives up the world for what one of its ranks has done.
    pub(in crate::driver) fn lose_rank(
        &mut self,
        rank: u32,
        complaint: Message,
    ) -> Option<WorldChange> {
        let why = message![self.world.as_ref()?.roster.describe(rank), " ", complaint];
        Some(self.lose(Some(rank), why))
    }

    fn lose(&mut self, culprit: Option<u32>, mut why: Message) -> WorldChange {
        notice::give(message![
            why.clone(),
            ". The pool starts anew, and runs the interrupted tasks again as far as ",
            Mention::Retries,
            " allows"
        ]);
        if let Some(world) = self.world.take() {
            why = why.and(world.printed());
            self.chores.spawn(world.kill());
        }
        log::warn!("starting the pool again, since {}", why.in_rust());
        self.launch(Some(Probe { suspect: culprit }));
        WorldChange::Lost { culprit, why }
    }

    /// Waits until no process of any world is left. `unread` drains the events that nobody handled.
    pub(in crate::driver) async fn end(mut self, unread: impl Iterator<Item = Event>) {
        self.ending.send_replace(true);
        if let Some(world) = self.world.take() {
            self.chores.spawn(world.end());
        }
        self.chores.join_all().await;
        for event in unread {
            if let Event::World(WorldEvent::Launched(world)) = event
                && let (_, Ok(world)) = *world
            {
                world.end().await;
            }
        }
    }
}
