import type { Call } from "./call.ts";
import { check } from "./check.ts";
import { discardDeadLetters, listDeadLetters, replayDeadLetters, summariseLetters } from "./dead-letters.ts";
import { runs, schema } from "./history.ts";
import { apply, pause, remove, resume } from "./manage.ts";
import { reset, seek } from "./positions.ts";
import { preview } from "./preview.ts";
import { run } from "./run.ts";
import { sql } from "./sql.ts";
import { state } from "./state.ts";
import { list, status } from "./status.ts";
import { sync } from "./sync.ts";

/** All that can be asked of the scheduler, in this process or in the one that has the data directory. */
export const OPERATIONS = {
  ...{ run, sync, state, check, preview, apply, list, status, runs, pause, resume, seek, reset, remove, schema, sql },
  ...{ listDeadLetters, summariseLetters, replayDeadLetters, discardDeadLetters },
};

export type Operation = keyof typeof OPERATIONS;
export type InputOf<Name extends Operation> = Parameters<(typeof OPERATIONS)[Name]>[1];
export type AnswerOf<Name extends Operation> = Awaited<ReturnType<(typeof OPERATIONS)[Name]>>;

export function perform<Name extends Operation>(call: Call, name: Name, input: InputOf<Name>): Promise<AnswerOf<Name>> {
  return (OPERATIONS[name] as (call: Call, input: unknown) => Promise<AnswerOf<Name>>)(call, input);
}
