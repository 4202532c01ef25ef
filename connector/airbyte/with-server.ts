import type { DestinationConfig } from "../../spec/destination-config.ts";
import { ClickHouse, type ConnectOptions } from "../engine/clickhouse/client.ts";

/** Runs `action` with a connection, and closes it after. */
export async function withServer<Result>(
  config: DestinationConfig,
  options: ConnectOptions,
  action: (server: ClickHouse) => Promise<Result>,
): Promise<Result> {
  const server = await ClickHouse.connect(config, options);
  try {
    // Nullable(JSON) came later than the type itself.
    if (config.enable_json) server.require("25.2", "enable_json");
    return await action(server);
  } finally {
    await server.close();
  }
}
