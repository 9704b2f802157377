//! The command lines of `flux batch`, `flux jobs` and `flux cancel`.

use std::time::Duration;

use super::{JobName, Queue, command, run_for_output};

/// The variable that makes Flux print ids with `f` and not `ƒ`.
pub(super) const ASCII_IDS: &str = "FLUX_F58_FORCE_ASCII";

/// The flags of `flux batch` that are ours to give, or that would make it do something else.
pub(super) const RESERVED: &[(&str, Option<char>)] = &[
    ("cwd", None),
    ("dry-run", None),
    ("error", None),
    ("help", Some('h')),
    ("job-name", None),
    ("output", None),
    ("quiet", None),
    ("time-limit", Some('t')),
    ("wrap", None),
];

/// The script that cancels jobs by name, which Flux has no one command for. A job may end by itself
/// in between, so what counts is that none is left.
const CANCEL: &str = r#"name=$1 filter=$2; shift 2
left() { "$@" jobs --name="$name" --filter="$filter" --no-header --format='{id.dec}'; }
ids=$(left "$@") || exit
[ -z "$ids" ] || "$@" cancel $ids || { ids=$(left "$@") && [ -z "$ids" ]; }"#;

/// The start of a command for the instance that has these jobs. Each of them is an instance itself.
fn flux(name: &JobName) -> Vec<String> {
    ["flux"].into_iter().chain(name.is_own.then_some("--parent")).map(String::from).collect()
}

pub(super) fn submit(
    queue: &Queue,
    name: &JobName,
    log: &str,
    after: Option<&str>,
) -> Result<Vec<String>, String> {
    if log.contains("{{") {
        return Err(format!(
            "Flux would take the braces in {log} for a template: use another folder"
        ));
    }
    let mut words = flux(name);
    words.push("batch".into());
    words.extend(queue.args.iter().cloned());
    // Unlike sbatch, it has no default size.
    let gives_size = |word: &String| {
        ["-n", "-N", "--nslots", "--nodes"].iter().any(|flag| word.starts_with(flag))
    };
    words.extend((!queue.args.iter().any(gives_size)).then(|| "--nslots=1".into()));
    words.extend([
        format!("--job-name={}", name.name),
        format!("--time-limit={}s", queue.time.as_secs()),
        format!("--output={log}"),
    ]);
    words.extend(after.map(|id| format!("--dependency=afterany:{id}")));
    Ok(words)
}

/// Whether a line of `flux batch` is the job's id.
pub(super) fn is_id(line: &str) -> bool {
    line.strip_prefix('f').is_some_and(|rest| rest.chars().all(|c| c.is_ascii_alphanumeric()))
}

pub(super) fn list(name: &JobName) -> Vec<String> {
    let rest = ["jobs", "-a", "--no-header", "--format={id.f58}|{status}|{exception.note}"];
    [flux(name), rest.map(String::from).into(), vec![format!("--name={}", name.name)]].concat()
}

pub(super) fn cancel(name: &JobName, even_running: bool) -> Vec<String> {
    let filter = if even_running { "pending,run" } else { "pending" };
    [
        ["/bin/sh", "-c", CANCEL, "wasmpi-flux", &name.name, filter].map(String::from).into(),
        flux(name),
    ]
    .concat()
}

pub(super) fn own_id() -> Result<String, String> {
    let id = run_for_output(&mut command(&["flux", "getattr", "jobid"].map(String::from)))?;
    Ok(id.replace('ƒ', "f"))
}

/// The time until the limit of the instance that this process is in. No limit is `u32::MAX` seconds.
pub(super) fn time_left() -> Option<Duration> {
    let printed =
        run_for_output(&mut command(&["flux", "job", "timeleft"].map(String::from))).ok()?;
    printed
        .parse::<u32>()
        .ok()
        .filter(|seconds| *seconds < u32::MAX)
        .map(|seconds| Duration::from_secs(seconds.into()))
}
