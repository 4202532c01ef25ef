import { CircleAlert, CircleCheck, Info, TriangleAlert } from "lucide-preact";
import type { ComponentChildren } from "preact";

const ICONS = { ok: CircleCheck, info: Info, warning: TriangleAlert, error: CircleAlert };

/** A message of the server's. It has names between backticks. */
export const Message = ({ text }: { text: string }) => (
  <>{text.split(/`([^`]+)`/).map((part, index) => (index % 2 === 1 ? <code>{part}</code> : part))}</>
);

export function Notice({ level, children }: { level: keyof typeof ICONS; children: ComponentChildren }) {
  const Icon = ICONS[level];
  return (
    <div class={`notice ${level}`} role={level === "error" ? "alert" : "status"}>
      <Icon aria-hidden="true" />
      <div>{children}</div>
    </div>
  );
}

export function Failure({ error }: { error: Error | undefined }) {
  return error ? (
    <Notice level="error">
      <Message text={error.message} />
    </Notice>
  ) : null;
}

export function Findings({
  findings,
}: {
  findings: { subject: string; level: keyof typeof ICONS; message: string }[];
}) {
  return (
    <div class="stack tight">
      {findings.map(({ subject, level, message }) => (
        <Notice level={level}>
          <strong>{subject}:</strong> <Message text={message} />
        </Notice>
      ))}
    </div>
  );
}
