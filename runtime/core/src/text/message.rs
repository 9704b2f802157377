//! Text for a person that may mention options, which each front end spells in its own way.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

/// An option that a message speaks of. Some come with the value to give it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each is named after its option")]
pub enum Mention {
    CoresPerWorker,
    Cwd,
    EmbeddedLauncher,
    GpusPerWorker,
    HeartbeatTimeout,
    IdleTimeout,
    JobArg,
    JobSetup,
    JobTime,
    LauncherArg(String),
    Listen,
    MaxJobs,
    Oversubscribe,
    Plugin,
    StartTimeout,
    TasksPerGpu,
    ThreadsPerCore,
    Workers,
    /// The launcher's arguments as a whole.
    LauncherArgs,

    AllowGpuKernels,
    Cache,
    Dir {
        guest: String,
        writable: bool,
    },
    Env {
        name: String,
        value: String,
    },
    GpuAffinity(String),
    Gpus(Option<u32>),
    Memory(Option<u64>),
    Retries,
    Reuse,

    PortBase,
}

impl Mention {
    /// The option as a Rust caller writes it.
    fn in_rust(&self) -> String {
        let code = match self {
            Self::CoresPerWorker => "Builder::cores_per_worker".into(),
            Self::EmbeddedLauncher => "Launcher::Embedded".into(),
            Self::GpusPerWorker => "Builder::gpus_per_worker".into(),
            Self::HeartbeatTimeout => "Builder::heartbeat_timeout".into(),
            Self::LauncherArg(word) => format!("Builder::launcher_arg({word:?})"),
            Self::LauncherArgs => "Builder::launcher_arg".into(),
            Self::Cwd => "Builder::cwd".into(),
            Self::IdleTimeout => "Builder::idle_timeout".into(),
            Self::JobArg => "Builder::job_arg".into(),
            Self::JobSetup => "Builder::job_setup".into(),
            Self::JobTime => "Builder::job_time".into(),
            Self::MaxJobs => "Builder::max_jobs".into(),
            Self::Listen => "Builder::listen".into(),
            Self::Oversubscribe => "Builder::oversubscribe(true)".into(),
            Self::Plugin => "Builder::plugin".into(),
            Self::StartTimeout => "Builder::start_timeout".into(),
            Self::TasksPerGpu => "Builder::tasks_per_gpu".into(),
            Self::ThreadsPerCore => "Builder::threads_per_core".into(),
            Self::Workers => "Builder::max_workers".into(),
            Self::AllowGpuKernels => "Task::allow_gpu_kernels(true)".into(),
            Self::Dir { guest, writable: false } => format!("Task::dir(FOLDER, {guest:?})"),
            Self::Dir { guest, writable: true } => format!("Task::dir_writable(FOLDER, {guest:?})"),
            Self::Env { name, value } => format!("Task::env({name:?}, {value:?})"),
            Self::GpuAffinity(word) => {
                let variant: String = word.split('-').map(capitalised).collect();
                format!("Task::gpu_affinity(GpuAffinity::{variant})")
            }
            Self::Gpus(None) => "Task::gpus".into(),
            Self::Gpus(Some(gpus)) => format!("Task::gpus({gpus})"),
            Self::Memory(None) => "Task::memory".into(),
            Self::Memory(Some(bytes)) => format!("Task::memory({bytes})"),
            Self::Cache => "Task::cache".into(),
            Self::Reuse => "Task::reuse".into(),
            Self::Retries => "Task::retries".into(),
            Self::PortBase => "ClusterSpecOptions::port_base".into(),
        };
        format!("`{code}`")
    }
}

fn capitalised(word: &str) -> String {
    let mut letters = word.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// Text in which options are data. Anything that can be displayed converts into one.
///
/// It is not `Display` itself, so that formatting it cannot lose its options by accident. An
/// `Error` is, in Rust's spelling, so one that goes into a message goes through `describe`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Message(Vec<Piece>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Piece {
    Text(String),
    Option(Mention),
}

/// Joins texts, [`Mention`]s and other messages into a [`Message`].
macro_rules! message {
    ($($part:expr),+ $(,)?) => {
        $crate::text::message::Message::default()$(.and($part))+
    };
}
pub(crate) use message;

impl Message {
    /// Appends a text, a [`Mention`] or another message.
    pub fn and(mut self, more: impl Into<Self>) -> Self {
        self.0.extend(more.into().0);
        self
    }

    /// The whole text, with each option as `spelling` writes it.
    pub fn spell(&self, spelling: impl Fn(&Mention) -> String) -> String {
        let spell = |piece: &Piece| match piece {
            Piece::Text(text) => text.clone(),
            Piece::Option(option) => spelling(option),
        };
        self.0.iter().map(spell).collect()
    }

    /// The whole text, with each option as a Rust caller writes it.
    pub(crate) fn in_rust(&self) -> String {
        self.spell(Mention::in_rust)
    }

    pub(crate) fn mentions_options(&self) -> bool {
        self.0.iter().any(|piece| matches!(piece, Piece::Option(_)))
    }

    /// The first line and, if a colon leads on from it, the next that has words.
    pub(crate) fn headline(&self) -> Self {
        let mut pieces = Vec::new();
        for piece in &self.0 {
            if let Piece::Text(text) = piece
                && let Some((last, rest)) = text.split_once('\n')
            {
                let next = rest.lines().find(|line| line.contains(char::is_alphabetic));
                pieces.push(Piece::Text(match next.filter(|_| last.ends_with(':')) {
                    Some(next) => format!("{last} {}", next.trim()),
                    None => last.trim_end_matches(':').into(),
                }));
                break;
            }
            pieces.push(piece.clone());
        }
        Self(pieces)
    }
}

impl<T: Display> From<T> for Message {
    fn from(text: T) -> Self {
        Self(vec![Piece::Text(text.to_string())])
    }
}

impl From<Mention> for Message {
    fn from(option: Mention) -> Self {
        Self(vec![Piece::Option(option)])
    }
}

#[test]
fn a_headline_keeps_the_options_of_the_first_line() {
    let whole =
        message!["raise ", Mention::StartTimeout, ". It said:\n---\nno node\nor ", Mention::Listen];
    assert_eq!(whole.headline().in_rust(), "raise `Builder::start_timeout`. It said: no node");
}
