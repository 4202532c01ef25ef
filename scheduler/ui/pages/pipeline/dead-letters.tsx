import { MailCheck, RotateCcw, Trash2 } from "lucide-preact";
import { useState } from "preact/hooks";
import { api } from "../../api.ts";
import { Blank, LoadState } from "../../parts/blank.tsx";
import { Button } from "../../parts/button.tsx";
import { Confirm } from "../../parts/confirm.tsx";
import { Failure, Notice } from "../../parts/notice.tsx";
import { useAction } from "../../requests.ts";
import { counted } from "../format.tsx";
import { describeCounts } from "./describe-counts.ts";
import { Letter } from "./letter.tsx";
import { Pager, usePaged } from "./paging.tsx";
import { Reasons } from "./reasons.tsx";
import type { TabProps } from "./tabs.tsx";

/** With no ids, all of them. */
interface Choice {
  ids?: number[];
}

export function DeadLetters({ pipeline: { name, dead_letters_kept }, onChange }: TabProps) {
  const reasons = usePaged((request) => api("GET /pipelines/{name}/dead-letters/summary", { name, ...request }), 8);
  const letters = usePaged((request) => api("GET /pipelines/{name}/dead-letters", { name, ...request }), 25);
  const [ticked, setTicked] = useState<number[]>([]);
  const [toDiscard, setToDiscard] = useState<Choice>();
  const [toReplay, setToReplay] = useState<Choice>();
  const [outcome, setOutcome] = useState<{ level: "ok" | "warning"; text: string }>();
  const replaying = useAction();
  const shown = letters.items.map(({ id }) => id);
  const selected = shown.filter((id) => ticked.includes(id));
  const choice = selected.length > 0 ? { ids: selected } : {};
  const scope = selected.length > 0 ? `${selected.length} selected` : "all";

  function finish(level: "ok" | "warning", text: string) {
    setOutcome({ level, text });
    for (const reload of [reasons.reload, letters.reload, onChange]) reload();
  }
  async function replay(body: Choice) {
    setOutcome(undefined);
    setToReplay(body);
    const counts = await replaying.run(() => api("POST /pipelines/{name}/dead-letters/replay", { name, body }));
    setToReplay(undefined);
    if (counts) finish(counts.dead_letters > 0 ? "warning" : "ok", `The replay is done: ${describeCounts(counts)}.`);
  }
  async function discard(body: Choice) {
    const { discarded } = await api("POST /pipelines/{name}/dead-letters/discard", { name, body });
    finish("ok", `Discarded ${counted(discarded, "dead letter")}.`);
  }

  return (
    <>
      <LoadState of={letters} />
      {reasons.items.length > 0 && <Reasons groups={reasons.items} />}
      <Pager label="reasons" of={reasons} />
      <Failure error={replaying.error} />
      {outcome && <Notice level={outcome.level}>{outcome.text}</Notice>}
      {letters.isEmpty && (
        <Blank icon={MailCheck} title="No dead letters">
          A record that cannot be loaded is kept here with its reason, so that you can mend the pipeline and replay it.
        </Blank>
      )}
      {shown.length > 0 && (
        <div class="card flush">
          <div class="row apart letter-tools">
            <label class="ticked">
              <input
                type="checkbox"
                checked={selected.length === shown.length}
                indeterminate={selected.length > 0 && selected.length < shown.length}
                onChange={(event) => setTicked(event.currentTarget.checked ? shown : [])}
              />
              Select this page
            </label>
            <div class="row">
              <Button isSmall icon={RotateCcw} isBusy={replaying.isBusy} onClick={() => replay(choice)}>
                Replay {scope}
              </Button>
              <Button isSmall tone="danger" icon={Trash2} onClick={() => setToDiscard(choice)}>
                Discard {scope}
              </Button>
            </div>
          </div>
          <ul class="letters" aria-label="Dead letters, the oldest first">
            {letters.items.map((letter) => (
              <Letter
                key={letter.id}
                letter={letter}
                isSelected={selected.includes(letter.id)}
                isBusy={toReplay !== undefined && (toReplay.ids?.includes(letter.id) ?? true)}
                onSelect={(isOn) =>
                  setTicked(isOn ? [...selected, letter.id] : selected.filter((id) => id !== letter.id))
                }
                onReplay={() => replay({ ids: [letter.id] })}
                onDiscard={() => setToDiscard({ ids: [letter.id] })}
              />
            ))}
          </ul>
        </div>
      )}
      <Pager label="dead letters" of={letters} />
      {toDiscard && (
        <Confirm
          title={`Discard ${counted(toDiscard.ids?.length ?? dead_letters_kept, "dead letter")}?`}
          verb="Discard"
          action={() => discard(toDiscard)}
          onClose={() => setToDiscard(undefined)}
        >
          <p>What you discard is deleted for good, and can no longer be replayed.</p>
        </Confirm>
      )}
    </>
  );
}
