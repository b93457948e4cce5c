// Loads the decoder of text files when the visitor first chooses one. It would be a third of the page.

/**
 * It throws a message.
 * @param {File} file
 */
export async function readText(file) {
  const bytes = await file.arrayBuffer().catch(() => {
    throw `${file.name} cannot be read. If it is a folder, choose the files in it instead.`;
  });
  let decoder;
  try {
    decoder = await import('../text-decoder.js');
    await decoder.default();
  } catch {
    throw `The part of the page that reads ${file.name} did not load. Check the connection and reload the page, or paste the text.`;
  }
  return decoder.decode(file.name, new Uint8Array(bytes));
}
