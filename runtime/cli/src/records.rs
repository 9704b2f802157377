//! `--report` and `--trace`: what ran where and when, written as tasks finish.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::json;
use wasmpi_core::driver::{CallHandle, Info, RankSpan, Report};
use wasmpi_core::error::Error;

use crate::row_file::RowFile;
use crate::spelling::error_text;
use crate::terminal::json_line;
use crate::{Failure, files};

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
pub(crate) fn error_as_json(error: &Error) -> serde_json::Value {
    json!({"kind": error.kind(), "message": error_text(error)})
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
            error: Option<serde_json::Value>,
            #[serde(flatten)]
            report: Option<Report>,
        }

        if let Some(out) = &mut self.report {
            let line = serde_json::to_vec(&Line {
                index,
                error: error.map(error_as_json),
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
}

impl Trace {
    fn start(mut out: RowFile, info: &Info, task: &str, began: Instant) -> io::Result<Self> {
        let mut processes = HashMap::new();
        let mut names = Vec::new();
        let name = |what: &str, pid: usize, tid: u32, name: &str| {
            json!({"ph": "M", "name": what, "pid": pid, "tid": tid, "args": {"name": name}})
                .to_string()
        };
        for rank in &info.ranks {
            let next = info.ranks.len() + processes.len() + 1;
            let tid = rank.rank + 1;
            let pid = *processes.entry(rank.host.clone()).or_insert(next);
            names.extend((pid == next).then(|| name("process_name", pid, tid, &rank.host)));
            names.push(name("thread_name", pid, tid, &format!("rank {}", rank.rank)));
        }
        out.add(format!("[\n{}", names.join(",\n")).as_bytes())?;
        Ok(Self { out, began, task: json!(task).to_string(), processes })
    }

    fn add(&mut self, index: u64, handle: &CallHandle, error: Option<&str>) -> io::Result<()> {
        let Some(ran) = handle.ran() else { return Ok(()) };
        let micros = |time: Duration| time.as_nanos() as f64 / 1e3;
        for RankSpan { rank, started, run_time } in ran.spans() {
            let pid = self.processes.get(&rank.host).unwrap_or(&0);
            let event = format!(
                ",\n{{\"ph\":\"X\",\"name\":{},\"pid\":{pid},\"tid\":{},\"ts\":{},\"dur\":{},\"args\":{}}}",
                self.task,
                rank.rank + 1,
                micros(started - self.began),
                micros(run_time),
                json!({"index": index, "outcome": error.unwrap_or("done")}),
            );
            self.out.add(event.as_bytes())?;
        }
        Ok(())
    }
}
