//! The result cache. Unseeded random numbers show whether a call ran.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;
use wasmpi::{GpuAffinity, Launcher, Module, Task};

use crate::support::command::Invocation;
use crate::support::*;

fn sweep(cache: &Folder, range: &str) -> Invocation {
    map("random", &["--range", range, "--cache", cache.path()])
}

fn segments(cache: &Folder) -> Vec<std::path::PathBuf> {
    cache.entries().into_iter().filter(|file| file.extension().unwrap() != "module").collect()
}

fn listing(cache: &Folder) -> Value {
    wasmpi(&["cache", "list", cache.path(), "--json"]).run().json()
}

fn prune(cache: &Folder, flags: &[&str]) -> Ran {
    wasmpi(&["cache", "prune", cache.path()]).args(flags).run()
}

fn results_outlive_the_pool_and_failures_run_again(launcher: Launcher) {
    let cache = Folder::new();
    let round = || {
        let exe = pool(launcher, 2);
        let first = exe.task(guest_path(), "random").cache(cache.path()).submit::<u64>((1,));
        let second = exe
            .task(guest(), "random")
            .cache(cache.path())
            .ranks(2)
            .submit_gather::<u64>((&first,));
        let failed =
            exe.task(guest(), "read_file").cache(cache.path()).submit::<String>(("/none",));
        exe.shutdown_blocking().unwrap();
        assert!(first.is_finished() && second.is_finished() && failed.wait().is_err());
        let hits = [first.report(), second.report(), failed.report()]
            .map(|report| report.unwrap().cache_hit);
        (second.wait().unwrap(), hits)
    };
    let (values, hits) = round();
    assert_eq!((hits, round()), ([false; 3], (values, [true, true, false])));
}

fn the_key_covers_what_a_result_depends_on_and_no_more() {
    let cache = Folder::new();
    let other = Folder::new();
    let exe = pool(Launcher::Embedded, 2);
    let base = || exe.task(guest(), "random");
    let call = |task: Task| task.cache(cache.path()).submit::<u64>((0,));
    let bundle = Module::load(other.bundle(guest_path(), &[("a", "")], &[])).unwrap();
    let plugin = other.write("plugin.so", "one");
    let with_plugin = || builder(Launcher::Embedded, 1).plugin(&plugin).start_blocking().unwrap();
    let one = with_plugin();
    other.write("plugin.so", "two");
    let another = with_plugin();
    let different = [
        base(),
        exe.task(&bundle, "random"),
        exe.task(guest(), "random_too"),
        base().ranks(2),
        base().gpu_affinity(GpuAffinity::On),
        base().env("A", "1"),
        base().env("A", "1").env("B", "2"),
        base().seed(0),
        base().seed(1),
        base().dir(other.path(), "/a"),
        base().dir(other.path(), "/b"),
        base().dir(cache.path(), "/a"),
        base().dir_writable(other.path(), "/a"),
        base().allow_gpu_kernels(true),
        one.task(guest(), "random"),
        another.task(guest(), "random"),
    ];
    let is_hit = |future: wasmpi::TaskFuture<u64>| {
        future.wait().map(|_| future.report().unwrap().cache_hit).unwrap()
    };
    for expected in [false, true] {
        different
            .iter()
            .enumerate()
            .for_each(|(case, task)| assert_eq!(is_hit(call(task.clone())), expected, "{case}"));
    }
    assert!(!is_hit(base().cache(cache.path()).submit((1,))));
    assert_eq!(base().cache(cache.path()).submit_gather::<u64>((0,)).wait().unwrap().len(), 1);
    assert!(is_hit(call(
        base().timeout(Duration::from_secs(9)).memory(1 << 30).retries(0).ranks(1)
    )));
    assert!(is_hit(call(base().dir(other.join("./"), "/a"))));
    assert!(
        is_hit(call(base().env("B", "2").env("A", "1")))
            && is_hit(base().cache(cache.path()).submit((0u8,)))
    );

    let maps = |last: f32| {
        let inner = |scale: f32| {
            (0..20u8).map(|key| (key, f32::from(key) * scale)).collect::<HashMap<_, _>>()
        };
        vec![HashMap::from([("a", inner(1.0)), ("b", inner(2.0)), ("c", inner(last))])]
    };
    let task = exe.task(guest(), "random_for").cache(cache.path());
    assert_eq!(
        [3.0, 3.0, 3.0, 4.0].map(|last| is_hit(task.submit((maps(last),)))),
        [false, true, true, false]
    );
}

fn the_gpu_count_is_in_the_key() {
    let cache = Folder::new();
    let run = |gpus| {
        wasmpi(&["run", guest_path(), "random", "0", "--gpus", gpus, "--cache", cache.path()])
            .embedded()
            .with_gpus(2)
            .run()
            .json()
    };
    let [one, two, again] = ["1", "2", "1"].map(run);
    assert!(one != two && one == again);
}

fn every_printed_row_survives_kill_9() {
    let cache = Folder::new();
    let mut random = Rng::with_seed(9);
    let mut printed = Vec::new();
    for _ in 0..8 {
        let mut child = sweep(&cache, "0..1000000000").spawn();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let mut now: Vec<_> = lines.by_ref().take(printed.len() + random.usize(1..=2000)).collect();
        signal(child.id(), Signal::KILL);
        now.extend(lines.filter(|line| line.ends_with('}')));
        child.wait().unwrap();
        assert!(now.starts_with(&printed));
        printed = now;
    }
    let last = sweep(&cache, &format!("0..{}", printed.len())).run();
    assert!(last.ok().lines().eq(&printed) && last.stderr.starts_with("0 done"));
}

fn damage_costs_a_rerun_and_never_gives_a_wrong_result() {
    let source = Folder::new();
    let exe = pool(Launcher::Embedded, 1);
    let words = ["first", "other", "third"];
    let hits = |cache: &Folder| {
        let task = exe.task(guest(), "echo_string").cache(cache.path());
        let futures = words.map(|word| task.submit::<String>((word,)));
        assert!(futures.iter().map(|future| future.wait().unwrap()).eq(words));
        futures.iter().filter(|future| future.report().unwrap().cache_hit).count()
    };
    map("echo_string", &["--grid", "value=first,other,third", "--cache", source.path()]).run().ok();
    let segment = &segments(&source)[0];
    let name = segment.file_name().unwrap().to_str().unwrap();
    let whole = fs::read(segment).unwrap();
    let mut kept = Vec::new();
    let mut with = |bytes: Vec<u8>| {
        let cache = kept.push_mut(Folder::new());
        cache.write(name, bytes);
        let first = hits(cache);
        assert_eq!(hits(cache), 3);
        first
    };
    assert_eq!([with(whole.clone()), with([&whole, &[0; 99][..]].concat())], [3, 3]);
    for at in (0..whole.len()).step_by(3) {
        let mut changed = whole.clone();
        changed[at] ^= 0x40;
        assert!(with(changed) < 3);
        assert_eq!(
            with(whole[..at].to_vec()),
            at.saturating_sub(15) * 3 / (whole.len() - 15),
            "{at}"
        );
    }
}

fn a_damaged_result_is_computed_again_only_once() {
    let cache = Folder::new();
    sweep(&cache, "0..5").run().ok();
    let mut bytes = fs::read(&segments(&cache)[0]).unwrap();
    bytes[70] ^= 1;
    fs::write(&segments(&cache)[0], bytes).unwrap();
    assert_has(&sweep(&cache, "0..5").run().stderr, &["1 done, 4 cached"]);
    assert_has(&sweep(&cache, "0..5").run().stderr, &["0 done, 5 cached"]);
}

fn equal_calls_under_way_together_share_one_result() {
    let cache = Folder::new();
    let repeats =
        || map("random", &["--grid", "index=7,7,7,7,7,7", "--cache", cache.path()]).run().results();
    let first = repeats();
    assert!(
        first.as_array().unwrap().iter().all(|result| *result == first[0]) && repeats() == first
    );
    map("nest", &["--range", "300..301", "--cache", cache.path()]).run();
    assert_eq!(listing(&cache)["results"], 1, "a malformed result was kept");
}

fn copies_of_its_files_cost_nothing_and_are_not_lost() {
    let cache = Folder::new();
    sweep(&cache, "0..3").run().ok();
    let segment = segments(&cache)[0].display().to_string();
    let copies =
        [".bak", ".gz", ".2147483647.elsewhere"].map(|ending| format!("{segment}{ending}"));
    copies.iter().for_each(|copy| _ = fs::copy(&segment, copy).unwrap());
    fs::File::open(&copies[2]).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    cache.write("0123456789abcdef01234567.results", "not a header, but much else");
    (1..4).for_each(|step| _ = sweep(&cache, &format!("0..{}", 100 * step)).run().ok());
    assert_eq!(listing(&cache)["results"], 300);
    assert_eq!(prune(&cache, &[]).ok(), "0 results removed, 300 kept");
    assert!(
        segments(&cache).len() == 4 && copies[..2].iter().all(|copy| fs::exists(copy).unwrap())
    );
}

fn a_cache_that_cannot_be_written_is_found_before_the_work_is_done() {
    let folder = Folder::new();
    let run = wasmpi(&[
        "run",
        guest_path(),
        "write_file",
        "/t/ran",
        "",
        "--dir",
        &folder.grant(),
        "--cache",
        "/proc/sys",
    ]);
    run.embedded().run().fails(2, &["error[cache]"]);
    assert!(folder.entries().is_empty());
}

fn a_full_disk_stops_the_sweep_and_keeps_what_was_printed() {
    let cache = Folder::new();
    let line = format!(
        "{} map {} random_bytes --range 20000..20200 --launcher embedded --cache {}",
        program("wasmpi").display(),
        guest_path(),
        cache.path()
    );
    // Past this limit on a file's size, a write is cut short and fails, as on a full disk.
    let full =
        Invocation::of("bash", &["-c", &format!("trap '' XFSZ; ulimit -f 2000; exec {line}")])
            .run();
    assert_eq!(full.status, Some(2));
    assert_has(&full.stderr, &["error[cache]", "make room"]);
    let whole = Invocation::of("bash", &["-c", &line]).run();
    let all: HashSet<_> = whole.ok().lines().collect();
    assert!(
        (1..200).contains(&full.lines().len())
            && all.len() == 200
            && full.stdout.lines().all(|row| all.contains(row))
    );
}

fn runs_share_a_cache_at_once_and_add_few_files() {
    let cache = Folder::new();
    let exe = pool(Launcher::Embedded, 1);
    let task = exe.task(guest(), "random").cache(cache.path());
    task.submit::<u64>((9000,)).wait().unwrap();
    let children = ["0..4000", "2000..6000"]
        .map(|range| sweep(&cache, range).args(&["-o", "/dev/null"]).spawn());
    children.into_iter().for_each(|child| _ = Ran::of(child).ok());
    (6000..6005).for_each(|start| _ = sweep(&cache, &format!("{start}..{}", start + 1)).run().ok());
    assert!(segments(&cache).len() <= 3);
    assert_has(&sweep(&cache, "0..6005").run().stderr, &["0 done, 6005 cached"]);
    let mut rows = 0..6000;
    wait_until("the open pool sees the others' results", || {
        let future = task.submit::<u64>((rows.next().unwrap(),));
        std::thread::sleep(Duration::from_millis(10));
        future.wait().is_ok() && future.report().unwrap().cache_hit
    });

    let pruned = prune(&cache, &["--all"]);
    assert_has(&pruned.stderr, &["1 file(s) were left"]);
    task.submit::<u64>((5999,)).wait().unwrap();
    let own = task.submit::<u64>((9000,));
    assert!(own.wait().is_ok() && own.report().unwrap().cache_hit);
}

fn it_is_listed_and_pruned() {
    let cache = Folder::new();
    let other = Folder::new();
    let bundle = other.bundle(guest_path(), &[], &[]);
    let kept = sweep(&cache, "0..10").run();
    map("echo_u64", &["--range", "0..20", "--cache", cache.path()]).run().ok();
    wasmpi(&["map", &bundle, "random", "--range", "0..30", "--cache", cache.path()])
        .embedded()
        .run()
        .ok();
    cache.write("notes.results", "mine");
    let listed = listing(&cache);
    let of_bundle =
        listed["tasks"].as_array().unwrap().iter().find(|task| task["results"] == 30).unwrap();
    assert_eq!(
        (&listed["results"], &listed["files"], &of_bundle["task"]),
        (&60.into(), &1.into(), &"random".into())
    );
    assert_has(
        wasmpi(&["cache", "list", cache.path()]).run().ok(),
        &["echo_u64", "60 results in 1 file"],
    );

    assert_eq!(prune(&cache, &[]).ok(), "0 results removed, 60 kept");
    prune(&cache, &["--older-than", "30"]).fails(2, &["write its unit"]);
    assert_eq!(prune(&cache, &["--older-than", "1h"]).ok(), "0 results removed, 60 kept");
    assert_eq!(
        prune(&cache, &["--task", "echo_u64", "--module", of_bundle["module"].as_str().unwrap()])
            .ok(),
        "0 results removed, 60 kept"
    );
    assert_eq!(
        prune(&cache, &["--task", "echo_u64", "--older-than", "0s"]).ok(),
        "20 results removed, 40 kept"
    );
    assert_eq!(prune(&cache, &["--except", guest_path()]).ok(), "30 results removed, 10 kept");
    assert_eq!(sweep(&cache, "0..10").run().ok(), kept.ok());
    assert_eq!(prune(&cache, &["--module", guest_path()]).ok(), "10 results removed, 0 kept");
    assert_eq!((cache.entries().len(), cache.read("notes.results")), (1, "mine".into()));
    wasmpi(&["cache", "list", &cache.join("none")]).run().fails(2, &["none", "No such file"]);
}

fn a_newer_or_unusable_cache_is_refused_before_the_output_is_touched() {
    let cache = Folder::new();
    let folder = Folder::new();
    let output = folder.write("out", "earlier");
    cache.write("0123456789abcdef01234567.results", "wasmpi cache 2\nunknown");
    sweep(&cache, "0..1")
        .args(&["-o", &output])
        .run()
        .fails(2, &["error[cache]", "version 2", "upgrade"]);
    prune(&cache, &["--all"]).fails(2, &["version 2"]);
    map("random", &["--range", "0..1", "--cache", &output]).run().fails(2, &["error[cache]"]);
    assert_eq!((folder.read("out"), cache.entries().len()), ("earlier".into(), 1));
    let exe = pool(Launcher::Embedded, 1);
    assert_fails(
        exe.task(guest(), "noop").cache(cache.path()).submit::<()>(()).wait(),
        "cache",
        &["version 2"],
    );
    assert_works(&exe);
}

fn a_writer_in_another_container_is_not_taken_for_dead() {
    let cache = Folder::new();
    let contained = |arguments: &[&str]| {
        let unshare =
            Invocation::of("unshare", &["--map-root-user", "--pid", "--fork", "--mount-proc"]);
        unshare.args(&[program("wasmpi").to_str().unwrap()]).args(arguments)
    };
    let mut first = map("random", &["-", "--cache", cache.path()]).spawn();
    let mut input = first.stdin.take().unwrap();
    let mut output = BufReader::new(first.stdout.take().unwrap()).lines();
    let mut call =
        |index: u64| writeln!(input, "{{\"_index\":{index}}}").map(|()| output.next()).unwrap();
    call(0);
    contained(&["map", guest_path(), "random", "--range", "100..200", "--cache", cache.path()])
        .embedded()
        .run()
        .ok();
    assert_has(
        &contained(&["cache", "prune", cache.path()]).run().stderr,
        &["1 file(s) were left"],
    );
    (1..100).for_each(|index| _ = call(index));
    drop(input);
    assert!(first.wait().unwrap().success());
    assert_has(&sweep(&cache, "0..200").run().stderr, &["0 done, 200 cached"]);
}

on_each_launcher!(results_outlive_the_pool_and_failures_run_again);

tests!(
    the_key_covers_what_a_result_depends_on_and_no_more,
    the_gpu_count_is_in_the_key,
    every_printed_row_survives_kill_9,
    damage_costs_a_rerun_and_never_gives_a_wrong_result,
    a_damaged_result_is_computed_again_only_once,
    equal_calls_under_way_together_share_one_result,
    copies_of_its_files_cost_nothing_and_are_not_lost,
    a_cache_that_cannot_be_written_is_found_before_the_work_is_done,
    a_full_disk_stops_the_sweep_and_keeps_what_was_printed,
    runs_share_a_cache_at_once_and_add_few_files,
    it_is_listed_and_pruned,
    a_newer_or_unusable_cache_is_refused_before_the_output_is_touched,
    a_writer_in_another_container_is_not_taken_for_dead
);
