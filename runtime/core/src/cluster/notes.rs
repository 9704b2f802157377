//! What a user is told when a pool is smaller than the job or the machine around it.

use super::allocation::{Allocation, Env, Scheduler, pbs};
use super::{LaunchPlan, Launcher};
use crate::os::machine;
use crate::text::message::{Mention, message};
use crate::text::notice;

impl LaunchPlan {
    pub(super) fn note_what_is_left_unused(&self, env: &Env) {
        if self.scheduler == Scheduler::Pbs && pbs::may_share_hosts(env) {
            notice::give(
                "the node file does not say how many chunks share a host, so the pool may have too \
                 few CPUs: ask PBS for as many mpiprocs as ncpus",
            );
        }
        if self.scheduler != Scheduler::Local {
            return;
        }
        if let Some(scheduler) = env.foreign_scheduler() {
            notice::give(message![
                format_args!(
                    "wasmpi does not read the jobs of {scheduler}, so the pool has only this node: \
                     name the hosts for mpiexec with "
                ),
                Mention::LauncherArgs
            ]);
        }
        let fell_back = self.config.launcher == Launcher::Auto && env.scheduler() == Scheduler::Pbs;
        if fell_back && Allocation::of(Scheduler::Pbs, env).is_ok_and(|job| job.nodes.len() > 1) {
            notice::give(
                "the pool has only the first node of this PBS job: the others need mpiexec on PATH, \
                 and wasmpi-worker",
            );
        }
        let is_sized_here = self.config.workers.is_none() && env.mpi_copies() == Some(1);
        if is_sized_here && machine::has_fewer_cpus_than_parent() {
            notice::give(format_args!(
                "the MPI launcher has bound this driver to {} CPU(s), and the pool has no more: run \
                 it without the launcher, or give that `--bind-to none`",
                machine::cpus()
            ));
        }
    }
}
