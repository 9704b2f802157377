use std::collections::{BTreeMap, HashMap, HashSet};
use std::num::NonZeroU16;
use std::sync::atomic::{AtomicU8, Ordering};

use serde::{Deserialize, Deserializer, Serialize};
use wasmpi_abi::{Array, Bytes, Type};

use crate::trace::Tracer;

type Found = Vec<(String, Option<Vec<u8>>)>;

/// The defaults that are found in `T`, by `Struct.field`. The type is first met in a parameter that
/// is not searched.
fn defaults<T: Serialize + Deserialize<'static>>() -> Found {
    let mut tracer = Tracer::default();
    tracer.trace::<(u8, Vec<T>)>().unwrap();
    let root = tracer.trace::<T>().unwrap();
    tracer.find_defaults::<T>(root);
    let types = tracer.into_types();
    let mut found = Vec::new();
    for ty in &types {
        let Type::Struct(name, fields) = ty else { continue };
        for field in fields {
            if let Type::Defaulted(_, value) = &types[field.ty as usize] {
                found.push((format!("{name}.{}", field.name), value.clone()));
            }
        }
    }
    found
}

fn default(name: &str, value: impl Serialize) -> (String, Option<Vec<u8>>) {
    (name.into(), Some(postcard::to_stdvec(&value).unwrap()))
}

#[test]
fn they_are_found_wherever_a_struct_is() {
    #[derive(Serialize, Deserialize)]
    #[serde(default)]
    struct Solver {
        tolerance: Option<f64>,
        damping: [f64; 2],
        #[serde(skip_serializing_if = "Option::is_none")]
        note: Option<String>,
        levels: BTreeMap<String, (i128, Bytes, Array<f32>)>,
        steps: Vec<Result<(char, ()), std::time::Duration>>,
    }
    impl Default for Solver {
        fn default() -> Self {
            let levels = [("fine".into(), (-1 << 100, Bytes(vec![200]), Array(vec![1.5])))].into();
            let steps = vec![Ok(('é', ())), Err(std::time::Duration::MAX), Ok(('a', ()))];
            Self { tolerance: Some(1e-9), damping: [0.1, 0.0], note: None, levels, steps }
        }
    }
    #[derive(Serialize, Deserialize)]
    enum Stage {
        Many(Vec<Stage>),
        Solve {
            order: NonZeroU16,
            with: Solver,
            #[serde(default)]
            steps: u64,
            last: char,
        },
    }
    assert_eq!(
        defaults::<(f32, HashMap<u8, Option<Stage>>, bool)>(),
        [
            default("Solve.steps", 0u64),
            default("Solver.tolerance", Some(1e-9)),
            default("Solver.damping", [0.1, 0.0]),
            default("Solver.levels", Solver::default().levels),
            default("Solver.steps", Solver::default().steps),
        ]
    );
}

#[test]
fn a_hash_table_is_found_in_whatever_order() {
    fn many() -> HashMap<u8, HashSet<u8>> {
        (0..9).map(|key| (key, (0..key).collect())).collect()
    }
    #[derive(Serialize, Deserialize)]
    struct Table {
        #[serde(default = "many")]
        rows: HashMap<u8, HashSet<u8>>,
    }
    let [(_, found)] = defaults::<Table>().try_into().unwrap();
    assert_eq!(postcard::from_bytes(&found.unwrap()), Ok(many()));
}

#[test]
fn a_field_is_required_if_its_default_cannot_be_passed() {
    fn radians<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
        f64::deserialize(from).map(f64::to_radians)
    }
    fn half_turn() -> f64 {
        std::f64::consts::PI
    }
    fn changing() -> Option<u8> {
        static COUNT: AtomicU8 = AtomicU8::new(0);
        Some(COUNT.fetch_add(1, Ordering::Relaxed))
    }
    fn large() -> Vec<u8> {
        vec![1; 20_000]
    }
    #[derive(Serialize, Deserialize)]
    struct Awkward {
        #[serde(default = "half_turn", deserialize_with = "radians")]
        angle: f64,
        #[serde(default = "half_turn", skip_serializing)]
        #[expect(dead_code, reason = "it is never written")]
        unwritten: f64,
        #[serde(default = "large")]
        large: Vec<u8>,
    }
    #[derive(Serialize, Deserialize)]
    struct Changing {
        #[serde(default = "changing")]
        count: Option<u8>,
    }
    assert_eq!(defaults::<Awkward>(), []);
    assert_eq!(defaults::<Changing>(), [("Changing.count".into(), None)]);
}

#[test]
fn what_a_conversion_fills_in_is_left_to_it() {
    #[derive(Deserialize)]
    struct Given {
        size: u32,
        steps: Option<u32>,
        #[serde(default = "unset")]
        width: i32,
    }
    fn unset() -> i32 {
        -1
    }
    #[derive(Serialize, Deserialize)]
    #[serde(from = "Given")]
    struct Filled {
        size: u32,
        steps: Option<u32>,
        width: i32,
    }
    impl From<Given> for Filled {
        fn from(Given { size, steps, width }: Given) -> Self {
            let width = if width < 0 { 2 * size as i32 } else { width };
            Self { size, steps: steps.or(Some(10 * size)), width }
        }
    }
    assert_eq!(defaults::<Filled>(), []);
}
