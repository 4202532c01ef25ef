import { ownsStoredKey } from "../../replicas/share.ts";
import type { StateHome } from "../../sources/source.ts";
import { Role } from "./frame.ts";
import type { SegmentId } from "./outbox.ts";
import { type JoinPosition, positionOf } from "./position.ts";
import { StateTable } from "./state-table.ts";

const FIRST: SegmentId = [1, 0];

/**
 * Copies the state of replicas that have all come to `common` into the new tables of their heirs, and returns where each
 * of those starts. All get the right side. A left key's claims go to its new owner, and a waiting record to any one heir.
 */
export async function handOver(
  replicas: { home: StateHome; position: unknown }[],
  heirs: StateHome[],
  common: unknown,
): Promise<JoinPosition[]> {
  const open = (home: StateHome) => StateTable.open(home.server, home.tableFor("join"));
  const olds = await Promise.all(
    replicas.map(async ({ home, position }) => ({ table: await open(home), ...positionOf(position, home.generation) })),
  );
  const [first] = olds;
  const leftNames = [...new Set(olds.flatMap((old) => old.leftNames))];
  const positions: JoinPosition[] = [];
  for (const [index, home] of heirs.entries()) {
    const place = { index, count: heirs.length };
    const table = await open(home);
    const copy = (rows: string) => table.copy(FIRST, rows);
    let { nextId } = first;
    await copy(first.table.heldRights(first.id[0]));
    await copy(first.table.claimRows(first.id[0], Role.RightClaim, "1"));
    for (const [number, old] of olds.entries()) {
      await copy(old.table.claimRows(old.id[0], Role.LeftClaim, ownsStoredKey(place)));
      if (number % heirs.length !== index) continue;
      await copy(old.table.waitingRows(old.id[0], nextId));
      nextId += old.waiting;
    }
    await table.mark(FIRST);
    const { clockMs, rightNames } = first;
    const start = positionOf(common, home.generation);
    positions.push({ ...start, id: FIRST, nextId, waiting: nextId - first.nextId, clockMs, leftNames, rightNames });
  }
  return positions;
}
