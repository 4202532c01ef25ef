// The parts of kafkajs that it does not export, and mends to them. It is frozen at 2.2.4.
import { createRequire } from "node:module";

const internal = (path: string) => createRequire(import.meta.url)(`kafkajs/src/${path}`);
export const KafkaCluster = internal("cluster");
const RequestQueue = internal("network/requestQueue");
const Connection = internal("network/connection");
const SaslAuthenticator = internal("broker/saslAuthenticator");
export const Encoder = internal("protocol/encoder");
export const Decoder = internal("protocol/decoder");
export const { createErrorFromCode } = internal("protocol/error");
export const { createLogger, LEVELS } = internal("loggers");
export const { requests, lookup } = internal("protocol/requests");

// With nothing waiting, the original arms a 1 ms timer again and again.
const { scheduleCheckPendingRequests } = RequestQueue.prototype;
RequestQueue.prototype.scheduleCheckPendingRequests = function () {
  if (this.pending.length > 0) scheduleCheckPendingRequests.call(this);
};

// It keeps an empty piece from the last response, and would copy the next to join the two.
const { processData } = Connection.prototype;
Connection.prototype.processData = function (frame: Buffer) {
  this.chunks = [];
  processData.call(this, frame);
};

// It reports any failure during a sign-in as a refusal, even a lost connection. And it signs in again 10 s before a
// session ends: for a short session that is at every request, which brokers refuse.
const { authenticate } = SaslAuthenticator.prototype;
SaslAuthenticator.prototype.authenticate = async function () {
  const { connection } = this;
  const { sasl, host, port, broker } = connection;
  let failure: unknown;
  const send = (exchange: object) =>
    connection.send(exchange).catch((error: Error) => {
      failure = Object.assign(error, { broker });
      throw error;
    });
  this.connection = { sasl, host, port, send, sendAuthRequest: connection.sendAuthRequest.bind(connection) };
  await authenticate.call(this).catch((error: Error) => {
    throw error.name === "KafkaJSSASLAuthenticationError" ? (failure ?? error) : error;
  });
  connection.reauthenticationThreshold = Math.floor(Number(this.sessionLifetime) / 2);
};
