import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { chmod, mkdir, mkdtemp, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { ConfigError } from "../../../spec/parse.ts";
import type { AirbyteConfig } from "../../../spec/sources.ts";

/** Where a container finds its files. */
const MOUNT = "/weir";

/** Ends the source and removes its files, which hold secrets, once its input closes. That happens even if Weir is killed. */
const JANITOR = `read -r state
if [ "$state" != over ]; then
  kill -s KILL -- "-$2"
  [ -z "$3" ] || "$3" kill "$4"
fi
rm -rf -- "$1"`;

export interface Running {
  stdout: AsyncIterable<Buffer>;
  /** Resolves to how it ended, or to nothing if it ended well. */
  ended: Promise<string | undefined>;
}

/** Words are split at spaces outside quotes. No shell reads them. */
function wordsOf(command: string | string[]): string[] {
  if (Array.isArray(command) || existsSync(command)) return [command].flat();
  return [...command.matchAll(/"([^"]*)"|'([^']*)'|(\S+)/g)].map(
    ([, double, single, bare]) => double ?? single ?? bare,
  );
}

/** An Airbyte source's executable or image. One command of it runs at a time. */
export class Program {
  private end: (() => Promise<void>) | undefined;
  private isClosed = false;

  constructor(private readonly config: AirbyteConfig) {}

  /** `files` are the contents of --config, --catalog and --state. */
  async start(command: string, files: Record<string, string>, onStderr: (line: string) => void): Promise<Running> {
    await this.end?.();
    // The inner folder is open to a container's user, and the outer one keeps this machine's other users out.
    const outer = await mkdtemp(join(tmpdir(), "weir-source-"));
    const directory = join(outer, "files");
    await mkdir(directory);
    await chmod(directory, 0o755);
    for (const [name, text] of Object.entries(files)) {
      await writeFile(join(directory, `${name}.json`), text);
      await chmod(join(directory, `${name}.json`), 0o644);
    }
    const { image } = this.config;
    const runtime = process.env.WEIR_CONTAINER_RUNTIME || "docker";
    const container = `weir-${randomUUID()}`;
    const [program, ...args] = image
      ? [runtime, "run", "--rm", "--init", "--name", container, "-v", `${directory}:${MOUNT}`, image]
      : wordsOf(this.config.command ?? []);
    const flags = Object.keys(files).flatMap((name) => [`--${name}`, `${image ? MOUNT : directory}/${name}.json`]);
    const env = Object.fromEntries(
      Object.entries(process.env).filter(([name]) => name !== "DATABASE_URL" && !name.startsWith("WEIR_")),
    );
    // In a group of its own, so that its children can be ended with it.
    const child = spawn(program, [...args, command, ...flags], {
      env,
      detached: true,
      stdio: ["ignore", "pipe", "pipe"],
    });
    const ended = once(child, "close").then(([code, signal]) =>
      code === 0 ? undefined : signal ? `was killed by ${signal}` : `exited with code ${code}`,
    );
    let isOver = false;
    ended.catch(() => {}).finally(() => (isOver = true));
    // Its children would keep its output open.
    child.once("exit", (code) => code !== 0 && killGroup(child.pid as number));
    const janitor = spawn("sh", ["-c", JANITOR, "sh", outer, `${child.pid}`, ...(image ? [runtime, container] : [])], {
      detached: true,
      stdio: ["pipe", "ignore", "ignore"],
    });
    const swept = once(janitor, "close");
    this.end = async () => {
      this.end = undefined;
      janitor.stdin.on("error", () => {}).end(isOver ? "over\n" : "");
      await swept;
    };
    await once(child, "spawn").catch((error) => {
      throw new ConfigError(
        `${program} cannot be started (${error.code}). ${image ? "Install it, or name another in WEIR_CONTAINER_RUNTIME" : "Check `command`"}.`,
      );
    });
    if (this.isClosed) await this.close();
    createInterface({ input: child.stderr }).on("line", onStderr);
    return { stdout: child.stdout, ended };
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await this.end?.();
  }
}

function killGroup(pid: number): void {
  try {
    process.kill(-pid, "SIGKILL");
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ESRCH") throw error;
  }
}
