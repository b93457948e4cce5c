//! The typed keys and values of a GGUF file, as they are read and as they are written.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::Error;

pub struct Metadata<'a> {
    pub file: &'a str,
    pub values: Map<String, Value>,
}

impl Metadata<'_> {
    // Inlined for each key, it would make the workers larger.
    #[inline(never)]
    pub fn optional<'v, T: Deserialize<'v>>(&'v self, key: &str) -> Result<Option<T>, Error> {
        let value = self.values.get(key).map(T::deserialize).transpose();
        value.map_err(|cause| Error::bad_file(self.file, format!("its {key} is wrong ({cause})")))
    }

    #[inline(never)]
    pub fn required<'v, T: Deserialize<'v>>(&'v self, key: &str) -> Result<T, Error> {
        self.optional(key)?
            .ok_or_else(|| Error::bad_file(self.file, format!("it has no {key}")))
    }
}

/// Something that a header can hold.
pub trait Typed {
    const KIND: u32;

    fn write(self, out: &mut Vec<u8>);
}

macro_rules! numbers {
    ($($number:ty = $kind:literal),*) => {$(
        impl Typed for $number {
            const KIND: u32 = $kind;

            fn write(self, out: &mut Vec<u8>) {
                out.extend(self.to_le_bytes());
            }
        }
    )*};
}

numbers!(u32 = 4, i32 = 5, f32 = 6, u64 = 10);

impl Typed for bool {
    const KIND: u32 = 7;

    fn write(self, out: &mut Vec<u8>) {
        out.push(self.into());
    }
}

impl Typed for &str {
    const KIND: u32 = 8;

    fn write(self, out: &mut Vec<u8>) {
        (self.len() as u64).write(out);
        out.extend(self.bytes());
    }
}

impl Typed for String {
    const KIND: u32 = 8;

    fn write(self, out: &mut Vec<u8>) {
        self.as_str().write(out);
    }
}

impl<T: Typed> Typed for Vec<T> {
    const KIND: u32 = 9;

    fn write(self, out: &mut Vec<u8>) {
        T::KIND.write(out);
        (self.len() as u64).write(out);
        for item in self {
            item.write(out);
        }
    }
}

/// The metadata so far.
#[derive(Default)]
pub struct Entries {
    pub count: u64,
    pub bytes: Vec<u8>,
}

impl Entries {
    pub fn add<T: Typed>(&mut self, key: &str, value: T) {
        key.write(&mut self.bytes);
        T::KIND.write(&mut self.bytes);
        value.write(&mut self.bytes);
        self.count += 1;
    }
}
