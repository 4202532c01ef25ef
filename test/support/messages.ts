export const INTEGER = { type: ["null", "integer"] };
export const NUMBER = { type: ["null", "number"] };
export const STRING = { type: ["null", "string"] };
export const OBJECT = { type: ["null", "object"] };
export const TIMESTAMP = { type: ["null", "string"], format: "date-time" };

export const EMITTED_AT = Date.UTC(2025, 0, 1);

export function stream(properties, { name = "events", namespace = undefined, ...settings } = {}) {
  const json_schema = { type: "object", properties };
  return {
    stream: { name, namespace, json_schema },
    sync_mode: "incremental",
    destination_sync_mode: "append",
    ...settings,
  };
}

/** Dots in `key` and `cursor` make paths. */
export const dedupeStream = (properties, key, cursor = undefined, settings = {}) =>
  stream(properties, {
    destination_sync_mode: "append_dedup",
    primary_key: key.map((path) => path.split(".")),
    cursor_field: cursor?.split("."),
    ...settings,
  });

export const generation = (id, minimum = id) => ({ generation_id: id, minimum_generation_id: minimum, sync_id: 42 });

/** `data` may be JSON text, for what JavaScript cannot hold. */
export function record(data, more = {}) {
  const text = typeof data === "string" ? data : JSON.stringify(data);
  const line = JSON.stringify({
    type: "RECORD",
    record: { stream: "events", data: "DATA", emitted_at: EMITTED_AT, ...more },
  });
  return line.replace('"DATA"', () => text);
}

export const records = (...all) => all.map((data) => record(data));

export const state = (id, name = "events", namespace = undefined) => ({
  type: "STATE",
  state: { type: "STREAM", id, stream: { stream_descriptor: { name, namespace }, stream_state: { at: id } } },
});

export const status = (value, name = "events") => ({
  type: "TRACE",
  trace: { type: "STREAM_STATUS", emitted_at: 1.5, stream_status: { stream_descriptor: { name }, status: value } },
});

export const settings = (options) => ({ streams: [{ name: "events", ...options }] });

export const range = (count, from = 0) => Array.from({ length: count }, (_, index) => from + index);

export { seeded } from "../../tools/seeded.ts";
