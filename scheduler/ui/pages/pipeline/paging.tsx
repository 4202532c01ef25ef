import { ChevronLeft, ChevronRight } from "lucide-preact";
import { useState } from "preact/hooks";
import { Button } from "../../parts/button.tsx";
import { useLoaded } from "../../requests.ts";

interface PageOf<Item> {
  items: Item[];
  next: string | null;
}

/** Shows one page of a list at a time, and keeps it fresh. */
export function usePaged<Item>(
  load: (request: { query: { after?: string; limit: number }; signal: AbortSignal }) => Promise<PageOf<Item>>,
  limit: number,
) {
  const [trail, setTrail] = useState<string[]>([]);
  const after = trail.at(-1);
  async function loadPage(signal: AbortSignal) {
    const page = await load({ query: { after, limit }, signal });
    // What this page held may have been deleted.
    if (page.items.length === 0 && after !== undefined) setTrail(trail.slice(0, -1));
    return page;
  }
  const loaded = useLoaded(loadPage, after, { everyMs: 4000 });
  return {
    ...loaded,
    items: loaded.value?.items ?? [],
    isEmpty: loaded.value?.items.length === 0 && !after,
    trail,
    setTrail,
  };
}

export function Pager({ label, of }: { label: string; of: ReturnType<typeof usePaged<unknown>> }) {
  const { value, trail, setTrail } = of;
  const next = value?.next;
  if (!next && trail.length === 0) return null;
  return (
    <nav class="row pager" aria-label={`Pages of ${label}`}>
      <small>Page {trail.length + 1}</small>
      <Button isSmall icon={ChevronLeft} disabled={trail.length === 0} onClick={() => setTrail(trail.slice(0, -1))}>
        Previous
      </Button>
      <Button
        isSmall
        icon={ChevronRight}
        disabled={!next}
        onClick={() => next && !trail.includes(next) && setTrail([...trail, next])}
      >
        Next
      </Button>
    </nav>
  );
}
