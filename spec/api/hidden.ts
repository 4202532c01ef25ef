/** Stands for a secret in what the API sends. Sent back in an unchanged connection, it keeps that secret. */
export const HIDDEN = "[hidden]";
