import type { OutgoingMessage } from "../../spec/airbyte.ts";

export function emit(message: OutgoingMessage): void {
  process.stdout.write(`${JSON.stringify(message)}\n`);
}

export const info = (message: string) => emit({ type: "LOG", log: { level: "INFO", message } });
export const warn = (message: string) => emit({ type: "LOG", log: { level: "WARN", message } });

export const flushOutput = () => new Promise((resolve) => process.stdout.write("", resolve));
