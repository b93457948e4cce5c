//! Buffers on the GPU, through burn's compute client.

use bytemuck::Pod;
use cubecl::bytes::Bytes;
use cubecl::client::Client;
use cubecl::server::Handle;

/// An array of 4-byte words.
#[derive(Clone)]
pub struct Buffer {
    pub handle: Handle,
}

impl Buffer {
    /// Each buffer is an allocation of its own. A pool would round weights up, and WebGPU forbids
    /// binding one allocation both read-only and writable in a dispatch.
    pub fn empty(client: &Client, words: usize) -> Self {
        // A multiple of 16 bytes, so that any buffer can be bound as vectors.
        let bytes = words.max(1).next_multiple_of(4) * 4;
        Self { handle: client.memory_dedicated_allocation((), |()| client.empty(bytes)) }
    }

    pub fn holding<T: Pod + Send + Sync>(client: &Client, values: &[T]) -> Self {
        let buffer = Self::empty(client, size_of_val(values) / 4);
        if !values.is_empty() {
            buffer.write(client, 0, values);
        }
        buffer
    }

    pub fn bytes(&self) -> u64 {
        self.handle.size_in_used()
    }

    pub fn slice(&self, first_word: usize, words: usize) -> Handle {
        let (start, end) = (first_word as u64 * 4, (first_word + words) as u64 * 4);
        self.handle.clone().offset_start(start).offset_end(self.bytes() - end)
    }

    /// Lands after the dispatches that came before it.
    pub fn write<T: Pod + Send + Sync>(&self, client: &Client, first_word: usize, values: &[T]) {
        client.write(&self.slice(first_word, size_of_val(values) / 4), Bytes::from_elems(values.to_vec()));
    }
}
