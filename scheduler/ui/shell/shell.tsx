import { useEffect, useRef } from "preact/hooks";
import type { Page } from "../pages/page-at.tsx";
import { Notice } from "../parts/notice.tsx";
import { linkTo } from "../place.ts";
import { useContact } from "./contact.ts";
import { SignIn } from "./sign-in.tsx";

const SECTIONS = [
  { section: "pipelines", label: "Pipelines", href: linkTo() },
  { section: "new", label: "New pipeline", href: linkTo("new") },
  { section: "import", label: "Import", href: linkTo("import") },
];

function Outage({ lastAnswerAt }: { lastAnswerAt?: Date }) {
  return (
    <div class="outage">
      <Notice level="error">
        <strong>Weir does not answer.</strong>{" "}
        {lastAnswerAt && `What you see is from ${lastAnswerAt.toLocaleTimeString()}. `}
        Check that <code>scheduler serve</code> is running; this page keeps trying.
      </Notice>
    </div>
  );
}

export function Shell({ page }: { page: Page }) {
  const { server, isLost, needsToken, signedIn } = useContact();
  const main = useRef<HTMLElement>(null);
  const title = needsToken ? "Sign in" : page.title;
  const lastTitle = useRef(title);
  function focusHeading() {
    const target = main.current?.querySelector<HTMLElement>("h1") ?? main.current;
    target?.setAttribute("tabindex", "-1");
    target?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  useEffect(() => {
    document.title = `${title} · Weir`;
    if (title !== lastTitle.current && !needsToken) focusHeading();
    lastTitle.current = title;
  }, [title]);
  return (
    <>
      <header class="masthead">
        <button type="button" class="button skip-link" onClick={focusHeading}>
          Skip to content
        </button>
        <a class="logo" href={linkTo()}>
          <img src="icon.svg" alt="" width="24" height="24" />
          Weir
        </a>
        <nav aria-label="Main" hidden={needsToken}>
          {SECTIONS.map(({ section, label, href }) => (
            <a href={href} aria-current={section === page.section ? "page" : undefined}>
              {label}
            </a>
          ))}
        </nav>
        {server && <span class="version muted">Version {server.version}</span>}
      </header>
      {isLost && <Outage lastAnswerAt={server?.answeredAt} />}
      <main ref={main} class={isLost ? "is-stale" : undefined}>
        {needsToken && <SignIn onDone={signedIn} />}
        {/* It stays behind the form, so that a new token loses no unsaved work. */}
        <div hidden={needsToken}>{server && page.content}</div>
      </main>
    </>
  );
}
