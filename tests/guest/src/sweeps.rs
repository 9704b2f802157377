//! Tasks that show whether a call ran, and with which random numbers.

use std::collections::HashMap;
use std::{fs, io};

use wasmpi_guest::{Bytes, task};

#[task]
fn random(_index: u64) -> u64 {
    getrandom::u64().unwrap()
}

#[task]
fn random_too(index: u64) -> u64 {
    random(index)
}

#[task]
fn random_for(_maps: Vec<HashMap<String, HashMap<u8, f32>>>) -> u64 {
    random(0)
}

#[task]
fn random_bytes(len: usize) -> Bytes {
    let mut bytes = vec![0; len];
    getrandom::fill(&mut bytes).unwrap();
    Bytes(bytes)
}

/// Row `slow` ends only when the file `/t/go` is there. Row `marks` makes the file `/t/reached`.
#[task]
fn held_back(index: u64, slow: u64, marks: u64) -> io::Result<u64> {
    if index == marks {
        fs::write("/t/reached", "")?;
    }
    if index == slow {
        crate::behaviour::meet("", "/t/go")?;
    }
    Ok(index)
}

/// Fails with all that it can see, if `index` is a multiple of `every`.
#[task]
fn complain(
    index: u64,
    every: u64,
    text: Option<String>,
    numbers: Option<Vec<f64>>,
) -> Result<u64, String> {
    if index == 0 || !index.is_multiple_of(every) {
        return Ok(index);
    }
    let env = std::env::vars().collect::<Vec<_>>();
    let size = wasmpi_guest::host::size();
    Err(format!("{index} {text:?} {numbers:?} {env:?} {size} {}", random(0)))
}

#[task]
fn sized(len: usize, index: u32) -> Bytes {
    Bytes(vec![index as u8; len])
}

#[task]
fn text_of(len: usize, _index: u32) -> String {
    "x".repeat(len)
}

#[task]
fn label(temp: f64, name: String) -> String {
    format!("{temp}|{name}")
}

#[task]
fn maybe(x: Option<f64>, text: Option<String>) -> (Option<f64>, Option<String>) {
    (x, text)
}

#[derive(Debug, serde::Deserialize)]
#[expect(dead_code, reason = "the fields are only shown")]
struct Labelled {
    x: f64,
    label: String,
    y: f64,
}

#[task]
fn complain_of_point(point: Labelled) -> Result<(), String> {
    Err(format!("{point:?}"))
}
