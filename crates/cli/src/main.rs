//! The `photofinish` command: the page's engine and backends in a terminal.

mod arguments;
mod compare;
mod generate;
mod hub;
mod model;
mod progress;
mod text_file;

use std::io::ErrorKind;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use photofinish_cpu::CpuDevice;
use photofinish_engine::{Description, Precision};
use photofinish_gpu::GpuDevice;

use crate::arguments::{Arguments, BackendName, Command};
use crate::model::Model;

fn main() -> ExitCode {
    match pollster::block_on(run(Arguments::parse().command)) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has all that it wants, as in `photofinish generate … | head`.
        Err(error) if error.downcast_ref::<std::io::Error>().is_some_and(|io| io.kind() == ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error}");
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
        Command::Generate(options) => match options.shared.backend {
            BackendName::Cpu => generate::run(&options, CpuDevice, photofinish_cpu::instruction_set()).await,
            BackendName::Gpu => {
                let device = open_gpu(&[options.precision]).await?;
                generate::run(&options, device.clone(), device.adapter_name()).await
            }
        },
        Command::Compare(options) => match options.shared.backend {
            BackendName::Cpu => compare::run(&options, CpuDevice).await,
            BackendName::Gpu => compare::run(&options, open_gpu(&[Precision::F32, options.fast]).await?).await,
        },
    }
}

/// Loads the model once, so that only files that really work are kept.
async fn pull(name: &str) -> Result<()> {
    let mut model = Model::find(name)?;
    Description::read(&mut model).await?.load(&mut model, CpuDevice, Precision::F32).await?;
    eprintln!("{name} is ready in {}", model.folder().display());
    Ok(())
}

async fn open_gpu(precisions: &[Precision]) -> Result<GpuDevice> {
    let device = GpuDevice::open(precisions).await?;
    if device.is_software() {
        eprintln!("note: {} is a software adapter, so its speed says nothing about a GPU", device.adapter_name());
    }
    Ok(device)
}
