//! `wasmpi info`.

use wasmpi_core::driver::RankInfo;

use crate::Failure;
use crate::flags::PoolFlags;
use crate::terminal::{list_or_none, print, print_json};

/// Starts the pool and prints its settings and ranks
#[derive(clap::Args)]
#[command(after_help = "Example:\n  wasmpi info --workers 2 --json")]
pub(crate) struct Info {
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    pool: PoolFlags,
}

impl Info {
    pub(crate) fn execute(self) -> Result<(), Failure> {
        let pool = self.pool.start()?;
        let info = pool.info_at_start();
        if self.json {
            return Ok(print_json(&info)?);
        }
        print(format_args!("launcher          {}", info.launcher))?;
        print(format_args!("workers           {}", info.workers))?;
        print(format_args!("cores per worker  {}", info.cores_per_worker))?;
        print(format_args!("threads per core  {}", info.threads_per_core))?;
        print(format_args!("GPUs per worker   {}", info.gpus_per_worker))?;
        print(format_args!("oversubscribe     {}", info.oversubscribe))?;
        print(format_args!("cwd               {}", info.cwd.display()))?;
        let width = info.ranks.iter().map(|rank| rank.host.len()).fold(4, usize::max);
        print(format_args!("\nrank  local  {:width$}  pid      GPUs", "host"))?;
        for RankInfo { rank, local_rank, host, pid, gpu_ids, .. } in &info.ranks {
            let gpus = list_or_none(gpu_ids);
            print(format_args!("{rank:<4}  {local_rank:<5}  {host:width$}  {pid:<7}  {gpus}"))?;
        }
        Ok(())
    }
}
