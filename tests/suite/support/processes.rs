//! Looks at the processes that a test has started.

use std::fs;

pub fn status_field(pid: u32, name: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status
        .lines()
        .find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim().to_owned()))
}

pub fn is_alive(pid: u32) -> bool {
    status_field(pid, "State").is_some_and(|state| !state.starts_with(['Z', 'X']))
}

pub fn signal(pid: u32, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_raw(pid as i32).unwrap(), signal)
        .unwrap();
}

/// The ancestor of a rank that this process started.
pub fn launcher_of(rank: u32) -> u32 {
    let parent = |pid: u32| status_field(pid, "PPid").unwrap().parse::<u32>().unwrap();
    std::iter::successors(Some(rank), |pid| Some(parent(*pid)))
        .find(|pid| parent(*pid) == std::process::id())
        .unwrap()
}

/// The live processes that descend from a command that was given `MARK=mark`.
pub fn marked(mark: &str) -> Vec<u32> {
    let entry = format!("MARK={mark}");
    let has_mark = |variables: Vec<u8>| {
        variables.split(|byte| *byte == 0).any(|variable| variable == entry.as_bytes())
    };
    pids()
        .filter(|pid| {
            fs::read(format!("/proc/{pid}/environ")).is_ok_and(has_mark) && is_alive(*pid)
        })
        .collect()
}

pub fn children(parent: u32) -> Vec<u32> {
    pids().filter(|pid| status_field(*pid, "PPid") == Some(parent.to_string())).collect()
}

fn pids() -> impl Iterator<Item = u32> {
    fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

fn is_compiler(pid: &u32) -> bool {
    fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|words| words.ends_with(b"--compiler\0"))
}

/// Past its greeting, and so at work.
pub fn busy_compiler(among: impl Fn() -> Vec<u32>) -> u32 {
    let is_busy = |pid: &u32| {
        status_field(*pid, "Threads").is_some_and(|threads| threads.parse::<u32>().unwrap() > 2)
    };
    let mut found = None;
    super::wait_until("a compiler is at work", || {
        found = among().into_iter().filter(is_compiler).find(is_busy);
        found.is_some()
    });
    found.unwrap()
}

/// One of the workers of a command that was given `MARK=mark`.
pub fn worker_among(mark: &str) -> u32 {
    let is_worker = |pid: &u32| status_field(*pid, "Name").as_deref() == Some("wasmpi-worker");
    marked(mark).into_iter().find(is_worker).unwrap()
}
