//! The one port at which the ranks of all of a pool's launches reach the driver.
//!
//! It is open only while some launch waits for ranks or some job is queued, and has new keys each time
//! that it opens.

use std::collections::HashMap;
use std::io;

use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::{LaunchPlan, RankSocket};
use crate::error::{Result, cannot_start};
use crate::text::message::{Mention, message};
use crate::wire::tls::{Secret, TlsListener};

/// The ranks that may knock at once if the pool's size is not known.
const RANKS_OF_A_JOB: u32 = 4096;

/// What a peer needs in order to connect.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Pass {
    /// Where it may find the driver, between commas.
    pub(super) addresses: String,
    pub(super) keys: String,
}

/// What lets the holders of one pass in, until it is dropped.
pub(crate) struct Invitation {
    pub(crate) pass: Pass,
    arrivals: mpsc::UnboundedReceiver<io::Result<RankSocket>>,
}

impl Invitation {
    pub(crate) async fn accept(&mut self) -> io::Result<RankSocket> {
        let arrival = self.arrivals.recv().await;
        arrival.unwrap_or_else(|| Err(io::Error::other("the port has been closed")))
    }
}

type Request = (Secret, oneshot::Sender<Result<Invitation>>);

/// The handle on the task that owns the port.
#[derive(Clone)]
pub(crate) struct Switchboard(mpsc::UnboundedSender<Request>);

impl Switchboard {
    /// Starts the task, unless the pool's ranks can use a local socket.
    pub(crate) fn start(plan: &LaunchPlan) -> Option<Self> {
        let address = plan.config.listen.clone();
        (!plan.is_local || address.is_some()).then(|| {
            let (requests, inbox) = mpsc::unbounded_channel();
            let ranks = if plan.site.is_some() { RANKS_OF_A_JOB } else { plan.ranks() };
            tokio::spawn(serve(address, ranks, inbox));
            Self(requests)
        })
    }

    pub(crate) async fn invite(&self) -> Result<Invitation> {
        let mut secret = [0; size_of::<Secret>()];
        getrandom::fill(&mut secret).map_err(cannot_start)?;
        let (reply, invitation) = oneshot::channel();
        let _ = self.0.send((Secret::from_ne_bytes(secret), reply));
        invitation.await.map_err(cannot_start)?
    }
}

async fn serve(address: Option<String>, ranks: u32, mut inbox: mpsc::UnboundedReceiver<Request>) {
    while let Some((secret, reply)) = inbox.recv().await {
        match bind(address.clone(), ranks).await {
            Ok(listener) => route(listener, (secret, reply), &mut inbox).await,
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
        if let Some((secret, reply)) = request.take() {
            let (launch, arrivals) = mpsc::unbounded_channel();
            launches.insert(secret, launch.clone());
            leaving.spawn(async move {
                launch.closed().await;
                secret
            });
            let pass =
                Pass { addresses: listener.addresses.clone(), keys: listener.keys_for(secret) };
            let _ = reply.send(Ok(Invitation { pass, arrivals }));
        }
        tokio::select! {
            Some(next) = inbox.recv() => request = Some(next),
            Some(Ok(secret)) = leaving.join_next() => drop(launches.remove(&secret)),
            accepted = listener.accept() => match accepted {
                Ok((secret, stream)) => {
                    if let Some(launch) = launches.get(&secret) {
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
