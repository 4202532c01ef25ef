/** Why a request is not taken, by its HTTP status. Nothing of it is kept. */
export class Refusal extends Error {
  constructor(
    readonly status: 400 | 404 | 413 | 415 | 429 | 503,
    message: string,
  ) {
    super(message);
  }
}

export const BODY_BYTES_MAX = 16 * 2 ** 20;

export const tooLarge = (what: string) => new Refusal(413, `The request has more than ${what}. Send smaller batches.`);
