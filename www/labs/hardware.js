// Other hardware and larger models, as their makers publish them. Bandwidths are peaks, in bytes per second.

export const CHIPS = [
  {
    name: 'Apple M4 Max',
    bandwidth: 546e9,
    memory: 128e9,
    source: 'Apple',
    url: 'https://www.apple.com/newsroom/2024/10/apple-introduces-m4-pro-and-m4-max/',
  },
  {
    name: 'NVIDIA H100 SXM',
    bandwidth: 3.35e12,
    memory: 80e9,
    source: 'NVIDIA',
    url: 'https://www.nvidia.com/en-us/data-center/h100/',
  },
  {
    name: 'NVIDIA H200',
    bandwidth: 4.8e12,
    memory: 141e9,
    source: 'NVIDIA',
    url: 'https://www.nvidia.com/en-us/data-center/h200/',
  },
  {
    name: 'GroqCard',
    bandwidth: 80e12,
    memory: 230e6,
    isOnChip: true,
    source: 'Groq',
    url: 'https://groq.com/groqcard-accelerator/',
  },
  {
    name: 'Cerebras WSE-3',
    bandwidth: 21e15,
    memory: 44e9,
    isOnChip: true,
    source: 'Cerebras',
    url: 'https://www.cerebras.ai/blog/introducing-cerebras-inference-ai-at-instant-speed',
  },
];

/**
 * Parameters in billions, from each model's paper.
 * @type {[string, { total: number, active: number }][]}
 */
export const MODELS = [
  ['Llama 3 8B, arXiv 2407.21783', { total: 8, active: 8 }],
  ['Llama 3 70B, arXiv 2407.21783', { total: 70, active: 70 }],
  ['Mixtral 8x7B, arXiv 2401.04088', { total: 47, active: 13 }],
  ['DeepSeek-V3, arXiv 2412.19437', { total: 671, active: 37 }],
];
