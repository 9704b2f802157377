//! The core's messages as the command says them, with flags for the options that they mention.

use wasmpi_core::error::{self, Error};
use wasmpi_core::text::message::{Mention, Message};
use wasmpi_core::text::shell::shell_words;
use wasmpi_core::text::units;

use crate::flags::flag;

pub(crate) fn error_text(error: &Error) -> String {
    text(&error::describe(error))
}

pub(crate) fn text(message: &Message) -> String {
    message.spell(|option| shell_words(&words(option)))
}

/// The text for a pool whose size follows from `--ranks`.
pub(crate) fn text_with_ranks(message: &Message) -> String {
    message.spell(|option| match option {
        Mention::Workers => "--ranks".into(),
        other => shell_words(&words(other)),
    })
}

/// The words of a command line that give an option.
pub(crate) fn words(option: &Mention) -> Vec<String> {
    let bare = |name: &str| vec![name.to_owned()];
    match option {
        Mention::CoresPerWorker => bare("--cores-per-worker"),
        Mention::EmbeddedLauncher => flag("--launcher", ["embedded"]),
        Mention::GpusPerWorker => bare("--gpus-per-worker"),
        Mention::HeartbeatTimeout => bare("--heartbeat-timeout"),
        Mention::LauncherArg(word) => flag("--launcher-arg", [word]),
        Mention::LauncherArgs => bare("--launcher-arg"),
        Mention::Cwd => bare("--cwd"),
        Mention::IdleTimeout => bare("--idle-timeout"),
        Mention::JobArg => bare("--job-arg"),
        Mention::JobSetup => bare("--job-setup"),
        Mention::JobTime => bare("--job-time"),
        Mention::MaxJobs => bare("--max-jobs"),
        Mention::Listen => bare("--listen"),
        Mention::Oversubscribe => bare("--oversubscribe"),
        Mention::Plugin => bare("--plugin"),
        Mention::StartTimeout => bare("--start-timeout"),
        Mention::TasksPerGpu => bare("--tasks-per-gpu"),
        Mention::ThreadsPerCore => bare("--threads-per-core"),
        Mention::Workers => bare("--workers"),
        Mention::AllowGpuKernels => bare("--allow-gpu-kernels"),
        Mention::Dir { guest, writable } => {
            flag("--dir", [format!("FOLDER::{guest}{}", if *writable { ":rw" } else { "" })])
        }
        Mention::Env { name, value } => flag("--env", [format!("{name}={value}")]),
        Mention::GpuAffinity(word) => flag("--gpu-affinity", [word]),
        Mention::Gpus(None) => bare("--gpus"),
        Mention::Gpus(gpus) => flag("--gpus", gpus),
        Mention::Memory(None) => bare("--memory"),
        Mention::Memory(bytes) => flag("--memory", bytes.map(units::exact_size)),
        Mention::Cache => bare("--cache"),
        Mention::Reuse => bare("--reuse"),
        Mention::Retries => bare("--retries"),
        Mention::PortBase => bare("--port-base"),
    }
}
