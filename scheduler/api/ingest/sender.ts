import type { Environment } from "../../../spec/references.ts";
import { HttpError } from "../../errors.ts";
import { type Caller, demandOwnHost, demandOwnSite, hasToken } from "../access.ts";

/** As for the API, but WEIR_INGEST_TOKEN will do too. */
export function checkSender(caller: Caller, { WEIR_API_TOKEN, WEIR_INGEST_TOKEN }: Environment): void {
  const tokens = [WEIR_INGEST_TOKEN, WEIR_API_TOKEN].filter(Boolean);
  demandOwnHost(caller, tokens[0]);
  demandOwnSite(caller);
  if (tokens.length > 0 && !tokens.some((token) => hasToken(caller, token)))
    throw new HttpError(
      401,
      "Send WEIR_INGEST_TOKEN's or WEIR_API_TOKEN's value in the header `Authorization: Bearer TOKEN`.",
    );
}

export const pipelineNamedBy = (caller: Caller) =>
  caller.get("x-weir-pipeline") || caller.get("x-glassflow-pipeline-id") || undefined;
