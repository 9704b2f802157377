//! Bytes between processes: frames, the messages of driver and rank, TLS, and requests to children.

pub(crate) mod frame;
pub mod protocol;
pub(crate) mod subprocess;
pub mod tls;
