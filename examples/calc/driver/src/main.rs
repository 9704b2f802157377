//! Submits the tasks of `examples/calc`. Give it the path that `wasmpi build` printed.

use std::time::Duration;

use wasmpi::Executor;

#[tokio::main(flavor = "current_thread")]
async fn main() -> wasmpi::Result<()> {
    let module = std::env::args().nth(1).unwrap_or("calc.wasm".into());
    let exe = Executor::builder().max_workers(2).oversubscribe(true).start().await?;
    eprintln!("{} ranks under {}", exe.info().ranks.len(), exe.info().launcher);

    // Both are running before either is awaited.
    let answer = exe.submit::<u64>(&module, "calc", (42,));
    let divide = exe.task(&module, "divide").timeout(Duration::from_secs(10));
    let mistake = divide.submit::<f64>((1.0, 0.0));
    println!("calc: {}", (&answer).await?);
    if let Err(error) = mistake.await {
        println!("divide: {} error: {error}", error.kind());
    }

    let mut results = exe.map::<u64>(&module, "calc", 1..=1000);
    let mut sum = 0;
    while let Some(result) = results.next().await {
        sum += result?;
    }
    println!("sum: {sum}");

    // A future is an argument, alone or in a list.
    let again = exe.submit::<u64>(&module, "calc", (&answer,));
    let total = exe.submit::<u64>(&module, "sum", (wasmpi::all([&answer, &again]),));
    let mean = exe.task(&module, "mean").ranks(2).submit::<f64>((0.5,));
    println!("fan-in: {}\nmean: {}", total.await?, mean.await?);

    exe.shutdown().await
}
