import { ByteWriter } from "../../connector/engine/records/byte-writer.ts";
import { PARTITIONERS } from "../../scheduler/replicas/partitioners.ts";
import { type Below, seeded } from "../../tools/seeded.ts";

export const PARTITIONS = 4;
/** An id comes back after twice this, so which records are duplicates does not depend on their order. */
export const WINDOW_MS = 5000;
/** The table that the user made has a constraint against it. */
export const REFUSED_AMOUNT = -1;
const START_MS = Date.UTC(2026, 0, 1);
const STEP_MS = 10;
const IDS = (2 * WINDOW_MS) / STEP_MS;
const EVENTS_PER_USER = 20;
const REPEATS_REACH = 300;

export type Event = { n: number; id: number; at: number; account: number; user_id: number; amount: number } & Record<
  string,
  number
>;
export type User = { user_id: number; name: string };
export const TOPICS = ["users", "events", "keyed"] as const;
export type Topic = (typeof TOPICS)[number];
export interface Message {
  key?: string;
  partition: number;
  value: string;
}

/** Makes the records of the topics, and remembers them for the model. `keyed` has the same ones as `events`. */
export class History {
  /** With their repeats, which are the same objects. */
  readonly events: Event[] = [];
  readonly users: User[] = [];
  broken = 0;
  private readonly below: Below;
  private readonly extras: { isWide: boolean }[] = [{ isWide: false }];
  private serial = 0;
  private straysDue = 0;

  constructor(seed: number) {
    this.below = seeded(seed);
  }

  addField(): void {
    this.extras.push({ isWide: false });
  }

  /** The latest field gets fractions. Another of whole numbers takes its turn. */
  widenField(): void {
    this.extras[this.extras.length - 1].isWide = true;
    this.addField();
  }

  /** Some of the next messages of `keyed` go to another partition than their twins. */
  addStrays(): void {
    this.straysDue += EVENTS_PER_USER;
  }

  private newEvent(): Event {
    const { below, extras } = this;
    const n = this.serial++;
    const event: Event = {
      n,
      id: n % IDS,
      at: START_MS + n * STEP_MS,
      account: n - below(50),
      // Some come before their user, and a few never have one.
      user_id: below(100) === 0 ? -1 : Math.max(0, this.users.length + 10 - below(100)),
      amount: below(3000) === 0 ? REFUSED_AMOUNT : below(1000),
    };
    for (let extra = Math.max(0, extras.length - 3); extra < extras.length; extra++)
      event[`extra_${extra}`] = below(100) + (extras[extra].isWide ? 0.5 : 0);
    return event;
  }

  private nextEvent(): Omit<Message, "partition"> {
    const { below, events } = this;
    if (below(100) === 0) return { value: `{broken ${this.broken++}` };
    const recent = events.at(-1 - below(REPEATS_REACH));
    const event = recent && below(6) === 0 ? recent : this.newEvent();
    events.push(event);
    return { key: `${event.id}`, value: JSON.stringify(event) };
  }

  private partitionOf(key = ""): number {
    const shift = this.straysDue > 0 ? this.straysDue-- : 0;
    return (PARTITIONERS.murmur2(new ByteWriter().text(key)) + shift) % PARTITIONS;
  }

  /** By topic. But for `keyed`, each message goes to any partition, so most repeats are on another than their twin. */
  next(): Record<Topic, Message[]> {
    const place = (value: string) => ({ value, partition: this.below(PARTITIONS) });
    const messages = Array.from({ length: EVENTS_PER_USER }, () => this.nextEvent());
    const events = messages.map(({ value }) => place(value));
    const keyed = messages.map((message) => ({ ...message, partition: this.partitionOf(message.key) }));
    const user = { user_id: this.users.length, name: `user ${this.below(10_000)}` };
    this.users.push(user);
    return { events, keyed, users: [place(JSON.stringify(user))] };
  }
}
