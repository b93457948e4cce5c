//! The line to the GPU: burn's client, the answers that come back, and the errors.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use burn_wgpu::graphics::AutoGraphicsApi;
use burn_wgpu::{RuntimeOptions, WgpuDevice, WgpuInitError, try_init_setup_async, wgpu};
use cubecl::client::Client;
use cubecl::server::ServerError;
use photofinish_engine::Error;

use crate::BoxedFuture;
use crate::backlog::Readback;
use crate::buffer::Buffer;

/// More dispatches than a token needs, so that burn seldom submits in the middle of one.
const DISPATCHES_PER_SUBMIT: usize = 1024;

pub fn failed(error: ServerError) -> Error {
    // The rest is a backtrace.
    Error::Gpu(
        error
            .to_string()
            .lines()
            .take(3)
            .map(str::trim)
            .collect::<Vec<_>>()
            .join(" "),
    )
}

fn refused(error: WgpuInitError) -> Error {
    match error {
        WgpuInitError::AdapterUnavailable { .. } => Error::Gpu("no adapter was found".into()),
        // In a browser, the rest is a script's stack.
        other => Error::Gpu(
            other
                .to_string()
                .lines()
                .next()
                .unwrap_or_default()
                .replace("JsValue(", ""),
        ),
    }
}

#[derive(Clone)]
pub struct Connection {
    pub client: Client,
    pub adapter: wgpu::AdapterInfo,
    pub features: wgpu::Features,
    fault: Fault,
    #[cfg(target_arch = "wasm32")]
    browser: std::rc::Rc<crate::browser::Browser>,
}

/// The first error that the device reported. Whatever it computed since cannot be trusted.
#[derive(Clone, Default)]
struct Fault(Arc<Mutex<Option<String>>>);

impl Fault {
    fn words(&self) -> MutexGuard<'_, Option<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note(&self, error: &wgpu::Error) {
        self.words().get_or_insert_with(|| {
            error
                .to_string()
                .split_whitespace()
                .take(40)
                .collect::<Vec<_>>()
                .join(" ")
        });
    }

    fn check(&self) -> Result<(), Error> {
        self.words()
            .clone()
            .map_or(Ok(()), |fault| Err(Error::Gpu(fault)))
    }
}

impl Connection {
    pub fn is_software(&self) -> bool {
        self.adapter.device_type == wgpu::DeviceType::Cpu
    }

    /// Opens the system's preferred adapter as burn's default device, once per process.
    pub fn open() -> BoxedFuture<'static, Self> {
        Box::pin(async {
            let preferred = WgpuDevice::default();
            let options =
                RuntimeOptions::with_tasks_max(Some(DISPATCHES_PER_SUBMIT)).map_err(refused)?;
            let setup = try_init_setup_async::<AutoGraphicsApi>(&preferred, options)
                .await
                .map_err(refused)?;
            let fault = Fault::default();
            let first = fault.clone();
            // This replaces the default handler, which panics.
            setup
                .device
                .on_uncaptured_error(Arc::new(move |error| first.note(&error)));
            Ok(Self {
                client: cubecl::Device::Wgpu(preferred).client(),
                adapter: setup.adapter.get_info(),
                features: setup.device.features(),
                fault,
                #[cfg(target_arch = "wasm32")]
                browser: crate::browser::Browser::new(setup.device, setup.queue),
            })
        })
    }

    /// In a browser, an error is known only once a later readback has come.
    pub fn check(&self) -> Result<(), Error> {
        self.fault.check()
    }

    /// Waits for all that has been asked of the GPU, and fails if any of it has.
    pub async fn finish(&self) -> Result<(), Error> {
        self.read(&Buffer::holding(&self.client, &[0u32]), 0, 1)
            .await
            .map(drop)
    }

    /// After work that was only a trial, and has failed. A device that is lost fails here too.
    pub async fn recover(&self) -> Result<(), Error> {
        _ = self.finish().await;
        self.fault.words().take();
        self.finish().await
    }

    pub fn read(&self, buffer: &Buffer, first_word: usize, words: usize) -> Readback {
        let client = self.client.clone();
        let slice = buffer.slice(first_word, words);
        self.watch(Box::pin(async move {
            let bytes = client.read_async(vec![slice]).await.map_err(failed)?;
            Ok(bytemuck::pod_collect_to_vec(&bytes[0][..]))
        }))
    }

    /// Starts a readback now, which submits the queue. It fails if anything that was asked of the
    /// GPU before has failed.
    pub fn watch<T: 'static>(
        &self,
        mut reading: BoxedFuture<'static, T>,
    ) -> BoxedFuture<'static, T> {
        if let Poll::Ready(values) = reading
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()))
        {
            reading = Box::pin(std::future::ready(values));
        }
        let fault = self.fault.clone();
        #[cfg(target_arch = "wasm32")]
        let reading = self.browser.watch(reading, {
            let fault = fault.clone();
            move |error| fault.note(error)
        });
        Box::pin(async move {
            let values = reading.await;
            fault.check().and(values)
        })
    }
}
