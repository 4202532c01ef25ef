import { render } from "preact";
import { pageAt } from "./pages/page-at.tsx";
import { usePlace } from "./place.ts";
import { Shell } from "./shell/shell.tsx";

const App = () => <Shell page={pageAt(usePlace())} />;

render(<App />, document.body);
