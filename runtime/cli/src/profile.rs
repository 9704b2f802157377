//! `--profile`: where a call has spent its time, as folded stacks or a flame graph.

use std::collections::BTreeMap;
use std::path::Path;

use inferno::flamegraph;
use wasmpi_core::error::{Result, bad_input};
use wasmpi_core::task::Profile;

use crate::{files, terminal};

/// Refuses a file that could not be written as its name promises.
pub(crate) fn check(path: &Path) -> Result<()> {
    let ending = files::ending(path);
    if ending != "svg" && (ending == "json" || files::promises_other_format(path)) {
        return Err(bad_input(format_args!(
            "--profile does not write .{ending}: name an .svg file, or a .txt file for folded stacks"
        )));
    }
    files::check_replaceable(path)
}

/// Writes the profiles of a call's ranks.
pub(crate) fn write(path: &Path, task: &str, ranks: &[Profile]) -> Result<()> {
    let folded = folded(task, ranks);
    if folded.is_empty() {
        terminal::note(
            "note: the profile is empty: the call has not run for the few milliseconds that a sample takes",
        );
    }
    if files::ending(path) != "svg" {
        return files::replace(path, folded.as_bytes());
    }
    let mut options = flamegraph::Options::default();
    options.title = task.into();
    options.deterministic = true;
    let mut picture = Vec::new();
    let lines = if folded.is_empty() { "[no samples] 1" } else { &folded };
    flamegraph::from_lines(&mut options, lines.lines(), &mut picture).map_err(bad_input)?;
    files::replace(path, &picture)
}

/// A line for each stack: its functions from the outermost, with `;` between them, and its count.
fn folded(task: &str, ranks: &[Profile]) -> String {
    let mut counts = BTreeMap::<String, u64>::new();
    for (rank, profile) in ranks.iter().enumerate() {
        let root = (ranks.len() > 1).then(|| format!("rank {rank}"));
        for (mut stack, count) in profile.stacks() {
            stack.insert(0, task);
            let frames: Vec<_> = root.iter().cloned().chain(stack.into_iter().map(frame)).collect();
            *counts.entry(frames.join(";")).or_default() += count;
        }
    }
    counts.iter().map(|(stack, count)| format!("{stack} {count}\n")).collect()
}

/// A function's name in a form that readers take neither for two, nor for one with a count.
fn frame(name: &str) -> String {
    let name = name.replace(';', ",");
    match name.rsplit_once(' ') {
        Some((start, last)) if last.parse::<f64>().is_ok() => format!("{start}_{last}"),
        _ => name,
    }
}
