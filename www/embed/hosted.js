// The quantized models that a site serves beside its code. scripts/site fills in the list.

/** @type {{ model: string, precision: string, name: string, path: string, parts: number, bytes: number, sha256: string }[]} */
export const HOSTED = [];

const HERE = import.meta.url;

/** As `src/form/hosted.rs` reads them. */
export function hostedFiles() {
  return HOSTED.map(({ model, precision, name, path, parts, bytes, sha256 }) => ({
    model,
    precision,
    file: { name, url: new URL(path, HERE).href, parts, pin: { bytes, sha256 } },
  }));
}
