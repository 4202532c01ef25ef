import { CopyMinus, Funnel, type LucideIcon, Merge, Table2, WandSparkles } from "lucide-preact";
import { whole } from "../format.tsx";
import type { Summary } from "../health.ts";
import { kindOf } from "../route.tsx";
import { linkToTab } from "./tabs.tsx";

/** One with no count is left out. */
type Fact = [label: string, count: number | null | undefined, href?: string];

interface Station {
  label: string;
  icon: LucideIcon;
  count: number;
  verb: string;
  facts: Fact[];
}

/** Dead letters are not counted by stage, so they leave at the last. */
function stationsOf(pipeline: Summary): Station[] {
  const { counts, stages } = pipeline;
  let passed = counts.read;
  function stage(name: Summary["stages"][number], label: string, icon: LucideIcon, held: Fact[], more: Fact[] = []) {
    const heldBack = held.reduce((sum, [, count]) => sum + (count ?? 0), 0);
    passed -= heldBack;
    // A stage that an edit has removed keeps its place while it has counts, so that they add up.
    if (!stages.includes(name) && heldBack === 0) return [];
    return [{ label, icon, count: Math.max(0, passed), verb: "passed on", facts: [...held, ...more] }];
  }
  return [
    {
      ...kindOf(pipeline),
      count: counts.read,
      verb: "read",
      facts: [
        ["Lag", pipeline.lag],
        ["Tombstones", counts.tombstones],
      ],
    },
    ...stage("filter", "Filter", Funnel, [["Dropped", counts.filtered]]),
    ...stage(
      "dedup",
      "Dedup",
      CopyMinus,
      [["Duplicates", counts.duplicates]],
      [
        ["Keys held", pipeline.window_keys],
        ["Without a key", counts.keyless],
        ["Late", counts.late],
      ],
    ),
    ...stage(
      "join",
      "Join",
      Merge,
      [
        ["Waiting", counts.waiting],
        ["Expired", counts.expired],
        ["Right records", counts.right_records],
      ],
      [["Unmatched", counts.unmatched]],
    ),
    ...stage("transform", "Transform", WandSparkles, []),
    {
      label: "ClickHouse",
      icon: Table2,
      count: counts.written,
      verb: "written",
      facts: [
        [
          "Dead letters",
          counts.dead_letters,
          pipeline.dead_letters_kept ? linkToTab(pipeline, "dead-letters") : undefined,
        ],
        ["Ignored values", counts.ignored_values],
        ["Unverified batches", counts.unverified_batches],
      ],
    },
  ];
}

export function Flow({ pipeline }: { pipeline: Summary }) {
  return (
    <ol class="stations" aria-label="Flow of records">
      {stationsOf(pipeline).map(({ label, icon: Icon, count, verb, facts }) => (
        <li key={label} class="card">
          <h2>
            <Icon aria-hidden="true" /> {label}
          </h2>
          <p>
            <strong>{whole(count)}</strong> <small>{verb}</small>
          </p>
          <dl>
            {facts.map(
              ([name, amount, href]) =>
                typeof amount === "number" && (
                  <div>
                    <dt>{name}</dt>
                    <dd>
                      {href ? (
                        <a class="letter-count" href={href}>
                          {whole(amount)}
                        </a>
                      ) : (
                        whole(amount)
                      )}
                    </dd>
                  </div>
                ),
            )}
          </dl>
        </li>
      ))}
    </ol>
  );
}
