export function Wizard({ editing }: { editing?: string }) {
  return <h1>{editing ?? "New pipeline"}</h1>;
}
