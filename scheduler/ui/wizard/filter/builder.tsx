import { Plus, X } from "lucide-preact";
import { Button } from "../../parts/button.tsx";
import { Checkbox, plainOptions, Radios, SelectInput } from "../controls/choice.tsx";
import { TextInput } from "../controls/text.tsx";
import type { Field } from "../preview/samples.ts";
import { comparisonsFor, wordsFor } from "./comparisons.ts";
import { type Group, isGroup, NUMBER_PATTERN, type Rule, takesValue } from "./conditions.ts";

interface EditorProps<Member> {
  member: Member;
  fields: Field[];
  onChange(member: Member): void;
  onRemove?(): void;
}

const BLANK_RULE: Rule = { field: "", kind: "text", operator: "==", value: "" };
export const BLANK_GROUP: Group = { joiner: "and", isNegated: false, members: [BLANK_RULE] };

const JOINERS = [
  { value: "and", label: "All (AND)" },
  { value: "or", label: "Any (OR)" },
];

function RuleEditor({ member: rule, fields, onChange, onRemove }: EditorProps<Rule>) {
  const fieldNamed = (name: string) => fields.find((other) => other.name === name);
  function chooseField(name: string): void {
    const field = fieldNamed(name);
    const { kind, operators } = comparisonsFor(field);
    const fits = kind === rule.kind && operators.includes(rule.operator);
    const kept = fits ? rule : { operator: operators[0], value: kind === "boolean" ? "true" : "" };
    onChange({ ...kept, field: name, kind, isNested: field?.is_nested });
  }
  const setValue = (value: string) => onChange({ ...rule, value });
  const isNumber = rule.kind === "number";
  const isList = rule.operator === "in";
  const valueProps = { label: "Value", hidesLabel: true, value: rule.value };
  const number = String.raw`\s*${NUMBER_PATTERN}\s*`;
  return (
    <div class="filter-rule">
      <SelectInput
        label="Field"
        hidesLabel
        options={[["", "Choose a field"], ...plainOptions(fields.map(({ name }) => name))]}
        value={rule.field}
        onChange={chooseField}
      />
      <SelectInput
        label="Comparison"
        hidesLabel
        options={comparisonsFor(fieldNamed(rule.field)).operators.map((each) => [each, wordsFor(each, rule.kind)])}
        value={rule.operator}
        onChange={(operator) => onChange({ ...rule, operator: operator as Rule["operator"] })}
      />
      {!takesValue(rule) ? null : rule.kind === "boolean" ? (
        <SelectInput {...valueProps} options={plainOptions(["true", "false"])} onChange={setValue} />
      ) : (
        <TextInput
          {...valueProps}
          placeholder={isList ? "With commas between" : isNumber ? "A number" : "Text"}
          required={isNumber}
          pattern={isNumber ? `${number}${isList ? `(,${number})*` : ""}` : undefined}
          onInput={setValue}
        />
      )}
      <Button tone="quiet" icon={X} label="Remove the condition" onClick={onRemove} />
    </div>
  );
}

export function GroupEditor({ member: group, fields, onChange, onRemove }: EditorProps<Group>) {
  const { members, joiner, isNegated } = group;
  const setMembers = (changed: Group["members"]) => onChange({ ...group, members: changed });
  const innerGroup: Group = { ...BLANK_GROUP, joiner: joiner === "and" ? "or" : "and" };
  return (
    <fieldset class="filter-group" aria-label={onRemove ? "Group" : "Conditions"}>
      <div class="row">
        <Radios
          label="How many must hold"
          look="segments"
          options={JOINERS}
          value={joiner}
          onChange={(chosen) => onChange({ ...group, joiner: chosen as Group["joiner"] })}
        />
        <Checkbox checked={isNegated} onChange={(checked) => onChange({ ...group, isNegated: checked })}>
          The opposite (NOT)
        </Checkbox>
        {onRemove && <Button tone="quiet" icon={X} label="Remove the group" onClick={onRemove} />}
      </div>
      {members.map((member, index) => {
        const props = {
          fields,
          onChange: (changed: Rule | Group) => setMembers(members.with(index, changed)),
          onRemove: () => setMembers(members.toSpliced(index, 1)),
        };
        return isGroup(member) ? <GroupEditor {...props} member={member} /> : <RuleEditor {...props} member={member} />;
      })}
      <div class="row">
        <Button isSmall icon={Plus} onClick={() => setMembers([...members, BLANK_RULE])}>
          Add a condition
        </Button>
        <Button isSmall icon={Plus} onClick={() => setMembers([...members, innerGroup])}>
          Add a group
        </Button>
      </div>
    </fieldset>
  );
}
