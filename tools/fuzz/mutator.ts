import { createHash } from "node:crypto";
import { attempt } from "./target.ts";

const INPUT_BYTES_MAX = 2 ** 16;

const ODD_VALUES = [
  ...[null, true, 0, -1, 0.5, 2 ** 31, 2 ** 53, 1e21, 1e308, [], {}, [null], [[]], { "": null }],
  ...["", " ", "-1", "NaN", "1e999", "18446744073709551616", "constructor", "__proto__", "\ud800", "é😀", '"\\\n'],
];

/** As latin1: what has a meaning in text formats, and the edges of integers and varints. */
const ODD_BYTES = [
  ..."{}[]()\"'`\\,:;.-+*/?#$&!|<>=eE019 \t\r\n\0\x01\x7f\x80\xff",
  ...["\\u0000", "\\ud83d", "\\N", "\r\n", "\xef\xbb\xbf", "\xc3\xa9", "\xed\xa0\x80", "99999999999999999999", "e-400"],
  ...["\xff\xff\xff\xff", "\x7f\xff\xff\xff", "\x80\0\0\0", "\xfe\xff\xff\xff\x0f", `${"\xff".repeat(9)}\x01`],
  ...["constructor", "__proto__", "null"],
].map((text) => Buffer.from(text, "latin1"));

/** Each member of each object and array in a value. */
const membersIn = (value: unknown): [Record<string, unknown>, string][] =>
  typeof value === "object" && value !== null
    ? Object.entries(value).flatMap(([key, member]) => [[value as Record<string, unknown>, key], ...membersIn(member)])
    : [];

/** Makes inputs of others. The same seed gives the same ones. */
export class Mutator {
  private state: number;

  constructor(seed: string) {
    this.state = createHash("sha256").update(seed).digest().readInt32LE() | 1;
  }

  /** Xorshift. */
  below(end: number): number {
    this.state ^= this.state << 13;
    this.state ^= this.state >>> 17;
    this.state ^= this.state << 5;
    return Math.floor(((this.state >>> 0) / 2 ** 32) * end);
  }

  pick<Item>(items: readonly Item[]): Item {
    return items[this.below(items.length)];
  }

  mutate(input: Buffer, other: Buffer): Buffer {
    const changed = (this.below(2) === 0 && attempt(() => this.changeValue(input))) || this.changeBytes(input, other);
    return this.below(3) === 0 ? this.mutate(changed, other) : changed.subarray(0, INPUT_BYTES_MAX);
  }

  private sliceOf(bytes: Buffer): Buffer {
    const start = this.below(bytes.length);
    return bytes.subarray(start, start + 1 + this.below(2 ** this.below(7)));
  }

  private changeBytes(input: Buffer, other: Buffer): Buffer {
    const at = this.below(input.length + 1);
    const inserted = this.pick([
      () => Buffer.alloc(0),
      () => Buffer.of(this.below(256)),
      () => Buffer.of(input[at] ^ (1 << this.below(8))),
      () => Buffer.of(0x30 + this.below(10)),
      () => this.pick(ODD_BYTES),
      () => this.sliceOf(other),
    ])();
    // Long runs find deep recursion, and work that grows faster than its input.
    const times = this.below(50) === 0 ? 2 ** this.below(15) : 1;
    const removed = this.pick([0, 0, inserted.length, inserted.length, this.below(8), this.below(input.length + 1)]);
    return Buffer.concat([input.subarray(0, at), ...Array(times).fill(inserted), input.subarray(at + removed)]);
  }

  /** Keeps JSON valid, so that what lies behind its parser is reached. */
  private changeValue(input: Buffer): Buffer {
    const document = JSON.parse(input.toString());
    const members = membersIn(document);
    const [[holder, key], [donor, donorKey]] = [this.pick(members), this.pick(members)];
    holder[key] = this.pick([
      undefined,
      this.pick(ODD_VALUES),
      this.pick(ODD_VALUES),
      structuredClone(donor[donorKey]),
    ]);
    return Buffer.from(JSON.stringify(document));
  }
}
