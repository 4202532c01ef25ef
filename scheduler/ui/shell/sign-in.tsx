import { useEffect, useRef } from "preact/hooks";
import { api, keepToken } from "../api.ts";
import { Button } from "../parts/button.tsx";
import { Failure } from "../parts/notice.tsx";
import { useAction } from "../requests.ts";

export function SignIn({ onDone }: { onDone(): void }) {
  const { run, isBusy, error } = useAction();
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => input.current?.focus(), []);
  async function submit(event: Event) {
    event.preventDefault();
    keepToken(input.current?.value.trim() ?? "");
    if (await run(() => api("GET /server"))) onDone();
  }
  return (
    <form class="card stack sign-in" onSubmit={submit}>
      <h1>Sign in</h1>
      <p class="muted">
        Give the token that the server has in <code>WEIR_API_TOKEN</code>. It is kept until you close this tab.
      </p>
      <label class="labelled">
        API token
        <input ref={input} type="password" autocomplete="current-password" pattern="[ -~]+" required />
      </label>
      <Failure error={error?.status === 401 ? new Error("That is not the server's token.") : error} />
      <Button tone="primary" submits isBusy={isBusy}>
        Sign in
      </Button>
    </form>
  );
}
