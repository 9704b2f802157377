//! What a user should be told although nothing has failed.

use std::sync::OnceLock;

use super::message::Message;

static LISTENER: OnceLock<fn(&Message)> = OnceLock::new();

/// Gives every later notice of this process to `listener`, and no longer to the log.
pub fn listen(listener: fn(&Message)) {
    LISTENER.get_or_init(|| listener);
}

pub(crate) fn give(notice: impl Into<Message>) {
    match LISTENER.get() {
        Some(listener) => listener(&notice.into()),
        None => log::warn!(target: "wasmpi::notice", "{}", notice.into().in_rust()),
    }
}
