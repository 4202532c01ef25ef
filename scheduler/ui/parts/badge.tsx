import type { LucideIcon } from "lucide-preact";

export interface BadgeProps {
  label: string;
  tone: "ok" | "warning" | "error" | "neutral";
  icon: LucideIcon;
}

export function Badge({ label, tone, icon: Icon }: BadgeProps) {
  return (
    <span class={`state-badge ${tone}`}>
      <Icon aria-hidden="true" />
      {label}
    </span>
  );
}
