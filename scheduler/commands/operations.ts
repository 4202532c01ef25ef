import type { Call } from "./call.ts";
import { check } from "./check.ts";
import { discardDeadLetters, listDeadLetters, replayDeadLetters, summariseLetters } from "./dead-letters.ts";
import { apply, pause, resume, runs, schema } from "./manage.ts";
import { remove, reset, seek } from "./positions.ts";
import { run } from "./run.ts";
import { sql } from "./sql.ts";
import { list, status } from "./status.ts";

/** All that can be asked of the scheduler, in this process or in the one that has the data directory. */
export const OPERATIONS = {
  ...{ run, check, apply, list, status, runs, pause, resume, seek, reset, remove, schema, sql },
  ...{ listDeadLetters, summariseLetters, replayDeadLetters, discardDeadLetters },
};

export type Operation = keyof typeof OPERATIONS;
export type InputOf<Name extends Operation> = Parameters<(typeof OPERATIONS)[Name]>[1];
export type AnswerOf<Name extends Operation> = Awaited<ReturnType<(typeof OPERATIONS)[Name]>>;

export function perform<Name extends Operation>(call: Call, name: Name, input: InputOf<Name>): Promise<AnswerOf<Name>> {
  return (OPERATIONS[name] as (call: Call, input: unknown) => Promise<AnswerOf<Name>>)(call, input);
}
