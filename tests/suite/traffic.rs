//! Correct teams with heavy traffic. Each has to end, with the right outcome.

use std::time::Duration;

use wasmpi::Launcher;
use wasmpi::Launcher::{Embedded, Mpiexec};

use crate::support::*;

fn random_correct_traffic_ends_with_every_message_in_its_place(launcher: Launcher) {
    let exe = pool(launcher, 5);
    let before = exe.info();
    let mut taken = 0;
    for seed in 0..48u32 {
        let task = exe.task(guest(), "random_traffic").ranks(2 + seed % 4);
        // One at a time, since a later task's calls would move what this one has left in MPI.
        let counts = task.submit_gather::<u32>((seed, seed / 4 % 2 == 0)).wait();
        taken += counts.unwrap_or_else(|error| panic!("seed {seed}: {error}")).iter().sum::<u32>();
    }
    assert!(taken > 100_000, "only {taken} messages");
    assert_eq!(exe.info(), before);
}

fn bursts_longer_than_the_queues_of_mpi_arrive(launcher: Launcher) {
    let exe = pool(launcher, 4);
    for (count, len) in [(1000, 1000), (1000, 100), (5000, 1), (20_000, 600)].repeat(3) {
        let burst = exe.task(guest(), "burst").ranks(4).submit::<()>((count, len));
        assert_eq!((burst.wait(), burst.report().unwrap().attempts), (Ok(()), 1));
    }
}

fn a_rank_that_has_no_room_for_a_message_says_so_every_time(launcher: Launcher) {
    let exe = pool(launcher, 2);
    let swap = exe.task(guest(), "swap").ranks(2).memory(64 << 20);
    for _ in 0..40 {
        assert_fails(swap.submit::<()>((40_000_000,)).wait(), "out_of_memory", &["64.0 MiB"]);
    }
}

// Passing over the other messages each time would take hours, and so miss the deadline.
fn a_message_is_found_among_half_a_million_others() {
    let exe = pool(Embedded, 2);
    for own_tags in [false, true] {
        assert_eq!(
            exe.task(guest(), "count_last").ranks(2).submit::<()>((500_000, own_tags)).wait(),
            Ok(())
        );
    }
}

fn a_burst_arrives_although_its_sender_has_a_next_task_that_never_communicates() {
    let exe = pool(Mpiexec, 2);
    let folder = Folder::new();
    let quick = exe.task(guest(), "noop").ranks(2);
    let task = folder.task(&exe, "burst_or_meet").ranks(2);
    for _ in 0..5 {
        // After short tasks, the next ones are sent ahead.
        (0..20).for_each(|_| quick.submit::<()>(()).wait().unwrap());
        let both = [false, true].map(|next| task.submit::<()>((next,)));
        assert_eq!(both.map(|task| task.wait()), [Ok(()), Ok(())]);
        std::fs::remove_file(folder.join("begun")).unwrap();
    }
}

fn a_team_with_a_timeout_has_its_first_messages_counted_against_its_own_cap() {
    let exe = pool(Mpiexec, 3);
    let timed = exe.task(guest(), "ring").ranks(3).timeout(Duration::from_secs(600));
    assert!(timed.map::<()>([10_000; 30]).wait().eq(vec![Ok(()); 30]));
}

on_each_launcher!(
    random_correct_traffic_ends_with_every_message_in_its_place,
    bursts_longer_than_the_queues_of_mpi_arrive,
    a_rank_that_has_no_room_for_a_message_says_so_every_time
);

tests!(
    a_message_is_found_among_half_a_million_others,
    a_burst_arrives_although_its_sender_has_a_next_task_that_never_communicates,
    a_team_with_a_timeout_has_its_first_messages_counted_against_its_own_cap
);
