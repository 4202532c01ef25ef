import { Check, Copy } from "lucide-preact";
import { useState } from "preact/hooks";
import { Button } from "./button.tsx";

export function CodeBlock({ title, text }: { title: string; text: string }) {
  const [copied, setCopied] = useState<string>();
  const copy = () => navigator.clipboard.writeText(text).then(() => setCopied(text));
  return (
    <figure class="code-block">
      <figcaption>
        {title}
        {isSecureContext && (
          <Button tone="quiet" isSmall icon={copied === text ? Check : Copy} label={`Copy ${title}`} onClick={copy} />
        )}
      </figcaption>
      <pre>{text}</pre>
    </figure>
  );
}
