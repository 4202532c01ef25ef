import { Files } from "lucide-preact";
import { type Option, Select } from "../controls/choice.tsx";
import { Beside, More } from "../controls/layout.tsx";
import { COMMA_LIST, Text, WHOLE_NUMBER } from "../controls/text.tsx";
import { listOf, type Source } from "../state/draft.ts";
import { valueAt } from "../state/paths.ts";
import { AllowedNotice, useAllowed } from "./allowed.tsx";
import { bareSources, type FormProps, listStreams, type SourceKind } from "./kind.ts";

const detectedOr = (labels: Record<string, string>): Option[] => [["", "Detect"], ...Object.entries(labels)];
const FORMATS = detectedOr({ jsonl: "JSON Lines", json: "JSON", csv: "CSV", tsv: "TSV", parquet: "Parquet" });
const DECIMALS = detectedOr({ ".": "Point: 1.5", ",": "Comma: 1,5" });
const DATE_ORDERS = detectedOr({ dmy: "Day first", mdy: "Month first" });

function Connection({ at }: FormProps) {
  const folders = useAllowed("paths");
  return (
    <>
      <Text
        label="Path"
        path={at("path")}
        notation={COMMA_LIST}
        placeholder={`${folders?.[0] ?? "/data"}/*.csv`}
        suggestions={folders}
        hint="A file, a folder or a glob on the server. Put commas between several."
        required
        isCode
      />
      <AllowedNotice what="paths" allowed={folders} />
    </>
  );
}

const Selection = ({ at }: FormProps) => (
  <>
    <Beside>
      <Select label="Format" path={at("format")} options={FORMATS} />
      <Text label="Encoding" path={at("encoding")} placeholder="utf-8" suggestions={["windows-1252", "utf-16le"]} />
    </Beside>
    <More title="CSV and TSV">
      <Beside>
        <Text label="Delimiter" path={at("delimiter")} placeholder="Detect" suggestions={[",", ";", "|", "tab"]} />
        <Text label="Rows above the header" path={at("skip_rows")} notation={WHOLE_NUMBER} placeholder="Detect" />
      </Beside>
      <Beside>
        <Select label="Decimal mark" path={at("decimal")} options={DECIMALS} />
        <Select label="Dates" path={at("date_order")} options={DATE_ORDERS} />
      </Beside>
      <Text label="Column names" path={at("header")} notation={COMMA_LIST} hint="Only for files with no header." />
    </More>
  </>
);

/** The last part of the path that is a name, and not only a pattern. */
const subjectOf = (source: Source) =>
  String(listOf(valueAt(source, ["file", "path"]))[0] ?? "")
    .split("/")
    .map((part) => part.split(/[.*?{[]/)[0])
    .findLast(Boolean);

export const file: SourceKind = {
  key: "file",
  label: "Files",
  summary: "CSV, JSON or Parquet",
  icon: Files,
  Connection,
  Selection,
  selection: {
    name: "Format",
    title: "Check how the files are read",
    intro: "Weir detects the format. If the sample looks right, go on.",
  },
  test: (editor) => listStreams(bareSources(editor)),
  subjectOf,
  metaFields: ["_file.path", "_file.line"],
};
