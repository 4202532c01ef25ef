import { RotateCcw, Trash2 } from "lucide-preact";
import type { ReplyOf } from "../../../../spec/api/routes.ts";
import { Button } from "../../parts/button.tsx";
import { CodeBlock } from "../../parts/code-block.tsx";
import { Message } from "../../parts/notice.tsx";
import { When } from "../format.tsx";

type DeadLetter = ReplyOf<"listDeadLetters">["items"][number];

const GLIMPSE_LENGTH = 300;

/** Always as it came: parsing it would round long numbers. */
function RecordText({ letter: { record, record_base64 } }: { letter: DeadLetter }) {
  const text = record ?? record_base64;
  if (!text) return <small>{text === undefined ? "A tombstone: it has no value." : "The record is empty."}</small>;
  return (
    <details>
      <summary class="mono">{record?.slice(0, GLIMPSE_LENGTH) ?? "Bytes that are not UTF-8"}</summary>
      <CodeBlock title={record === null ? "Record in Base64" : "Record"} text={text} />
    </details>
  );
}

interface LetterProps {
  letter: DeadLetter;
  isSelected: boolean;
  isBusy: boolean;
  onSelect(isSelected: boolean): void;
  onReplay(): void;
  onDiscard(): void;
}

export function Letter({ letter, isSelected, isBusy, onSelect, onReplay, onDiscard }: LetterProps) {
  const { id, stream, position, reason, created_at } = letter;
  return (
    <li class="letter">
      <input
        type="checkbox"
        aria-label={`Select dead letter ${id}`}
        checked={isSelected}
        onChange={(event) => onSelect(event.currentTarget.checked)}
      />
      <div>
        <p class="sentence">
          <Message text={reason} />
        </p>
        <small>
          {stream} · {position} · <When at={created_at} />
        </small>
      </div>
      <div>
        <Button
          tone="quiet"
          isSmall
          icon={RotateCcw}
          label={`Replay dead letter ${id}`}
          isBusy={isBusy}
          onClick={onReplay}
        />
        <Button tone="quiet" isSmall icon={Trash2} label={`Discard dead letter ${id}`} onClick={onDiscard} />
      </div>
      <RecordText letter={letter} />
    </li>
  );
}
