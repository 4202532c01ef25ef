import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

const VERSIONS = { airbyte: "0.71.3", "airbyte-source-faker": "7.2.1", "airbyte-source-file": "0.5.39" };

/** Installs one of Airbyte's Python packages into an environment of its own, once. Returns the folder with its programs. */
export async function installPython(name: keyof typeof VERSIONS): Promise<string> {
  const home = fileURLToPath(new URL(`../../node_modules/.cache/${name}-${VERSIONS[name]}`, import.meta.url));
  if (!existsSync(`${home}/installed`)) {
    await promisify(execFile)("python3", ["-m", "venv", home]);
    await promisify(execFile)(`${home}/bin/pip`, ["install", "--quiet", "--no-compile", `${name}==${VERSIONS[name]}`]);
    await writeFile(`${home}/installed`, "");
  }
  return `${home}/bin`;
}
