//! The manual against the product.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use wasmpi::{Launcher, Module};

use crate::support::command::Invocation;
use crate::support::*;

include!(concat!(env!("OUT_DIR"), "/examples.rs"));

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    let paths = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = paths.chain([root().join("README.md")]).collect();
    // The README comes first, since the other pages use the files that it makes.
    paths.sort();
    paths.into_iter().map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
}

fn blocks(language: &str) -> Vec<String> {
    let of_page = |text: String| -> Vec<_> {
        let fenced = text.split("```").skip(1).step_by(2);
        fenced
            .filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned()))
            .collect()
    };
    pages().flat_map(|(_, text)| of_page(text)).collect()
}

fn in_folder(folder: &Folder, script: &str) -> Ran {
    let shell = Invocation::of("bash", &["-euxo", "pipefail", "-c", script]);
    shell.like_a_user_in(folder).with_gpus(1).run()
}

fn the_shell_examples_run() {
    // What runs these: CI itself, `scripts/test-install`, and the Slurm tests, which have the hosts.
    let elsewhere = ["scripts/test", "cargo install", "--launcher-arg=--host"];
    let script = blocks("sh").concat().replace("cargo run --release --", "wasmpi");
    assert_has(&script, &elsewhere);
    let lines = script.lines().filter(|line| !elsewhere.iter().any(|part| line.contains(part)));
    let folder = Folder::new();
    for name in ["examples", "guest-sdk", "runtime"] {
        std::os::unix::fs::symlink(root().join(name), folder.join(name)).unwrap();
    }
    let ran = in_folder(&folder, &lines.collect::<Vec<_>>().join("\n"));
    assert_eq!(ran.status, Some(0), "{}", ran.stderr);
    assert_eq!(folder.read("ising.csv").lines().count(), 201);
}

fn the_tasks_in_the_manual_build() {
    let tasks: Vec<_> =
        blocks("rust").into_iter().filter(|block| block.contains("wasmpi_guest")).collect();
    let folder = Folder::new();
    wasmpi(&["new", &folder.join("manual")]).run().ok();
    let modules = tasks
        .iter()
        .enumerate()
        .map(|(number, block)| format!("mod example_{number} {{\n{block}}}\n"));
    folder
        .write("manual/src/lib.rs", format!("#![deny(warnings)]\n{}", modules.collect::<String>()));
    let built = in_folder(&folder, "wasmpi inspect manual --json").json();
    assert_eq!(built["tasks"].as_array().unwrap().len(), tasks.concat().matches("#[task]").count());
}

fn the_library_examples_run() {
    let exe = pool(Launcher::Embedded, 2);
    let calc = build("examples/calc");
    let written = blocks("rust").iter().filter(|block| !block.contains("wasmpi_guest")).count();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    assert_eq!(runtime.block_on(run_library_examples(&exe, &calc)), Ok(written));
}

fn the_hand_written_module_runs() {
    let module = Module::from_bytes(wat::parse_str(blocks("wat").concat()).unwrap()).unwrap();
    assert_eq!(
        pool(Launcher::Embedded, 1).submit::<f64>(&module, "square", (1.5,)).wait(),
        Ok(2.25)
    );
}

fn every_block_is_run_or_is_output() {
    let known: usize = ["sh", "console", "sbatch", "rust", "python", "wat", "json", "text"]
        .map(|language| blocks(language).len())
        .iter()
        .sum();
    assert_eq!(2 * known, pages().map(|(_, text)| text.matches("```").count()).sum::<usize>());
}

fn links_and_paths_lead_somewhere() {
    for (path, text) in pages() {
        for link in text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let target = fs::read_to_string(target)
                .unwrap_or_else(|_| panic!("{link} in {path:?}"))
                .to_lowercase()
                .replace('-', " ");
            assert!(
                anchor.is_empty() || target.contains(&format!("# {}\n", anchor.replace('-', " "))),
                "{link}"
            );
        }
        let ours = ["runtime/", "guest-sdk/", "tests/", "examples/", "benches/", "scripts/"];
        for code in text.split('`').filter(|code| ours.iter().any(|top| code.starts_with(top))) {
            assert!(root().join(code.split(' ').next().unwrap()).exists(), "{code} in {path:?}");
        }
    }
}

/// The words of a text that are flags, such as `-o` and `--output`.
fn flags_in(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    words.filter(|word| word.starts_with('-') && word.ends_with(char::is_alphabetic))
}

/// Every flag that the help of a command, or of one below it, offers.
fn offered_flags(command: &[&str]) -> BTreeSet<String> {
    let help = wasmpi(command).args(&["--help"]).run().ok().to_owned();
    assert!(command.is_empty() || help.contains("Example:"), "{help}");
    let options = help.lines().map(str::trim).filter(|line| line.starts_with('-'));
    let names = options.map(|line| line.split("  ").next().unwrap());
    let mut flags: BTreeSet<_> = names.flat_map(flags_in).map(String::from).collect();
    let below = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    for name in below.map_while(|line| line.split_whitespace().next()) {
        if name != "help" {
            flags.extend(offered_flags(&[command, &[name]].concat()));
        }
    }
    flags
}

fn every_flag_is_documented() {
    let documented: BTreeSet<_> = flags_in(include_str!("../../docs/command.md")).collect();
    let offered = offered_flags(&[]);
    assert!(["-o", "--output", "--older-than"].iter().all(|flag| offered.contains(*flag)));
    let missing: Vec<_> = offered.iter().filter(|flag| !documented.contains(&flag[..])).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

tests!(
    the_shell_examples_run,
    the_tasks_in_the_manual_build,
    the_library_examples_run,
    the_hand_written_module_runs,
    every_block_is_run_or_is_output,
    links_and_paths_lead_somewhere,
    every_flag_is_documented
);
