//! What this node lets the process use.

#[cfg_attr(target_os = "macos", path = "macos.rs")]
#[cfg_attr(not(target_os = "macos"), path = "linux.rs")]
mod system;

use std::env;
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sha2::{Digest, Sha256};

use crate::text::units::MIB;

/// A folder whose files are kept in memory.
pub(crate) const SHARED_MEMORY: &str = "/dev/shm";

/// The CPUs that affinity and any cgroup quota allow.
pub(crate) fn cpus() -> u32 {
    std::thread::available_parallelism().map_or(1, |cpus| cpus.get() as u32)
}

/// Whether this process is bound to fewer CPUs than the one that started it.
pub(crate) fn has_fewer_cpus_than_parent() -> bool {
    system::has_fewer_cpus_than_parent()
}

/// The folder for temporary files. A job may inherit a `TMPDIR` that is of no use on its node.
pub fn temporary_folder() -> PathBuf {
    let is_usable = |path: &PathBuf| tempfile::tempfile_in(path).is_ok();
    Some(env::temp_dir()).filter(is_usable).unwrap_or_else(|| "/tmp".into())
}

pub(crate) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Sixteen hexadecimal digits that no other call of this gives, on any node.
pub fn unique_name() -> String {
    format!("{:016x}", RandomState::new().hash_one(()))
}

/// A name for the processes among which this one's id means something. Containers on one node may
/// share its host name and not its ids, and so may two nodes.
pub(crate) fn pid_space() -> Option<String> {
    Some(hex::encode(&Sha256::digest(system::pid_space()?)[..8]))
}

/// Raises the limit on open files. The driver holds one for each rank, and the usual soft limit is
/// 1024.
pub(crate) fn allow_open_files(files: u64) {
    let limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < files) {
        let current = Some(files.min(limit.maximum.unwrap_or(files)));
        let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    }
}

/// The node's memory, or less where a cgroup (a container, a Slurm job) limits it.
pub fn memory() -> usize {
    system::memory()
}

/// What the Slurm job that this process is in was granted on this node. Without cgroups nothing else
/// says so, and Slurm may still end a step that takes more.
pub(crate) fn memory_of_job() -> Option<usize> {
    let number = |name| env::var(name).ok()?.parse::<usize>().ok().filter(|number| *number > 0);
    let cpus = number("SLURM_CPUS_ON_NODE")?;
    let by_cpus = || number("SLURM_MEM_PER_CPU")?.checked_mul(cpus);
    number("SLURM_MEM_PER_NODE").or_else(by_cpus)?.checked_mul(MIB).filter(|bytes| *bytes > MIB)
}

/// The bytes that this process has mapped, and those of them that are in memory.
struct Usage {
    address_space: usize,
    resident: usize,
}

/// The address space that `ulimit -v` still leaves, if it is set.
pub fn free_address_space() -> Option<usize> {
    let limit = getrlimit(Resource::As).current? as usize;
    Some(limit.saturating_sub(system::usage().address_space))
}

/// The memory that this process occupies.
pub(crate) fn resident_memory() -> usize {
    system::usage().resident
}
