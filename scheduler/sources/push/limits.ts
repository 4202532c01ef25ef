import { HttpError } from "../../errors.ts";

export const BODY_BYTES_MAX = 16 * 2 ** 20;

export const tooLarge = (what: string) =>
  new HttpError(413, `The request has more than ${what}. Send smaller batches.`);
