import { LoaderCircle, type LucideIcon } from "lucide-preact";
import type { ComponentChildren } from "preact";

interface ButtonProps {
  tone?: "primary" | "danger" | "quiet";
  icon?: LucideIcon;
  /** Names a button that has only an icon. */
  label?: string;
  isBusy?: boolean;
  isSmall?: boolean;
  disabled?: boolean;
  submits?: boolean;
  onClick?(): unknown;
  children?: ComponentChildren;
}

/** A busy one keeps the focus, which a disabled one would lose. */
export function Button({ tone, icon, label, isBusy, isSmall, disabled, submits, onClick, children }: ButtonProps) {
  const Icon = isBusy ? LoaderCircle : icon;
  return (
    <button
      type={submits ? "submit" : "button"}
      class={["button", tone, isSmall && "small", !children && "bare"].filter(Boolean).join(" ")}
      aria-label={label}
      title={label}
      aria-busy={isBusy}
      disabled={disabled}
      onClick={(event) => (isBusy ? event.preventDefault() : onClick?.())}
    >
      {Icon && <Icon aria-hidden="true" />}
      {children}
    </button>
  );
}
