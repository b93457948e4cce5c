//! Starts burn's runtime without its kernel compiler, which would be a tenth of a lane's worker.
//!
//! CubeCL's own ways to start always take that compiler along, although a kernel that is WGSL already never passes through it.

use std::sync::Arc;

use cubecl::client::Client;
use cubecl::ir::{DeviceIdentity, DeviceProperties, HardwareProperties, MemoryDeviceProperties};
use cubecl::prelude::KernelDefinition;
use cubecl::profile::TimingMethod;
use cubecl::server::{LaunchError, ServerUtilities};
use cubecl::wgpu::{
    AutoRepresentation, CompilerInfo, RuntimeOptions, WgpuCompiler, WgpuDevice, WgpuRuntime, WgpuServer, wgpu,
};
use cubecl::{CompilationError, Compiler, CubeKernel, WgpuCompilationOptions};
use cubecl_common::device::{Device as _, ServiceId};
use cubecl_server::allocator::ContiguousMemoryLayoutPolicy;
use cubecl_server::kernel::CompiledKernel;
use cubecl_server::runtime::Runtime;
use photofinish_engine::Error;

use crate::connection::{Started, no_adapter};

/// This one needs `timestamp-query` only for profiling, which a lane never does. In a browser, the other panics at once.
const TIMING: TimingMethod = TimingMethod::Device;

/// Passes a kernel's own source on, and refuses a kernel that has none.
#[derive(Clone, Debug)]
struct WgslOnly;

impl Compiler for WgslOnly {
    type Representation = std::convert::Infallible;
    type CompilationOptions = ();

    fn compile(&mut self, _: KernelDefinition, (): &()) -> Result<Self::Representation, CompilationError> {
        Err(CompilationError::Generic { reason: "this worker runs only WGSL".into(), backtrace: Default::default() })
    }

    fn extension(&self) -> &'static str {
        self.lang_tag()
    }

    fn lang_tag(&self) -> &'static str {
        "wgsl"
    }
}

impl WgpuCompiler for WgslOnly {
    fn init(_: wgpu::Backend, _: &WgpuCompilationOptions) -> Self {
        Self
    }

    fn compile_kernel(
        &mut self,
        _: &mut WgpuServer<Self>,
        kernel: Box<dyn CubeKernel>,
        definition: KernelDefinition,
    ) -> Result<CompiledKernel<Self>, CompilationError> {
        CompiledKernel::compile(&*kernel, definition, self, &())
    }

    fn validate_ir(&self, _: &Option<Self::Representation>, _: &DeviceProperties) -> Result<(), LaunchError> {
        Ok(())
    }

    fn normalize_repr(&self, _: Option<Self::Representation>) -> (CompilerInfo, Option<AutoRepresentation>) {
        (CompilerInfo::None, None)
    }
}

/// The runtime sizes its buffers and checks each launch by the limits. Only a compiler would read the other fields.
fn properties(limits: &wgpu::Limits) -> DeviceProperties {
    let memory = MemoryDeviceProperties::new(
        limits.max_buffer_size.min(limits.max_storage_buffer_binding_size),
        limits.min_storage_buffer_offset_alignment.max(limits.min_uniform_buffer_offset_alignment).into(),
    );
    let hardware = HardwareProperties {
        max_bindings: limits.max_storage_buffers_per_shader_stage,
        max_shared_memory_size: limits.max_compute_workgroup_storage_size as usize,
        max_cube_count: [limits.max_compute_workgroups_per_dimension; 3].into(),
        max_units_per_cube: limits.max_compute_invocations_per_workgroup,
        max_cube_dim: (
            limits.max_compute_workgroup_size_x,
            limits.max_compute_workgroup_size_y,
            limits.max_compute_workgroup_size_z,
        ),
        load_width: 0,
        plane_size_min: 0,
        plane_size_max: 0,
        max_vector_size: 0,
        cube_mma_reserved_shared_memory: 0,
        vector_register_count: None,
        num_streaming_multiprocessors: None,
        num_tensor_cores: None,
        min_tensor_cores_dim: None,
        num_cpu_cores: None,
        last_level_cache_size: None,
    };
    DeviceProperties::new(Default::default(), memory, hardware, TIMING, DeviceIdentity::default())
}

/// On the fastest adapter, with all that its limits allow.
pub async fn start(options: RuntimeOptions) -> Result<Started, Error> {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
    let fastest =
        wgpu::RequestAdapterOptions { power_preference: wgpu::PowerPreference::HighPerformance, ..Default::default() };
    let adapter = instance.request_adapter(&fastest).await.map_err(|_| no_adapter())?;
    let wanted = wgpu::DeviceDescriptor { required_limits: adapter.limits(), ..Default::default() };
    let (device, queue) = adapter.request_device(&wanted).await.map_err(|error| Error::Gpu(error.to_string()))?;

    let (id, properties) = (WgpuDevice::default().to_id(), properties(&device.limits()));
    let memory = properties.memory.clone();
    let (utilities, captures) = ServerUtilities::init(
        ServiceId::of::<WgpuServer<WgslOnly>>(id),
        "wgsl",
        properties,
        WgpuRuntime::<WgslOnly>::target_properties(),
        Arc::default(),
        ContiguousMemoryLayoutPolicy::new(memory.alignment as usize),
    );
    let server = WgpuServer::<WgslOnly>::new(
        memory,
        options.memory_config,
        WgpuCompilationOptions::default(),
        device.clone(),
        queue.clone(),
        options.tasks_max,
        adapter.get_info().backend,
        TIMING,
        utilities,
        captures,
    );
    let client = Client::try_init(id, server).map_err(|error| Error::Gpu(format!("{error:?}")))?;
    Ok(Started { client, adapter, device, queue })
}
