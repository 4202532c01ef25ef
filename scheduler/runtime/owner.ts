import { randomUUID } from "node:crypto";
import { readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import type { Owner, PipelineRow } from "../store/pipelines.ts";

/** Containers can share a host name and still number their processes apart. */
function hostId(): string {
  return process.platform === "linux" ? `${hostname()} ${readlinkSync("/proc/self/ns/pid")}` : hostname();
}

export const SELF: Owner = { id: randomUUID(), host: hostId(), pid: process.pid };

function exists(pid: number): boolean {
  try {
    process.kill(pid, 0);
    // A process that its parent has not waited for still takes signals.
    return process.platform !== "linux" || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "EPERM";
  }
}

/** Known only on this host. That spares the wait for a lease after a crash. */
export const isDead = (owner: Owner) =>
  owner.host === SELF.host && owner.id !== SELF.id && (owner.pid === SELF.pid || !exists(owner.pid));
export const isAlive = (owner: Owner) => owner.host === SELF.host && !isDead(owner);

/** For people. */
export const describeOwner = ({ host, pid }: Owner) => `${host.split(" ")[0]}:${pid}`;

export const isRunning = ({ is_leased, owner }: Pick<PipelineRow, "is_leased" | "owner">) =>
  is_leased && owner !== null && !isDead(owner);
