// Uploads and downloads a document. It is the same code whether the service keeps its files in S3 or in a directory.
import * as operations from "./generated";
import { type Session, describe, send, serviceUrl } from "./service";

async function sha256(file: File): Promise<string> {
  const hash = new Uint8Array(await crypto.subtle.digest("SHA-256", await file.arrayBuffer()));
  return Array.from(hash, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

// ANCHOR: upload
export async function upload(session: Session, id: string, file: File): Promise<void> {
  const { client } = session;
  const declared = { name: file.name, contentType: file.type || "application/octet-stream", size: file.size, sha256: await sha256(file) };
  const { data, error } = await client.mutation(operations.Attach, { id, file: declared, key: crypto.randomUUID() });
  const upload = data?.sent?.receipt?.uploads[0];
  if (!upload?.url) throw new Error(error ? describe(error) : data?.sent?.refusal?.message);

  const headers = Object.fromEntries(upload.headers.map(({ name, value }) => [name, value]));
  const stored = await fetch(serviceUrl(upload.url), { method: "PUT", headers, body: file }).catch(() => undefined);
  if (!stored?.ok) {
    await send(session, operations.Detach, { id, file: upload.blob.id });
    throw new Error(`${file.name} was not stored (${stored?.status ?? "no connection"})`);
  }

  const confirmed = await client.mutation(operations.ConfirmUpload, { blob: upload.blob.id });
  if (confirmed.error) throw new Error(describe(confirmed.error));
}
// ANCHOR_END: upload

/** A URL lasts only minutes, so it is asked for at the click. The browser saves the file, and stays on the page. */
export async function download({ client }: Session, id: string, blob: string): Promise<void> {
  const { data, error } = await client.query(operations.Download, { id, blob });
  if (!data?.dossiersDownload) throw new Error(error && describe(error));
  location.assign(serviceUrl(data.dossiersDownload.url));
}
