/// The host's product, as `docs/guest-abi.md` lays it out.
mod host {
    #[repr(C)]
    pub struct Matrix {
        first: *const u8,
        row_stride: isize,
        column_stride: isize,
        is_conjugated: u32,
    }

    pub fn matrix<T>(first: *const T, row_stride: isize, column_stride: isize, is_conjugated: bool) -> Matrix {
        Matrix { first: first.cast(), row_stride, column_stride, is_conjugated: is_conjugated.into() }
    }

    #[repr(C)]
    pub struct Product {
        pub kind: u32,
        pub m_n_k: [usize; 3],
        pub a_b_c: [Matrix; 3],
        pub alpha: [f64; 2],
        pub beta: [f64; 2],
    }

    #[link(wasm_import_module = "wasmpi_v1")]
    extern "C" {
        pub fn matrix_product(product: &Product);
    }
}
