//! The processor that burn's tensor operations run on.

use burn::tensor::{Tensor, TensorData};
use photofinish_engine::Error;
#[cfg(feature = "gpu")]
use photofinish_gpu::GpuDevice;

/// Quantized weights are widened to f32 on it.
#[derive(Clone)]
pub struct BurnDevice {
    pub(crate) burn: burn::tensor::Device,
    /// It hears of the adapter's errors.
    #[cfg(feature = "gpu")]
    gpu: Option<GpuDevice>,
}

#[cfg(feature = "gpu")]
impl From<&GpuDevice> for BurnDevice {
    fn from(device: &GpuDevice) -> Self {
        Self {
            burn: cubecl::wgpu::WgpuDevice::default().into(),
            gpu: Some(device.clone()),
        }
    }
}

impl BurnDevice {
    /// The first call in a process sets the threads.
    #[cfg(feature = "cpu")]
    pub fn cpu(threads: usize) -> Self {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build_global()
            .ok();
        Self {
            burn: burn::tensor::Device::flex(),
            #[cfg(feature = "gpu")]
            gpu: None,
        }
    }

    /// Its tensors record what is done to them, so that it can be differentiated.
    pub(crate) fn recording(&self) -> Self {
        let mut device = self.clone();
        device.burn = device.burn.autodiff();
        device
    }

    pub(crate) fn is_cpu(&self) -> bool {
        #[cfg(feature = "gpu")]
        return self.gpu.is_none();
        #[cfg(not(feature = "gpu"))]
        true
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        #[cfg(feature = "gpu")]
        self.gpu.iter().try_for_each(GpuDevice::check)?;
        Ok(())
    }

    /// burn would report a table that is too large only once it has been used.
    #[cfg(feature = "gpu")]
    pub(crate) fn check_room(&self, shape: photofinish_engine::Shape) -> Result<(), Error> {
        let bytes = 4 * shape.rows as u64 * shape.columns as u64;
        match self.gpu.as_ref().map(GpuDevice::largest_buffer) {
            Some(most) if bytes > most => Err(Error::Gpu(format!(
                "burn needs one buffer of {} MB for a matrix of this model, and the adapter’s \
                 largest is {} MB",
                bytes.div_ceil(1_000_000),
                most / 1_000_000
            ))),
            _ => Ok(()),
        }
    }

    pub(crate) fn table(&self, values: Vec<f32>, columns: usize) -> Tensor<2> {
        let rows = values.len() / columns;
        Tensor::from_data(TensorData::new(values, [rows, columns]), &self.burn)
    }

    pub(crate) async fn read(&self, table: Tensor<2>) -> Result<Vec<f32>, Error> {
        let reading = async move {
            let failed = |error: &dyn std::fmt::Debug| Error::Gpu(format!("{error:?}"));
            let data = table
                .into_data_async()
                .await
                .map_err(|error| failed(&error))?;
            data.try_into_vec().map_err(|error| failed(&error))
        };
        #[cfg(feature = "gpu")]
        if let Some(gpu) = &self.gpu {
            return gpu.watch(reading).await;
        }
        reading.await
    }
}
