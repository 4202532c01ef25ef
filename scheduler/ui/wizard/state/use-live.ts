import { useEffect, useRef } from "preact/hooks";
import { useLoaded } from "../../requests.ts";

const TYPING_PAUSE_MS = 350;

/** Loads at once, and again whenever `key` has changed and the typing has paused. */
export function useLive<Value>(load: (signal: AbortSignal) => Promise<Value>, key: unknown) {
  const hasLoaded = useRef(false);
  useEffect(() => {
    hasLoaded.current = true;
  }, []);
  return useLoaded(load, key, { afterMs: hasLoaded.current ? TYPING_PAUSE_MS : 0 });
}
