//! The manual against the product.

use std::fs;
use std::path::PathBuf;

use wasmpi::{Launcher, Module};

use crate::support::*;

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    let paths = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    paths
        .chain([root().join("README.md")])
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
}

tests! {
    fn the_hand_written_module_runs() {
        let page = include_str!("../../docs/guest-abi.md");
        let text = page.split("```wat").nth(1).unwrap().split("```").next().unwrap();
        let module = Module::from_bytes(wat::parse_str(text).unwrap()).unwrap();
        assert_eq!(pool(Launcher::Embedded, 1).submit::<f64>(&module, "square", (1.5,)).wait(), Ok(2.25));
    }

    fn links_and_paths_lead_somewhere() {
        for (path, text) in pages() {
            for link in text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()) {
                let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
                let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
                let target = fs::read_to_string(target).unwrap_or_else(|_| panic!("{link} in {path:?}")).to_lowercase().replace('-', " ");
                assert!(anchor.is_empty() || target.contains(&format!("# {}\n", anchor.replace('-', " "))), "{link}");
            }
            let ours = ["runtime/", "guest-sdk/", "tests/", "examples/", "benches/", "scripts/"];
            for code in text.split('`').filter(|code| ours.iter().any(|top| code.starts_with(top))) {
                assert!(root().join(code.split(' ').next().unwrap()).exists(), "{code} in {path:?}");
            }
        }
    }

    fn every_flag_is_documented() {
        let page = include_str!("../../docs/command.md");
        for command in ["new", "completions", "build", "inspect", "run", "map", "exec", "bundle", "cache list", "cache prune", "info", "allocation", "cluster-spec", "doctor"] {
            let help = wasmpi(&command.split(' ').collect::<Vec<_>>()).args(&["--help"]).run();
            assert_has(help.ok(), &["Example:"]);
            let flags = help.ok().lines().filter_map(|line| line.split_whitespace().next()).filter(|word| word.starts_with("--"));
            assert_has(page, &flags.collect::<Vec<_>>());
        }
    }
}
