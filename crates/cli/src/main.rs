//! The `photofinish` command: the page's engine and backends in a terminal.

#![deny(clippy::print_stderr, clippy::print_stdout)]

/// Writes a line to stderr. Unlike `eprintln!`, it goes on when nobody reads that.
macro_rules! say {
    ($($text:tt)*) => {
        _ = std::io::Write::write_fmt(&mut std::io::stderr(), format_args!("{}\n", format_args!($($text)*)))
    };
}

mod arguments;
mod asking;
mod bench;
mod cache;
mod compare;
mod disk;
mod eval;
mod generate;
#[cfg(feature = "gpu")]
mod gpu;
mod hosted;
mod hub;
mod limits;
mod location;
mod model;
mod network;
mod notices;
mod output;
mod own_text;
mod partial;
mod progress;
mod quantize;
mod reference;
mod remote;
mod screens;
mod search;
mod session;
mod strategy;
mod terminal;
mod text_file;
#[cfg(feature = "train")]
mod training;
mod tunings;
mod update;

use std::io::ErrorKind;
use std::process::ExitCode;

use anyhow::Result;
use photofinish_cpu::CpuDevice;
use photofinish_engine::Precision;
use photofinish_protocol::BackendKind;

use crate::arguments::{Arguments, Command};
use crate::bench::Table;
use crate::limits::Limits;

fn main() -> ExitCode {
    std::panic::set_hook(Box::new(|panic| {
        let cause = terminal::escaped(panic.payload_as_str().unwrap_or("no reason given"));
        say!(
            "error: Photofinish crashed ({cause}). Try another model or backend, and please \
             report this."
        );
        std::process::exit(1);
    }));
    match pollster::block_on(run(Arguments::read().command)) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has all that it wants, as in `photofinish generate … | head`.
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|io| io.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) if error.is::<Limits>() => {
            say!("{error}");
            ExitCode::from(3)
        }
        Err(error) => {
            say!("error: {}", terminal::escaped(&error.to_string()));
            if matches!(
                error.downcast_ref(),
                Some(photofinish_engine::Error::Gpu(_))
            ) {
                say!("Run it with --backend cpu instead.");
            }
            ExitCode::FAILURE
        }
    }
}

async fn run(command: Command) -> Result<()> {
    let processor = photofinish_cpu::instruction_set();
    match &command {
        #[cfg(feature = "gpu")]
        _ if command.is_on_gpu() => gpu::run(&command).await,
        #[cfg(not(feature = "gpu"))]
        _ if command.is_on_gpu() => {
            anyhow::bail!(
                "This build has no GPU backend. Use --backend cpu, or build it without \
                 --no-default-features."
            )
        }
        Command::Pull { model } => pull(model).await,
        Command::Cache(options) => cache::run(options),
        Command::Generate(options) => generate::run(options, CpuDevice, processor).await,
        Command::Compare(options) => compare::run(options, CpuDevice).await,
        Command::Eval(options) => eval::run(options, CpuDevice, BackendKind::Cpu).await,
        Command::Quantize(options) => quantize::run(options).await,
        #[cfg(feature = "train")]
        Command::Distill(_) | Command::Mend(_) | Command::Finetune(_) => {
            let threads = command.training().map_or(1, |flags| flags.threads.count());
            training::run(
                &command,
                CpuDevice,
                photofinish_train::BurnDevice::cpu(threads),
            )
            .await
        }
        #[cfg(not(feature = "train"))]
        Command::Distill(_) | Command::Mend(_) | Command::Finetune(_) => {
            anyhow::bail!(
                "This build cannot train. Build it with --features train, or without \
                 --no-default-features."
            )
        }
        Command::Bench(options) => {
            Table::measure(options, CpuDevice)
                .await?
                .print(BackendKind::Cpu, processor, false)
        }
    }
}

/// Loads the model once, so that only files that really work are kept.
async fn pull(name: &str) -> Result<()> {
    let mut model = model::open(name).await?;
    let published = model.description.published_half.unwrap_or(Precision::F32);
    model.load(&CpuDevice, published).await?;
    if let Err(error) = model.read_template().await {
        say!("note: its chat template, if it has one, is left for the first chat. {error}");
    }
    if !model.files.is_kept() {
        anyhow::bail!(
            "{name} could not be kept. Free some space, or set PHOTOFINISH_CACHE to another \
             folder."
        );
    }
    say!("{name} is ready in {}", model.files.root().display());
    Ok(())
}
