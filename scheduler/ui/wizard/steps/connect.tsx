import { Merge } from "lucide-preact";
import { useLayoutEffect } from "preact/hooks";
import { HIDDEN } from "../../../../spec/api/hidden.ts";
import { Checkbox, Radios } from "../controls/choice.tsx";
import { EachSource } from "../controls/layout.tsx";
import { clusterOf } from "../kinds/kafka.tsx";
import { formProps, KINDS, kindOf } from "../kinds/kinds.ts";
import { JOIN, newProgress } from "../state/beginnings.ts";
import type { Source } from "../state/draft.ts";
import { useEditor } from "../state/progress.ts";
import { Frame } from "./frame.tsx";

const CHOICES = KINDS.map(({ key, label, summary, icon }) => ({ value: key, label, summary, icon })).toSpliced(1, 0, {
  value: JOIN,
  label: "Kafka join",
  summary: "Two topics, matched by key",
  icon: Merge,
});

function KindChoice() {
  const { set, update, isEditing, shelf, ...progress } = useEditor();
  const [first] = progress.draft.sources;
  const current = progress.draft.join ? JOIN : kindOf(first).key;
  function choose(choice: string): void {
    const cleared = Object.fromEntries(Object.keys(progress).map((key) => [key, undefined]));
    const next = shelf?.[choice] ?? newProgress(choice, clusterOf(first));
    update({ ...cleared, ...next, shelf: { ...shelf, [current]: progress } });
  }
  return <Radios label="Kind of source" look="tiles" options={CHOICES} value={current} onChange={choose} />;
}

function Connection({ source, index }: { source: Source; index: number }) {
  const kind = kindOf(source);
  return <kind.Connection key={kind.key} {...formProps(source, index)} />;
}

export function ConnectStep() {
  const editor = useEditor();
  const { draft, isEditing, sharesCluster = false, set, update } = editor;
  const [first, second] = draft.sources;
  useLayoutEffect(() => {
    if (sharesCluster) set(["sources", 1, "kafka"], { ...Object(second.kafka), ...clusterOf(first) });
  }, [sharesCluster, first.kafka]);
  const tested = sharesCluster ? [first] : draft.sources;
  return (
    <Frame
      title={isEditing ? "The source's connection" : "Where is your data?"}
      intro={
        isEditing
          ? `A saved secret reads ${HIDDEN}. It is kept, unless you change the rest of its connection.`
          : "Weir tries the connection before it goes on. Nothing is saved until the last step."
      }
      action={{ label: "Connect" }}
      check={() => Promise.all(tested.map((source, index) => kindOf(source).test(editor, index)))}
    >
      {!isEditing && <KindChoice />}
      <div class="stack connection-form">
        {draft.join && !isEditing && (
          <Checkbox checked={sharesCluster} onChange={(checked) => update({ sharesCluster: checked })}>
            Both topics are on the same cluster
          </Checkbox>
        )}
        {sharesCluster ? (
          <Connection source={first} index={0} />
        ) : (
          <EachSource>{(source, index) => <Connection source={source} index={index} />}</EachSource>
        )}
      </div>
    </Frame>
  );
}
