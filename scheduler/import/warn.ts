/** Names something that is not carried over as it was. A message may name keys and fields, but never a secret. */
export type Warn = (message: string) => void;
