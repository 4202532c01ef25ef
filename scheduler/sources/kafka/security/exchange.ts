/** The broker has refused a sign-in, in these words. */
export class RefusedError extends Error {}

/** Sends one SASL message to a broker, and returns its answer. */
export type Exchange = (message: Buffer) => Promise<Buffer>;
