// The thread that `readPiecesApart` starts. Each of its reports gets one answer, in order.
import { on } from "node:events";
import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { messageOf } from "../../../connector/engine/clickhouse/errors.ts";
import type { Ending, Piece, ReadPiece } from "./decoder.ts";
import { checkSameFile, type FileMark } from "./marks.ts";
import { isFileFault, OpenFile } from "./open-file.ts";
import { readPieces } from "./read-file.ts";

const PIECES_AHEAD = 16;

export interface Job {
  path: string;
  mark: FileMark;
  encoding: string | undefined;
}

/** The question is how the file ends. */
export type Report =
  { kind: "piece"; piece: ReadPiece } | { kind: "question" } | { kind: "fault"; message: string } | { kind: "end" };

const { path, mark, encoding }: Job = workerData;
const port = parentPort as MessagePort;
const answers = on(port, "message");
let unanswered = 0;

function tell(report: Report, moved: ArrayBuffer[] = []): void {
  port.postMessage(report, moved);
  unanswered++;
}

async function nextAnswer(): Promise<unknown> {
  unanswered--;
  return (await answers.next()).value[0];
}

async function askEnding(): Promise<Ending> {
  tell({ kind: "question" });
  while (unanswered > 1) await nextAnswer();
  return (await nextAnswer()) as Ending;
}

const typed = (piece: Piece): ReadPiece => ({
  ...piece,
  starts: new Int32Array(piece.starts),
  ends: new Int32Array(piece.ends),
  offsets: new Float64Array(piece.offsets),
  lines: new Float64Array(piece.lines),
});

try {
  const file = await OpenFile.open(path, mark.size);
  await checkSameFile(file, mark);
  for await (const piece of readPieces(file, mark.form, mark, encoding, askEnding)) {
    tell({ kind: "piece", piece: typed(piece) }, [piece.bytes.buffer as ArrayBuffer]);
    if (unanswered > PIECES_AHEAD) await nextAnswer();
  }
  await file.close();
  tell({ kind: "end" });
} catch (error) {
  if (!isFileFault(error)) throw error;
  tell({ kind: "fault", message: messageOf(error) });
}
