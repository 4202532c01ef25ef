import { membersOf } from "./members.ts";
import type { Stage } from "./samples.ts";

const VALUE_LENGTH = 160;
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
  const members = membersOf(record ?? before);
  const earlier = marksChanges && before ? membersOf(before) : members;
  const gone = [...earlier].filter(([name]) => !members.has(name));
  return (
    <li class={dropped ? "sample-record dropped" : "sample-record"}>
      <div class="row apart">
        <small>{position}</small>
        {dropped && <strong>{REASONS[dropped] ?? `Dropped: ${dropped}`.replace("Dropped: a dead", "Dead")}</strong>}
      </div>
      <div class="members mono">
        {[...members].map(([name, value]) => {
          const Mark = earlier.get(name) === value ? "span" : "ins";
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
    </li>
  );
}
