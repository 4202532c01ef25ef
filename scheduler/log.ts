import pino from "pino";

export interface Log {
  info(message: string, facts?: object): void;
  warn(message: string, facts?: object): void;
  error(message: string, facts?: object): void;
}

export const logWith = (write: (level: keyof Log, message: string, facts?: object) => void): Log => ({
  info: (message, facts) => write("info", message, facts),
  warn: (message, facts) => write("warn", message, facts),
  error: (message, facts) => write("error", message, facts),
});

/** Logs go to stderr, so that stdout holds only a command's answer: plain lines on a terminal, and JSON otherwise. */
export function openLog(): Log {
  if (process.stderr.isTTY) {
    return logWith((level, message, facts) => {
      const subject = facts && "pipeline" in facts ? `${facts.pipeline}: ` : "";
      console.error(`${level === "info" ? "" : `${level}: `}${subject}${message}`);
    });
  }
  const options = {
    base: undefined,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (level: string) => ({ level }) },
  };
  const logger = pino(options, process.stderr);
  return logWith((level, message, facts = {}) => logger[level](facts, message));
}

export const logFor = (log: Log, pipeline: string) =>
  logWith((level, message, facts) => log[level](message, { pipeline, ...facts }));
