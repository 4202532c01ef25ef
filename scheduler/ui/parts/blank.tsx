import { LoaderCircle, type LucideIcon } from "lucide-preact";
import type { ComponentChildren } from "preact";
import type { Loaded } from "../requests.ts";
import { Failure } from "./notice.tsx";

/** Stands where a list has nothing in it. */
export function Blank({
  icon: Icon,
  title,
  children,
}: {
  icon: LucideIcon;
  title: string;
  children: ComponentChildren;
}) {
  return (
    <div class="card blank">
      <Icon aria-hidden="true" />
      <h2>{title}</h2>
      <p class="muted">{children}</p>
    </div>
  );
}

/** Shows that a load is on its way, or why it failed. An outage is left to the shell, which tells of it once. */
export function LoadState({ of: { value, error } }: { of: Pick<Loaded<unknown>, "value" | "error"> }) {
  if (error) return error.status === 0 && value ? null : <Failure error={error} />;
  return value ? null : (
    <p class="row muted" role="status">
      <LoaderCircle aria-hidden="true" /> Loading
    </p>
  );
}
