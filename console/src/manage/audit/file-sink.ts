// Somewhere to write a file a piece at a time, so that the page never holds all of it.

export interface FileSink {
  write(text: string): Promise<void> | void;
  close(): Promise<void> | void;
  /** Throws away what was written. */
  abort(): Promise<void> | void;
}

declare global {
  interface Window {
    showSaveFilePicker?: (options: { suggestedName: string }) => Promise<FileSystemFileHandle>;
  }
}

/** Time for the browser to begin its download. */
const URL_LIFETIME_MS = 60_000;

/** A browser keeps blobs outside the page's heap, and on disk when they grow. */
function downloadSink(name: string): FileSink {
  const blobs: Blob[] = [];
  return {
    write: (text) => void blobs.push(new Blob([text])),
    abort: () => void blobs.splice(0),
    close() {
      const href = URL.createObjectURL(new Blob(blobs, { type: 'application/octet-stream' }));
      Object.assign(document.createElement('a'), { href, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(href), URL_LIFETIME_MS);
    },
  };
}

export async function openSink(name: string): Promise<FileSink> {
  if (!window.showSaveFilePicker) return downloadSink(name);
  return (await window.showSaveFilePicker({ suggestedName: name })).createWritable();
}
