import { caller, evaluateAll } from "./calls.ts";
import { checkCondition } from "./conditions.ts";
import { EvaluationError, ExpressionError } from "./errors.ts";
import { Field, type Scope } from "./field.ts";
import { findFunction, findMethod } from "./functions/catalog.ts";
import type { Predicate } from "./functions/definition.ts";
import { Limit, spend } from "./limits.ts";
import { BINARY, isInRange, member, slice, textTest, UNARY } from "./operators.ts";
import { patternReader } from "./pattern.ts";
import { checkNesting } from "./precedence.ts";
import { type Compiled, caseChange, shortcut, writerOf } from "./shortcuts.ts";
import type { Node, NodeOf, Step } from "./tree.ts";
import { asBoolean, asKey, asList, type Evaluate, type Value } from "./values.ts";

/** Nothing recurses, so each variable needs only one place. */
interface Variable {
  name: string;
  value: Value;
}

const constant = (value: Value): Compiled => ({ run: () => value, isConstant: true });

/** What fails without a record is a mistake in the text. */
function ahead<Result>(position: number, suggestion: string, compute: () => Result): Result {
  try {
    return compute();
  } catch (error) {
    if (!(error instanceof EvaluationError)) throw error;
    throw new ExpressionError(`This cannot be computed (${error.message})`, position, suggestion);
  }
}

/** Turns a tree into closures. */
export class Compiler {
  /** The fields' names, by their positions in the text. */
  readonly fieldNames = new Map<number, string>();
  private readonly variables: Variable[] = [];
  private depth = 0;
  private nodeCount = 0;
  /** Counts reads of fields, variables and the clock. A node that adds none is a constant. */
  private readCount = 0;

  constructor(
    private readonly scope: Scope,
    private readonly isFilter: boolean,
  ) {}

  compile(node: Node): Compiled {
    checkNesting(++this.depth, node.position);
    // A chained comparison uses its middle twice, so a short text can make a huge tree.
    if (++this.nodeCount > Limit.Nodes) throw new ExpressionError("Too many parts", node.position, "Simplify it.");
    const readsBefore = this.readCount;
    const compiled = this.build(node);
    this.depth--;
    if (this.readCount > readsBefore) return compiled;
    return constant(ahead(node.position, "Change the constants that it is given.", compiled.run));
  }

  condition(node: Node): Evaluate {
    const { run } = this.compile(node);
    checkCondition(node);
    return run;
  }

  private all(nodes: Node[]): Evaluate[] {
    return nodes.map((node) => this.compile(node).run);
  }

  private build(node: Node): Compiled {
    switch (node.type) {
      case "literal":
        return constant(node.value);
      case "name":
        return this.chain(node, []);
      case "chain":
        return this.chain(node.base, node.steps);
      case "list": {
        const items = this.all(node.items);
        return { run: () => evaluateAll(items) };
      }
      case "map": {
        const entries = node.entries.map((entry) => this.all(entry));
        return { run: () => new Map(entries.map(([key, value]) => [asKey(key()), value()])) };
      }
      case "unary": {
        const operand = node.operator === "not" ? this.condition(node.operand) : this.compile(node.operand).run;
        return { run: UNARY[node.operator](operand) };
      }
      case "binary":
        return this.binary(node);
      case "conditional":
        return this.conditional(node);
      case "let":
        return { run: this.binding(node) };
      case "call":
        return this.call(node);
    }
  }

  private binary(node: NodeOf<"binary">): Compiled {
    const { operator } = node;
    if (operator === "and" || operator === "or") {
      return { run: BINARY[operator](this.condition(node.left), this.condition(node.right)) };
    }
    const left = this.compile(node.left);
    if (operator === "in" && node.right.type === "binary" && node.right.operator === "..") {
      const [from, to] = this.all([node.right.left, node.right.right]);
      return { run: () => isInRange(left.run(), from(), to()) };
    }
    const right = this.compile(node.right);
    if (operator === "matches") return { run: matcher(right, node.right.position)(left.run, right.run) };
    return { run: BINARY[operator](left.run, right.run), ...shortcut(operator, left, right) };
  }

  private conditional(node: NodeOf<"conditional">): Compiled {
    const test = this.condition(node.test);
    const [yes, no] = [this.compile(node.yes), this.compile(node.no)];
    const [writeYes, writeNo] = [writerOf(yes), writerOf(no)];
    return {
      run: () => (asBoolean(test()) ? yes.run() : no.run()),
      write: (out) => (asBoolean(test()) ? writeYes(out) : writeNo(out)),
    };
  }

  private within(names: string[], body: Node): { variables: Variable[]; run: Evaluate } {
    const variables = names.map((name): Variable => ({ name, value: null }));
    this.variables.push(...variables);
    const { run } = this.compile(body);
    this.variables.length -= names.length;
    return { variables, run };
  }

  private binding(node: NodeOf<"let">): Evaluate {
    const value = this.compile(node.value).run;
    const { variables, run } = this.within([node.name], node.body);
    return () => {
      variables[0].value = value();
      return run();
    };
  }

  private predicate(node: Node, hasAccumulator: boolean): Predicate {
    const nodesBefore = this.nodeCount;
    const { variables, run } = this.within(["#", "#index", ...(hasAccumulator ? ["#acc"] : [])], node);
    const steps = this.nodeCount - nodesBefore;
    return (item, index, accumulator = null) => {
      spend(steps);
      variables[0].value = item;
      variables[1].value = index;
      if (hasAccumulator) variables[2].value = accumulator;
      return run();
    };
  }

  private call(node: NodeOf<"call">): Compiled {
    const definition = findFunction(node, this.isFilter);
    if ("each" in definition) {
      const [list, body = { type: "name", name: "#", position: node.position }, ...more] = node.args;
      const items = this.compile(list).run;
      const predicate = this.predicate(body, node.name === "reduce");
      const [extra] = this.all(more);
      return { run: () => definition.each(asList(items()), predicate, extra?.()) };
    }
    const given = node.name === "now" ? [{ run: this.clock() }] : node.args.map((arg) => this.compile(arg));
    const args = given.map(({ run }) => run);
    const call = caller(node.name, definition);
    const run = () => call(evaluateAll(args));
    return { run, write: caseChange(node.name, given[0], run) };
  }

  private clock(): Evaluate {
    this.readCount++;
    return () => this.scope.nowMs;
  }

  private chain(base: Node, steps: Step[]): Compiled {
    this.nodeCount += steps.length;
    if (base.type !== "name") return { run: this.follow(this.compile(base).run, steps) };
    this.readCount++;
    const variable = this.variables.findLast(({ name }) => name === base.name);
    if (variable) return { run: this.follow(() => variable.value, steps) };
    checkFieldName(base);
    const field = new Field(this.scope, base, steps);
    this.fieldNames.set(base.position, field.name);
    const read = () => field.read();
    if (field.rest.length === 0) return { run: read, field, write: (out) => field.copyTo(out) };
    const run = this.follow(read, field.rest);
    return { run: () => (field.isCutShort() ? null : run()) };
  }

  private follow(start: Evaluate, steps: Step[]): Evaluate {
    if (steps.length === 0) return start;
    const moves = steps.map((step) => ({ isOptional: step.isOptional, take: this.step(step) }));
    return () => {
      let value = start();
      for (const { isOptional, take } of moves) {
        if (value === null && isOptional) break;
        value = take(value);
      }
      return value;
    };
  }

  private step(step: Step): (value: Value) => Value {
    if (step.type === "member") {
      const key = this.compile(step.key).run;
      return (value) => member(value, key());
    }
    if (step.type === "slice") {
      const [from, to] = [step.from, step.to].map((bound) => (bound ? this.compile(bound) : constant(null)).run);
      return (value) => slice(value, from(), to());
    }
    const call = caller(step.name, findMethod(step));
    const args = this.all(step.args);
    return (value) => call([value, ...evaluateAll(args)]);
  }
}

function checkFieldName({ name, position }: NodeOf<"name">): void {
  if (name.startsWith("#")) {
    const suggestion = "A predicate has #, .field and #index, as in any(items, .price > 0). Only reduce has #acc.";
    throw new ExpressionError(`"${name}" means nothing here`, position, suggestion);
  }
  if (/^(true|false|null|nil)$/i.test(name)) {
    throw new ExpressionError(
      `Unknown word "${name}"`,
      position,
      `Write ${name.toLowerCase()}, or $env["${name}"] for a field.`,
    );
  }
}

function matcher({ run, isConstant }: Compiled, position: number) {
  const source = isConstant ? run() : null;
  const patternFor = patternReader();
  if (typeof source !== "string") return textTest((text, given) => patternFor(given).test(text));
  const suggestion = "RE2 has no lookaround and no backreferences; escape a literal ( [ * + or ? with a backslash.";
  const pattern = ahead(position, suggestion, () => patternFor(source));
  return textTest((text) => pattern.test(text));
}
