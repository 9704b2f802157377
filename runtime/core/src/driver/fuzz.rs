//! The property of host calls, which takes a whole pool to check.

use std::fs;
use std::sync::LazyLock;
use std::time::Duration;

use arbitrary::{Result, Unstructured};
use wasmpi_abi::Bytes;

use super::{Expected, Pool};
use crate::cluster::{Launcher, PoolConfig};
use crate::module::{LoadedModule, ModuleRef};
use crate::sandbox::fuzz::{DATA_BYTES, STEP_WORDS, STEPS, interpreter};
use crate::sandbox::run_in_process;
use crate::task::options::{DirGrant, Options};
use crate::testing::some;

/// The paths with which the guest's data ends.
const PATHS: [&str; 6] = ["a", "d", "d/a", "..", "../kept", "/"];

/// Whatever host calls one or two ranks make, the task ends, the pool lives, and nothing outside
/// the granted folder changes.
pub(crate) fn host_calls(u: &mut Unstructured) -> Result<()> {
    static POOL: LazyLock<(Pool, ModuleRef, Vec<usize>)> = LazyLock::new(|| {
        let config = PoolConfig {
            launcher: Launcher::Embedded,
            workers: Some(2),
            oversubscribe: true,
            ..PoolConfig::default()
        };
        let pool = futures::executor::block_on(Pool::start(config).unwrap().ready()).unwrap();
        let (text, arities) =
            run_in_process(None, |sandbox, _| Ok::<_, String>(interpreter(sandbox))).unwrap();
        let module = LoadedModule::from_bytes(wat::parse_str(text).unwrap()).unwrap();
        (pool, ModuleRef::Loaded(module), arities)
    });
    let (pool, module, arities) = &*POOL;
    let ranks = u.int_in_range(1..=2)?;
    let mut scripts = [script(u, arities)?; 2];
    if u.ratio(1, 3)? {
        scripts[1] = script(u, arities)?;
    }
    let mut input: Vec<u8> = some(u, 32, |u| Ok((argument(u)? as u32).to_le_bytes()))?.concat();
    input.resize(DATA_BYTES - 8 * PATHS.len(), 0);
    input.extend(PATHS.map(|path| format!("{path:\0<8}")).concat().bytes());
    input.extend_from_slice(bytemuck::bytes_of(&scripts));

    let outer = tempfile::tempdir().unwrap();
    let granted = outer.path().join("granted");
    let kept = outer.path().join("kept");
    fs::create_dir_all(granted.join("d")).and_then(|()| fs::write(&kept, "kept")).unwrap();
    let mut options = Options { ranks: Some(ranks), ..Options::default() };
    let sandbox = options.sandbox_mut();
    sandbox.timeout = Some(Duration::from_millis(20));
    sandbox.memory = Some(1 << 20);
    sandbox.grants.dirs.push(DirGrant { host: granted, guest: "/t".into(), writable: true });
    sandbox.grants.env.insert("A".into(), "b".into());
    let call = pool.submit(None, || {
        pool.call(module, "t", &options.into(), Expected::anything(false), &(Bytes(input),))
    });
    if let Err(error) = call.wait() {
        assert!(!error.to_string().contains("a bug in wasmpi"), "{error}");
    }
    assert_eq!(call.report().unwrap().attempts, 1);
    assert_eq!(
        (fs::read_dir(outer.path()).unwrap().count(), &*fs::read_to_string(kept).unwrap()),
        (2, "kept")
    );
    Ok(())
}

fn script(u: &mut Unstructured, arities: &[usize]) -> Result<[[i64; STEP_WORDS]; STEPS]> {
    let mut steps = [[-1; STEP_WORDS]; STEPS];
    for step in &mut steps[..u.int_in_range(1..=STEPS)?] {
        let import = u.choose_index(arities.len())?;
        step[0] = import as i64;
        for word in &mut step[1..=arities[import]] {
            *word = argument(u)?;
        }
    }
    Ok(steps)
}

fn argument(u: &mut Unstructured) -> Result<i64> {
    Ok(match u.int_in_range(0..=15)? {
        0..=3 => u.int_in_range(0..=1)?,
        4..=8 => u.int_in_range(0..=7)?,
        9..=11 => 8 * u.int_in_range(0..=63)?,
        12 | 13 => (DATA_BYTES - 8 * u.int_in_range(1..=PATHS.len())?) as i64,
        14 => *u.choose(&[-1, 65528, 65535, 65536, i32::MAX.into(), i64::MAX])?,
        _ => u.arbitrary()?,
    })
}

#[test]
fn host_calls_on_seeded_inputs() {
    crate::testing::check_seeded(host_calls, 1500);
}
