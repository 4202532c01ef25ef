import type { Knex } from "knex";

/** A frozen worker must not keep a row locked for so long that the lease in it runs out. */
const BEGIN = "begin isolation level read committed; set local idle_in_transaction_session_timeout = 6000";

/** Each transaction brings its settings, since a pooler refuses them at sign-in and does not keep a session's. */
export function withTransactionSettings(db: Knex): Knex {
  const makeTransaction = db.client.transaction.bind(db.client);
  db.client.transaction = (...args: unknown[]) => {
    const transaction = makeTransaction(...args);
    transaction.begin = (connection: unknown) => transaction.query(connection, BEGIN);
    return transaction;
  };
  return db;
}
