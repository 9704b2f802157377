//! What a scheduler says of a job.

use serde::{Deserialize, Serialize};

use crate::text::message::{Mention, Message, message};

/// The states of Slurm and Flux before a job has its nodes.
const QUEUED: &[&str] = &["PENDING", "CONFIGURING", "DEPEND", "PRIORITY", "SCHED"];
/// Those after which it runs nothing more. A state that is in neither list counts as running.
const ENDED: &[&str] = &[
    "BOOT_FAIL",
    "CANCELED",
    "CANCELLED",
    "CLEANUP",
    "COMPLETED",
    "COMPLETING",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
];
/// Slurm's reasons for a wait that no other job's end will lift, besides the limits for one job.
const FOR_EVER: &[&str] = &[
    "AccountNotAllowed",
    "BadConstraints",
    "DependencyNeverSatisfied",
    "InvalidAccount",
    "InvalidQOS",
    "MaxMemPerLimit",
    "PartitionConfig",
    "PartitionNodeLimit",
    "PartitionTimeLimit",
    "QOSNotAllowed",
];

/// A job that a pool has queued.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobInfo {
    /// The scheduler's id for it.
    pub id: String,
    /// `queued`, `running`, or `draining` once it takes no more tasks.
    pub state: String,
    /// Why it waits, in the scheduler's words, if that is known.
    pub reason: Option<String>,
}

/// A job in a scheduler's list, which may have ended.
pub struct Listed {
    /// What a user is shown of it while it is alive.
    pub info: JobInfo,
    /// The scheduler's own word for its state.
    pub state: String,
}

impl Listed {
    /// Reads `ID|STATE|REASON`.
    pub(super) fn parse(line: &str) -> Option<Self> {
        let mut cells = line.splitn(3, '|').map(str::trim);
        let (id, state, reason) = (cells.next()?, cells.next()?, cells.next()?);
        let reason = (!["None", "-", ""].contains(&reason)).then(|| reason.into());
        let shown = if QUEUED.contains(&state) { "queued" } else { "running" };
        let info = JobInfo { id: id.into(), state: shown.into(), reason };
        Some(Self { info, state: state.into() })
    }

    /// Whether it has yet to get its nodes.
    pub fn is_queued(&self) -> bool {
        QUEUED.contains(&&*self.state)
    }

    /// Whether Slurm has yet to say why it waits.
    pub fn is_unexplained(&self) -> bool {
        self.state == "PENDING" && self.info.reason.is_none()
    }

    /// Whether it runs, or may yet.
    pub fn is_alive(&self) -> bool {
        !ENDED.contains(&&*self.state)
    }

    /// Whether it has had to make way for another job.
    pub(crate) fn is_preempted(&self) -> bool {
        ["PREEMPTED", "STOPPED", "SUSPENDED"].contains(&&*self.state)
    }

    /// Its id and how it ended, as the start of a message.
    pub fn fate(&self) -> String {
        let JobInfo { id, reason, .. } = &self.info;
        let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        format!("job {id} ended ({}{reason})", self.state)
    }

    /// Why it can never start, if it cannot. Slurm lets such a job wait, and Flux fails it.
    pub fn hopeless(&self) -> Option<Message> {
        let (id, reason) = (&self.info.id, self.info.reason.as_ref()?);
        if self.state == "FAILED" && reason.contains("unsatisfiable") {
            return Some(message![
                format_args!("job {id} can never start ({reason}): change "),
                Mention::JobArg
            ]);
        }
        let is_over_limit =
            ["Max", "QOSMax", "AssocMax"].iter().any(|start| reason.starts_with(start))
                && ["PerJob", "PerNode"].iter().any(|part| reason.contains(part));
        let is_final =
            FOR_EVER.contains(&&**reason) || is_over_limit || reason.starts_with("QOSMin");
        let remedy = match &**reason {
            // Slurm says this at first of a job that is too long.
            "PartitionConfig" => {
                message!["lower ", Mention::JobTime, ", or change ", Mention::JobArg]
            }
            _ if reason.contains("Time") || reason.contains("Wall") => {
                message!["lower ", Mention::JobTime]
            }
            _ => message!["change ", Mention::JobArg],
        };
        (self.is_queued() && is_final)
            .then(|| message![format_args!("job {id} would wait for ever ({reason}): "), remedy])
    }
}

#[test]
fn only_a_limit_on_the_job_itself_is_hopeless_and_an_unknown_state_is_alive() {
    let listed = |state, reason| Listed::parse(&format!("7|{state}|{reason}")).unwrap();
    for reason in ["PartitionTimeLimit", "QOSMaxWallDurationPerJobLimit", "AssocMaxCpuPerJobLimit"]
    {
        assert!(listed("PENDING", reason).hopeless().is_some(), "{reason}");
    }
    for reason in ["Priority", "QOSMaxJobsPerUserLimit", "QOSGrpCpuLimit", "ReqNodeNotAvail, a|b"] {
        assert!(listed("PENDING", reason).hopeless().is_none(), "{reason}");
    }
    assert!(listed("STAGE_OUT", "None").is_alive() && !listed("TIMEOUT", "TimeLimit").is_alive());
    assert!(Listed::parse("CLUSTER: other").is_none());
}
