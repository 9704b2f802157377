//! The GPU and plug-in calls outside a sandbox, where nothing grants either.

macro_rules! absent {
    ($($name:ident($($ty:ty),*) $(-> $result:ty)?;)*) => {$(
        pub(crate) fn $name($(_: $ty),*) $(-> $result)? {
            panic!("GPUs and plug-ins exist only when wasmpi runs the task")
        }
    )*};
}

absent! {
    allocate(u32, u64) -> u32;
    free(u32);
    synchronize(u32);
    write(u32, u64, &[u8]);
    read(u32, u64, &mut [u8]);
    load(u32, &[u8]) -> u32;
    launch(u32, &str, &[u32; 7], &[[u64; 2]]);
    call(&str, &[u8]) -> Vec<u8>;
}
