//! Bytes between processes: frames, the messages of driver and rank, TLS, and requests to children.

pub(crate) mod frame;
pub mod protocol;
pub mod subprocess;
pub mod tls;
