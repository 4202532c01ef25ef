import type { ComponentChildren } from "preact";
import { linkTo } from "../place.ts";

export function NotFound({ children }: { children: ComponentChildren }) {
  return (
    <div class="card blank">
      <h1>Page not found</h1>
      <p class="muted">{children}</p>
      <a class="button" href={linkTo()}>
        See all pipelines
      </a>
    </div>
  );
}
