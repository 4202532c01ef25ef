import { existsSync, fsyncSync } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { PGlite } from "@electric-sql/pglite";

const BYTEA = 17;

const OPTIONS = {
  // PGlite's own conversions go byte by byte.
  serializers: { [BYTEA]: (bytes: Uint8Array) => `\\x${Buffer.from(bytes).toString("hex")}` },
  parsers: { [BYTEA]: (text: string) => Buffer.from(text.slice(2), "hex") },
  // -F turns syncing off, and of the ways to sync only fsync reaches the file system.
  startParams: [...PGlite.defaultStartParams.filter((flag) => flag !== "-F"), "-c", "wal_sync_method=fsync"],
};

/** Emscripten's view of the host's files has no fsync of its own. */
function syncToDisk({ Module }: PGlite): void {
  Object(Module).NODEFS.stream_ops.fsync = ({ nfd }: { nfd: number }) => fsyncSync(nfd);
}

/** The caller must hold the directory: two processes on one would lose rows. */
export async function openPGlite(directory: string): Promise<PGlite> {
  if (!existsSync(directory)) {
    // Made aside, so that a first start that is killed leaves no half of a store.
    const draft = `${directory}.new`;
    await rm(draft, { recursive: true, force: true });
    await (await PGlite.create(draft)).close();
    await rename(draft, directory);
  }
  const pglite = await PGlite.create(directory, OPTIONS);
  syncToDisk(pglite);
  return pglite;
}
