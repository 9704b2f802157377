//! `--report` and `--trace`: what ran where and when, written as tasks finish.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::json;
use wasmpi_core::driver::{CallHandle, Info, RankInfo, RankSpan, Report};
use wasmpi_core::error::Error;

use crate::row_file::RowFile;
use crate::spelling::error_text;
use crate::terminal::json_line;
use crate::{Failure, files};

/// A number for processes in the trace of a pool whose size is not known.
const ABOVE_ANY_RANK: usize = 1 << 24;

#[derive(clap::Args)]
#[command(next_help_heading = "Records")]
pub(crate) struct RecordFlags {
    /// Write the pool's settings and each call's report here, as JSON Lines
    #[arg(long, value_name = "FILE", value_parser = files::named())]
    report: Option<PathBuf>,
    /// Write a timeline here, with a track for each rank, that Perfetto opens
    #[arg(long, value_name = "FILE", value_parser = files::named())]
    trace: Option<PathBuf>,
}

pub(crate) struct Records {
    report: Option<RowFile>,
    trace: Option<Trace>,
}

/// An error as reports and `map`'s output have it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ErrorRecord {
    pub(crate) kind: String,
    pub(crate) message: String,
}

impl ErrorRecord {
    pub(crate) fn of(error: &Error) -> Self {
        Self { kind: error.kind().into(), message: error_text(error) }
    }
}

impl RecordFlags {
    pub(crate) fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.report.iter().chain(&self.trace)
    }

    /// Creates the files that the flags name. Times in the trace count from `began`.
    pub(crate) fn open(&self, info: &Info, task: &str, began: Instant) -> Result<Records, Failure> {
        let create = |path: &Option<PathBuf>| path.as_deref().map(RowFile::create).transpose();
        let mut report = create(&self.report)?;
        let trace = create(&self.trace)?;
        if let Some(out) = &mut report {
            let line = serde_json::to_vec(&HashMap::from([("info", info)]));
            out.add(&json_line(line.map_err(io::Error::from)?)?)?;
        }
        Ok(Records {
            report,
            trace: trace.map(|out| Trace::start(out, info, task, began)).transpose()?,
        })
    }
}

impl Records {
    pub(crate) fn add(
        &mut self,
        index: u64,
        handle: &CallHandle,
        error: Option<&Error>,
    ) -> io::Result<()> {
        #[derive(Serialize)]
        struct Line {
            index: u64,
            error: Option<ErrorRecord>,
            #[serde(flatten)]
            report: Option<Report>,
        }

        if let Some(out) = &mut self.report {
            let line = serde_json::to_vec(&Line {
                index,
                error: error.map(ErrorRecord::of),
                report: handle.report(),
            })?;
            out.add(&json_line(line)?)?;
        }
        self.trace.as_mut().map_or(Ok(()), |trace| trace.add(index, handle, error.map(Error::kind)))
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        let trace = self.trace.iter_mut().map(|trace| &mut trace.out);
        self.report.iter_mut().chain(trace).try_for_each(RowFile::flush)
    }

    pub(crate) fn finish(mut self) -> io::Result<()> {
        self.trace.iter_mut().try_for_each(|trace| trace.out.add(b"\n]\n"))?;
        self.flush()
    }
}

/// Chrome's trace events, as an array, whose closing bracket may be missing after a kill. A node
/// is a process and a rank a thread. Both count from 1, as 0 stands for the kernel's idle task.
struct Trace {
    out: RowFile,
    began: Instant,
    /// The task's name, as JSON.
    task: String,
    processes: HashMap<String, usize>,
    /// The tracks that have been named, as a process and a thread.
    named: HashSet<(usize, u32)>,
    /// The number of the first process, which lies above those of the threads that are known.
    first_process: usize,
    has_events: bool,
}

impl Trace {
    fn start(mut out: RowFile, info: &Info, task: &str, began: Instant) -> io::Result<Self> {
        out.add(b"[")?;
        let mut trace = Self {
            out,
            began,
            task: json!(task).to_string(),
            processes: HashMap::new(),
            named: HashSet::new(),
            first_process: if info.ranks.is_empty() {
                ABOVE_ANY_RANK
            } else {
                info.ranks.len() + 1
            },
            has_events: false,
        };
        info.ranks.iter().try_for_each(|rank| trace.process_of(rank).map(drop))?;
        Ok(trace)
    }

    fn write(&mut self, event: impl Display) -> io::Result<()> {
        let comma = if std::mem::replace(&mut self.has_events, true) { "," } else { "" };
        self.out.add(format!("{comma}\n{event}").as_bytes())
    }

    /// The process of a rank's track. Both are named when they are first met.
    fn process_of(&mut self, rank: &RankInfo) -> io::Result<usize> {
        let tid = rank.rank + 1;
        let name = |what: &str, pid: usize, name: &str| json!({"ph": "M", "name": what, "pid": pid, "tid": tid, "args": {"name": name}});
        let pid = match self.processes.get(&rank.host) {
            Some(pid) => *pid,
            None => {
                let pid = self.first_process + self.processes.len();
                self.processes.insert(rank.host.clone(), pid);
                self.write(name("process_name", pid, &rank.host)).map(|()| pid)?
            }
        };
        if self.named.insert((pid, tid)) {
            self.write(name("thread_name", pid, &format!("rank {}", rank.rank)))?;
        }
        Ok(pid)
    }

    fn add(&mut self, index: u64, handle: &CallHandle, error: Option<&str>) -> io::Result<()> {
        let Some(ran) = handle.ran() else { return Ok(()) };
        let micros = |time: Duration| time.as_nanos() as f64 / 1e3;
        for RankSpan { rank, started, run_time } in ran.spans() {
            let pid = self.process_of(rank)?;
            let event = format!(
                "{{\"ph\":\"X\",\"name\":{},\"pid\":{pid},\"tid\":{},\"ts\":{},\"dur\":{},\"args\":{}}}",
                self.task,
                rank.rank + 1,
                micros(started - self.began),
                micros(run_time),
                json!({"index": index, "outcome": error.unwrap_or("done")}),
            );
            self.write(event)?;
        }
        Ok(())
    }
}
