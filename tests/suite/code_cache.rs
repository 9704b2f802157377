//! The cache of compiled code.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use wasmpi_abi::{Number, Type};

use crate::support::hand_written::returning;
use crate::support::*;

struct Setup {
    cache: Folder,
    modules: Folder,
}

impl Setup {
    fn new() -> Self {
        Self { cache: Folder::new(), modules: Folder::new() }
    }

    fn run(&self, value: u8, interrupt: &str) {
        let module =
            self.modules.write("m.wasm", returning(vec![Type::Number(Number::U8)], &[value]));
        let command = wasmpi(&["run", &module, "t"]).embedded().env("WASMPI_INTERRUPT", interrupt);
        assert_eq!(
            command.env("WASMPI_CODE_CACHE", self.cache.path()).run().ok(),
            value.to_string()
        );
    }

    fn only_entry(&self) -> std::path::PathBuf {
        let [entry] = self.cache.entries().try_into().unwrap();
        entry
    }
}

fn an_entry_is_used_again_unless_it_is_damaged() {
    let setup = Setup::new();
    setup.run(1, "");
    let entry = setup.only_entry();
    let good = fs::read(&entry).unwrap();
    let first = entry.metadata().unwrap();
    assert_eq!(first.mode() & 0o777, 0o600);
    setup.run(1, "");
    assert_eq!(entry.metadata().unwrap().ino(), first.ino());

    let mut flipped = good.clone();
    flipped[good.len() / 2] ^= 1;
    for damaged in [&flipped, &good[..good.len() - 1], &[]] {
        fs::write(&entry, damaged).unwrap();
        setup.run(1, "");
        assert!(fs::read(&entry).unwrap() == good);
    }
}

fn an_entry_for_other_code_or_another_engine_is_a_miss() {
    let ours = Setup::new();
    ours.run(1, "");
    let good = fs::read(ours.only_entry()).unwrap();
    // The engine's settings are in the same part of the key as the CPU's features.
    for (value, interrupt) in [(2, ""), (1, "epoch")] {
        let theirs = Setup::new();
        theirs.run(value, interrupt);
        assert_ne!(theirs.only_entry().file_name(), ours.only_entry().file_name());
        fs::copy(theirs.only_entry(), ours.only_entry()).unwrap();
        ours.run(1, "");
        assert!(fs::read(ours.only_entry()).unwrap() == good);
    }
}

fn a_folder_that_others_can_write_is_not_used() {
    let setup = Setup::new();
    fs::set_permissions(setup.cache.path(), fs::Permissions::from_mode(0o777)).unwrap();
    setup.run(1, "");
    assert!(setup.cache.entries().is_empty());
}

tests!(
    an_entry_is_used_again_unless_it_is_damaged,
    an_entry_for_other_code_or_another_engine_is_a_miss,
    a_folder_that_others_can_write_is_not_used
);
