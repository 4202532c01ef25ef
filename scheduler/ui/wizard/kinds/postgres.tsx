import { Database } from "lucide-preact";
import { Text } from "../controls/text.tsx";
import { valueAt } from "../state/paths.ts";
import type { FormProps, SourceKind } from "./kind.ts";
import { listAllStreams, StreamPicker } from "./stream-picker.tsx";

const Connection = ({ at }: FormProps) => (
  <>
    <Text
      label="Connection URL"
      path={at("url")}
      placeholder="postgres://user:password@host:5432/database"
      hint="Spell out the user, the password, the host and the database. The user needs only SELECT."
      required
      isCode
    />
    <Text label="Schema" path={at("schema")} placeholder="public" />
  </>
);

export const postgres: SourceKind = {
  key: "postgres",
  label: "Postgres",
  summary: "Tables, on a schedule",
  icon: Database,
  Connection,
  Selection: ({ index, at }) => <StreamPicker index={index} path={at("tables")} noun="tables" offersCursor />,
  selection: { name: "Tables", title: "Choose the tables", intro: "Each gets a table of its own in ClickHouse." },
  test: (editor, index) => listAllStreams(editor, index, ["sources", index, "postgres", "tables"]),
  // Only what follows the host, so that no part of a password becomes a name.
  subjectOf: (source) => /@[^@/]+\/([\w-]+)(\?[^@]*)?$/.exec(String(valueAt(source, ["postgres", "url"])))?.[1],
  metaFields: [],
  hasCatalog: true,
};
