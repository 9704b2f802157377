//! The command lines of `sbatch`, `squeue` and `scancel`.

use std::time::Duration;

use super::{JobName, Queue, command, run_for_output};

/// The flags of `sbatch` that are ours to give, or that would make it do something else.
pub(super) const RESERVED: &[(&str, Option<char>)] = &[
    ("array", Some('a')),
    ("chdir", Some('D')),
    ("error", Some('e')),
    ("help", Some('h')),
    ("job-name", Some('J')),
    ("output", Some('o')),
    ("requeue", None),
    ("test-only", None),
    ("time", Some('t')),
    ("usage", Some('u')),
    ("version", Some('V')),
    ("wait", Some('W')),
    ("wrap", None),
];

pub(super) fn submit(queue: &Queue, name: &JobName, log: &str, after: Option<&str>) -> Vec<String> {
    // A backslash turns Slurm's patterns off, and is then itself an escape.
    let log = if log.contains('\\') { log.replace('\\', r"\\") } else { log.replace('%', "%%") };
    let minutes = queue.time.as_secs().div_ceil(60);
    let mut words = vec!["sbatch".into()];
    words.extend(queue.args.iter().cloned());
    // Ours come last, where they win. The first is one that a flag without its value may swallow.
    words.extend([
        "--parsable".into(),
        "--no-requeue".into(),
        "--no-kill".into(),
        format!("--job-name={}", name.name),
        format!("--time={}-{:02}:{:02}:00", minutes / (24 * 60), minutes / 60 % 24, minutes % 60),
        format!("--output={log}"),
    ]);
    words.extend(after.map(|id| format!("--dependency=afterany:{id}")));
    words
}

/// The id and the cluster in a line of `sbatch`, if it is the one that has them.
pub(super) fn parse_id(line: &str) -> Option<(&str, Option<&str>)> {
    let (id, cluster) = line.split_once(';').map_or((line, None), |(id, rest)| (id, Some(rest)));
    (id.parse::<u32>().is_ok() && !line.contains(' ')).then_some((id, cluster))
}

fn about(program: &str, JobName { name, cluster, .. }: &JobName, more: &[&str]) -> Vec<String> {
    let mut words = vec![program.into(), format!("--name={name}")];
    words.extend(cluster.iter().map(|cluster| format!("--clusters={cluster}")));
    words.extend(more.iter().map(|word| word.to_string()));
    words
}

pub(super) fn list(name: &JobName) -> Vec<String> {
    about("squeue", name, &["--noheader", "--all", "--states=all", "--format=%i|%T|%r"])
}

pub(super) fn cancel(name: &JobName, even_running: bool) -> Vec<String> {
    about("scancel", name, if even_running { &[] } else { &["--state=PENDING"] })
}

/// The time until the limit of the job with this id, if it has one.
pub(super) fn time_left(id: &str) -> Option<Duration> {
    let words = ["squeue", "--noheader", "--format=%L", "--jobs", id].map(String::from);
    parse_time(run_for_output(&mut command(&words)).ok()?.lines().next_back()?)
}

/// Reads `[[DAYS-]HOURS:]MINUTES:SECONDS`.
fn parse_time(text: &str) -> Option<Duration> {
    let counts = text.trim().rsplit([':', '-']).map(|count| count.parse::<u32>().ok());
    let seconds =
        counts.zip([1, 60, 3600, 24 * 3600]).map(|(count, unit)| Some(u64::from(count?) * unit));
    seconds.sum::<Option<u64>>().map(Duration::from_secs)
}

#[test]
fn times_are_read_as_squeue_prints_them() {
    let seconds = ["0:59", "1:02:03", "2-00:00:01", "UNLIMITED", "INVALID", ""];
    let seconds = seconds.map(|text| parse_time(text).map(|time| time.as_secs()));
    assert_eq!(seconds, [Some(59), Some(3723), Some(172_801), None, None, None]);
}
