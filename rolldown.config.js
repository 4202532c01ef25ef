import { chmodSync, readFileSync } from "node:fs";
import { globSync } from "tinyglobby";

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
const schedulerOnly = [
  "snappy",
  "@bokuweb/zstd-wasm",
  "ffi-rs",
  /^chdb/,
  /^knex/,
  /^@electric-sql/,
  "pino",
  "express",
  "prom-client",
  "@grpc/grpc-js",
  "protobufjs",
];

const read = (path) => readFileSync(path, "utf8");

function emitPageFiles() {
  const styles = [
    "node_modules/uplot/dist/uPlot.min.css",
    "scheduler/ui/base.css",
    ...globSync("scheduler/ui/*/**/*.css").sort(),
  ];
  this.emitFile({ type: "asset", fileName: "ui.css", source: styles.map(read).join("\n") });
  for (const fileName of ["index.html", "icon.svg"])
    this.emitFile({ type: "asset", fileName, source: read(`scheduler/ui/${fileName}`) });
}

const page = {
  input: { ui: "scheduler/ui/main.tsx" },
  tsconfig: "scheduler/ui/tsconfig.json",
  output: { dir: "dist/bin/ui", minify: true },
  logLevel: "warn",
  plugins: [{ name: "page-files", generateBundle: emitPageFiles }],
};

export default [
  program("connector", native, { "encoder-thread": "dist/connector/airbyte/threads/encoder-thread.js" }),
  program("scheduler", [...native, ...schedulerOnly], {
    "kerberos-process": "dist/scheduler/sources/kafka/security/kerberos-process.js",
    "piece-worker": "dist/scheduler/sources/files/piece-worker.js",
    "embedded-process": "dist/connector/engine/clickhouse/embedded-process.js",
  }),
  page,
];
