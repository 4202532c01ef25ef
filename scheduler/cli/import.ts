import type { Command } from "commander";
import { openLog } from "../log.ts";
import { readPipelineFile } from "../pipeline-file.ts";
import { printable } from "./print.ts";

export function addImportCommand(program: Command): void {
  program
    .command("import <file>")
    .description("print a GlassFlow pipeline file as a Weir one")
    .option("--resume", "go on from the offsets of GlassFlow's consumer group")
    .action(async (path: string, options: { resume?: boolean }) => {
      const { importGlassFlow } = await import("../import/import.ts");
      const { yaml, warnings } = importGlassFlow((await readPipelineFile(path)).document, options);
      const log = openLog();
      for (const warning of warnings) log.warn(printable(warning));
      process.stdout.write(yaml);
    });
}
