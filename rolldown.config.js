import { chmodSync } from "node:fs";

// Loading the modules one by one took a third of a short sync.
const program = (name, external, more = {}) => ({
  input: { [name]: `dist/${name}/main.js`, ...more },
  platform: "node",
  external,
  output: { dir: "dist/bin", cleanDir: name === "connector", chunkFileNames: `${name}-[name].js` },
  logLevel: "warn",
  plugins: [{ name: "executable", writeBundle: () => chmodSync(`dist/bin/${name}.js`, 0o755) }],
});

// These load native code, or files of their own.
const native = ["lz4-napi", "ssh2"];
const schedulerOnly = ["snappy", "@bokuweb/zstd-wasm", "ffi-rs", /^chdb/, /^knex/, /^@electric-sql/, "pino", "express"];

export default [
  program("connector", native),
  program("scheduler", [...native, ...schedulerOnly], {
    "embedded-process": "dist/connector/engine/clickhouse/embedded-process.js",
  }),
];
