//! The core's errors as exceptions, with keywords for the options that they mention.

use pyo3::prelude::*;
use wasmpi_core::error::{self, Error};
use wasmpi_core::text::message::{Mention, Message};
use wasmpi_core::text::units;

/// The exception of `wasmpi._errors` that stands for an error.
pub(crate) fn exception<'py>(py: Python<'py>, error: &Error) -> PyResult<Bound<'py, PyAny>> {
    let (backtrace, cause) = match error {
        Error::Panic { backtrace, .. }
        | Error::Trap { backtrace, .. }
        | Error::Timeout { backtrace, .. } => (&backtrace[..], None),
        Error::Dependency { cause, .. } => (&[][..], Some(exception(py, cause)?)),
        _ => (&[][..], None),
    };
    let details =
        (error.kind(), text(&error::describe(error)), error::rank(error), backtrace, cause);
    py.import("wasmpi._errors")?.call_method1("make", details)
}

/// An error as something to raise.
pub(crate) fn raise(py: Python, error: &Error) -> PyErr {
    exception(py, error).map_or_else(|failure| failure, PyErr::from_value)
}

/// A `BadInputError` to raise.
pub(crate) fn bad_input(py: Python, why: impl Into<Message>) -> PyErr {
    raise(py, &error::bad_input(why))
}

pub(crate) fn text(message: &Message) -> String {
    message.spell(|option| format!("`{}`", keyword(option)))
}

fn keyword(option: &Mention) -> String {
    match option {
        Mention::CoresPerWorker => "cores_per_worker".into(),
        Mention::EmbeddedLauncher => r#"launcher="embedded""#.into(),
        Mention::GpusPerWorker => "gpus_per_worker".into(),
        Mention::HeartbeatTimeout => "heartbeat_timeout".into(),
        Mention::LauncherArg(word) => format!("launcher_arg=[{word:?}]"),
        Mention::LauncherArgs => "launcher_arg".into(),
        Mention::Cwd => "cwd".into(),
        Mention::IdleTimeout => "idle_timeout".into(),
        Mention::JobArg => "job_arg".into(),
        Mention::JobSetup => "job_setup".into(),
        Mention::JobTime => "job_time".into(),
        Mention::MaxJobs => "max_jobs".into(),
        Mention::Listen => "listen".into(),
        Mention::Oversubscribe => "oversubscribe=True".into(),
        Mention::Plugin => "plugin".into(),
        Mention::StartTimeout => "start_timeout".into(),
        Mention::TasksPerGpu => "tasks_per_gpu".into(),
        Mention::ThreadsPerCore => "threads_per_core".into(),
        Mention::Workers => "max_workers".into(),
        Mention::AllowGpuKernels => "options(allow_gpu_kernels=True)".into(),
        Mention::Dir { guest, writable } => {
            let grant = format!("FOLDER::{guest}{}", if *writable { ":rw" } else { "" });
            format!("options(dirs=[{grant:?}])")
        }
        Mention::Env { name, value } => format!("options(env={{{name:?}: {value:?}}})"),
        Mention::GpuAffinity(word) => format!("options(gpu_affinity={word:?})"),
        Mention::Gpus(None) => "options(gpus=...)".into(),
        Mention::Gpus(Some(gpus)) => format!("options(gpus={gpus})"),
        Mention::Memory(None) => "options(memory=...)".into(),
        Mention::Memory(Some(bytes)) => format!("options(memory={:?})", units::exact_size(*bytes)),
        Mention::Cache => "options(cache=...)".into(),
        Mention::Reuse => "options(reuse=...)".into(),
        Mention::Retries => "options(retries=...)".into(),
        Mention::PortBase => "port_base".into(),
    }
}
