//! `wasmpi bundle`, and bundles wherever a module goes.

use std::fs;
use std::process::Command;

use rustix::process::Signal;
use serde_json::json;
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};
use wasmpi::{Launcher, Module};

use crate::support::*;

const FILES: [(&str, &str); 2] = [("a.txt", "first"), ("in/hère/b.txt", "second")];

/// A bundle that `wasmpi bundle` would never make, with a correct digest. Each entry of its data
/// is a name, a kind and the size that its header claims.
fn forged(first: &str, manifest: &str, data: &[(&str, EntryType, u64)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    let mut append = |name: &str, kind, size, contents: &[u8]| {
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_cksum();
        archive.append(&header, contents).unwrap();
    };
    let wasm = hand_written::returning(vec![wasmpi_abi::Type::Unit], &[]);
    append(first, EntryType::Regular, manifest.len() as u64, manifest.as_bytes());
    append("module.wasm", EntryType::Regular, wasm.len() as u64, &wasm);
    data.iter().for_each(|(name, kind, size)| append(name, *kind, *size, &[]));
    append("SHA256", EntryType::Regular, 65, &[0; 65]);
    let mut file = archive.into_inner().unwrap();
    let seal = file.len() - 1536;
    let digest = format!("{:x}\n", Sha256::digest(&file[..seal]));
    file[seal..][..65].copy_from_slice(digest.as_bytes());
    file
}

fn every_rank_reads_the_data_and_none_can_change_it(launcher: Launcher) {
    let folder = Folder::new();
    let exe = pool(launcher, 3);
    let bundle = folder.bundle(guest_path(), &FILES, &[]);
    let read =
        exe.task(&bundle, "read_file").ranks(3).submit_gather::<String>(("/data/in/hère/b.txt",));
    assert_eq!(read.wait().unwrap(), ["second"; 3]);
    for path in ["/data/a.txt", "/data/new"] {
        assert_fails(
            exe.submit::<()>(&bundle, "write_file", (path, "x")).wait(),
            "task",
            &["not permitted"],
        );
    }
    assert_fails(
        exe.submit::<String>(&bundle, "read_file", ("/data/../../etc/hostname",)).wait(),
        "task",
        &[],
    );
    assert_fails(exe.submit::<String>(guest(), "read_file", ("/data/a.txt",)).wait(), "task", &[]);
    let hidden = exe.task(&bundle, "noop").dir(folder.path(), "/data/in").submit::<()>(());
    assert_fails(hidden.wait(), "bad_input", &["another name"]);
}

fn a_node_holds_one_copy_of_the_data_and_none_afterwards(launcher: Launcher) {
    for ending in [None, Some(Signal::TERM), Some(Signal::KILL)] {
        let folder = Folder::new();
        let temporary = Folder::new();
        let bundle = folder.bundle(guest_path(), &FILES, &[]);
        let sweep = [
            "map",
            &bundle,
            "meet",
            "--grid",
            "mine=/t/0,/t/1,/t/2",
            "--set",
            "theirs=/t/go",
            "--workers",
            "3",
        ];
        let child = wasmpi(&sweep)
            .args(&["--dir", &folder.grant()])
            .on(launcher)
            .env("TMPDIR", temporary.path())
            .spawn();
        ["0", "1", "2"].iter().for_each(|name| folder.wait_for(name));
        let copies =
            Command::new("find").args([temporary.path(), "-name", "a.txt"]).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&copies.stdout).lines().count(), 1);
        match ending {
            Some(ending) => signal(child.id(), ending),
            None => _ = folder.write("go", ""),
        }
        assert_eq!(Ran::of(child).status == Some(0), ending.is_none());
        wait_until("the data is gone", || temporary.entries().is_empty());
    }
}

fn one_pool_serves_more_bundles_than_it_keeps(launcher: Launcher) {
    let folder = Folder::new();
    let exe = pool(launcher, 2);
    let bundle = |number: usize| {
        Module::load(folder.bundle(guest_path(), &[("n", &number.to_string())], &[])).unwrap()
    };
    let bundles: Vec<_> = (0..12).map(bundle).collect();
    let read =
        |number: usize| exe.submit::<String>(&bundles[number % 12], "read_file", ("/data/n",));
    let expected = |number: usize| Ok((number % 12).to_string());
    (0..24).for_each(|number| assert_eq!(read(number).wait(), expected(number)));
    let together: Vec<_> = (0..120).map(read).collect();
    together
        .iter()
        .enumerate()
        .for_each(|(number, read)| assert_eq!(read.wait(), expected(number)));
}

fn the_data_is_sent_again_to_a_pool_that_was_relaunched() {
    let folder = Folder::new();
    let exe = pool(Launcher::Mpiexec, 2);
    let bundle = folder.bundle(guest_path(), &FILES, &[]);
    let read = || exe.task(&bundle, "read_file").ranks(2).submit::<String>(("/data/a.txt",)).wait();
    assert_eq!(read().unwrap(), "first");
    signal(exe.info().ranks[0].pid, Signal::KILL);
    assert_eq!(read().unwrap(), "first");
}

fn a_folder_is_listed_in_order_of_name() {
    let names: Vec<_> = (0..3000).map(|number| format!("file-{number:04}")).collect();
    let folder = Folder::new();
    let files = names.iter().map(|name| (name.as_str(), "")).collect::<Vec<_>>();
    let listed = pool(Launcher::Embedded, 1)
        .submit::<Vec<String>>(folder.bundle(guest_path(), &files, &[]), "list", ("/data",))
        .wait();
    assert_eq!(listed, Ok(names));
}

fn a_bundle_made_from_another_keeps_what_is_not_replaced() {
    let folder = Folder::new();
    let data = Folder::new();
    let first =
        folder.bundle(guest_path(), &[], &["--gpus", "1", "--seed", "2", "--dir", ".::/data"]);
    let again =
        |flags: &[&str]| wasmpi(&["bundle", &first, "-o", &folder.join("again")]).args(flags).run();
    let inspected = wasmpi(&["inspect", again(&["--gpus", "0"]).ok(), "--json"]).run().json();
    assert_eq!(
        inspected["bundle"],
        json!({
            "defaults": {"ranks": null, "timeout": null, "retries": null, "seed": 2},
            "requests": {"gpus": 0, "gpu_affinity": null, "gpu_kernels": false, "memory": null, "env": {}, "dirs": {"/data": "read"}},
            "data": [],
        })
    );
    again(&["--data", data.path()]).fails(2, &["is empty"]);
    data.write("a", "");
    again(&["--data", data.path()]).fails(2, &["another name than /data"]);
    wasmpi(&["bundle", &first, "-o", "-"]).run().fails(2, &["name a file"]);
    let command = folder.bundle("tests/command", &[], &["--gpus", "1"]);
    wasmpi(&["exec", &command]).run().fails(2, &["--gpus"]);
}

fn the_same_inputs_give_the_same_bytes_and_tar_reads_them() {
    let folder = Folder::new();
    let long = "x".repeat(200);
    let files = [FILES[0], FILES[1], (&long, "")];
    let one = folder.bundle(guest_path(), &files, &["--seed", "1"]);
    let other = folder.bundle(guest_path(), &[files[2], files[1], files[0]], &["--seed", "1"]);
    let again = wasmpi(&["bundle", &one, "-o", &folder.join("again")]).run();
    assert!(
        [other.as_str(), again.ok()]
            .iter()
            .all(|path| fs::read(path).unwrap() == fs::read(&one).unwrap())
    );
    let extracted = Command::new("tar").args(["-xOf", &one, "data/a.txt"]).output().unwrap();
    assert_eq!(extracted.stdout, b"first");
    let inspected = wasmpi(&["inspect", &one, "--json"]).run().json();
    assert_eq!(
        inspected["digest"],
        format!("sha256:{:x}", Sha256::digest(fs::read(&one).unwrap()))
    );
    assert_eq!(
        (&inspected["bundle"]["defaults"]["seed"], &inspected["bundle"]["data"][2]),
        (&json!(1), &json!({"path": long, "bytes": 0}))
    );
}

fn defaults_apply_unless_the_caller_says_otherwise() {
    let folder = Folder::new();
    let exe = pool(Launcher::Embedded, 3);
    let bundle =
        folder.bundle(guest_path(), &[], &["--ranks", "2", "--seed", "5", "--timeout", "1s"]);
    let plain = |seed, ranks| {
        exe.task(guest(), "random")
            .seed(seed)
            .ranks(ranks)
            .submit_gather::<u64>((0,))
            .wait()
            .unwrap()
    };
    // The first call is submitted while the bundle is still being read.
    assert_eq!(exe.submit_gather::<u64>(&bundle, "random", (0,)).wait().unwrap(), plain(5, 2));
    assert_eq!(
        exe.task(&bundle, "random").seed(6).ranks(3).submit_gather::<u64>((0,)).wait().unwrap(),
        plain(6, 3)
    );
    assert_fails(exe.submit::<u32>(&bundle, "sleep", (600.0,)).wait(), "timeout", &["1s"]);
    let small = pool(Launcher::Embedded, 1);
    (0..2).for_each(|_| {
        assert_fails(small.submit::<()>(&bundle, "noop", ()).wait(), "bad_input", &["2 ranks"])
    });
}

fn a_request_is_refused_with_the_flag_that_grants_it() {
    let folder = Folder::new();
    let flags = [
        "--env",
        "A=b c",
        "--dir",
        "/etc::/t:rw",
        "--memory",
        "64MiB",
        "--allow-gpu-kernels",
        "--gpu-affinity",
        "off",
    ];
    let bundle = folder.bundle(guest_path(), &[], &flags);
    let run =
        |flags: &[&str]| wasmpi(&["run", &bundle, "environment"]).args(flags).embedded().run();
    run(&[]).fails(
        2,
        &["--gpu-affinity off --allow-gpu-kernels --memory 64MiB --env 'A=b c' --dir \
           FOLDER::/t:rw"],
    );
    run(&["--dir", "/etc::/t"]).fails(2, &["FOLDER::/t:rw"]);
    assert_eq!(run(&flags).json(), json!([["A", "b c"]]));
    let bundle = folder.bundle(guest_path(), &[], &["--gpus", "2"]);
    wasmpi(&["run", &bundle, "noop"]).embedded().run().fails(2, &["add --gpus 2"]);
}

fn any_cut_or_changed_byte_is_noticed() {
    let whole = forged("wasmpi-bundle-v1.json", "{}", &[("data/a", EntryType::Regular, 0)]);
    Module::from_bytes(whole.clone()).unwrap();
    for at in 17..whole.len() {
        let mut changed = whole.clone();
        changed[at] ^= 0x20;
        for damaged in [changed, whole[..at].to_vec(), [&whole, &[0][..]].concat()] {
            assert_fails(Module::from_bytes(damaged), "bad_input", &["cut short or altered"]);
        }
    }
}

fn a_hostile_or_newer_bundle_is_refused() {
    let file = |name| (name, EntryType::Regular, 0);
    for (data, why) in [
        (&[file("data/../escaped")][..], "not a plain path"),
        (&[file("data//etc/escaped")], "not a plain path"),
        (&[file("/tmp/escaped")], "outside the data"),
        (&[("data/link", EntryType::Symlink, 0)], "is a link"),
        (&[("data/link", EntryType::Link, 0)], "is a link"),
        (&[("data/pipe", EntryType::Fifo, 0)], "not a plain file"),
        (&[("data/huge", EntryType::Regular, 1 << 40)], "expands to more"),
        (&[file("data/a"), file("data/a")], "twice"),
        (&[file("data/a"), file("data/a/b")], "before its folder"),
    ] {
        assert_fails(
            Module::from_bytes(forged("wasmpi-bundle-v1.json", "{}", data)),
            "bad_input",
            &[why],
        );
    }
    let plugin = forged("wasmpi-bundle-v1.json", r#"{"defaults": {"plugin": "x.so"}}"#, &[]);
    assert_fails(Module::from_bytes(plugin), "bad_input", &["unknown field `plugin`"]);
    assert_fails(
        Module::from_bytes(forged("wasmpi-bundle-v12.json", "{}", &[])),
        "bad_input",
        &["version 12", "upgrade"],
    );
}

fn what_cannot_be_bundled_is_refused_and_nothing_is_overwritten() {
    let folder = Folder::new();
    let data = Folder::new();
    let module = folder.write("m.wasm", fs::read(guest_path()).unwrap());
    let bundle =
        |output: &str| wasmpi(&["bundle", &module, "--data", data.path(), "-o", output]).run();
    data.write("a", "");
    bundle(&module).fails(2, &["same file"]);
    bundle(&data.join("out")).fails(2, &["its own data"]);
    fs::File::create(data.join("huge")).unwrap().set_len(4 << 30).unwrap();
    bundle(&folder.join("out")).fails(2, &["at most 3.0 GiB", "--dir"]);
    fs::remove_file(data.join("huge")).unwrap();
    std::os::unix::fs::symlink(&module, data.join("link")).unwrap();
    bundle(&folder.join("out")).fails(2, &["link is a link", "cp -rL"]);
    assert_eq!(folder.entries().len(), 1);
}

on_each_launcher!(
    every_rank_reads_the_data_and_none_can_change_it,
    a_node_holds_one_copy_of_the_data_and_none_afterwards,
    one_pool_serves_more_bundles_than_it_keeps
);

tests!(
    the_data_is_sent_again_to_a_pool_that_was_relaunched,
    a_folder_is_listed_in_order_of_name,
    a_bundle_made_from_another_keeps_what_is_not_replaced,
    the_same_inputs_give_the_same_bytes_and_tar_reads_them,
    defaults_apply_unless_the_caller_says_otherwise,
    a_request_is_refused_with_the_flag_that_grants_it,
    any_cut_or_changed_byte_is_noticed,
    a_hostile_or_newer_bundle_is_refused,
    what_cannot_be_bundled_is_refused_and_nothing_is_overwritten
);
