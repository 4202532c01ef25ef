import { chmodSync } from "node:fs";

// Loading the modules one by one took a third of a short sync.
export default {
  input: { connector: "dist/connector/main.js" },
  platform: "node",
  // These load native code.
  external: ["lz4-napi", "ssh2"],
  output: { dir: "dist/bin", cleanDir: true },
  logLevel: "warn",
  plugins: [{ name: "executable", writeBundle: () => chmodSync("dist/bin/connector.js", 0o755) }],
};
