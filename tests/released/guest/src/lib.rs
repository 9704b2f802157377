//! Uses every public item of each released guest SDK. Add to it, and never change what is here.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::hash::Hash;
use std::ops::DerefMut;
use std::sync::OnceLock;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wasmpi_guest::comm::{self, Message, Op};
use wasmpi_guest::gpu::{Argument, Buffer, Device, Kernels, Shape};
use wasmpi_guest::host::{self, Gpu};
use wasmpi_guest::{Array, Bytes, Element, Raw, init, task};

static DRAWN_AT_INIT: OnceLock<u64> = OnceLock::new();

#[init]
fn set_up() -> Result<(), getrandom::Error> {
    let drawn = getrandom::u64()?;
    DRAWN_AT_INIT.get_or_init(|| drawn);
    Ok(())
}

/// A random number from the snapshot, and one from this call.
#[task]
fn draw(_replica: u32) -> (u64, u64) {
    (*DRAWN_AT_INIT.get().unwrap(), getrandom::u64().unwrap())
}

#[derive(Serialize, Deserialize)]
enum Method {
    Euler,
    Fixed(f32),
    Adaptive { tolerance: f64 },
}

#[derive(Serialize, Deserialize)]
struct Settings {
    name: String,
    method: Method,
    #[serde(default)]
    steps: u128,
    weights: Option<BTreeMap<char, (i8, bool)>>,
}

#[task]
fn echo(settings: Settings) -> Settings {
    settings
}

#[task]
fn borrow(text: &str, numbers: &[i32]) -> Result<String, String> {
    match numbers {
        [] => Err(format!("{text} has no numbers")),
        _ => Ok(format!("{text} {numbers:?}")),
    }
}

#[task]
fn bulk(bytes: Bytes, array: Array<f64>, raw: Raw<(u8, String)>) -> (Bytes, Array<f64>, Raw<u8>) {
    let (Bytes(bytes), Array(array), Raw((number, _))) = (bytes, array, raw);
    (reversed(bytes), reversed(array), Raw(number))
}

fn reversed<T, Wrapper>(items: Vec<T>) -> Wrapper
where
    Wrapper: From<Vec<T>> + Into<Vec<T>> + FromIterator<T> + DerefMut<Target = Vec<T>>,
{
    let mut wrapped = Wrapper::from(items);
    wrapped.reverse();
    wrapped.into().into_iter().collect()
}

/// Ends in the way that it is told to.
#[task]
fn end_by(how: &str) {
    match how {
        "panic" => panic!("as told"),
        "trap" => std::process::abort(),
        "timeout" => std::thread::sleep(std::time::Duration::MAX),
        "out_of_memory" => _ = std::hint::black_box(vec![1u8; 1 << 30]),
        "comm" => comm::recv(0, 0),
        "gpu" => Device::new(0).synchronize(),
        _ => println!("{how}"),
    }
}

/// Copies the variable `TEXT` and the file `/in/text` to `/out/text`.
#[task]
fn copy_text() -> std::io::Result<String> {
    let text = std::env::var("TEXT").unwrap() + &std::fs::read_to_string("/in/text")?;
    std::fs::write("/out/text", &text)?;
    Ok(text)
}

#[task]
fn place() -> ([u32; 3], bool, Vec<String>) {
    let is_placed = host::pool_rank() >= host::rank() && !host::processor_name().is_empty();
    ([host::rank(), host::size(), host::local_rank()], is_placed, host::gpu_ids())
}

#[task]
fn messages() -> String {
    let (rank, size) = (host::rank(), host::size());
    let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    comm::send(next, 1, "text");
    comm::send(next, 2, &rank);
    comm::send_slice(next, 3, &[f64::from(rank); 2]);
    let mut numbers = [0.0; 3];
    let count: usize = comm::recv_into(previous, 3, &mut numbers);
    let Message { from, tag, value, .. } = comm::recv_any::<u32>(None, Some(2));
    format!("{from} {tag} {value} {} {count} {numbers:?}", comm::recv::<String>(previous, 1))
}

/// With `len` over 32 the numbers go through the launcher's own collectives.
#[task]
fn collectives(len: usize) -> String {
    let (rank, size) = (host::rank(), host::size());
    comm::barrier();
    let mut word = format!("from {rank}");
    comm::broadcast(size - 1, &mut word);
    let mut numbers = vec![i64::from(rank); len];
    comm::broadcast_slice(size - 1, &mut numbers);
    comm::reduce(0, &mut numbers, Op::Sum);
    let own: Vec<u32> = (0..size).map(|to| 10 * rank + to).collect();
    let (scattered, gathered): (u32, Option<Vec<u32>>) =
        (comm::scatter(0, &own), comm::gather(0, &rank));
    let exchanged: [Vec<u32>; 2] = [comm::all_gather(&rank), comm::all_to_all(&own)];
    let reduced = [Op::Sum, Op::Product, Op::Min, Op::Max].map(|op| {
        let mut numbers = vec![f64::from(rank) + 2.0; len];
        comm::all_reduce(&mut numbers, op);
        numbers[len - 1]
    });
    format!("{word} {} {scattered} {gathered:?} {exchanged:?} {reduced:?}", numbers[len - 1])
}

#[task]
fn cards() -> Vec<String> {
    let describe = |Gpu { id, uuid, name, pci_bus_id, compute_capability, memory, .. }| {
        let (sizes, names): (((u32, u32), u64), [String; 4]) =
            ((compute_capability, memory), [id, uuid, name, pci_bus_id]);
        format!("{names:?} {sizes:?}")
    };
    host::gpus().into_iter().map(describe).collect()
}

#[task]
fn saxpy(ptx: &str, a: f32) -> (Vec<f32>, [f32; 1]) {
    let device = Device::new(0);
    let (x, y): (Buffer<f32>, Buffer<f32>) = (device.upload(&[1.0, 2.0]), device.allocate(2));
    y.write(1, &[0.5]);
    let (kernels, mut shape): (Kernels, _) = (device.load(ptx), Shape::covering(2, 32));
    let Shape { grid, block, shared_bytes, .. } = Shape::new([1; 3], [32, 1, 1]);
    assert_eq!((shape.grid, shape.block), (grid, block));
    shape.shared_bytes = shared_bytes;
    let arguments = [Argument::from(2u32), a.into(), Argument::from(&x), (&y).into()];
    kernels.launch("saxpy", shape, &arguments);
    device.synchronize();
    let mut last = [0.0];
    y.read(1, &mut last);
    (y.to_vec(), last)
}

#[task]
fn plugin(name: &str, input: &str) -> String {
    String::from_utf8(host::call(name, input.as_bytes())).unwrap()
}

/// The traits that callers may rely on. It only has to compile.
const _: fn() = || {
    fn value<T: Clone + Debug + Default + Ord + Hash + Serialize + DeserializeOwned>() {}
    fn record<T: Clone + Debug + Eq + Serialize + DeserializeOwned + Send + Sync>() {}
    fn comparable<T: Clone + Debug + Eq + Send + Sync>() {}
    fn copied<T: Copy + Debug + Send + Sync>() {}
    fn handle<T: Debug + Send + Sync>() {}
    fn element<T: Element>() {}

    let _ = [value::<Bytes>, value::<Array<u8>>, value::<Raw<u8>>];
    let _ = [record::<Op>, record::<Gpu>, comparable::<Message<u8>>, comparable::<Shape>];
    let _ = [copied::<Op>, copied::<Device>, copied::<Shape>, copied::<Argument>];
    let _ = (handle::<Buffer<u8>>, handle::<Kernels>, Gpu::default());
    let _ = [element::<u8>, element::<u16>, element::<u32>, element::<u64>, element::<f32>];
    let _ = [element::<i8>, element::<i16>, element::<i32>, element::<i64>, element::<f64>];
};

/// Groups of ranks, and the receive that does not wait. It only has to compile.
const _: fn(&mut [f64]) = |numbers| {
    let group: comm::Group = comm::split(0u32, 0u32).split(0u32, 0u32);
    let _: (u32, u32, &[u32]) = (group.rank(), group.size(), group.members());
    group.barrier();
    group.broadcast(0, &mut String::new());
    group.broadcast_slice(0, numbers);
    let _: (u8, Option<Vec<u8>>) = (group.scatter(0, &[0]), group.gather(0, &0));
    let _: [Vec<u8>; 2] = [group.all_gather(&0), group.all_to_all(&[0])];
    group.reduce(0, numbers, Op::Sum);
    group.all_reduce(numbers, Op::Sum);
    let _: Option<Message<u8>> = comm::try_recv(None, Some(0u32));
};

/// FFTs. It only has to compile.
pub fn transforms<T: wasmpi_guest::fft::Float>(signal: &mut [[T; 2]]) {
    wasmpi_guest::fft::forward::<T>(signal);
    wasmpi_guest::fft::inverse::<T>(signal);
}

/// Checkpoints. It only has to compile.
const _: fn() = || {
    use wasmpi_guest::checkpoint;

    let state: Option<Vec<u8>> = checkpoint::load::<Vec<u8>>();
    if checkpoint::due() {
        checkpoint::save::<Vec<u8>>(&state.unwrap_or_default());
    }
};
