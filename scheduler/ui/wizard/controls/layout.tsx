import { LoaderCircle } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { type Source, sideOf } from "../state/draft.ts";
import { useEditor } from "../state/progress.ts";

export const Section = ({ title, children }: { title?: string; children: ComponentChildren }) => (
  <fieldset class="form-section">
    {title && <legend>{title}</legend>}
    <div class="stack">{children}</div>
  </fieldset>
);

export const Beside = ({ children }: { children: ComponentChildren }) => <div class="beside">{children}</div>;

export const More = ({ title, children }: { title: string; children: ComponentChildren }) => (
  <details class="more-settings">
    <summary>{title}</summary>
    <div class="stack">{children}</div>
  </details>
);

export const Waiting = ({ children }: { children: ComponentChildren }) => (
  <p class="row muted" role="status">
    <LoaderCircle aria-hidden="true" /> {children}
  </p>
);

const SIDES = { left: "Left", right: "Right" };

/** A section for each source. An only one needs no title. */
export function EachSource({ children }: { children(source: Source, index: number): ComponentChildren }) {
  const { draft } = useEditor();
  function titleOf(source: Source): string | undefined {
    const side = sideOf(draft, source);
    if (!side) return draft.sources.length > 1 ? source.name : undefined;
    return source.name === side ? `${SIDES[side]} side` : `${SIDES[side]} side: ${source.name}`;
  }
  return (
    <>
      {draft.sources.map((source, index) => (
        <Section title={titleOf(source)}>{children(source, index)}</Section>
      ))}
    </>
  );
}
