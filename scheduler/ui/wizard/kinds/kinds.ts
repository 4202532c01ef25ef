import type { Source } from "../state/draft.ts";
import { airbyte } from "./airbyte.tsx";
import { file } from "./file.tsx";
import { kafka } from "./kafka.tsx";
import type { FormProps, SourceKind } from "./kind.ts";
import { postgres } from "./postgres.tsx";
import { http, otlp } from "./push.tsx";

export const KINDS: SourceKind[] = [kafka, postgres, file, airbyte, http, otlp];

export const kindOf = (source: Source) => KINDS.find(({ key }) => key in source) as SourceKind;

export const formProps = (source: Source, index: number): FormProps => ({
  source,
  index,
  at: (...keys) => ["sources", index, kindOf(source).key, ...keys],
});
