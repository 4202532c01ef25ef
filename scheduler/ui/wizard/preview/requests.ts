import type { ReplyOf, SentBodyOf } from "../../../../spec/api/routes.ts";
import { api } from "../../api.ts";
import { bareSources } from "../kinds/kind.ts";
import { kindOf } from "../kinds/kinds.ts";
import { listOf, type Source, tidied } from "../state/draft.ts";
import { valueAt, withValue } from "../state/paths.ts";
import { type Editor, isClickHouseTested, STEP_NAMES, type StepName, useEditor } from "../state/progress.ts";
import { useLive } from "../state/use-live.ts";

export type Streams = ReplyOf<"preview">;
type Request = SentBodyOf<"preview">;

export const RECORDS = 20;

/** Steps ask for the same records again and again, and reading them may start a program. */
const answers = new Map<string, Promise<Streams>>();
export const forgetPreviews = () => answers.clear();

function ask(request: Request): Promise<Streams> {
  const key = JSON.stringify(request);
  const answer = answers.get(key) ?? api("POST /preview", { body: { ...request, limit: RECORDS } });
  answers.set(key, answer);
  answer.catch(() => answers.delete(key));
  return answer;
}

export const pastedFor = ({ pasted }: Editor, source: Source) =>
  (valueAt(pasted, [kindOf(source).subjectOf(source) ?? ""]) ?? "") as string;

export const samplesOf = (editor: Editor, sources = editor.draft.sources): Record<string, string> =>
  Object.fromEntries(
    sources.map((source) => [source.name, pastedFor(editor, source)]).filter(([, text]) => text.trim()),
  );

/** One for each source, or none while it lacks a topic. Where a topic starts has no say in its shape. */
function sampleRequests(editor: Editor): (Request | undefined)[] {
  const { name, sources } = bareSources(editor);
  return sources.map((source) => {
    if (source.kafka && !kindOf(source).subjectOf(source)) return undefined;
    const sampled = source.kafka ? withValue(source, ["kafka", "start"], undefined) : source;
    return { pipeline: { name, sources: [sampled] }, samples: samplesOf(editor, [source]), rows: false };
  });
}

/** The records of each source as they come. */
export const loadSamples = (editor: Editor) =>
  Promise.all(sampleRequests(editor).map((request) => (request ? ask(request) : [])));

export function useSamples() {
  const editor = useEditor();
  return useLive(() => loadSamples(editor), sampleRequests(editor));
}

/** Later steps are left out, so that a mistake in one does not hold up an earlier one. */
function outcomeRequest(editor: Editor, last: StepName): Request {
  const includes = (step: StepName) => STEP_NAMES.indexOf(step) <= STEP_NAMES.indexOf(last);
  const { name, sources, join, transform, destination } = tidied(editor.draft);
  const hasKeys = join && [join.left, join.right].every(({ key }) => listOf(key).length > 0);
  const rows = includes("table") && isClickHouseTested(editor) && !(editor.usesExistingTable && !destination.table);
  const pipeline = {
    name: editor.isEditing ? name : undefined,
    sources: includes("filter") ? sources : sources.map(({ filter, ...source }) => source),
    join: hasKeys ? join : undefined,
    transform: includes("transform") ? transform : undefined,
    destination: rows ? destination : undefined,
  };
  return { pipeline, samples: samplesOf(editor), rows };
}

/** What the steps up to `last` make of the sample records. */
export const loadOutcome = (editor: Editor, last: StepName) => ask(outcomeRequest(editor, last));

export function useOutcome(last: StepName) {
  const editor = useEditor();
  return useLive(() => loadOutcome(editor, last), outcomeRequest(editor, last));
}
