//! Ranks that the agent of one of the pool's jobs has launched.

use super::job::JobLine;
use crate::cluster::queue::protocol::{LaunchState, ToAgent};
use crate::cluster::{Invitation, RankSocket, Switchboard};
use crate::error::{Result, cannot_start};
use crate::task::WorldId;

const JOB_ENDED: &str = "its job has ended";

pub(super) struct JobLaunch {
    world: WorldId,
    job: JobLine,
    invitation: Option<Invitation>,
}

impl JobLaunch {
    /// Has the agent start its launcher, and gives what it says of that.
    pub(super) async fn start(
        mut job: JobLine,
        world: WorldId,
        is_relaunch: bool,
        switchboard: Switchboard,
    ) -> Result<(Self, LaunchState)> {
        let invitation = switchboard.invite().await?;
        let _ =
            job.orders.send(ToAgent::Launch { world, pass: invitation.pass.clone(), is_relaunch });
        let state =
            job.launch.wait_for(|state| state.world == world).await.map(|state| state.clone());
        match state.map_err(|_| cannot_start(JOB_ENDED))? {
            LaunchState { ranks, exit: Some(why), .. } if ranks.is_empty() => {
                Err(cannot_start(why))
            }
            state => Ok((Self { world, job, invitation: Some(invitation) }, state)),
        }
    }

    pub(super) async fn accept(&mut self) -> Result<RankSocket, String> {
        let invitation = self.invitation.as_mut().ok_or("every rank has connected")?;
        tokio::select! {
            biased;
            accepted = invitation.accept() => accepted.map_err(|error| format!("cannot accept a worker: {error}")),
            ended = self.job.launch.wait_for(|state| state.exit.is_some()) => {
                let exit = ended.ok().and_then(|state| state.exit.clone());
                Err(format!("{} before every rank had connected", exit.as_deref().unwrap_or(JOB_ENDED)))
            }
        }
    }

    pub(super) fn stop_listening(&mut self) {
        self.invitation = None;
    }

    pub(super) fn exit(&self) -> Option<String> {
        self.job.launch.borrow().exit.clone()
    }

    pub(super) fn printed(&self) -> String {
        self.job.launch.borrow().printed.clone()
    }

    pub(super) fn end(self, dismissed: bool) {
        let _ = self.job.orders.send(ToAgent::EndWorld { world: self.world, dismissed });
    }
}
