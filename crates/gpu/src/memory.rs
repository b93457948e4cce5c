//! Dispatches that only move or read memory.

use crate::buffer::Buffer;
use crate::kernel::{Dispatch, Shader, Wgsl};
use crate::matrix::Matrix;
use crate::model::GpuModel;
use crate::stages::Linear;

const THREADS: usize = 256;

/// Copies one buffer to the start of another, as far as it fits.
pub fn copy(from: &Buffer, to: &Buffer) -> Dispatch {
    Dispatch::light(
        Shader::new(&[Wgsl::Copy], THREADS),
        [from.clone(), to.clone()],
        64,
    )
}

/// Reads the weights that a token reads. Also returns their bytes.
pub fn read_weights(model: &GpuModel) -> (Vec<Dispatch>, u64) {
    /// The buffers that `read.wgsl` binds.
    const AT_ONCE: usize = 7;
    /// Of 16 bytes, by each thread from the largest buffer.
    const READS: u64 = 4;
    let mut buffers = Vec::new();
    for Linear { product, bands, .. } in model.linears() {
        let words = |buffer: &Buffer| {
            (product.read_of(model.spec.sizes, buffer.bytes() as usize) / 4).next_multiple_of(4)
        };
        buffers.extend(
            bands
                .iter()
                .flat_map(Matrix::buffers)
                .map(|buffer| buffer.prefix(words(buffer))),
        );
    }
    // Buffers of like size keep all threads busy.
    buffers.sort_unstable_by_key(|buffer| std::cmp::Reverse(buffer.bytes()));
    let bytes = buffers.iter().map(Buffer::bytes).sum();
    let [witness, filler] = [(); 2].map(|()| Buffer::empty(model.client(), 1));
    buffers.resize(buffers.len().next_multiple_of(AT_ONCE), filler);
    let dispatch = |buffers: &[Buffer]| {
        let workgroups = buffers[0].bytes().div_ceil(16 * READS * THREADS as u64) as usize;
        Dispatch::light(
            Shader::new(&[Wgsl::Read], THREADS),
            [std::slice::from_ref(&witness), buffers].concat(),
            workgroups,
        )
    };
    (buffers.chunks(AT_ONCE).map(dispatch).collect(), bytes)
}
