//! The properties by name, for `scripts/fuzz`.

use arbitrary::{Result, Unstructured};

/// A function that panics unless something holds for the input that it draws.
pub type Property = fn(&mut Unstructured) -> Result<()>;

/// Every property of this crate.
pub const PROPERTIES: &[(&str, Property)] = &[
    ("bundles", crate::module::bundle::fuzz::bundles),
    ("cache", crate::cache::fuzz::cache),
    ("checkpoints", crate::cache::checkpoints::fuzz::checkpoints),
    ("frames", crate::wire::frame::fuzz::frames),
    ("host_calls", crate::driver::fuzz::host_calls),
    ("host_lists", crate::cluster::fuzz::host_lists),
    ("line_tables", crate::sandbox::fuzz::line_tables),
    ("modules", crate::module::fuzz::modules),
    ("products", crate::numerics::fuzz::products),
    ("signatures", crate::value::fuzz::signatures),
    ("transforms", crate::numerics::fuzz::transforms),
    ("values", crate::value::fuzz::values),
];
