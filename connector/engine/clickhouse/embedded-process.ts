// The child process of `embedded.ts`: ClickHouse's own command line, called inside libchdb.

// The channel closes however the parent ends. A plain exit would wait for the engine's threads.
const die = () => process.kill(process.pid, "SIGKILL");
process.on("disconnect", die);
if (!process.connected) die();

const [path, { default: ffi }] = await Promise.all([
  import("chdb/libchdb").then(({ libchdbPath }) => libchdbPath()),
  import("ffi-rs"),
]).catch(() => {
  console.error(
    "It needs two optional packages, on Linux (glibc) or macOS. Install them where Weir is, with -g if that is global: npm install chdb@3.4.0 ffi-rs@1.3.7",
  );
  process.exit(1);
});

// The engine stops when its query ends, so the last statement never does.
const query = [
  "SYSTEM START LISTEN TCP",
  "SYSTEM START LISTEN HTTP",
  "SELECT sleepEachRow(1) FROM system.numbers SETTINGS max_block_size = 1 FORMAT Null",
].join("; ");
const argv = ["clickhouse", ...process.argv.slice(2), `--query=${query}`];

ffi.open({ library: "chdb", path });
await ffi.load({
  library: "chdb",
  funcName: "chdb_query_cmdline",
  retType: ffi.DataType.External,
  paramsType: [ffi.DataType.I32, ffi.DataType.StringArray],
  paramsValue: [argv.length, argv],
  runInNewThread: true,
});
die();
