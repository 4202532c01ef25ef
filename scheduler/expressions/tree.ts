import type { Value } from "./values.ts";

export type Node = { position: number } & (
  | { type: "literal"; value: Value }
  | { type: "name"; name: string }
  | { type: "list"; items: Node[] }
  | { type: "map"; entries: [Node, Node][] }
  | { type: "unary"; operator: string; operand: Node }
  | { type: "binary"; operator: string; left: Node; right: Node }
  | { type: "conditional"; test: Node; yes: Node; no: Node }
  | { type: "let"; name: string; value: Node; body: Node }
  | { type: "call"; name: string; args: Node[] }
  | { type: "chain"; base: Node; steps: Step[] }
);

/** What follows a value: `.a`, `[0]`, `[1:3]` or `.Year()`. */
export type Step = { position: number; isOptional: boolean } & (
  | { type: "member"; key: Node; isDotted: boolean }
  | { type: "slice"; from: Node | null; to: Node | null }
  | { type: "method"; name: string; args: Node[] }
);

export type NodeOf<Type extends Node["type"]> = Extract<Node, { type: Type }>;

export interface Operator {
  type: "operator";
  position: number;
  name: string;
  isNegated?: boolean;
}
