//! `wasmpi allocation` and `wasmpi cluster-spec`.

use wasmpi_core::cluster::{self, ClusterSpecOptions, Node};

use crate::Failure;
use crate::terminal::{list_or_none, print, print_json};

/// Reads the scheduler's allocation, and starts nothing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  salloc -N2 wasmpi allocation --json")]
pub(crate) struct Allocation {
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
}

impl Allocation {
    pub(crate) fn execute(self) -> Result<(), Failure> {
        let allocation = cluster::Allocation::discover()?;
        if self.json {
            return Ok(print_json(&allocation)?);
        }
        let width = allocation.nodes.iter().map(|node| node.host.len()).fold(4, usize::max);
        print(format_args!(
            "scheduler  {}\n\n{:width$}  CPUs  tasks  GPUs",
            allocation.scheduler, "host"
        ))?;
        for Node { host, cpus, tasks, gpu_ids, .. } in &allocation.nodes {
            print(format_args!("{host:width$}  {cpus:<4}  {tasks:<5}  {}", list_or_none(gpu_ids)))?;
        }
        Ok(())
    }
}

/// Inside an srun step, prints its jobs' addresses and this task's role and GPUs, as JSON
#[derive(clap::Args)]
#[command(after_help = "Example:\n  srun -n5 wasmpi cluster-spec --jobs ps=1,worker=4")]
pub(crate) struct ClusterSpec {
    /// Each job's number of tasks [default: all are `worker`]
    #[arg(long, value_name = "NAME=N", value_delimiter = ',', value_parser = job)]
    jobs: Vec<(String, u32)>,
    /// The port of a node's first task
    #[arg(long, value_name = "N", default_value_t = ClusterSpecOptions::default().port_base)]
    port_base: u16,
    /// In place of the step's own counts
    #[arg(long, value_name = "N")]
    tasks_per_node: Option<u32>,
    /// In place of the number of visible GPUs
    #[arg(long, value_name = "N")]
    gpus_per_node: Option<u32>,
    /// The GPUs for each task [default: an even share]
    #[arg(long, value_name = "N")]
    gpus_per_task: Option<u32>,
    /// What goes before this task's address
    #[arg(long, value_name = "NAME", default_value_t = ClusterSpecOptions::default().rpc_layer)]
    rpc_layer: String,
}

fn job(text: &str) -> Result<(String, u32), &'static str> {
    text.split_once('=')
        .and_then(|(name, tasks)| Some((name.into(), tasks.parse().ok()?)))
        .ok_or("write NAME=N")
}

impl ClusterSpec {
    pub(crate) fn execute(self) -> Result<(), Failure> {
        let mut options = ClusterSpecOptions::default();
        options.jobs = self.jobs.into_iter().collect();
        options.port_base = self.port_base;
        options.tasks_per_node = self.tasks_per_node;
        options.gpus_per_node = self.gpus_per_node;
        options.gpus_per_task = self.gpus_per_task;
        options.rpc_layer = self.rpc_layer;
        Ok(print_json(&cluster::ClusterSpec::resolve(&options)?)?)
    }
}
