const plain = (name: string) => name.toLowerCase().replace(/[^a-z0-9]/g, "");
const idOf = (topic: string) => `${plain(topic).replace(/s$/, "")}id`;
const firstOf = (fields: string[], wanted: string[]) =>
  wanted.flatMap((name) => fields.filter((field) => plain(field) === name)).at(0);

/** Only a field that names the event itself: a key such as user_id would drop all but one of a user's events. */
export const suggestDedupKey = (topic: string, fields: string[]) =>
  firstOf(fields, ["eventid", "messageid", "idempotencykey", "uuid", "id", idOf(topic)]);

/** The left's field that refers to the right's, as user_id does to the id of users. */
export function suggestJoinKeys(left: string[], rightTopic: string, right: string[]): [string, string] | undefined {
  const reference = firstOf(left, [idOf(rightTopic)]);
  const target = firstOf(right, [idOf(rightTopic), "id"]);
  if (reference && target) return [reference, target];
  const shared = left.find((field) => /.(_id|Id)$/.test(field) && !/^event/.test(field) && right.includes(field));
  return shared === undefined ? undefined : [shared, shared];
}
