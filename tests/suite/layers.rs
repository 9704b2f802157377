//! The source against `docs/architecture.md`: its map, its rules, and the way of one call.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

const CORE: &str = "runtime/core/src";
const COMMAND: &str = "runtime/cli/src";

/// The rows of the table under a heading, as cells.
fn table(heading: &str) -> Vec<Vec<&'static str>> {
    let page = include_str!("../../docs/architecture.md");
    let section = page.split_once(&format!("# {heading}\n")).unwrap().1;
    let lines = section.lines().skip_while(|line| !line.starts_with('|')).skip(2);
    let rows = lines.take_while(|line| line.starts_with('|'));
    rows.map(|row| row.split('|').skip(1).map(str::trim).collect()).collect()
}

/// What a cell has between backticks.
fn names_in(cell: &str) -> impl Iterator<Item = &str> {
    cell.split('`').skip(1).step_by(2)
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

fn files(path: PathBuf) -> Vec<PathBuf> {
    if path.is_dir() { entries(&path).flat_map(files).collect() } else { vec![path] }
}

/// A file without its comments.
fn code(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    text.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//")).collect()
}

fn the_map_names_everything_in_the_core_and_the_command() {
    for (heading, folder) in [("The core's rooms", CORE), ("The command's parts", COMMAND)] {
        let rows = table(heading);
        let mapped = rows.iter().flat_map(|row| names_in(row[0])).chain(["lib.rs"]);
        let folder = root().join(folder);
        let mapped: BTreeSet<_> = mapped.map(|name| folder.join(name)).collect();
        assert_eq!(mapped, entries(&folder).collect());
    }
}

fn each_room_uses_just_what_the_map_says_and_only_rooms_above_it() {
    let mut above = BTreeSet::new();
    for row in table("The core's rooms") {
        let entry = row[0].trim_matches('`');
        let room = entry.trim_end_matches(".rs");
        let source: String =
            files(root().join(CORE).join(entry)).iter().map(|file| code(file)).collect();
        let paths = source.split("crate::").skip(1);
        let first_names = paths.map(|path| path.split(|c: char| !c.is_alphabetic()).next());
        let used: BTreeSet<_> = first_names.flatten().filter(|name| *name != room).collect();
        assert_eq!(used, names_in(row[2]).collect(), "{room}");
        assert!(used.iter().all(|name| above.contains(name)), "{room} uses a room below it");
        above.insert(room);
    }
}

/// Fails if code under one of `places`, and under none of `exempt`, has one of `words`.
#[track_caller]
fn assert_absent(words: &[&str], places: &[&str], exempt: &[&str]) {
    let runtime = root().join("runtime");
    for file in places.iter().flat_map(|place| files(runtime.join(place))) {
        if !exempt.iter().any(|place| file.starts_with(runtime.join(place))) {
            let code = code(&file);
            assert_eq!(words.iter().find(|word| code.contains(**word)), None, "in {file:?}");
        }
    }
}

fn the_rules_hold() {
    let everywhere = ["src", "core/src", "cli/src", "mpi/src"];
    let io = ["std::fs", "std::net", "std::process", "std::thread", "tokio", "rustix", "libc"];
    let clock = ["Instant::now", ".elapsed()", "SystemTime"];
    let deciders = ["core/src/scheduler", "core/src/driver/reactor", "core/src/worker/state.rs"];
    assert_absent(&[&io[..], &clock, &["notice::"]].concat(), &deciders, &[]);

    let linux = ["target_os", "target_arch", "\"/proc", "\"/sys", "\"/dev/shm", "libc::syscall"];
    assert_absent(&linux, &everywhere, &["core/src/os"]);
    assert_absent(&["wasmtime"], &everywhere, &["core/src/sandbox", "core/src/os/interrupt"]);
    assert_absent(&["Launcher"], &["core/src/worker"], &[]);
    assert_absent(&["print!", "println!"], &["src", "core/src", "cli/src"], &[]);

    let manifests = ["Cargo.toml", "core/Cargo.toml", "cli/Cargo.toml"];
    assert_absent(&["\nmpi"], &manifests, &[]);
    assert_absent(
        &["\nparquet"],
        &["Cargo.toml", "core/Cargo.toml", "mpi/Cargo.toml", "python/Cargo.toml"],
        &[],
    );
    assert_absent(
        &["wasmpi-cli", "clap", "\nwasmpi."],
        &["core/Cargo.toml", "mpi/Cargo.toml"],
        &[],
    );
}

fn the_way_of_one_call_names_functions_that_are_there() {
    let steps = table("One call");
    assert!(steps.len() > 10);
    for step in steps {
        let file = step[1].trim_matches('`');
        let folder =
            if file.starts_with("runtime/") || file.starts_with("guest-sdk/") { "" } else { CORE };
        let code = code(&root().join(folder).join(file));
        for function in names_in(step[2]) {
            let is_there =
                ["(", "<"].iter().any(|next| code.contains(&format!("fn {function}{next}")));
            assert!(is_there, "no {function} in {file}");
        }
    }
}

tests!(
    the_map_names_everything_in_the_core_and_the_command,
    each_room_uses_just_what_the_map_says_and_only_rooms_above_it,
    the_rules_hold,
    the_way_of_one_call_names_functions_that_are_there
);
