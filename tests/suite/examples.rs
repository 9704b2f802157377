//! The examples, as the README runs them.

use serde_json::json;
use wasmpi::Launcher;

use crate::support::command::Invocation;
use crate::support::*;

/// Onsager's spontaneous magnetisation, exact for the infinite lattice below 2.269.
fn onsager(temperature: f64) -> f64 {
    (1.0 - (2.0 / temperature).sinh().powi(-4)).powf(0.125)
}

fn the_ising_sweep_agrees_with_onsager(launcher: Launcher) {
    let output = Folder::new();
    let arguments = [
        "map",
        "examples/ising",
        "ising",
        "examples/ising/sweep.csv",
        "-o",
        &output.join("out.csv"),
    ];
    wasmpi(&arguments).on(launcher).run().ok();
    let table = std::fs::read_to_string(output.join("out.csv")).unwrap();
    let (header, rows) = table.split_once('\n').unwrap();
    assert_eq!(
        header,
        "temperature,size,sweeps,seed,magnetisation,energy,susceptibility,heat_capacity,error"
    );
    let rows: Vec<Vec<f64>> = rows
        .lines()
        .map(|row| row.split(',').take(8).map(|cell| cell.parse().unwrap()).collect())
        .collect();
    assert_eq!(rows.len(), 200);

    // Nearer to the critical point a lattice of 32 is not the infinite one.
    let cold: Vec<_> =
        rows.iter().filter(|row| row[0] <= 2.1).map(|row| row[4] - onsager(row[0])).collect();
    assert_eq!(cold.len(), 61);
    assert!(cold.iter().all(|error| error.abs() < 0.015), "{cold:?}");
    assert!((cold.iter().sum::<f64>() / 61.0).abs() < 0.001, "{cold:?}");
    assert!(rows.iter().filter(|row| row[0] >= 3.0).all(|row| row[4] < 0.12));
}

fn heat_matches_the_analytic_solution_on_any_number_of_ranks(launcher: Launcher) {
    let solve = |n, ranks| {
        let arguments =
            ["run", "examples/heat", "heat", n, "1e-10", "--workers", "4", "--ranks", ranks];
        wasmpi(&arguments).on(launcher).run().json()
    };
    let [one, two, four] = ["1", "2", "4"].map(|ranks| solve("31", ranks));
    assert!(one == two && one == four);
    let centre = one["centre_line"][15].as_f64().unwrap();
    let pi = std::f64::consts::PI;
    assert!((centre - (pi / 2.0).sinh() / pi.sinh()).abs() < 3e-4, "{centre}");
    // The scheme is of second order.
    let ratio = solve("15", "2")["error"].as_f64().unwrap() / one["error"].as_f64().unwrap();
    assert!((3.8..4.2).contains(&ratio), "{ratio}");
}

fn the_farm_counts_primes(launcher: Launcher) {
    let arguments =
        ["run", "examples/farm", "count_primes", "1000000", "--workers", "4", "--ranks", "4"];
    let tally = wasmpi(&arguments).on(launcher).run().json();
    let blocks: Vec<u32> = serde_json::from_value(tally["blocks_by_rank"].clone()).unwrap();
    assert_eq!((&tally["primes"], blocks[0], blocks.iter().sum()), (&json!(78498), 0, 100));
}

fn whereami_names_its_rank_and_host(launcher: Launcher) {
    let place = wasmpi(&["run", "examples/whereami", "whereami", "--workers", "2"])
        .on(launcher)
        .run()
        .json();
    let host = rustix::system::uname().nodename().to_str().unwrap().to_owned();
    let expected = json!({"rank": 0, "size": 1, "local_rank": 0, "pool_rank": 0, "host": host, "gpu_ids": [], "gpus": []});
    assert_eq!(place, expected);
}

fn the_calc_driver_runs() {
    let ran = Invocation::of(program("calc-driver"), &[&build("examples/calc")]).run();
    assert_eq!(
        ran.ok(),
        "calc: 42\ndivide: task error: cannot divide 1 by zero\nsum: 500500\nfan-in: 84\nmean: 1"
    );
    assert_has(&ran.stderr, &["under mpiexec"]);
}

on_each_launcher!(
    the_ising_sweep_agrees_with_onsager,
    heat_matches_the_analytic_solution_on_any_number_of_ranks,
    the_farm_counts_primes,
    whereami_names_its_rank_and_host
);

tests!(the_calc_driver_runs);
