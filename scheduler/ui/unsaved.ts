import { useState } from "preact/hooks";

/** Holds edits while other pages are visited. They may have passwords, so a reload asks first and nothing is stored. */
export function unsavedWork<Key, Work>(): Map<Key, Work> {
  const works = new Map<Key, Work>();
  addEventListener("beforeunload", (event) => {
    if (works.size > 0) event.preventDefault();
  });
  return works;
}

/** State that lies in such a map. Undefined means that there is nothing to keep. */
export function useUnsaved<Key, Work>(works: Map<Key, Work>, key: Key) {
  const [work, show] = useState(works.get(key));
  function keep(changed: Work | undefined): void {
    if (changed === undefined) works.delete(key);
    else works.set(key, changed);
    show(changed);
  }
  return [work, keep] as const;
}
