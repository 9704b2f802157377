//! What the caller asks of the jobs that a pool queues.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::text::message::{Mention, Message, message};

/// The shortest job. Slurm counts in minutes, and a shorter one would hardly get its ranks started.
const SHORTEST: Duration = Duration::from_secs(60);
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

/// The options of a pool's own jobs. Without a `time` it queues none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the library's `Builder` documents each field")]
pub struct JobConfig {
    pub time: Option<Duration>,
    pub args: Vec<String>,
    pub setup: Vec<String>,
    pub max_jobs: Option<u32>,
    pub idle_timeout: Option<Duration>,
}

impl JobConfig {
    /// The most jobs that may be queued or running together.
    pub fn most_jobs(&self) -> u32 {
        self.max_jobs.unwrap_or(1)
    }

    pub(crate) fn idle_limit(&self) -> Duration {
        self.idle_timeout.unwrap_or(Duration::from_secs(60))
    }

    pub(in crate::cluster) fn check(&self) -> Result<(), Message> {
        let Self { time, args, setup, max_jobs, idle_timeout } = self;
        let Some(time) = time else {
            let given = [
                (Mention::JobArg, !args.is_empty()),
                (Mention::JobSetup, !setup.is_empty()),
                (Mention::MaxJobs, max_jobs.is_some()),
                (Mention::IdleTimeout, idle_timeout.is_some()),
            ];
            return given.into_iter().find(|(_, is_given)| *is_given).map_or(
                Ok(()),
                |(option, _)| {
                    Err(message![
                        option,
                        " is for a pool that queues its own jobs: add ",
                        Mention::JobTime
                    ])
                },
            );
        };
        if !(SHORTEST..=LONGEST).contains(time) {
            let time = humantime::format_duration(*time);
            return Err(message![
                Mention::JobTime,
                format_args!(
                    " is {time}, and must be from a minute to a year. A bare number is seconds: write 30min or 2h"
                )
            ]);
        }
        if *max_jobs == Some(0) {
            return Err(message![Mention::MaxJobs, " is 0: it must be at least 1"]);
        }
        let mut lines = setup.iter().flat_map(|text| text.lines()).map(str::trim_start);
        match lines.find(|line| {
            ["#SBATCH", "#flux:", "# flux:"].iter().any(|start| line.starts_with(start))
        }) {
            Some(line) => Err(message![
                format_args!("`{line}` would do nothing in "),
                Mention::JobSetup,
                ": give it as ",
                Mention::JobArg
            ]),
            None => Ok(()),
        }
    }
}

/// The letters of `sbatch` and `flux batch` that take no value, and so may have others behind them.
const SWITCHES: [char; 4] = ['H', 'O', 's', 'v'];

/// Refuses a word that gives one of these flags, which are each a long name and perhaps a letter.
/// Both schedulers take any start of a name for the whole.
pub(super) fn refuse_reserved(
    args: &[String],
    reserved: &[(&str, Option<char>)],
) -> Result<(), Message> {
    for word in args {
        let is_given = |(long, letter): &&(&str, Option<char>)| match word.strip_prefix("--") {
            Some(flag) => flag.split(['=', ' ']).next().is_some_and(|name| long.starts_with(name)),
            None => word.strip_prefix('-').zip(*letter).is_some_and(|(letters, letter)| {
                letters.trim_start_matches(SWITCHES).starts_with(letter)
            }),
        };
        let Some((long, _)) = reserved.iter().find(is_given) else { continue };
        let remedy = match *long {
            "time" | "time-limit" => message!["give the time as ", Mention::JobTime],
            "chdir" | "cwd" => message!["give the folder as ", Mention::Cwd],
            _ => "leave it out".into(),
        };
        return Err(message![
            Mention::JobArg,
            format_args!(" has `{word}`, which wasmpi has to decide itself: "),
            remedy
        ]);
    }
    Ok(())
}

#[test]
fn a_reserved_flag_is_known_however_it_is_spelled() {
    let is_refused = |word: &str| refuse_reserved(&[word.into()], super::slurm::RESERVED).is_err();
    for word in ["--array=1-3", "--arr=1-3", "--arr", "-a1", "-vW", "--version", "--"] {
        assert!(is_refused(word), "{word}");
    }
    for word in ["--time-min=5", "--wait-all-nodes=1", "-pall", "-v", "array", "--exclusive"] {
        assert!(!is_refused(word), "{word}");
    }
}
