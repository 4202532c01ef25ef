const clock = new Intl.DateTimeFormat("en", {
  month: "short",
  day: "2-digit",
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  hourCycle: "h23",
});

function Line({ text }: { text: string }) {
  const [at, level, ...words] = text.split(" ");
  return (
    <li>
      <time class="muted" dateTime={at} title={at}>
        {clock.format(new Date(at))}
      </time>
      <b data-level={level}>{level}</b>
      <span>{words.join(" ")}</span>
    </li>
  );
}

export function RunLog({ lines }: { lines: string[] }) {
  return (
    <ol class="run-log mono" aria-label="Log">
      {lines.map((text) => (
        <Line text={text} />
      ))}
    </ol>
  );
}
