//! Keeps a world running: notices when it is lost, clears it away and launches another.

use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;

use super::world::World;
use super::{Event, Events, Progress, RankId};
use crate::cluster::LaunchPlan;
use crate::error::{Result, describe};
use crate::scheduler::WorldLayout;
use crate::text::message::{Mention, Message, message};
use crate::text::notice;

/// Between looks at heartbeats, the launcher and blocked ranks.
pub(super) const TICK: Duration = Duration::from_millis(100);
/// Launches that may fail in a row before the pool is given up.
const RELAUNCHES: u32 = 3;

pub(crate) enum WorldEvent {
    /// With the nodes that were tried.
    Launched(Box<(LaunchPlan, Result<World>)>),
    /// With what was wrong, if it was we who refused its frame.
    HungUp(RankId, Option<std::io::Error>),
}

/// Asks whether the node of one rank, or every node, is still there.
struct Probe {
    suspect: Option<u32>,
}

pub(super) enum Change {
    Started(WorldLayout),
    Lost { culprit: Option<u32>, why: Message },
    Broken(Message),
}

pub(super) struct Supervisor {
    plan: LaunchPlan,
    events: Events,
    progress: watch::Sender<Progress>,
    world: Option<World>,
    /// Counts launches, so that what an old world said is not taken for the new one's.
    generation: u32,
    /// Launches that may still fail. None may before the first has succeeded.
    spare_launches: u32,
    /// Launches and teardowns in progress.
    chores: JoinSet<()>,
    ending: watch::Sender<bool>,
}

impl Supervisor {
    pub(super) fn start(
        plan: LaunchPlan,
        events: Events,
        progress: watch::Sender<Progress>,
    ) -> Self {
        let (chores, ending) = (JoinSet::new(), watch::Sender::new(false));
        let mut supervisor = Self {
            plan,
            events,
            progress,
            world: None,
            generation: 0,
            spare_launches: 0,
            chores,
            ending,
        };
        supervisor.launch(None);
        supervisor
    }

    fn launch(&mut self, probe: Option<Probe>) {
        self.generation += 1;
        let (mut plan, events, generation) =
            (self.plan.clone(), self.events.clone(), self.generation);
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
            let _ = events.send(Event::World(WorldEvent::Launched(Box::new((plan, world)))));
        });
    }

    pub(super) fn world(&mut self) -> Option<&mut World> {
        self.world.as_mut()
    }

    pub(super) fn flush(&mut self) {
        self.world.iter_mut().for_each(World::flush);
    }

    /// Notes a sign of life. False if it comes from a world that is gone.
    pub(super) fn heard(&mut self, from: RankId) -> bool {
        let world = self.world.as_mut().filter(|_| from.generation == self.generation);
        world.map(|world| world.heard(from.rank)).is_some()
    }

    pub(super) fn handle(&mut self, event: WorldEvent) -> Option<Change> {
        match event {
            WorldEvent::HungUp(from, refusal) if from.generation == self.generation => {
                let world = self.world.as_mut()?;
                let fate = refusal
                    .map_or("died".into(), |why| format!("sent what cannot be read ({why})"));
                let rank = format!("{} {fate}", world.name(from.rank));
                Some(match world.launcher_exit() {
                    // A launcher ends only after the rank that made it end has hung up.
                    Some(launcher) => {
                        self.lose(Some(from.rank), format!("{rank}, and {launcher}").into())
                    }
                    None => self.lose(Some(from.rank), rank.into()),
                })
            }
            WorldEvent::HungUp(..) => None,
            WorldEvent::Launched(world) => match *world {
                (plan, Ok(world)) => {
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
                    self.progress.send_modify(|progress| {
                        (progress.started, progress.layout) =
                            (Some(Ok(world.info())), world.topology.layout.clone())
                    });
                    Some(Change::Started(
                        self.world.insert(world.listening(&self.events)).topology.layout.clone(),
                    ))
                }
                (_, Err(error)) if self.spare_launches > 0 => {
                    notice::give(message![
                        "the pool did not start: ",
                        describe(&error).headline(),
                        ". It is tried again, without any node that does not answer"
                    ]);
                    self.spare_launches -= 1;
                    self.launch(Some(Probe { suspect: None }));
                    None
                }
                (_, Err(error)) => {
                    let why = describe(&error);
                    self.progress
                        .send_modify(|progress| _ = progress.started.get_or_insert(Err(error)));
                    Some(Change::Broken(why))
                }
            },
        }
    }

    pub(super) fn tick(&mut self) -> Option<Change> {
        while self.chores.try_join_next().is_some() {}
        let (world, limit) = (self.world.as_mut()?, self.plan.config.heartbeat_timeout);
        // Ticks are counted, and not time, so that a driver that was itself suspended blames nobody.
        if let Some(rank) = world.silent_for(limit.div_duration_f64(TICK) as u32) {
            let limit = humantime::format_duration(limit);
            return self.lose_rank(rank, format!("sent no heartbeat for {limit}").into());
        }
        let why = world.launcher_exit()?;
        Some(self.lose(None, why.into()))
    }

    pub(super) fn heartbeat_timeout(&self) -> Duration {
        self.plan.config.heartbeat_timeout
    }

    /// Gives up the world for what one of its ranks has done.
    pub(super) fn lose_rank(&mut self, rank: u32, complaint: Message) -> Option<Change> {
        let why = message![self.world.as_ref()?.name(rank), " ", complaint];
        Some(self.lose(Some(rank), why))
    }

    fn lose(&mut self, culprit: Option<u32>, mut why: Message) -> Change {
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
        Change::Lost { culprit, why }
    }

    /// Waits until no process of any world is left. `unread` drains the events that nobody handled.
    pub(super) async fn end(mut self, unread: impl Iterator<Item = Event>) {
        self.ending.send_replace(true);
        self.world.take().map(|world| self.chores.spawn(world.end()));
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
