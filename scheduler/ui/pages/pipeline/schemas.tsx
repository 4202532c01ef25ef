import { Check, CircleCheck, Clock, Columns3, TriangleAlert } from "lucide-preact";
import type { ReplyOf } from "../../../../spec/api/routes.ts";
import { api } from "../../api.ts";
import { Badge, type BadgeProps } from "../../parts/badge.tsx";
import { Blank, LoadState } from "../../parts/blank.tsx";
import { Button } from "../../parts/button.tsx";
import { CodeBlock } from "../../parts/code-block.tsx";
import { Message } from "../../parts/notice.tsx";
import { counted, moment } from "../format.tsx";
import { Pager, usePaged } from "./paging.tsx";
import type { TabProps } from "./tabs.tsx";

type Version = ReplyOf<"listSchemas">["items"][number];

const STATUSES: Record<Version["status"], BadgeProps> = {
  pending: { label: "Needs approval", tone: "warning", icon: TriangleAlert },
  approved: { label: "Approved", tone: "neutral", icon: Clock },
  applying: { label: "Being applied", tone: "neutral", icon: Clock },
  applied: { label: "Applied", tone: "ok", icon: CircleCheck },
};

const CHANGES_SHOWN = 4;

function describeVersion({ changes, columns = [] }: Version): string {
  const rest = changes.length - CHANGES_SHOWN;
  const shown = rest > 0 ? [...changes.slice(0, CHANGES_SHOWN), `and ${rest} more`] : changes;
  return shown.join("; ") || counted(columns.length, "column");
}

function VersionEntry({ version, isOpen }: { version: Version; isOpen: boolean }) {
  const { status, stream, ddl, columns = [] } = version;
  return (
    <details class="entry" open={isOpen}>
      <summary>
        <span class="entry-state">
          <Badge {...STATUSES[status]} />
        </span>
        <span class="entry-when">
          {stream}, version {version.version}
          <small>{moment(version.changed_at)}</small>
        </span>
        <span class="entry-what sentence">
          <Message text={describeVersion(version)} />
        </span>
      </summary>
      {ddl.length > 0 && <CodeBlock title="DDL" text={ddl.join("\n\n")} />}
      {columns.length > 0 && (
        <ul class="schema-columns" aria-label="Columns">
          {columns.map(({ name, type }) => (
            <li class="mono">
              {name} <span class="muted">{type}</span>
            </li>
          ))}
        </ul>
      )}
    </details>
  );
}

export function Schemas({ pipeline: { name }, commands }: TabProps) {
  const versions = usePaged((request) => api("GET /pipelines/{name}/schema", { name, ...request }), 20);
  const approval = commands.buttonFor("approve");
  if (versions.isEmpty)
    return (
      <Blank icon={Columns3} title="No schema yet">
        The first records settle the table's columns. Each change after that shows here, with its DDL.
      </Blank>
    );
  return (
    <>
      <LoadState of={versions} />
      {versions.items.some(({ status }) => status === "pending") && (
        <div class="row apart">
          <p>Approving changes the table as shown below, and lets the pipeline go on.</p>
          <Button
            tone="primary"
            icon={Check}
            isBusy={approval.isBusy}
            onClick={() => approval.onClick().then(versions.reload)}
          >
            Approve and resume
          </Button>
        </div>
      )}
      <div class="card flush entries">
        {versions.items.map((version, index) => (
          <VersionEntry
            key={`${version.stream} ${version.version}`}
            version={version}
            isOpen={index === 0 || version.status === "pending"}
          />
        ))}
      </div>
      <Pager label="versions" of={versions} />
    </>
  );
}
