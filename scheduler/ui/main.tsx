import { render } from "preact";
import { usePlace } from "./place.ts";
import { Wizard } from "./wizard/wizard.tsx";

function App() {
  const [section, name, tab] = usePlace();
  return (
    <main>
      {section === "new" && <Wizard />}
      {section === "pipelines" && tab === "wizard" && <Wizard key={name} editing={name} />}
    </main>
  );
}

render(<App />, document.body);
