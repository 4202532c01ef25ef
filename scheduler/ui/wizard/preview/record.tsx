import { useState } from "preact/hooks";
import { Button } from "../../parts/button.tsx";
import { membersOf } from "./members.ts";
import type { Stage } from "./samples.ts";

const VALUE_LENGTH = 160;
const MEMBERS_AT_FIRST = 24;
const REASONS: Record<string, string> = {
  filtered: "Dropped: does not match the filter",
  unmatched: "No match in the sample",
};

const Member = ({ name, value }: { name: string; value: string }) => (
  <>
    <span class="member-name">{name}</span> {value.length > VALUE_LENGTH ? `${value.slice(0, VALUE_LENGTH)}…` : value}
  </>
);

interface RecordProps {
  sighting: Stage["records"][number];
  /** Its text at the stage before. */
  before?: string;
  marksChanges: boolean;
}

export function RecordView({ sighting: { position, record, dropped }, before, marksChanges }: RecordProps) {
  const [showsAll, setShowsAll] = useState(false);
  const members = membersOf(record ?? before);
  const earlier = marksChanges && before ? membersOf(before) : members;
  const gone = [...earlier].filter(([name]) => !members.has(name));
  const isChanged = (name: string) => earlier.get(name) !== members.get(name);
  const shown = [...members].filter(([name], index) => showsAll || index < MEMBERS_AT_FIRST || isChanged(name));
  return (
    <li class={dropped ? "sample-record dropped" : "sample-record"}>
      <div class="row apart">
        <small>{position}</small>
        {dropped && <strong>{REASONS[dropped] ?? `Dropped: ${dropped}`.replace("Dropped: a dead", "Dead")}</strong>}
      </div>
      <div class="members mono">
        {shown.map(([name, value]) => {
          const Mark = isChanged(name) ? "ins" : "span";
          return (
            <Mark>
              <Member name={name} value={value} />
            </Mark>
          );
        })}
        {gone.map(([name, value]) => (
          <del>
            <Member name={name} value={value} />
          </del>
        ))}
      </div>
      {(showsAll || shown.length < members.size) && (
        <Button tone="quiet" isSmall onClick={() => setShowsAll(!showsAll)}>
          {showsAll ? "Show fewer fields" : `Show all ${members.size} fields`}
        </Button>
      )}
    </li>
  );
}
