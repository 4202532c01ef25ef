import { useEffect, useState } from "preact/hooks";

/** The address of a page, such as #/pipelines/orders/runs. */
export const linkTo = (...parts: string[]) => `#/${parts.map(encodeURIComponent).join("/")}`;

export function goTo(...parts: string[]): void {
  location.hash = linkTo(...parts);
}

function decoded(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

const currentPlace = () => location.hash.split("/").slice(1).filter(Boolean).map(decoded);

export function usePlace(): string[] {
  const [place, setPlace] = useState(currentPlace);
  useEffect(() => {
    const follow = () => setPlace(currentPlace());
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return place;
}
