export interface Placed {
  /** Its pipeline's. */
  id: string;
  /** Who runs it now. */
  worker: string | undefined;
}

/**
 * The worker for each replica: a pipeline's replicas apart, and then the same number on each, moving few of those that run.
 * Every worker works this out from the same rows, and does its own part.
 */
export function place(replicas: readonly Placed[], workers: readonly string[]): string[] {
  const loads = new Map(workers.toSorted().map((worker) => [worker, 0]));
  const siblings = new Map<string, number>();
  const places: string[] = [];
  const burden = (id: string, worker: string) =>
    (siblings.get(id + worker) ?? 0) * replicas.length + (loads.get(worker) ?? 0);
  function count(index: number, change: number): void {
    const worker = places[index];
    const pair = replicas[index].id + worker;
    loads.set(worker, (loads.get(worker) ?? 0) + change);
    siblings.set(pair, (siblings.get(pair) ?? 0) + change);
  }
  /** Says whether it has found a better place. */
  function settle(index: number): boolean {
    const { id } = replicas[index];
    const before = places[index];
    if (before !== undefined) count(index, -1);
    for (const worker of loads.keys())
      if (places[index] === undefined || burden(id, worker) < burden(id, places[index])) places[index] = worker;
    count(index, 1);
    return places[index] !== before;
  }

  const indexes = [...replicas.keys()];
  const running = indexes.filter((index) => loads.has(replicas[index].worker ?? ""));
  for (const index of running) {
    places[index] = replicas[index].worker as string;
    count(index, 1);
  }
  const free = indexes.filter((index) => places[index] === undefined);
  while (free.filter(settle).length > 0 || running.filter(settle).length > 0);
  return places;
}
