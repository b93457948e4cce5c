//! Arrays of 4-byte words on the GPU, each held by one of burn's tensors.

use std::sync::Arc;

use burn_backend::{DType, Shape};
use burn_wgpu::{CubeTensor, WgpuDevice};
use bytemuck::Pod;
use cubecl::bytes::Bytes;
use cubecl::client::Client;
use cubecl::server::Handle;

/// WebGPU's default limit on one binding. GPT-2's f32 token table is larger, so matrices come in
/// segments.
pub const BINDING_BYTES: usize = 128 << 20;

/// Its clones share its memory.
#[derive(Clone)]
pub struct Buffer {
    allocation: Arc<Allocation>,
    words: usize,
}

struct Allocation(CubeTensor);

#[cfg(target_arch = "wasm32")]
impl Drop for Allocation {
    fn drop(&mut self) {
        crate::browser::destroy_soon(self.0.clone());
    }
}

impl Buffer {
    /// Each buffer is an allocation of its own. A pool would round weights up, and WebGPU forbids
    /// binding one allocation both read-only and writable in a dispatch.
    pub fn empty(client: &Client, words: usize) -> Self {
        // A multiple of 16 bytes, so that any buffer can be bound as vectors.
        let words = words.max(1).next_multiple_of(4);
        let handle = client.memory_dedicated_allocation((), |()| client.empty(4 * words));
        let device = WgpuDevice::default().into();
        let tensor = CubeTensor::new_contiguous(
            client.clone(),
            device,
            Shape::new([words]),
            handle,
            DType::U32,
        );
        Self {
            allocation: Arc::new(Allocation(tensor)),
            words,
        }
    }

    pub fn holding<T: Pod + Send + Sync>(client: &Client, values: &[T]) -> Self {
        let buffer = Self::empty(client, size_of_val(values) / 4);
        if !values.is_empty() {
            buffer.write(0, values);
        }
        buffer
    }

    pub fn bytes(&self) -> u64 {
        4 * self.words as u64
    }

    /// Its first words, in the same memory.
    pub fn prefix(&self, words: usize) -> Self {
        Self {
            allocation: self.allocation.clone(),
            words,
        }
    }

    pub fn whole(&self) -> Handle {
        self.slice(0, self.words)
    }

    pub fn slice(&self, first_word: usize, words: usize) -> Handle {
        let handle = self.allocation.0.handle.clone();
        let after = handle.size_in_used() - 4 * (first_word + words) as u64;
        handle.offset_start(4 * first_word as u64).offset_end(after)
    }

    /// Lands after the dispatches that came before it.
    pub fn write<T: Pod + Send + Sync>(&self, first_word: usize, values: &[T]) {
        let place = self.slice(first_word, size_of_val(values) / 4);
        self.allocation
            .0
            .client
            .write(&place, Bytes::from_elems(values.to_vec()));
    }
}
