//! Compiles, but takes a type that postcard cannot carry.

#[derive(serde::Deserialize)]
#[serde(untagged)]
pub enum Loose {
    Number(f64),
    Text(String),
}

#[wasmpi_guest::task]
fn loose(values: Vec<Loose>) -> usize {
    values.len()
}
