import { Plus } from "lucide-preact";
import { useState } from "preact/hooks";
import { Button } from "../../parts/button.tsx";
import { TextInput } from "./text.tsx";

/** Asks for the name of a new field. Enter adds it, unless there is none, and then the wizard goes on as usual. */
export function Adder(props: { label: string; suggestions?: string[]; onAdd(name: string): void }) {
  const [name, setName] = useState("");
  function add(): void {
    props.onAdd(name.trim());
    setName("");
  }
  function addOnEnter(event: KeyboardEvent): void {
    if (event.key !== "Enter" || !name.trim()) return;
    event.preventDefault();
    add();
  }
  return (
    <fieldset class="with-button" onKeyDown={addOnEnter}>
      <TextInput {...props} placeholder="Its name" isCode value={name} onInput={setName} />
      <Button icon={Plus} disabled={!name.trim()} onClick={add}>
        Add
      </Button>
    </fieldset>
  );
}
