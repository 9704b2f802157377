//! Shared values, and what the ranks of a node hold once between them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;

use rustix::process::Signal;
use test_guest::values::Point;
use wasmpi::{Array, Bytes, Executor, Launcher, Shared};

use crate::support::command::Invocation;
use crate::support::*;

/// A list that is too long to be copied into each call.
fn long_list(first: f64) -> Vec<f64> {
    (0..5000).map(|index| first + f64::from(index)).collect()
}

fn pids(exe: &Executor) -> Vec<u32> {
    exe.info().ranks.iter().map(|rank| rank.pid).collect()
}

/// The names of a process's mapped files in memory that have this label.
fn mapped(pid: u32, label: &str) -> BTreeSet<String> {
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let start = format!("/memfd:wasmpi-{label}");
    maps.split_whitespace().filter(|word| word.starts_with(&start)).map(String::from).collect()
}

/// The sizes of a process's open files in memory that have this label.
fn open_sizes(pid: u32, label: &str) -> Vec<u64> {
    let start = format!("/memfd:wasmpi-{label}");
    let links = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten().map(|link| link.path());
    let has_label =
        |link: &_| fs::read_link(link).is_ok_and(|to| to.to_string_lossy().starts_with(&start));
    links.filter(has_label).flat_map(fs::metadata).map(|file| file.len()).collect()
}

fn it_stands_wherever_the_value_could(launcher: Launcher) {
    let exe = pool(launcher, 2);
    let list = long_list(0.5);
    let shared = exe.share(&list);
    assert_eq!(exe.submit(guest(), "echo_floats", (&shared,)).wait(), Ok(list.clone()));
    assert_eq!(exe.submit(guest(), "echo_array", (&shared,)).wait(), Ok(Array::from(list.clone())));
    assert_eq!(exe.submit(guest(), "echo_u64", (exe.share(&7),)).wait(), Ok(7));

    let twice = exe.share(&list.iter().map(|x| 2.0 * x).collect::<Vec<_>>());
    let expected: f64 = list.iter().map(|x| 2.0 * x * x).sum();
    let dot = exe.submit(guest(), "dot", (&shared, &twice)).wait();
    assert_eq!(dot, Ok(expected));

    let bytes = Bytes::from(vec![9; 40_000]);
    let text = "é".repeat(20_000);
    let block = (1, exe.share(&bytes), exe.share(&text), &shared);
    let narrow = Array::from_iter(list.iter().map(|x| *x as f32));
    let blocks = exe.submit(guest(), "echo_blocks", (vec![block; 3],)).wait();
    assert_eq!(blocks, Ok(vec![(1u8, bytes, text, narrow); 3]));

    // Fields that come out of order are moved, and what is shared must move with them.
    #[derive(serde::Serialize)]
    struct Backwards<'a> {
        label: &'a Shared,
        y: f32,
        x: f64,
    }
    let label = "ß".repeat(10_000);
    let backwards = Backwards { label: &exe.share(&Some(&label)), y: 2.0, x: 1.0 };
    let point = Point { x: 1.0, y: 2.0, label: Some(label) };
    let points = exe.submit(guest(), "echo_points", ([&backwards; 2].as_slice(),)).wait();
    assert_eq!(points, Ok(vec![point; 2]));

    // These are encoded later: one waits for its module, and one for an input.
    let by_path = exe.submit::<Vec<f64>>(guest_path(), "echo_floats", (&shared,));
    assert_eq!(exe.submit(guest(), "dot", (&by_path, &twice)).wait(), Ok(expected));
    let team = exe.task(guest(), "sum").ranks(2).submit((&shared,)).wait();
    assert_eq!(team, Ok(list[0] + list[1]));
}

fn a_call_has_the_same_error_random_numbers_and_cache_entry() {
    let exe = pool(Launcher::Embedded, 1);
    let cache = Folder::new();
    let maps = |keys: &mut dyn Iterator<Item = u32>| -> Vec<HashMap<String, BTreeMap<u8, f32>>> {
        vec![keys.map(|key| (key.to_string(), [(1, 0.5)].into())).collect()]
    };
    let plain = maps(&mut (0..5000));
    let shared = exe.share(&maps(&mut (0..5000).rev()));
    let task = exe.task(guest(), "random_for").seed(3);
    let drawn = task.submit::<u64>((&plain,)).wait().unwrap();
    assert_eq!(task.submit((&shared,)).wait(), Ok(drawn));
    assert_ne!(task.submit((exe.share(&maps(&mut (1..5001))),)).wait(), Ok(drawn));

    let task = task.cache(cache.path());
    assert_eq!(task.submit((&plain,)).wait(), Ok(drawn));
    let again = task.submit::<u64>((&shared,));
    assert_eq!((again.wait(), again.report().unwrap().attempts), (Ok(drawn), 0));

    let wrong = vec![1, 2, 300];
    let shared = exe.submit::<Bytes>(guest(), "echo_bytes", (exe.share(&wrong),)).wait();
    assert_eq!(exe.submit(guest(), "echo_bytes", (&wrong,)).wait(), shared);
    assert_fails(shared, "bad_input", &["300"]);
}

fn a_node_holds_it_once_again_after_a_loss_and_not_after_its_last_use() {
    let exe = pool(Launcher::Mpiexec, 3);
    let shared = exe.share(&long_list(1.0));
    let on_all = exe.task(guest(), "sum").ranks(3);
    let is_held_once = || {
        assert_eq!(on_all.submit((&shared,)).wait(), Ok(6.0));
        let names: Vec<_> = pids(&exe).into_iter().map(|pid| mapped(pid, "value")).collect();
        assert!(names.iter().all(|own| own.len() == 1 && *own == names[0]), "{names:?}");
    };
    is_held_once();
    is_held_once();
    let before = pids(&exe);
    signal(before[1], Signal::KILL);
    wait_until("the pool has new ranks", || pids(&exe).iter().all(|pid| !before.contains(pid)));
    is_held_once();

    let folder = Folder::new();
    let blocker = folder.task(&exe, "meet").submit::<u32>(("/t/here", "/t/go"));
    let last = on_all.submit((&shared,));
    drop(shared);
    folder.write("go", "");
    assert_eq!((blocker.wait().is_ok(), last.wait()), (true, Ok(6.0)));
    let holds_none = |pid| mapped(pid, "value").is_empty() && open_sizes(pid, "value").is_empty();
    wait_until("the ranks have dropped it", || pids(&exe).into_iter().all(holds_none));
}

fn a_node_keeps_only_the_latest_values_and_a_call_may_take_more() {
    let exe = pool(Launcher::Mpiexec, 2);
    let bytes: Vec<_> =
        (0..600).map(|index| Bytes::from(vec![index as u8; 17_000 + index])).collect();
    let shared: Vec<_> = bytes.iter().map(|bytes| exe.share(bytes)).collect();
    let blocks: Vec<_> = shared.iter().map(|bytes| (0, bytes, "", [0f32; 0])).collect();
    for _ in 0..2 {
        let echoed =
            exe.submit::<Vec<(u8, Bytes, String, Vec<f32>)>>(guest(), "echo_blocks", (&blocks,));
        assert!(echoed.wait().unwrap().iter().map(|block| &block.1).eq(&bytes));
    }
    for (shared, bytes) in shared.iter().zip(&bytes) {
        assert_eq!(exe.submit(guest(), "echo_bytes", (shared,)).wait().as_ref(), Ok(bytes));
    }
    let kept = || pids(&exe).into_iter().map(|pid| open_sizes(pid, "value").len()).sum::<usize>();
    wait_until("the older ones are dropped", || kept() == 256);
}

fn the_ranks_of_a_node_run_one_copy_of_the_code_and_keep_no_source() {
    let exe = pool(Launcher::Mpiexec, 3);
    exe.task(guest(), "noop").ranks(3).submit::<()>(()).wait().unwrap();
    let names: Vec<_> = pids(&exe).into_iter().map(|pid| mapped(pid, "code")).collect();
    assert!(names.iter().all(|own| own.len() == 1 && *own == names[0]), "{names:?}");
    let sources: Vec<_> =
        pids(&exe).into_iter().flat_map(|pid| open_sizes(pid, "source")).collect();
    assert_eq!(sources, [0]);
}

/// Runs a sweep on four ranks with a long list in `--set`, after a shell's `setting`, and gives its log.
fn log_of_sweep(setting: &str) -> String {
    let folder = Folder::new();
    let list = folder.write("list.json", format!("{:?}", long_list(1.0).repeat(20)));
    let script = format!(r#"{setting}; exec "$@""#);
    let ran = Invocation::of("bash", &["-c", &script, "bash", program("wasmpi").to_str().unwrap()])
        .args(&["map", guest_path(), "sum", "-", "--ranks=4", "--workers=4"])
        .args(&["--set", &format!("values=@{list}")])
        .embedded()
        .env("RUST_LOG", "wasmpi=debug")
        .env("WASMPI_CODE_CACHE", "off")
        .feed(&"{}\n".repeat(20));
    assert_eq!(ran.results(), serde_json::json!(vec![10.0; 20]));
    ran.stderr
}

fn a_sweep_sends_and_compiles_once_for_a_node() {
    let log = log_of_sweep("true");
    let counts = ["sending the code", "sending shared value", "making the code", "own copy"];
    assert_eq!(counts.map(|line| log.matches(line).count()), [1, 1, 1, 0], "{log}");
}

fn ranks_that_cannot_share_get_copies() {
    let module_kibibytes = fs::metadata(guest_path()).unwrap().len() >> 10;
    let copies = |kibibytes| {
        let log = log_of_sweep(&format!("ulimit -f {kibibytes}"));
        ["own copy of the code", "own copy of shared value"].map(|line| log.matches(line).count())
    };
    assert_eq!(copies(400), [4, 4]);
    // The WebAssembly then fits in a file, and its machine code does not.
    assert_eq!(copies(module_kibibytes + 1)[0], 0);
}

on_each_launcher!(it_stands_wherever_the_value_could);

tests!(
    a_call_has_the_same_error_random_numbers_and_cache_entry,
    a_node_holds_it_once_again_after_a_loss_and_not_after_its_last_use,
    a_node_keeps_only_the_latest_values_and_a_call_may_take_more,
    the_ranks_of_a_node_run_one_copy_of_the_code_and_keep_no_source,
    a_sweep_sends_and_compiles_once_for_a_node,
    ranks_that_cannot_share_get_copies,
);
