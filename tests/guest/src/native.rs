//! Tasks that use GPUs and plug-ins.

use wasmpi_guest::gpu::{Device, Shape};
use wasmpi_guest::{host, task};

#[task]
fn my_gpus() -> (String, Vec<String>) {
    (host::processor_name(), host::gpu_ids())
}

#[task]
fn gpus_when_met(mine: &str, theirs: &str) -> Vec<String> {
    crate::behaviour::meet(mine, theirs).unwrap();
    host::gpu_ids()
}

#[task]
fn on_gpu(how: &str) {
    let device = Device::new(u32::from(how == "second device"));
    // A copy of more than one piece.
    let len = if matches!(how, "copy" | "overrun") { 5 << 20 } else { 100 };
    let buffer = device.allocate::<u32>(len);
    let one = Shape::covering(1, 1);
    assert!(buffer.to_vec().iter().all(|number| *number == 0), "a buffer starts zeroed");
    let launch = |kernel, argument| {
        let kernels = device.load(include_str!("trouble.ptx"));
        kernels.launch(kernel, one, &[argument]);
        std::mem::forget(kernels);
    };
    match how {
        "copy" => {
            let numbers: Vec<u32> = (1..5 << 20).collect();
            buffer.write(1, &numbers);
            assert!(buffer.to_vec().into_iter().eq(0..5 << 20));
        }
        "leak" => std::mem::forget(device.allocate::<u8>(64 << 20)),
        "too much" => _ = device.allocate::<u8>(1 << 50),
        "overrun" => buffer.write((5 << 20) - 1, &[1, 2]),
        "bad image" => _ = device.load("not PTX"),
        "bad PTX" => _ = device.load(include_str!("trouble.ptx").replace("ret;", "nonsense;")),
        "no kernel" => launch("absent", 0u64.into()),
        "too few" => device.load(include_str!("trouble.ptx")).launch("poke", one, &[]),
        "much shared" => {
            let mut shape = one;
            shape.shared_bytes = 60 << 10;
            device.load(include_str!("trouble.ptx")).launch("poke", shape, &[(&buffer).into()]);
        }
        "both shared" => {
            let mut shape = one;
            shape.shared_bytes = 40 << 10;
            device.load(include_str!("trouble.ptx")).launch("stash", shape, &[1f32.into()]);
        }
        "too wide" => launch("stash", 1f64.into()),
        "fault" => launch("poke", 8u64.into()),
        "spin" => launch("spin", (&buffer).into()),
        _ => {}
    }
    // So that only the end of the task waits for its kernels.
    std::mem::forget(buffer);
}

#[task]
fn call_plugin(name: &str) -> String {
    String::from_utf8(host::call(name, b"in")).unwrap()
}
