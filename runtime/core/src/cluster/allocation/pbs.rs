//! A job of PBS Professional, OpenPBS or Torque, from its node file.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::{Env, Node};
use crate::text::units::{self, MIB};

const NODE_FILE: &str = "PBS_NODEFILE";
const MAX_FILE_BYTES: usize = 64 * MIB;

/// Whether this process is a job's own script, or was started by it. One of several copies is not,
/// and nor is one that cannot see the node file.
pub(super) fn is_in_script(env: &Env) -> bool {
    let is_first_task = env.get("PBS_TASKNUM").is_none_or(|task| task.parse() == Ok(1));
    let has_file = env.get(NODE_FILE).is_some_and(|path| Path::new(path).is_file());
    has_file && is_first_task && env.mpi_copies().is_none_or(|copies| copies == 1)
}

pub(super) fn nodes(env: &Env) -> Result<Vec<Node>, String> {
    let chunk_cpus = env.get("NCPUS").map(|_| env.parse("NCPUS", str::parse)).transpose()?;
    env.parse(NODE_FILE, |path| {
        let read = |file: File| io::read_to_string(file.take(MAX_FILE_BYTES as u64 + 1));
        match File::open(path).and_then(read).map_err(|error| error.to_string())? {
            text if text.len() > MAX_FILE_BYTES => {
                Err(format!("it has more than {}", units::size(MAX_FILE_BYTES)))
            }
            text => parse(&text, chunk_cpus.unwrap_or(1)),
        }
    })
}

/// Whether a host's lines might each stand for a chunk of several CPUs.
pub(in crate::cluster) fn may_share_hosts(env: &Env) -> bool {
    let chunk_cpus = env.parse("NCPUS", str::parse).unwrap_or(1);
    nodes(env).unwrap_or_default().iter().any(|node| (2..chunk_cpus).contains(&node.tasks))
}

/// Reads a node file, which has a line for each MPI process of the job. `chunk_cpus` is what the
/// first chunk asked for, and is taken to hold for each host with as many lines as the first.
pub(in crate::cluster) fn parse(text: &str, chunk_cpus: u32) -> Result<Vec<Node>, String> {
    let mut nodes: Vec<Node> = Vec::new();
    let mut positions = HashMap::new();
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
    for (number, host) in lines.filter(|(_, host)| !host.is_empty()) {
        // It becomes part of a list on mpiexec's command line.
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
        if host.starts_with('-') || !host.bytes().all(is_plain) {
            return Err(format!("line {number} is {host:.80?}, and should be one host's name"));
        }
        let position = *positions.entry(host).or_insert_with(|| {
            nodes.push(Node { host: host.into(), cpus: 0, tasks: 0, gpu_ids: Vec::new() });
            nodes.len() - 1
        });
        nodes[position].tasks += 1;
    }
    let first = nodes.first().ok_or("it names no host")?.tasks;
    for node in &mut nodes {
        node.cpus = if node.tasks == first { first.max(chunk_cpus) } else { node.tasks };
    }
    Ok(nodes)
}
