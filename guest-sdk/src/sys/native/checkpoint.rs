//! Checkpoints under `cargo test`, where a task runs once.

pub(crate) fn due() -> bool {
    false
}

pub(crate) fn save(_label: &str, _state: &[u8]) {}

pub(crate) fn load(_label: &str) -> Option<Vec<u8>> {
    None
}
