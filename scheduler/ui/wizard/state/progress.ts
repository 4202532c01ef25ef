import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { ApiError, type Fault } from "../../api.ts";
import type { Group } from "../filter/conditions.ts";
import { type Draft, isSame } from "./draft.ts";
import { type Path, valueAt } from "./paths.ts";

export const STEP_NAMES = ["connect", "select", "fields", "dedup", "filter", "transform", "table", "deploy"] as const;
export type StepName = (typeof STEP_NAMES)[number];

export interface Progress {
  draft: Draft;
  /** Of the saved pipeline, if one is being edited. */
  version?: number;
  step: number;
  furthestStep: number;
  /** By topic, events that stand in for its own. */
  pasted: Record<string, string>;
  /** By a source's index, its filter as conditions and as typed, and which of the two counts. */
  builders: Record<number, { group: Group; typed?: string; isTyped: boolean }>;
  /** By their paths, the keys that the wizard has guessed. One that still stands is guessed again for another topic. */
  guesses?: Record<string, string[] | undefined>;
  sharesCluster?: boolean;
  usesExistingTable?: boolean;
  /** No other is contacted unasked: an address that is half typed must not be sent the password. */
  testedClickHouse?: Draft["destination"]["clickhouse"];
  /** The server that was typed before the built-in one was chosen. */
  shelvedClickHouse?: object;
  /** What was entered for other kinds of source than the one now chosen. */
  shelf?: Record<string, Progress>;
}

export interface Editor extends Progress {
  isEditing: boolean;
  set(path: Path, value: unknown): void;
  update(changes: Partial<Progress>): void;
}

export const EditorContext = createContext<Editor | undefined>(undefined);
export const useEditor = () => useContext(EditorContext) as Editor;

/** What the server has found wrong, for each control to pick its own from. */
export const FaultsContext = createContext<Fault[]>([]);

export function useValue<Value>(path: Path) {
  const { draft, set } = useEditor();
  return [valueAt(draft, path) as Value | undefined, (value: Value | undefined) => set(path, value)] as const;
}

export const isClickHouseTested = ({ draft, testedClickHouse }: Progress) =>
  isSame(draft.destination.clickhouse, testedClickHouse);

/** An error like the server's, to be shown at one control. */
export const refusal = (path: Path, message: string) =>
  new ApiError(message, 400, [{ field: path.join("."), message }]);
