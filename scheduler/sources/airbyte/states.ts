import { streamId } from "../../../connector/airbyte/streams.ts";
import { JsonInput, JsonSyntaxError, Kind, Span, scanDocument } from "../../../connector/engine/records/json-input.ts";
import { Members } from "../../../connector/engine/records/members.ts";
import { type StreamDescriptor, streamDescriptorSchema } from "../../../spec/airbyte.ts";
import { ConfigError, parse } from "../../../spec/parse.ts";
import type { ParcelKey } from "../../store/inbox.ts";

/** A source's checkpoint. Contents stay JSON text, as they may hold numbers that a double cannot. */
export interface States {
  /** By `streamId`: the descriptor and the state. */
  streams: Record<string, [string, string]>;
  /** Present if the source keeps a global state. */
  shared?: string;
  legacy?: string;
}

export const NO_STATES: States = { streams: {} };

export interface AirbytePosition {
  states: States;
  /** The next parcel in the inbox, and how many of its records are stored. */
  next: ParcelKey;
  index: number;
}

export const positionWith = (states: States): AirbytePosition => ({ states, next: [0, 0], index: 0 });

/** The JSON text of an object's members, by name, or of an array's elements, by place. Airbyte's API spells names in camel case. */
function membersOf(json = "null"): Map<string, string> {
  const input = new JsonInput(Buffer.from(json));
  const whole = scanDocument(input);
  const found = new Map<string, string>();
  if (whole.kind < Kind.Object) return found;
  for (const members = new Members().open(input, whole); members.next(input); ) {
    const name =
      whole.kind === Kind.Array
        ? String(found.size)
        : input.text(members.key).replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`);
    if (members.value.kind !== Kind.Null) found.set(name, input.source(members.value));
  }
  return found;
}

/** A null state means that the stream starts again. */
function withStream(
  streams: States["streams"],
  json: string,
): { streams: States["streams"]; stream: StreamDescriptor } {
  const members = membersOf(json);
  const descriptor = members.get("stream_descriptor") ?? "null";
  const stream = parse(streamDescriptorSchema, JSON.parse(descriptor), "state's stream descriptor");
  const id = streamId(stream);
  const { [id]: _replaced, ...others } = streams;
  const state = members.get("stream_state");
  return { streams: state ? { ...others, [id]: [descriptor, state] } : others, stream };
}

/** Takes in a state message. `covers` is the stream whose records it acknowledges, or nothing if it does all. */
export function withState(states: States, json: string): { states: States; covers?: StreamDescriptor } {
  const members = membersOf(json);
  const type = members.has("type")
    ? JSON.parse(members.get("type") ?? "")
    : members.has("stream")
      ? "STREAM"
      : members.has("global")
        ? "GLOBAL"
        : "LEGACY";
  if (type === "STREAM") {
    const { streams, stream } = withStream(states.streams, members.get("stream") ?? "{}");
    return { states: { streams }, covers: stream };
  }
  if (type !== "GLOBAL") return { states: { streams: {}, legacy: members.get("data") } };
  const global = membersOf(members.get("global"));
  const streams = [...membersOf(global.get("stream_states")).values()].reduce(
    (all, one) => withStream(all, one).streams,
    {},
  );
  return { states: { streams, shared: global.get("shared_state") ?? "null" } };
}

/** What `read --state` takes, for the streams that `isWanted`. Nothing if there is no state. */
export function formatStates(
  { streams, shared, legacy }: States,
  isWanted: (id: string) => boolean = () => true,
): string | undefined {
  if (legacy) return legacy;
  const entries = Object.entries(streams).flatMap(([id, [descriptor, state]]) =>
    isWanted(id) ? `{"stream_descriptor":${descriptor},"stream_state":${state}}` : [],
  );
  if (shared) return `[{"type":"GLOBAL","global":{"shared_state":${shared},"stream_states":[${entries.join()}]}}]`;
  return entries.length > 0 ? `[${entries.map((entry) => `{"type":"STREAM","stream":${entry}}`).join()}]` : undefined;
}

/** The text of each JSON value, of some that follow one another. */
function valuesOf(text: string): string[] {
  const input = new JsonInput(Buffer.from(text));
  const values: string[] = [];
  for (let at = input.skipSpace(0); !input.isEnd(at); at = input.skipSpace(at)) {
    const value = new Span();
    at = input.scan(at, value, 0);
    values.push(input.source(value));
  }
  return values;
}

const STATE_TYPE = /^"(STATE|STREAM|GLOBAL|LEGACY)"$/;
/** Of the messages that a connector prints among its states. */
const OTHER_TYPE = /^"(RECORD|LOG|TRACE|CONTROL)"$/;
const typeOf = (json: string) => membersOf(json).get("type") ?? "";

/** Takes in a state message, or its content, or only a stream's part of that. */
function withEntry(states: States, entry: string): States {
  const parts = membersOf(entry);
  if (parts.get("type") === '"STATE"') return withEntry(states, parts.get("state") ?? "{}");
  if (!["stream_descriptor", "stream", "global", "data"].some((name) => parts.has(name)))
    throw new ConfigError("Each entry of the state needs a stream, a global or a data part.");
  return withState(states, parts.has("stream_descriptor") ? `{"stream":${entry}}` : entry).states;
}

function statesOf(messages: string[]): States {
  const entries = messages.filter((message) => !OTHER_TYPE.test(typeOf(message)));
  if (entries.length === 0 && messages.length > 0) throw new ConfigError("None of the messages is a state.");
  return entries.reduce(withEntry, NO_STATES);
}

/** Reads what `formatStates` writes, a connector's messages, or a connection's state as Airbyte's web page or API shows it. */
export function parseStates(text: string): States {
  try {
    const values = valuesOf(text);
    if (values.length > 1 || [STATE_TYPE, OTHER_TYPE].some((types) => types.test(typeOf(text))))
      return statesOf(values);
    const members = membersOf(text);
    const type = JSON.parse(members.get("state_type") ?? "null");
    if (type)
      return parseStates(
        members.get({ stream: "stream_state", global: "global_state" }[type as string] ?? "state") ?? "[]",
      );
    if (members.has("stream_states")) return withState(NO_STATES, `{"global":${text}}`).states;
    const opening = text.trim()[0];
    if (opening === "{") return { streams: {}, legacy: text.trim() };
    if (opening !== "[") throw new ConfigError("The state must be a JSON array of states, JSON Lines, or one object.");
    return statesOf([...members.values()]);
  } catch (error) {
    throw error instanceof JsonSyntaxError
      ? new ConfigError(`The state is not valid JSON at byte ${error.position + 1}: ${error.message}.`)
      : error;
  }
}
