//! The flags that give a call its options.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use wasmpi_core::cache;
use wasmpi_core::driver::{Expected, Pool, PreparedTask};
use wasmpi_core::error::Result;
use wasmpi_core::module::LoadedModule;
use wasmpi_core::task::options::{DirGrant, GpuAffinity, OldModule, Options, SandboxOptions};
use wasmpi_core::text::units::{self, parse_duration, parse_size};

use super::{assignment, flag, one_of};
use crate::argument::Copies;

const AFFINITIES: &[(GpuAffinity, &str)] = &[
    (GpuAffinity::PerTask, "Its own consecutive share of the call's GPUs on its node"),
    (GpuAffinity::On, "All of the call's GPUs on its node"),
    (GpuAffinity::Off, "All of the pool's GPUs on its node, and none is reserved"),
];

/// The flags that any guest can be given, a plain command too.
#[derive(Args)]
#[command(next_help_heading = "Task")]
struct SandboxFlags {
    /// Stop a call after this long, such as 1.5s or 10min
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Cap a call's memory, such as 256MiB [default: a share of the node's, up to 4GiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory: Option<u64>,
    /// Grant a folder, read-only without :rw; may be repeated
    #[arg(long, value_name = "HOST::GUEST[:rw]", value_parser = DirGrant::parse)]
    dir: Vec<DirGrant>,
    /// Set an environment variable; may be repeated
    #[arg(long, value_name = "K=V", value_parser = assignment)]
    env: Vec<(String, String)>,
    /// Make random numbers follow from this, the task, its arguments and its rank alone
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

/// The flags of a task that a bundle can hold.
#[derive(Args)]
#[command(next_help_heading = "Task")]
pub(crate) struct TaskFlags {
    /// The ranks that each call takes [default: --cores-per-worker]
    #[arg(long, value_name = "N")]
    pub(crate) ranks: Option<u32>,
    /// How often a call runs again after its worker was lost [default: 2]
    #[arg(long, value_name = "N")]
    pub(crate) retries: Option<u32>,
    /// The GPUs that each call takes
    #[arg(long, value_name = "N")]
    gpus: Option<u32>,
    /// Which GPUs each rank of a call sees [default: per-task]
    #[arg(long, value_parser = one_of(AFFINITIES))]
    gpu_affinity: Option<GpuAffinity>,
    /// Let the task run its own GPU kernels, which the sandbox does not contain
    #[arg(long)]
    allow_gpu_kernels: bool,
    #[command(flatten)]
    sandbox: SandboxFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Task")]
pub(crate) struct CallFlags {
    /// Give every rank's result, as an array, and not only rank 0's
    #[arg(long)]
    gather: bool,
    /// Keep results in this folder, and run only the calls that it lacks
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
    /// Take the cached results of this earlier module, or digest from `cache list`; may be repeated
    #[arg(long, value_name = "OLD", requires = "cache")]
    reuse: Vec<PathBuf>,
    /// Make a result that holds NaN a failure, and run a cached one again
    #[arg(long)]
    fail_on_nan: bool,
    /// How long after a task's checkpoint its next one is due [default: 10min]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    checkpoint_every: Option<Duration>,
    #[command(flatten)]
    task: TaskFlags,
}

impl SandboxFlags {
    /// Sets the options that these flags give. Granted folders are relative to `cwd`.
    fn apply(&self, options: &mut Options, cwd: &Path) {
        let SandboxOptions {
            timeout,
            memory,
            seed,
            grants,
            checkpoint_every: _,
            fails_on_nan: _,
            is_profiled: _,
            streams_output: _,
            streams: _,
        } = options.sandbox_mut();
        *timeout = self.timeout;
        *memory = self.memory;
        *seed = self.seed;
        grants.env.extend(self.env.iter().cloned());
        grants.dirs.extend(
            self.dir.iter().map(|dir| DirGrant { host: cwd.join(&dir.host), ..dir.clone() }),
        );
    }
}

impl TaskFlags {
    /// Whether any is given that only a pool can honour.
    pub(crate) fn need_a_pool(&self) -> bool {
        let Self { ranks, retries, gpus, gpu_affinity, allow_gpu_kernels, sandbox: _ } = self;
        ranks.or(*retries).or(*gpus).is_some() || gpu_affinity.is_some() || *allow_gpu_kernels
    }

    pub(crate) fn apply(&self, options: &mut Options, cwd: &Path) {
        // Every field is named, so that a new option does not compile until it has a flag or needs none.
        let Options {
            ranks,
            retries,
            affinity,
            gpus,
            cores_per_worker: _,
            plugin_digests: _,
            output_listener: _,
            console: _,
            input_digests: _,
            cache: _,
            reuse: _,
            sandbox: _,
        } = options;
        *ranks = self.ranks;
        *retries = self.retries;
        *affinity = self.gpu_affinity;
        *gpus = self.gpus.unwrap_or(*gpus);
        options.sandbox_mut().grants.gpu_kernels = self.allow_gpu_kernels;
        self.sandbox.apply(options, cwd);
    }
}

impl CallFlags {
    pub(crate) fn old_modules(&self) -> &[PathBuf] {
        &self.reuse
    }

    /// Has a detached sweep use its copies of the old modules, and its own cache unless it has one.
    pub(crate) fn relocate(&mut self, copies: &Copies, cwd: &Path, own_cache: PathBuf) {
        self.reuse.iter_mut().for_each(|old| *old = copies.path(old).into());
        self.cache = Some(self.cache.as_ref().map_or(own_cache, |named| cwd.join(named)));
    }

    pub(crate) fn cache(&self) -> Option<&Path> {
        self.cache.as_deref()
    }

    /// Prepares the task with these flags, and refuses now what would fail every call.
    pub(crate) fn prepare(
        &self,
        pool: &Pool,
        module: &LoadedModule,
        task: &str,
    ) -> Result<PreparedTask> {
        let mut options = Options::clone(pool.default_options());
        self.task.apply(&mut options, &pool.info_at_start().cwd);
        if let Some(folder) = &self.cache {
            options.set_cache(folder);
        }
        options.reuse = self.reuse.iter().map(OldModule::named).collect();
        options.sandbox_mut().fails_on_nan = self.fail_on_nan;
        options.sandbox_mut().checkpoint_every = self.checkpoint_every;
        options.sandbox_mut().streams_output = true;
        let task =
            pool.prepare(module, task, &Arc::new(options), Expected::anything(self.gather))?;
        if let Some(folder) = &self.cache {
            cache::prepare(folder).map_err(|error| cache::failure(folder, &error))?;
        }
        Ok(task)
    }

    /// The flags that bear on a call's outcome, with what the pool's flags made of them.
    pub(crate) fn words(&self, options: &Options) -> Vec<String> {
        // Every field is named, so that a new flag does not compile until it is dealt with here.
        let Self { gather, cache: _, reuse: _, checkpoint_every: _, fail_on_nan, task } = self;
        let TaskFlags { ranks, retries: _, gpus: _, gpu_affinity, allow_gpu_kernels, sandbox } =
            task;
        let SandboxFlags { timeout, memory, dir, env, seed } = sandbox;
        let dir = dir.iter().map(|dir| {
            format!(
                "{}::{}{}",
                dir.host.display(),
                dir.guest,
                if dir.writable { ":rw" } else { "" }
            )
        });
        let switches = [
            ("--gather", *gather),
            ("--fail-on-nan", *fail_on_nan),
            ("--allow-gpu-kernels", *allow_gpu_kernels),
        ];
        [
            flag("--ranks", ranks.or(Some(options.ranks()).filter(|ranks| *ranks > 1))),
            flag("--gpus", Some(options.gpus).filter(|gpus| *gpus > 0)),
            flag("--gpu-affinity", gpu_affinity),
            flag("--timeout", timeout.map(humantime::format_duration)),
            flag("--memory", memory.map(units::exact_size)),
            flag("--seed", seed),
            flag("--dir", dir),
            flag("--env", env.iter().map(|(name, value)| format!("{name}={value}"))),
            switches.into_iter().filter(|(_, is_on)| *is_on).map(|(name, _)| name.into()).collect(),
        ]
        .concat()
    }
}
