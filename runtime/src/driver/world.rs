//! One launch of the pool, with a connection to each of its ranks.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tokio::task::JoinSet;

use super::connection::{Connection, Greeted};
use super::{Events, Info};
use crate::cluster::{Launch, Settings};
use crate::error::{Error, Result};
use crate::scheduler::Layout;

pub(super) struct World {
    launch: Launch,
    connections: Vec<Connection>,
    /// The ranks that have something to be flushed.
    touched: Vec<u32>,
    info: Arc<Info>,
}

impl World {
    /// Leaves nothing behind if it fails or `aborted` completes.
    pub(super) async fn start(
        settings: &Settings,
        events: &Events,
        aborted: impl Future<Output = ()>,
    ) -> Result<Self> {
        let mut launch = Launch::start(settings)?;
        let greeted = tokio::select! {
            greeted = gather(&mut launch, settings) => greeted,
            () = aborted => {
                launch.end(false).await;
                return Err(Error::Cancelled);
            }
        };
        let greeted = match greeted {
            Ok(greeted) => greeted,
            Err(why) => {
                let error = Error::start(format_args!("{why}{}", launch.printed()));
                launch.end(false).await;
                return Err(error);
            }
        };
        let hellos: Vec<_> = greeted.iter().map(|rank| rank.hello.clone()).collect();
        let connections = greeted.into_iter().map(|rank| Connection::open(rank, events.clone()));
        let info = Arc::new(Info::new(settings, &hellos));
        Ok(Self { launch, connections: connections.collect(), touched: Vec::new(), info })
    }

    pub(super) fn info(&self) -> Arc<Info> {
        self.info.clone()
    }

    pub(super) fn layout(&self) -> Layout {
        let (mut nodes, mut gpus_on_node) = (HashMap::new(), Vec::<u32>::new());
        let node_of_rank = self.info.ranks.iter().map(|rank| {
            let node = *nodes.entry(&rank.host).or_insert(gpus_on_node.len());
            gpus_on_node.resize(nodes.len(), u32::MAX);
            gpus_on_node[node] = gpus_on_node[node].min(rank.gpu_ids.len() as u32);
            node as u32
        });
        Layout { node_of_rank: node_of_rank.collect(), gpus_on_node }
    }

    /// What is sent through it goes out at the next [`flush`](Self::flush).
    pub(super) fn connection(&mut self, rank: u32) -> &mut Connection {
        let connection = &mut self.connections[rank as usize];
        if !connection.has_unsent() {
            self.touched.push(rank);
        }
        connection
    }

    pub(super) fn flush(&mut self) {
        for rank in self.touched.drain(..) {
            self.connections[rank as usize].flush();
        }
    }

    pub(super) async fn end(self) {
        drop(self.connections);
        self.launch.end(true).await;
    }
}

/// Every rank, in order.
async fn gather(launch: &mut Launch, settings: &Settings) -> Result<Vec<Greeted>, String> {
    let (size, limit) = (settings.ranks(), settings.request.start_timeout);
    let (mut greeting, mut ranks) = (JoinSet::new(), BTreeMap::new());
    let mut deadline = std::pin::pin!(tokio::time::sleep(limit));
    while ranks.len() < size as usize {
        let greeted = tokio::select! {
            biased;
            Some(Ok(greeted)) = greeting.join_next() => greeted,
            stream = launch.accept() => {
                greeting.spawn(Greeted::listen(stream?));
                continue;
            }
            () = &mut deadline => Err(format!(
                "{} of {size} ranks connected within {}: see that the launcher can run \
                 wasmpi-worker, or raise --start-timeout",
                ranks.len(),
                humantime::format_duration(limit),
            )),
        }?;
        let (rank, found) = (greeted.hello.rank, greeted.hello.size);
        if found != size || rank >= size || ranks.insert(rank, greeted).is_some() {
            return Err(format!(
                "asked for one MPI world of {size} ranks, but got a world of {found}: the launcher \
                 must belong to the MPI that wasmpi-worker was built with"
            ));
        }
    }
    Ok(ranks.into_values().collect())
}
