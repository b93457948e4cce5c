//! Chooses between the GPU and the CPU before any worker loads, so that a visitor without WebGPU
//! never downloads the GPU's.

use crate::storage::inventory;
use js_sys::{Object, Promise, Reflect};
use photofinish_protocol::{BackendKind, usual_threads};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

use super::backend_trial::{BackendTrial, Paces};
use super::memory::Memory;
use crate::lineup::{BackendChoice, LaneSpec};
use crate::scope::{global, property, user_agent};

/// What a lane runs on.
#[derive(Clone, Debug, PartialEq)]
pub struct Processor {
    pub backend: BackendKind,
    pub name: String,
    /// Why it was chosen, or why its speed is not a GPU's.
    pub note: Option<String>,
    pub is_software: bool,
    /// What `auto` goes by, where there is a real GPU to choose.
    pub trial: Option<BackendTrial>,
}

// web-sys has WebGPU only behind its unstable flag.
#[wasm_bindgen]
extern "C" {
    type Gpu;

    #[wasm_bindgen(method, catch, js_name = requestAdapter)]
    fn request_adapter(this: &Gpu, options: &Object) -> Result<Promise, JsValue>;
}

#[wasm_bindgen(raw_module = "./embed/start-worker.js")]
extern "C" {
    #[wasm_bindgen(js_name = nodeCores)]
    fn node_cores() -> Option<usize>;
}

struct Adapter {
    name: String,
    is_software: bool,
}

async fn find_adapter() -> Option<Adapter> {
    let gpu: Gpu = property(&global("navigator"), "gpu").unchecked_into();
    // The worker asks for the same.
    let options = Object::new();
    Reflect::set(
        &options,
        &"powerPreference".into(),
        &"high-performance".into(),
    )
    .ok()?;
    let adapter = JsFuture::from(gpu.request_adapter(&options).ok()?)
        .await
        .ok()
        .filter(JsValue::is_object)?;
    let info = property(&adapter, "info");
    let text = |name| {
        property(&info, name)
            .as_string()
            .filter(|text| !text.is_empty())
    };
    let family = || {
        Some(
            [text("vendor")?, text("architecture").unwrap_or_default()]
                .join(" ")
                .trim()
                .to_owned(),
        )
    };
    Some(Adapter {
        name: text("description")
            .or_else(family)
            .unwrap_or_else(|| "unnamed adapter".into()),
        // Older browsers have the flag on the adapter itself.
        is_software: [&info, &adapter]
            .iter()
            .any(|holder| property(holder, "isFallbackAdapter").is_truthy()),
    })
}

/// `None` on a computer whose browser does not tell.
pub fn memory() -> Option<Memory> {
    let navigator = global("navigator");
    let agent = user_agent();
    let reported = property(&navigator, "deviceMemory")
        .as_f64()
        .map(|gibibytes| (gibibytes * f64::from(1 << 30)) as u64);
    // An iPad says that it is a Mac.
    let is_phone = ["iPhone", "iPad", "Android"]
        .iter()
        .any(|word| agent.contains(word))
        || (agent.contains("Macintosh")
            && property(&navigator, "maxTouchPoints").as_f64() > Some(1.0));
    reported
        .map(Memory::Reported)
        .or(is_phone.then_some(Memory::Phone))
}

/// The threads that the CPU lanes have between them. `None` if the page cannot share memory among
/// workers.
pub fn threads() -> Option<usize> {
    if let Some(cores) = node_cores() {
        return Some(usual_threads(cores));
    }
    let cores = property(&global("navigator"), "hardwareConcurrency")
        .as_f64()
        .unwrap_or(1.0);
    let can_share =
        global("crossOriginIsolated").is_truthy() && global("SharedArrayBuffer").is_truthy();
    can_share.then(|| usual_threads(cores as usize))
}

pub fn cpu(note: Option<String>) -> Processor {
    Processor {
        backend: BackendKind::Cpu,
        name: "WebAssembly SIMD".into(),
        note,
        is_software: false,
        trial: None,
    }
}

/// A processor for each lane. All `auto` lanes get the same one, since a ratio across backends
/// would say nothing about the lanes. Until their trial has run, that is the GPU.
pub async fn choose(lanes: &[LaneSpec], cpu_threads: usize) -> Vec<Processor> {
    let specs = || {
        lanes
            .iter()
            .filter(|lane| lane.endpoint.is_none())
            .map(|lane| lane.backend)
    };
    let has = |spec| specs().any(|other| other == spec);
    let has_gpu = has(BackendChoice::Gpu) || has(BackendChoice::Burn);
    let adapter = if has(BackendChoice::Auto) || has_gpu {
        find_adapter().await
    } else {
        None
    };
    let leader = lanes
        .iter()
        .find(|lane| lane.endpoint.is_none() && lane.backend == BackendChoice::Auto);
    let is_real = adapter.as_ref().is_some_and(|adapter| !adapter.is_software);
    let are_small = is_real && are_small(lanes).await;
    let processor = |lane: &LaneSpec| match (&lane.endpoint, lane.backend, &adapter, leader) {
        (Some(endpoint), ..) => Processor {
            backend: BackendKind::Remote,
            name: endpoint.origin().unwrap_or_default().into(),
            ..cpu(None)
        },
        (_, BackendChoice::Cpu, ..) => cpu(None),
        (_, _, None, _) => cpu(Some(
            "The browser offered no WebGPU adapter, so the lanes run on the CPU.".into(),
        )),
        (
            _,
            BackendChoice::Auto,
            Some(Adapter {
                is_software: true,
                name,
            }),
            _,
        ) => cpu(Some(format!(
            "The browser offered only a software WebGPU adapter ({name}), so the lanes run on the \
             CPU."
        ))),
        // They keep company with the lanes that have been given a backend.
        (_, BackendChoice::Auto, Some(adapter), Some(leader)) => {
            match [has(BackendChoice::Cpu), has_gpu] {
                [true, false] => cpu(None),
                [false, true] => gpu(adapter),
                _ if are_small => cpu(Some(
                    "A file this small runs on the CPU, which starts sooner than a GPU.".into(),
                )),
                _ => measured(adapter, leader, cpu_threads),
            }
        }
        (_, BackendChoice::Burn, Some(adapter), _) => Processor {
            backend: BackendKind::Burn,
            ..gpu(adapter)
        },
        (_, _, Some(adapter), _) => gpu(adapter),
    };
    lanes.iter().map(processor).collect()
}

/// Whether each `auto` lane has only files that take less time to run than a GPU takes to start.
async fn are_small(lanes: &[LaneSpec]) -> bool {
    const SMALL_BYTES: u64 = 32_000_000;
    let auto = lanes
        .iter()
        .filter(|lane| lane.backend == BackendChoice::Auto);
    for source in auto.flat_map(LaneSpec::sources) {
        if inventory::gguf_bytes(source)
            .await
            .is_none_or(|bytes| bytes > SMALL_BYTES)
        {
            return false;
        }
    }
    true
}

/// The GPU that a student can be trained on, or why there is none.
pub async fn for_training(choice: BackendChoice) -> Result<Processor, &'static str> {
    if choice == BackendChoice::Cpu {
        return Err("The backend is set to the CPU");
    }
    match find_adapter()
        .await
        .ok_or("The browser offered no WebGPU adapter")?
    {
        Adapter {
            is_software: true, ..
        } if choice == BackendChoice::Auto => {
            Err("The browser offered only a software WebGPU adapter")
        }
        adapter => Ok(gpu(&adapter)),
    }
}

fn gpu(
    &Adapter {
        ref name,
        is_software,
    }: &Adapter,
) -> Processor {
    let note = is_software.then(|| {
        "This is a software WebGPU adapter, so its speed says nothing about a GPU.".into()
    });
    Processor {
        backend: BackendKind::Gpu,
        name: name.clone(),
        note,
        is_software,
        trial: None,
    }
}

fn measured(adapter: &Adapter, leader: &LaneSpec, cpu_threads: usize) -> Processor {
    let trial = BackendTrial::new(&leader.source.id, &adapter.name, cpu_threads);
    let paces = trial.recall();
    let winner = if paces.map(Paces::winner) == Some(BackendKind::Cpu) {
        cpu(None)
    } else {
        gpu(adapter)
    };
    Processor {
        note: paces.map(|paces| paces.sentence(&leader.source.title)),
        trial: Some(trial),
        ..winner
    }
}
