//! The flags that several commands share.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::signals;
use crate::error::Result;
use crate::{Executor, GpuAffinity, Launcher, Module, Task};

#[derive(Args)]
#[command(next_help_heading = "Pool")]
pub(super) struct PoolFlags {
    /// What starts the ranks
    #[arg(long, value_enum, default_value_t)]
    launcher: Launcher,
    /// One word for the launcher's command line; may be repeated
    #[arg(long, value_name = "WORD", allow_hyphen_values = true)]
    launcher_arg: Vec<OsString>,
    /// How many workers to start [default: what the CPUs and GPUs can serve]
    #[arg(long, value_name = "N")]
    workers: Option<u32>,
    /// The ranks in a worker, which a task takes by default [default: 1]
    #[arg(long, value_name = "N")]
    cores_per_worker: Option<u32>,
    /// The CPUs to set aside for each rank [default: Slurm's --cpus-per-task, or 1]
    #[arg(long, value_name = "N")]
    threads_per_core: Option<u32>,
    /// The GPUs that a task takes by default [default: 0]
    #[arg(long, value_name = "N")]
    gpus_per_worker: Option<u32>,
    /// How many tasks may hold one GPU at a time [default: 1]
    #[arg(long, value_name = "N")]
    tasks_per_gpu: Option<u32>,
    /// Use only the first N GPUs of each node
    #[arg(long, value_name = "N")]
    max_gpus_per_node: Option<u32>,
    /// Pass over GPUs with less memory free, such as 2GiB
    #[arg(long, value_name = "SIZE", value_parser = size)]
    gpu_min_free: Option<u64>,
    /// A shared library whose functions tasks may call; may be repeated
    #[arg(long, value_name = "FILE")]
    plugin: Vec<PathBuf>,
    /// Where ranks reach the driver over TCP [default: no port for one node, else every interface]
    #[arg(long, value_name = "HOST[:PORT]")]
    listen: Option<String>,
    /// Allow more ranks than CPUs
    #[arg(long)]
    oversubscribe: bool,
    /// The folder that workers start in and that --dir is relative to
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// How long the ranks may take to connect [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    start_timeout: Option<Duration>,
    /// How long a rank may stay silent before it is taken for lost [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    heartbeat_timeout: Option<Duration>,
}

/// Applies an option only if its flag was given, so that each default stands in one place.
trait Given: Sized {
    fn given<V>(self, values: impl IntoIterator<Item = V>, set: impl Fn(Self, V) -> Self) -> Self {
        values.into_iter().fold(self, set)
    }
}

impl Given for crate::Builder {}
impl Given for Task<'_> {}

impl PoolFlags {
    pub(super) fn start(self) -> Result<Executor> {
        use crate::Builder;
        let pool = Executor::builder()
            .launcher(self.launcher)
            .oversubscribe(self.oversubscribe)
            .given(self.launcher_arg, Builder::launcher_arg)
            .given(self.workers, Builder::max_workers)
            .given(self.cores_per_worker, Builder::cores_per_worker)
            .given(self.threads_per_core, Builder::threads_per_core)
            .given(self.gpus_per_worker, Builder::gpus_per_worker)
            .given(self.tasks_per_gpu, Builder::tasks_per_gpu)
            .given(self.max_gpus_per_node, Builder::max_gpus_per_node)
            .given(self.gpu_min_free, Builder::gpu_min_free)
            .given(self.plugin, Builder::plugin)
            .given(self.listen, Builder::listen)
            .given(self.cwd, Builder::cwd)
            .given(self.heartbeat_timeout, Builder::heartbeat_timeout)
            .given(self.start_timeout, Builder::start_timeout);
        signals::start(pool)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Task")]
pub(super) struct TaskFlags {
    /// The ranks that each call takes [default: --cores-per-worker]
    #[arg(long, value_name = "N")]
    ranks: Option<u32>,
    /// Give every rank's result, as an array, and not only rank 0's
    #[arg(long)]
    pub(super) gather: bool,
    /// How often a call runs again after its worker was lost [default: 2]
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
    /// The GPUs that each call takes
    #[arg(long, value_name = "N")]
    gpus: Option<u32>,
    /// Which GPUs each rank of a call sees
    #[arg(long, value_enum, default_value_t)]
    gpu_affinity: GpuAffinity,
    /// Let the task run its own GPU kernels, which the sandbox does not contain
    #[arg(long)]
    allow_gpu_kernels: bool,
    /// Stop a call after this long, such as 1.5s or 10min
    #[arg(long, value_name = "TIME", value_parser = duration)]
    timeout: Option<Duration>,
    /// Cap a call's memory, such as 256MiB [default: a share of the node's, up to 4GiB]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    memory: Option<u64>,
    /// Grant a folder, read-only without :rw; may be repeated
    #[arg(long, value_name = "HOST::GUEST[:rw]", value_parser = dir)]
    dir: Vec<Dir>,
    /// Set an environment variable; may be repeated
    #[arg(long, value_name = "K=V", value_parser = variable)]
    env: Vec<(String, String)>,
}

impl TaskFlags {
    pub(super) fn apply<'a>(
        &self,
        executor: &'a Executor,
        module: &Module,
        name: &str,
    ) -> Result<Task<'a>> {
        let task = executor
            .task(module, name)
            .gpu_affinity(self.gpu_affinity)
            .allow_gpu_kernels(self.allow_gpu_kernels)
            .given(self.ranks, Task::ranks)
            .given(self.retries, Task::retries)
            .given(self.gpus, Task::gpus)
            .given(self.timeout, Task::timeout)
            .given(self.memory, Task::memory)
            .given(&self.env, |task, (name, value)| task.env(name, value))
            .given(&self.dir, |task, dir| match dir.writable {
                true => task.dir_writable(&dir.host, &dir.guest),
                false => task.dir(&dir.host, &dir.guest),
            });
        task.check_options().map(|()| task)
    }
}

#[derive(Clone)]
struct Dir {
    host: PathBuf,
    guest: String,
    writable: bool,
}

fn dir(text: &str) -> Result<Dir, String> {
    let (paths, writable) = match text.rsplit_once(':') {
        Some((paths, mode @ ("rw" | "ro"))) if !paths.ends_with(':') => (paths, mode == "rw"),
        _ => (text, false),
    };
    match paths.rsplit_once("::").unwrap_or((paths, paths)) {
        (host, guest) if !host.is_empty() && !guest.is_empty() && !guest.contains(':') => {
            Ok(Dir { host: host.into(), guest: guest.into(), writable })
        }
        _ => Err("write HOST::GUEST, and :rw after it to allow writing".into()),
    }
}

fn variable(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("write NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

/// A bare number is seconds.
fn duration(text: &str) -> Result<Duration, String> {
    let parsed = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    parsed.ok_or_else(|| "write a time such as 500ms, 1.5s, 10min or 2h".into())
}

fn size(text: &str) -> Result<u64, String> {
    let size = text.parse::<bytesize::ByteSize>();
    size.map(|size| size.as_u64()).map_err(|_| "write a size such as 256MiB or 2GiB".into())
}
