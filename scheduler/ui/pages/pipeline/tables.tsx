import { ApiError, api } from "../../api.ts";
import { LoadState } from "../../parts/blank.tsx";
import { useLoaded } from "../../requests.ts";
import { rate, size, whole } from "../format.tsx";

const PATIENCE_MS = 8000;

/** The server waits long for a ClickHouse that hangs, which is when the page most needs to say so. */
async function loadTables(name: string, leaving: AbortSignal) {
  const timeout = AbortSignal.timeout(PATIENCE_MS);
  try {
    return await api("GET /pipelines/{name}/tables", { name, signal: AbortSignal.any([leaving, timeout]) });
  } catch (error) {
    throw timeout.aborted ? new ApiError("ClickHouse does not answer, or is very slow.", 504) : error;
  }
}

export function Tables({ name, insertRate }: { name: string; insertRate?: number }) {
  const loaded = useLoaded((signal) => loadTables(name, signal), name, { everyMs: 5000 });
  const tables = loaded.value;
  return (
    <section class="stack tight">
      <div class="row apart">
        <h2>In ClickHouse</h2>
        {insertRate !== undefined && (
          <p>
            <small>Recent insert rate</small> {rate(insertRate)}
          </p>
        )}
      </div>
      <LoadState of={loaded} />
      {tables?.length === 0 && <p class="card muted">There is no table yet. Weir makes it from the first records.</p>}
      {tables?.length ? (
        <div class="card flush">
          <table class="sizes">
            <thead>
              <tr>
                <th>Table</th>
                <th class="numeric">Rows</th>
                <th class="numeric">Size</th>
              </tr>
            </thead>
            <tbody>
              {tables.map((table) => (
                <tr>
                  <td>
                    <code>
                      {table.database}.{table.name}
                    </code>{" "}
                    <small>{table.engine}</small>
                  </td>
                  <td class="numeric">{table.rows === null ? "–" : whole(table.rows)}</td>
                  <td class="numeric">{table.bytes === null ? "–" : size(table.bytes)}</td>
                </tr>
              ))}
            </tbody>
          </table>
        </div>
      ) : null}
    </section>
  );
}
