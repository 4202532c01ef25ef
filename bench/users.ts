// What events are joined with.
import { USERS } from "./shapes.ts";

export const userLines = () =>
  Array.from(
    { length: USERS },
    (_, id) => `${JSON.stringify({ id, name: `user ${id}`, plan: ["free", "team", "enterprise"][id % 3] })}\n`,
  );

export const JOIN = {
  left: { source: "events", key: "user_id", window: "1h" },
  right: { source: "users", key: "id", window: "1d" },
};
