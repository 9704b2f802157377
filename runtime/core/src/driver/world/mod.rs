//! A world: one launch of some of the pool's ranks. Its launcher's process and its listener come
//! from `cluster`.

mod connection;
mod embedded;
mod in_job;
mod job;
mod launch;
mod supervisor;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::timeout;

use super::reactor::{LaunchInJob, LaunchOrder};
use super::roster::{Arrival, Roster};
use crate::cluster::{LaunchPlan, PoolConfig, PoolRanks, Switchboard};
use crate::error::{Error, Result, cannot_start};
use crate::os::countdown;
use crate::task::WorldId;
use crate::text::message::{Mention, Message, message};
use crate::wire::protocol::UNREACHABLE;
use connection::Greeted;
use in_job::JobLaunch;
use job::JobLine;
use launch::Launch;

pub(super) use supervisor::{Supervisor, WorldEvent};

/// How long a pool that is ending waits for a launcher that is just being started, to end it.
const STARTING_LIMIT: Duration = Duration::from_secs(1);

/// A rank of one of the pool's worlds.
#[derive(Clone, Copy)]
pub(super) struct RankId {
    world: WorldId,
    /// Its number in the pool.
    pub(super) rank: u32,
}

pub(super) struct World {
    launch: Launch,
    roster: Arc<Roster>,
    /// The ranks that are not being listened to, with their numbers in the pool. Once the world is
    /// in use these are only the ones that have no number.
    unheard: Vec<(Option<u32>, Greeted)>,
}

impl World {
    /// Launches the ranks and waits for their greetings. It leaves nothing behind if it fails or
    /// `aborted` completes.
    async fn start(
        pool: Arc<LaunchPlan>,
        LaunchOrder { world, nodes, doubtful, is_relaunch }: LaunchOrder,
        switchboard: Option<Switchboard>,
        aborted: impl Future<Output = ()>,
    ) -> Result<Self> {
        let mut aborted = std::pin::pin!(aborted);
        let plan = tokio::select! {
            plan = tokio::task::spawn_blocking(move || pool.for_world(&nodes, &doubtful, is_relaunch)) => {
                plan.map_err(cannot_start)??
            }
            () = &mut aborted => return Err(Error::Cancelled),
        };
        let mut starting = std::pin::pin!(Launch::start(plan.clone(), switchboard));
        let (launch, pool_ranks) = tokio::select! {
            started = &mut starting => started?,
            () = &mut aborted => {
                if let Ok(Ok((launch, _))) = timeout(STARTING_LIMIT, starting).await {
                    launch.end(false).await;
                }
                return Err(Error::Cancelled);
            }
        };
        Self::assemble(world, launch, pool_ranks, &plan.config, plan.lacks_mpi(), aborted).await
    }

    /// Does the same in one of the pool's own jobs.
    async fn start_in_job(
        pool: Arc<LaunchPlan>,
        LaunchInJob { world, first_rank, is_relaunch }: LaunchInJob,
        job: JobLine,
        switchboard: Switchboard,
        aborted: impl Future<Output = ()>,
    ) -> Result<Self> {
        let mut aborted = std::pin::pin!(aborted);
        let (launch, state) = tokio::select! {
            started = JobLaunch::start(job, world, is_relaunch, switchboard) => started?,
            () = &mut aborted => return Err(Error::Cancelled),
        };
        let pool_ranks =
            state.ranks.iter().map(|rank| rank.map(|rank| first_rank + rank)).collect();
        Self::assemble(
            world,
            Launch::InJob(launch),
            pool_ranks,
            &pool.config,
            state.lacks_mpi,
            aborted,
        )
        .await
    }

    async fn assemble(
        world: WorldId,
        mut launch: Launch,
        pool_ranks: PoolRanks,
        config: &PoolConfig,
        lacks_mpi: bool,
        aborted: impl Future<Output = ()>,
    ) -> Result<Self> {
        let gathered = tokio::select! {
            greeted = gather(&mut launch, pool_ranks.len() as u32, config.start_timeout) => {
                greeted.map_err(|why| explain(why, launch.printed()))
            }
            () = aborted => Err(Error::Cancelled),
        };
        let unheard: Vec<_> = match gathered {
            Ok(greeted) => pool_ranks.into_iter().zip(greeted).collect(),
            Err(error) => {
                launch.end(false).await;
                return Err(error);
            }
        };
        launch.stop_listening();
        let arrival = |(rank, greeted): &(Option<u32>, Greeted)| {
            Some(Arrival { rank: (*rank)?, hello: greeted.hello.clone(), at: greeted.at })
        };
        let arrivals = unheard.iter().filter_map(arrival).collect();
        let roster = Arc::new(Roster::new(world, arrivals, config, lacks_mpi));
        Ok(Self { launch, roster, unheard })
    }

    /// Waits until the launcher has ended, once the ranks have been told to leave.
    async fn end(self) {
        drop(self.unheard);
        self.launch.end(true).await;
    }
}

fn explain(why: Message, printed: String) -> Error {
    // Said here, since a rank cannot know how the front end spells the option.
    cannot_start(match printed.contains(UNREACHABLE) {
        true => message![why, printed, "\nSee ", Mention::Listen],
        false => message![why, printed],
    })
}

/// Waits until every rank has connected and greeted, and gives them in order.
async fn gather(launch: &mut Launch, size: u32, limit: Duration) -> Result<Vec<Greeted>, Message> {
    let mut greeting = JoinSet::new();
    let mut ranks = BTreeMap::new();
    let mut deadline = std::pin::pin!(countdown::run_out(limit));
    while ranks.len() < size as usize {
        let greeted = tokio::select! {
            biased;
            Some(greeted) = greeting.join_next() => match greeted {
                Ok(Some(greeted)) => greeted?,
                _ => continue,
            },
            stream = launch.accept() => {
                greeting.spawn(Greeted::listen(stream?));
                continue;
            }
            () = &mut deadline => return Err(match launch.is_pending() {
                true => still_pending(limit),
                false => too_few_ranks(ranks.len(), size, limit),
            }),
        };
        let rank = greeted.hello.rank;
        let found = greeted.hello.size;
        if found != size || rank >= size || ranks.insert(rank, greeted).is_some() {
            return Err(message![
                format_args!(
                    "asked for one MPI world of {size} ranks, but got a world of {found}: the \
                     launcher must suit the MPI that wasmpi-worker was built with. Under srun, try \
                     another "
                ),
                Mention::LauncherArg("--mpi=TYPE".into()),
                ", and for Intel MPI set I_MPI_PMI_LIBRARY"
            ]);
        }
    }
    Ok(ranks.into_values().collect())
}

fn still_pending(limit: Duration) -> Message {
    Message::from(format_args!(
        "the pool's Flux job was still pending after {}: other jobs hold what it needs, or are \
         ahead of it in the queue. See `flux jobs` and `flux resource list`",
        humantime::format_duration(limit)
    ))
}

fn too_few_ranks(connected: usize, size: u32, limit: Duration) -> Message {
    let limit = humantime::format_duration(limit);
    message![
        format_args!("{connected} of {size} ranks connected within {limit}: "),
        "see that the launcher can run wasmpi-worker, or raise ",
        Mention::StartTimeout
    ]
}
