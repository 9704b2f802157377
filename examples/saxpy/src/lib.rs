//! A CUDA kernel, checked against the CPU. Run it with `--gpus 1 --allow-gpu-kernels`.

use wasmpi_guest::gpu::{Device, Shape};
use wasmpi_guest::task;

/// Computes a x + y for n elements on the GPU, and returns the sum if the CPU agrees on each.
#[task]
fn saxpy(n: u32, a: f32) -> Result<f64, String> {
    let x: Vec<f32> = (0..n).map(|i| (i % 1000) as f32).collect();
    let y: Vec<f32> = (0..n).map(|i| (i % 7) as f32).collect();

    let device = Device::new(0);
    let on_gpu_x = device.upload(&x);
    let on_gpu_y = device.upload(&y);
    let arguments = [n.into(), a.into(), (&on_gpu_x).into(), (&on_gpu_y).into()];
    device.load(include_str!("saxpy.ptx")).launch("saxpy", Shape::covering(n, 256), &arguments);
    let result = on_gpu_y.to_vec();

    match (0..x.len()).find(|i| result[*i] != a.mul_add(x[*i], y[*i])) {
        Some(i) => Err(format!("the GPU gives {} for element {i}", result[i])),
        None => Ok(result.into_iter().map(f64::from).sum()),
    }
}
