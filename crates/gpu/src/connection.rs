//! The line to the GPU: burn's client, the answers that come back, and the errors.

use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};

use cubecl::client::Client;
use cubecl::server::ServerError;
use cubecl::wgpu::{AutoGraphicsApi, RuntimeOptions, WgpuDevice, WgpuInitError, try_init_setup_async, wgpu};
use photofinish_engine::Error;

use crate::BoxedFuture;
use crate::backlog::Readback;
use crate::buffer::Buffer;

/// More dispatches than a token needs, so that burn seldom submits in the middle of one.
const DISPATCHES_PER_SUBMIT: usize = 1024;

pub fn failed(error: ServerError) -> Error {
    // The rest is a backtrace.
    Error::Gpu(error.to_string().lines().take(3).map(str::trim).collect::<Vec<_>>().join(" "))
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
struct Fault(Arc<OnceLock<String>>);

impl Fault {
    fn note(&self, error: &wgpu::Error) {
        self.0.get_or_init(|| error.to_string().split_whitespace().take(40).collect::<Vec<_>>().join(" "));
    }

    fn check(&self) -> Result<(), Error> {
        self.0.get().map_or(Ok(()), |fault| Err(Error::Gpu(fault.clone())))
    }
}

/// burn's runtime, and what it runs on.
pub struct Started {
    pub client: Client,
    pub adapter: wgpu::Adapter,
    pub device: wgpu::Device,
    #[cfg_attr(not(target_arch = "wasm32"), expect(dead_code, reason = "only a browser's queue needs nudging"))]
    pub queue: wgpu::Queue,
}

pub fn no_adapter() -> Error {
    Error::Gpu("no adapter was found".into())
}

fn refused(error: WgpuInitError) -> Error {
    match error {
        WgpuInitError::AdapterUnavailable { .. } => no_adapter(),
        other => Error::Gpu(other.to_string()),
    }
}

fn options() -> Result<RuntimeOptions, Error> {
    RuntimeOptions::with_tasks_max(Some(DISPATCHES_PER_SUBMIT)).map_err(refused)
}

impl Connection {
    /// Opens the system's preferred adapter, once per process.
    pub fn open() -> BoxedFuture<'static, Self> {
        Box::pin(async {
            let preferred = WgpuDevice::default();
            let setup = try_init_setup_async::<AutoGraphicsApi>(&preferred, options()?).await.map_err(refused)?;
            // CubeCL would panic at its first use.
            if cfg!(target_arch = "wasm32") && !setup.adapter.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
                return Err(Error::Gpu("it lacks “timestamp-query”, which burn needs in a browser".into()));
            }
            Ok(Self::new(Started {
                client: cubecl::Device::Wgpu(preferred).client(),
                adapter: setup.adapter,
                device: setup.device,
                queue: setup.queue,
            }))
        })
    }

    pub fn open_for_wgsl() -> BoxedFuture<'static, Self> {
        Box::pin(async { crate::wgsl_server::start(options()?).await.map(Self::new) })
    }

    fn new(started: Started) -> Self {
        let fault = Fault::default();
        let first = fault.clone();
        // This replaces the default handler, which panics.
        started.device.on_uncaptured_error(Arc::new(move |error| first.note(&error)));
        Self {
            client: started.client,
            adapter: started.adapter.get_info(),
            features: started.device.features(),
            fault,
            #[cfg(target_arch = "wasm32")]
            browser: crate::browser::Browser::new(started.device, started.queue),
        }
    }

    /// In a browser, an error is known only once a later readback has come.
    pub fn check(&self) -> Result<(), Error> {
        self.fault.check()
    }

    /// Submits the queue and starts the copy now. It fails if anything that was asked of the GPU before has failed.
    pub fn read(&self, buffer: &Buffer, first_word: usize, words: usize) -> Readback {
        let (client, slice, fault) = (self.client.clone(), buffer.slice(first_word, words), self.fault.clone());
        let mut reading: Readback = Box::pin(async move {
            Ok(bytemuck::pod_collect_to_vec(&client.read_async(vec![slice]).await.map_err(failed)?[0][..]))
        });
        if let Poll::Ready(words) = reading.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            reading = Box::pin(std::future::ready(words));
        }
        #[cfg(target_arch = "wasm32")]
        let reading = self.browser.watch(reading, {
            let fault = fault.clone();
            move |error| fault.note(error)
        });
        Box::pin(async move {
            let words = reading.await;
            fault.check().and(words)
        })
    }
}
