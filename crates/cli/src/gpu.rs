//! The commands on `--backend gpu`, which a build without the `gpu` feature lacks.

use anyhow::Result;
use photofinish_engine::Precision;
use photofinish_gpu::GpuDevice;
use photofinish_protocol::BackendKind;
use photofinish_train::BurnDevice;

use crate::arguments::Command;
use crate::bench::Table;
use crate::{compare, eval, generate, terminal, training};

pub async fn run(command: &Command) -> Result<()> {
    let device = GpuDevice::open().await?;
    let name = device.adapter_name();
    let is_software = device.is_software();
    if is_software {
        say!("note: {name} is a software adapter, so its speed says nothing about a GPU");
    }
    match command {
        Command::Generate(options) => generate::run(options, device.clone(), name).await,
        Command::Compare(options) => compare::run(options, device).await,
        Command::Eval(options) => eval::run(options, device, BackendKind::Gpu).await,
        Command::Bench(options) => {
            let mut table = Table::measure(options, device.clone()).await?;
            if let Err(error) = table
                .add(BurnDevice::from(&device), Precision::F32, true)
                .await
            {
                say!(
                    "note: the table has no plain burn. {}",
                    terminal::escaped(&error.to_string())
                );
            }
            table.print(BackendKind::Gpu, name, is_software)
        }
        Command::Distill(_) | Command::Mend(_) | Command::Finetune(_) => {
            training::run(command, device.clone(), BurnDevice::from(&device)).await
        }
        Command::Pull { .. } | Command::Cache(_) | Command::Quantize(_) => {
            unreachable!("it has no --backend")
        }
    }
}
