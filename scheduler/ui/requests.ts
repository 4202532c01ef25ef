import { useEffect, useState } from "preact/hooks";
import type { ApiError } from "./api.ts";

export interface Loaded<Value> {
  /** The last answer. It stays while a reload is on its way, or has failed. */
  value?: Value;
  error?: ApiError;
  isLoading: boolean;
  reload(): void;
}

interface LoadOptions {
  /** Loads again this long after each answer, while the page is in view. */
  everyMs?: number;
  /** Waits this long first, so that typing does not send a request for each key. */
  afterMs?: number;
}

/** Loads when the component appears, and when `key` changes. */
export function useLoaded<Value>(
  load: (signal: AbortSignal) => Promise<Value>,
  key: unknown,
  { everyMs, afterMs = 0 }: LoadOptions = {},
): Loaded<Value> {
  const [state, setState] = useState<Omit<Loaded<Value>, "reload">>({ isLoading: true });
  const [round, setRound] = useState(0);
  useEffect(() => {
    const leaving = new AbortController();
    async function poll(isFirst: boolean): Promise<void> {
      if (isFirst || !document.hidden) {
        const outcome = await load(leaving.signal).then(
          (value) => ({ value, error: undefined }),
          (error) => ({ error }),
        );
        if (leaving.signal.aborted) return;
        setState((last) => ({ ...last, ...outcome, isLoading: false }));
      }
      if (everyMs) timer = setTimeout(poll, everyMs, false);
    }
    let timer = setTimeout(poll, afterMs, true);
    setState((last) => ({ ...last, isLoading: true }));
    return () => {
      leaving.abort();
      clearTimeout(timer);
    };
  }, [JSON.stringify(key), round]);
  return { ...state, reload: () => setRound((last) => last + 1) };
}

/** Follows something that the user has asked for. `run` gives its result, or nothing if it failed. */
export function useAction() {
  const [state, setState] = useState<{ isBusy: boolean; error?: ApiError }>({ isBusy: false });
  async function run<Result>(action: () => Promise<Result>): Promise<Result | undefined> {
    setState({ isBusy: true });
    try {
      const result = await action();
      setState({ isBusy: false });
      return result;
    } catch (error) {
      setState({ isBusy: false, error: error as ApiError });
      return undefined;
    }
  }
  return { ...state, run, clear: () => setState({ isBusy: false }) };
}
