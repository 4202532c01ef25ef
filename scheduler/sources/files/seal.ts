// Tells whether a file is still as it was in the part that has been read, at a cost that follows how much it has grown.
import type { OpenFile } from "./open-file.ts";

/** What a run checks of a file that has grown: this much, and some times its growth, so that it comes to the end. */
const SWEEP_BYTES = 2 ** 24;
const SWEEP_PER_NEW_BYTE = 8;
/** A write within one tick of the file system's clock leaves a file's times as they were. */
const TICK_MS = 2000;

/** A check that is under way. */
interface Sweep {
  at: number;
  checksum: number;
  /** Whether the file has been written to since it began, perhaps behind `at`. */
  isOutdated?: boolean;
}

export interface Seal {
  /** Of all the file's bytes up to its mark's size. */
  checksum: number;
  stamp: string;
  sweep?: Sweep;
}

/** A mark of an earlier release has no seal. */
interface Sealed {
  size: number;
  inode: number;
  seal?: Seal;
}

const NEW_SWEEP: Sweep = { at: 0, checksum: 0 };

function sealWith({ stamp, changedMs }: OpenFile, checksum: number, sweep?: Sweep): Seal {
  const owed = sweep ?? (Math.abs(Date.now() - changedMs) < TICK_MS ? NEW_SWEEP : undefined);
  return { checksum, stamp, ...(owed && { sweep: owed }) };
}

/** For all of the file. `earlier` is for a part of it, and has just been checked. */
export async function sealOf(file: OpenFile, earlier?: Sealed): Promise<Seal> {
  const [start, before] = earlier?.seal ? [earlier.size, earlier.seal.checksum] : [0, 0];
  return sealWith(file, await file.checksum(start, file.size, before), earlier?.seal?.sweep);
}

/**
 * The seal as of now, or nothing if the file has been edited. It is checked whole, unless it looks appended to: checking
 * all of a log for each few lines would take ever longer, so that is spread over the runs.
 */
export async function checkSeal(file: OpenFile, { size, inode, seal }: Sealed): Promise<Seal | undefined> {
  if (!seal) return sealWith(file, await file.checksum(0, size, 0));
  const isTouched = file.stamp !== seal.stamp;
  if (!isTouched && !seal.sweep) return seal;
  const mayBeSpread = !isTouched || (file.size > size && file.inode === inode);
  const from = (mayBeSpread && seal.sweep) || NEW_SWEEP;
  const at = mayBeSpread ? Math.min(size, from.at + SWEEP_BYTES + SWEEP_PER_NEW_BYTE * (file.size - size)) : size;
  const checksum = await file.checksum(from.at, at, from.checksum);
  const isOutdated = Boolean(from.isOutdated) || (isTouched && from.at > 0);
  if (at < size) return sealWith(file, seal.checksum, { at, checksum, isOutdated });
  // An edit that an earlier run passed over may have been undone since.
  const isSame = checksum === seal.checksum || (from.at > 0 && (await file.checksum(0, size, 0)) === seal.checksum);
  return isSame ? sealWith(file, seal.checksum, isOutdated ? NEW_SWEEP : undefined) : undefined;
}
