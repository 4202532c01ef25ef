import { createHash, timingSafeEqual } from "node:crypto";

const digest = (text: string) => createHash("sha256").update(text).digest();

export const isSameToken = (given: string | undefined, token: string) =>
  timingSafeEqual(digest(given ?? ""), digest(token));
