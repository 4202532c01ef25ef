import { createRequire } from "node:module";
import { ConfigError } from "../../spec/parse.ts";

/** Their compiled code is in optional packages, so each is loaded when it is first used: much works without. */
function whenUsed<Module>(name: string): () => Module {
  let module: Module | undefined;
  return () => {
    try {
      module ??= createRequire(import.meta.url)(name) as Module;
      return module;
    } catch (cause) {
      throw new ConfigError(
        `This needs the compiled part of ${name}, which is an optional package. Install Weir again with --include=optional.`,
        { cause },
      );
    }
  };
}

export const lz4 = whenUsed<typeof import("lz4-napi")>("lz4-napi");
export const snappy = whenUsed<typeof import("snappy")>("snappy");
export const checksums = whenUsed<typeof import("@node-rs/crc32")>("@node-rs/crc32");
