//! Checks the property that `WASMPI_PROPERTY` names. `scripts/fuzz` builds and runs it.

#![cfg_attr(fuzzing, no_main)]
#![forbid(unsafe_code)]

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let name = std::env::var("WASMPI_PROPERTY").expect("scripts/fuzz sets it");
    let properties = wasmpi_core::fuzz::PROPERTIES.iter().chain(wasmpi_cli::PROPERTIES);
    let names = || properties.clone().map(|(name, _)| *name).collect::<Vec<_>>();
    let found = properties.clone().find(|(known, _)| *known == name);
    let (_, property) = found.unwrap_or_else(|| panic!("the properties are {:?}", names()));
    let _ = property(&mut libfuzzer_sys::arbitrary::Unstructured::new(bytes));
});

#[cfg(not(fuzzing))]
fn main() -> Result<(), &'static str> {
    Err("this is built for fuzzing only by scripts/fuzz")
}
