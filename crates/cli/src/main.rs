//! The `photofinish` command: the page's engine and backends in a terminal.

mod arguments;
mod bench;
mod cache;
mod compare;
mod eval;
mod generate;
mod hub;
mod limits;
mod model;
mod network;
mod partial;
mod place;
mod progress;
mod quantize;
mod reference;
mod remote;
mod strategy;
mod team;
mod terminal;
mod text_file;
mod tunings;

use std::io::ErrorKind;
use std::process::ExitCode;

use anyhow::Result;
use photofinish_cpu::CpuDevice;
use photofinish_engine::Precision;
use photofinish_gpu::GpuDevice;
use photofinish_protocol::BackendKind;

use crate::arguments::{Arguments, BackendName, Command};
use crate::limits::Limits;
use crate::model::Model;

fn main() -> ExitCode {
    std::panic::set_hook(Box::new(|panic| {
        let cause = terminal::escaped(panic.payload_as_str().unwrap_or("no reason given"));
        eprintln!("error: Photofinish crashed ({cause}). Try another model or backend, and please report this.");
        std::process::exit(1);
    }));
    match pollster::block_on(run(Arguments::read().command)) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has all that it wants, as in `photofinish generate … | head`.
        Err(error) if error.downcast_ref::<std::io::Error>().is_some_and(|io| io.kind() == ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) if error.is::<Limits>() => {
            eprintln!("{error}");
            ExitCode::from(3)
        }
        Err(error) => {
            eprintln!("error: {}", terminal::escaped(&error.to_string()));
            if matches!(error.downcast_ref(), Some(photofinish_engine::Error::Gpu(_))) {
                eprintln!("Run it with --backend cpu instead.");
            }
            ExitCode::FAILURE
        }
    }
}

async fn run(command: Command) -> Result<()> {
    match command {
        Command::Pull { model } => pull(&model).await,
        Command::Cache(options) => cache::run(&options),
        Command::Generate(options) => match options.shared.backend {
            BackendName::Cpu => generate::run(&options, CpuDevice, photofinish_cpu::instruction_set()).await,
            BackendName::Gpu => {
                let device = open_gpu().await?;
                generate::run(&options, device.clone(), device.adapter_name()).await
            }
        },
        Command::Compare(options) => match options.shared.backend {
            BackendName::Cpu => compare::run(&options, CpuDevice).await,
            BackendName::Gpu => compare::run(&options, open_gpu().await?).await,
        },
        Command::Eval(options) => match options.shared.backend {
            BackendName::Cpu => eval::run(&options, CpuDevice, BackendKind::Cpu).await,
            BackendName::Gpu => eval::run(&options, open_gpu().await?, BackendKind::Gpu).await,
        },
        Command::Quantize(options) => quantize::run(&options).await,
        Command::Bench(options) if options.shared.is_on_cpu() => bench::run(&options, None).await,
        Command::Bench(options) => bench::run(&options, Some(open_gpu().await?)).await,
    }
}

/// Loads the model once, so that only files that really work are kept.
async fn pull(name: &str) -> Result<()> {
    let mut model = Model::open(name).await?;
    model.load_as(CpuDevice, Precision::F32.into()).await?;
    if let Err(error) = model.read_template().await {
        eprintln!("note: its chat template, if it has one, is left for the first chat. {error}");
    }
    if !model.place.is_kept() {
        anyhow::bail!("{name} could not be kept. Free some space, or set PHOTOFINISH_CACHE to another folder.");
    }
    eprintln!("{name} is ready in {}", model.place.root().display());
    Ok(())
}

async fn open_gpu() -> Result<GpuDevice> {
    let device = GpuDevice::open().await?;
    if device.is_software() {
        eprintln!("note: {} is a software adapter, so its speed says nothing about a GPU", device.adapter_name());
    }
    Ok(device)
}
