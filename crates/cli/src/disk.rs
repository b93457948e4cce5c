//! Feeds a file on disk to whatever takes its bytes.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use photofinish_engine::{Consumer, Error};

use crate::progress;

pub fn read_file(path: &Path, consumer: &mut impl Consumer) -> Result<(), Error> {
    let unreadable = |error: io::Error| match error.kind() {
        ErrorKind::NotFound => Error::Missing(path.display().to_string()),
        _ => Error::Storage(format!(
            "Cannot read {} ({error}). Check the file and its permissions.",
            path.display()
        )),
    };
    let file = File::open(path).map_err(unreadable)?;
    let name = path.file_name().unwrap_or_default().display();
    let bar = progress::bytes(
        format!("Reading {name}"),
        file.metadata().ok().map(|metadata| metadata.len()),
    );
    for_each_chunk(bar.wrap_read(file), |chunk| {
        consumer.feed(chunk.map_err(unreadable)?)
    })?;
    consumer.end()
}

/// Hands over each chunk that is read, or the error that ends the reading.
pub fn for_each_chunk(
    mut reader: impl Read,
    mut take: impl FnMut(io::Result<&[u8]>) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut buffer = vec![0; 256 << 10];
    loop {
        match reader.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            read => take(read.map(|length| &buffer[..length]))?,
        }
    }
}
