import { useEffect, useState } from "preact/hooks";
import { api, TOKEN_NEEDED } from "../api.ts";
import { useLoaded } from "../requests.ts";

/** A server that hangs must show as lost, like one that is gone. */
const PATIENCE_MS = 6000;

async function askServer(leaving: AbortSignal) {
  const signal = AbortSignal.any([leaving, AbortSignal.timeout(PATIENCE_MS)]);
  return { ...(await api("GET /server", { signal })), answeredAt: new Date() };
}

/** Follows whether the server answers, and whether it lets this tab in. */
export function useContact() {
  const [needsToken, setNeedsToken] = useState(false);
  const { value, error } = useLoaded(askServer, needsToken, { everyMs: needsToken ? undefined : 3000 });
  useEffect(() => {
    const ask = () => setNeedsToken(true);
    addEventListener(TOKEN_NEEDED, ask);
    return () => removeEventListener(TOKEN_NEEDED, ask);
  }, []);
  return {
    server: value,
    isLost: error !== undefined && error.status !== 401,
    needsToken,
    signedIn: () => setNeedsToken(false),
  };
}
