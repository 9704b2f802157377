//! Prints the seconds that a factorisation takes at a size.

#[path = "../../numerics/src/timing.rs"]
mod timing;

use faer::{Mat, Side};
use timing::{element, measure};

fn main() {
    let (kernel, n) = timing::arguments();
    let a = Mat::from_fn(n, n, |row, column| element(row, column).sin());
    let definite = &a * a.transpose() + Mat::<f64>::identity(n, n);
    match kernel.as_str() {
        "lu" => measure(|| definite.partial_piv_lu()),
        "cholesky" => measure(|| definite.llt(Side::Lower).expect("it is positive definite")),
        "qr" => measure(|| definite.qr()),
        other => panic!("there is no kernel `{other}`"),
    }
}
