//! What Linux says of this node and this process.

use std::fs;
use std::path::Path;

use super::Usage;

/// Bytes that are the same for just the processes that share their ids with this one.
pub(super) fn pid_space() -> Option<Vec<u8>> {
    let boot = fs::read("/proc/sys/kernel/random/boot_id").ok()?;
    let namespace = fs::read_link("/proc/self/ns/pid").ok()?;
    Some([&boot, namespace.as_os_str().as_encoded_bytes()].concat())
}

pub(super) fn memory() -> usize {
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

pub(super) fn usage() -> Usage {
    let statm = fs::read_to_string("/proc/self/statm").unwrap_or_default();
    let mut sizes = statm.split(' ').map(|pages| pages.parse().unwrap_or(0usize));
    let mut next = || sizes.next().unwrap_or(0) * rustix::param::page_size();
    Usage { address_space: next(), resident: next() }
}

pub(super) fn has_fewer_cpus_than_parent() -> bool {
    let cpus = |process| Some(rustix::thread::sched_getaffinity(process).ok()?.count());
    cpus(None).zip(cpus(rustix::process::getppid())).is_some_and(|(own, parents)| own < parents)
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
