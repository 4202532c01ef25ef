import { LoaderCircle, RefreshCw } from "lucide-preact";
import { useState } from "preact/hooks";
import { Button } from "../../parts/button.tsx";
import { Failure, Message, Notice } from "../../parts/notice.tsx";
import type { Loaded } from "../../requests.ts";
import { Checkbox, plainOptions, Radios, SelectInput } from "../controls/choice.tsx";
import { RecordView } from "./record.tsx";
import { forgetPreviews, RECORDS, type Streams } from "./requests.ts";
import { passedIn, type Stage } from "./samples.ts";

const SHOWN_AT_FIRST = 6;
const STAGES = { source: "Read", filter: "Filter", dedup: "Dedup", join: "Join", transform: "Transform", row: "Rows" };

/** The join gives only what has met. If that is less than was asked for, the left's other records have not. */
function withUnmatched({ records }: Stage, left: Stage | undefined): Stage["records"] {
  if (!left || records.length >= RECORDS) return records;
  const unmatched = passedIn(left).filter(({ position }) => !records.some((joined) => joined.position === position));
  return [...records, ...unmatched.map(({ position }) => ({ position, dropped: "unmatched" }))];
}

function Records({ stage, earlier }: { stage: Stage; earlier: Stage[] }) {
  const [showsAll, setShowsAll] = useState(false);
  const [wantsDropped, setWantsDropped] = useState(false);
  // A joined record is compared with its left side, which is the first.
  const source = stage.stage === "join" ? earlier[0]?.source : stage.source;
  const previous = earlier.findLast((other) => other.source === source);
  const records = stage.stage === "join" ? withUnmatched(stage, previous) : stage.records;
  const dropped = records.filter((sighting) => sighting.dropped);
  const listed = wantsDropped && dropped.length > 0 ? dropped : records;
  const noun = records.length === 1 ? "record" : "records";
  if (records.length === 0) return <p class="preview-blank">No sample records here.</p>;
  return (
    <>
      <div class="row apart">
        <p role="status">
          {stage.stage === "source" && dropped.length === 0
            ? `${records.length} sample ${noun}`
            : `${records.length - dropped.length} of ${records.length} ${noun} kept`}
        </p>
        {dropped.length > 0 && (
          <Checkbox checked={wantsDropped} onChange={setWantsDropped}>
            Only the {dropped.length} dropped
          </Checkbox>
        )}
      </div>
      <ol class="sample-records">
        {(showsAll ? listed : listed.slice(0, SHOWN_AT_FIRST)).map((sighting) => (
          <RecordView
            sighting={sighting}
            before={previous?.records.find(({ position }) => position === sighting.position)?.record}
            marksChanges={stage.stage === "transform" || stage.stage === "join"}
          />
        ))}
      </ol>
      {listed.length > SHOWN_AT_FIRST && (
        <Button tone="quiet" isSmall onClick={() => setShowsAll(!showsAll)}>
          {showsAll ? "Show fewer" : `Show all ${listed.length}`}
        </Button>
      )}
    </>
  );
}

function Stages({ stages, focus }: { stages: Stage[]; focus: Stage["stage"][] }) {
  const [chosen, choose] = useState<string>();
  const keyOf = ({ stage, source }: Stage) => `${stage} ${source}`;
  const shown =
    stages.find((stage) => keyOf(stage) === chosen) ??
    stages.findLast(({ stage }) => focus.includes(stage)) ??
    stages.at(-1);
  if (!shown) return <p class="preview-blank">No sample records here.</p>;
  const isJoin = stages.filter(({ stage }) => stage === "source").length > 1;
  const options = stages.map((stage) => ({
    value: keyOf(stage),
    label: (
      <>
        {isJoin && stage.stage === "source" ? stage.source : STAGES[stage.stage]} <b>{passedIn(stage).length}</b>
      </>
    ),
  }));
  return (
    <>
      {stages.length > 1 && (
        <Radios label="Stage" look="segments" options={options} value={keyOf(shown)} onChange={choose} />
      )}
      <Records stage={shown} earlier={stages.slice(0, stages.indexOf(shown))} />
    </>
  );
}

interface PreviewProps {
  title?: string;
  streams: Loaded<Streams>;
  /** The stages that the step is about. The last of them that there is comes up first. */
  focus?: Stage["stage"][];
}

export function Preview({ title = "Preview", streams, focus = [] }: PreviewProps) {
  const { value = [], error, isLoading } = streams;
  const [chosen, choose] = useState<string>();
  const stream = value.find((other) => other.stream === chosen) ?? value.at(0);
  function reload(): void {
    forgetPreviews();
    streams.reload();
  }
  return (
    <aside class="card stack wizard-preview" aria-label={title} aria-busy={isLoading}>
      <div class="row apart">
        <h2>{title}</h2>
        <Button tone="quiet" isSmall icon={isLoading ? LoaderCircle : RefreshCw} label="Read again" onClick={reload} />
      </div>
      {error && error.fields.length > 0 ? (
        <Notice level="warning">
          The preview waits for a mistake to be put right.{" "}
          <span class="fault-detail">
            <Message text={error.message} />
          </span>
        </Notice>
      ) : (
        <Failure error={error} />
      )}
      {value.length > 1 && (
        <SelectInput
          label="Stream"
          hidesLabel
          options={plainOptions(value.map((other) => other.stream))}
          value={stream?.stream ?? ""}
          onChange={choose}
        />
      )}
      {stream && <Stages stages={stream.stages} focus={focus} />}
      {!stream && !error && <p class="preview-blank">{isLoading ? "Reading records…" : "Records will show here."}</p>}
    </aside>
  );
}
