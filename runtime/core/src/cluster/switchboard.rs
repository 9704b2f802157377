//! The one port at which the ranks of all of a pool's launches reach the driver.
//!
//! It is open only while some launch waits for ranks, and has new keys each time that it opens.

use std::collections::HashMap;
use std::io;

use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::{LaunchPlan, RankSocket};
use crate::error::{Result, cannot_start};
use crate::task::WorldId;
use crate::text::message::{Mention, message};
use crate::wire::tls::TlsListener;

/// What lets the ranks of one launch in, until it is dropped.
pub(crate) struct Invitation {
    /// Where they may find the driver, between commas.
    pub(super) addresses: String,
    pub(super) keys: String,
    pub(super) arrivals: mpsc::UnboundedReceiver<io::Result<RankSocket>>,
}

type Request = (WorldId, oneshot::Sender<Result<Invitation>>);

/// The handle on the task that owns the port.
#[derive(Clone)]
pub(crate) struct Switchboard(mpsc::UnboundedSender<Request>);

impl Switchboard {
    /// Starts the task, unless the pool's ranks can use a local socket.
    pub(crate) fn start(plan: &LaunchPlan) -> Option<Self> {
        let address = plan.config.listen.clone();
        (!plan.is_local || address.is_some()).then(|| {
            let (requests, inbox) = mpsc::unbounded_channel();
            tokio::spawn(serve(address, plan.ranks(), inbox));
            Self(requests)
        })
    }

    pub(super) async fn invite(&self, world: WorldId) -> Result<Invitation> {
        let (reply, invitation) = oneshot::channel();
        let _ = self.0.send((world, reply));
        invitation.await.map_err(cannot_start)?
    }
}

async fn serve(address: Option<String>, ranks: u32, mut inbox: mpsc::UnboundedReceiver<Request>) {
    while let Some((world, reply)) = inbox.recv().await {
        match bind(address.clone(), ranks).await {
            Ok(listener) => route(listener, (world, reply), &mut inbox).await,
            Err(error) => _ = reply.send(Err(error)),
        }
    }
}

/// Opens the port on another thread, since its name may have to be looked up.
async fn bind(address: Option<String>, ranks: u32) -> Result<TlsListener> {
    let open = move || {
        TlsListener::bind(address.as_deref(), ranks).map_err(|error| {
            let address = address.as_deref().unwrap_or("any address");
            cannot_start(message![
                format_args!("cannot listen on {address}: {error}. See "),
                Mention::Listen
            ])
        })
    };
    tokio::task::spawn_blocking(open).await.map_err(cannot_start)?
}

/// Passes each rank to its launch, until no launch waits for any.
async fn route(
    mut listener: TlsListener,
    first: Request,
    inbox: &mut mpsc::UnboundedReceiver<Request>,
) {
    let mut launches = HashMap::new();
    let mut leaving = JoinSet::new();
    let mut request = Some(first);
    loop {
        if let Some((world, reply)) = request.take() {
            let (launch, arrivals) = mpsc::unbounded_channel();
            launches.insert(world, launch.clone());
            leaving.spawn(async move {
                launch.closed().await;
                world
            });
            let addresses = listener.addresses.clone();
            let _ =
                reply.send(Ok(Invitation { addresses, keys: listener.keys_for(world), arrivals }));
        }
        tokio::select! {
            Some(next) = inbox.recv() => request = Some(next),
            Some(Ok(world)) = leaving.join_next() => drop(launches.remove(&world)),
            accepted = listener.accept() => match accepted {
                Ok((world, stream)) => {
                    if let Some(launch) = launches.get(&world) {
                        let _ = launch.send(Ok(stream.into()));
                    }
                }
                Err(error) => {
                    for (_, launch) in launches.drain() {
                        let _ = launch.send(Err(io::Error::other(error.to_string())));
                    }
                }
            },
        }
        if launches.is_empty() && request.is_none() {
            return;
        }
    }
}
