//! What this node lets the process use.

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sha2::{Digest, Sha256};

/// A folder whose files are kept in memory.
pub(crate) const SHARED_MEMORY: &str = "/dev/shm";

/// The CPUs that affinity and any cgroup quota allow.
pub(crate) fn cpus() -> u32 {
    std::thread::available_parallelism().map_or(1, |cpus| cpus.get() as u32)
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
    let boot = fs::read("/proc/sys/kernel/random/boot_id").ok()?;
    let namespace = fs::read_link("/proc/self/ns/pid").ok()?;
    let hasher =
        Sha256::new_with_prefix(boot).chain_update(namespace.as_os_str().as_encoded_bytes());
    Some(hex::encode(&hasher.finalize()[..8]))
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
    let system = rustix::system::sysinfo();
    let physical = (system.totalram as usize).saturating_mul(system.mem_unit as usize);
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    physical.min(cgroup_limit(&groups, Path::new("/sys/fs/cgroup")).unwrap_or(usize::MAX))
}

/// The tightest limit on the process's group or any group above it.
fn cgroup_limit(groups: &str, mount: &Path) -> Option<usize> {
    let limits = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (root, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            "memory" => (mount.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group: &Path| {
            fs::read_to_string(root.join(group).join(file)).ok()?.trim().parse().ok()
        };
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(read).min()
    });
    limits.min()
}

/// The address space that `ulimit -v` still leaves, if it is set.
pub fn free_address_space() -> Option<usize> {
    let limit = getrlimit(Resource::As).current? as usize;
    Some(limit.saturating_sub(statm(0)))
}

/// The memory that this process occupies.
pub(crate) fn resident_memory() -> usize {
    statm(1)
}

fn statm(field: usize) -> usize {
    let statm = fs::read_to_string("/proc/self/statm").unwrap_or_default();
    let pages = statm.split(' ').nth(field).and_then(|pages| pages.parse().ok());
    pages.unwrap_or(0usize) * rustix::param::page_size()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_on_an_outer_cgroup_counts() {
        let mount = tempfile::tempdir().unwrap();
        for (group, file, limit) in [
            ("job", "memory.max", "1000\n"),
            ("job/step", "memory.max", "max\n"),
            ("memory/slurm", "memory.limit_in_bytes", "700\n"),
        ] {
            fs::create_dir_all(mount.path().join(group)).unwrap();
            fs::write(mount.path().join(group).join(file), limit).unwrap();
        }
        assert_eq!(cgroup_limit("0::/job/step\n", mount.path()), Some(1000));
        assert_eq!(cgroup_limit("5:cpu:/job\n4:memory:/slurm/uid\n", mount.path()), Some(700));
        assert_eq!(cgroup_limit("0::/\n", mount.path()), None);
    }
}
