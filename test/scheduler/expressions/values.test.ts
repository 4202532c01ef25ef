import { describe, expect, test } from "vitest";
import { ByteWriter } from "../../../dist/connector/engine/records/byte-writer.js";
import { JsonInput, Span } from "../../../dist/connector/engine/records/json-input.js";
import { compileExpression } from "../../../dist/scheduler/expressions/expression.js";
import { evaluate, prepare, written } from "./evaluate.ts";

const RECORD = String.raw`{"n":7,"f":-2.5,"s":"Hello","e":"","yes":true,"no":false,"none":null,"u":"é😀x",
  "esc":"a\"\u00e9","big":18446744073709551615,"dec":0.12345678901234567890123,"l":[3,1,2],"größe":1,
  "m":{"b":2,"a":{"x":1},"c.d":5},"o":[{"k":"a","v":2},{"k":"b","v":1},{"k":"a","v":3}],"__proto__":{"p":1},
  "t":"2024-02-29T23:59:58.123456789Z"}`;

/** Each line is an expression and the JSON that it writes. */
function table(name, lines) {
  const rows = lines.raw[0]
    .trim()
    .split("\n")
    .map((line) => line.trim().split(" => "));
  describe(name, () => test.each(rows)("%s gives %s", (text, json) => expect(written(text, RECORD)).toBe(json)));
}
const cases = (name) => (lines) => table(name, lines);

cases("literals")`
  [0x1f, 0o17, 0b11, 1_000, .5, 1e3, 2.] => [31,15,3,1000,0.5,1000,2]
  ['a\'\n', "\x41\u00e9\U0001F600\101"] => ["a'\n","Aé😀A"]
  {a: 1, "b c": nil, 3: null, (s): [true,],} => {"a":1,"b c":null,"3":null,"Hello":[true]}
  n /* one */ + 1 // two => 8
`;

cases("fields")`
  [m.a.x, m["c.d"], m.z, größe, $env["n"], $env.m.b] => [1,5,null,1,7,2]
  [none?.a.b, none?.[0], m.z?.a[0].b, m?.a?.x, first([])?.a.b] => [null,null,null,1,null]
  [l[0], l[-1], l[n - 6], o[1].k, m[lower("B")]] => [3,2,1,"b",2]
  [l[1:], l[:-1], l[:], l[2:1], l[0:99], u[1:2]] => [[1,2],[3,1],[3,1,2],[],[3,1,2],"😀"]
  [constructor, m.constructor, {}["toString"], __proto__.p, "constructor" in m] => [null,null,null,1,false]
  fromJSON('{"__proto__":1}') => {"__proto__":1}
  dec => 0.12345678901234567890123
  none ?? dec => 0.12345678901234567890123
  yes ? dec : 0 => 0.12345678901234567890123
  esc + u => "a\"éé😀x"
`;

cases("operators")`
  [n + 1, n - 9, n * f, n / 2, -n % 4, 2 ** n, 2 ^ -1, +f] => [8,-2,-17.5,3.5,-3,128,0.5,-2.5]
  [1 + n * 2, -n ** 2, 2 ** 3 ** 2, n - 1 - 1, 2 * none ?? 4] => [15,-49,512,5,8]
  [yes or yes and no, not no and no, !yes || yes, not no == yes] => [true,false,true,true]
  [no and none.a, yes or none.a, n ?? none.a] => [false,true,7]
  [n == 7.0, n == "7", none == nil, missing == nil, e == nil, n != nil] => [true,false,true,true,false,true]
  [s == "Hello", "Hell" == s, s != "Hellp", esc == 'a"é', u == "é😀x"] => [true,false,true,true,true]
  [l == [3, 1, 2], l == [3, 1], m.a == {x: 1}, m.a == {y: 1}] => [true,false,true,false]
  [1 < n < 9, 1 < n < 5, 9 > n >= 7 > 1, s < "I", n <= 7] => [true,false,true,true,true]
  [1 in l, 9 not in l, "b" in m, 1 in none, n in 1..1e15, 1.5 in 1..n] => [true,true,true,false,true,false]
  [s contains "ell", s startsWith "e", s endsWith "lo", s not contains "x"] => [true,false,true,true]
  [s matches "(?i)^h", s not matches "l{3}", "Hello!" matches s, none matches "a"] => [true,true,true,false]
  [n - 2..n, 3..1] => [[5,6,7],[]]
  [no ? 1 : yes ? 2 : 3, no ?: 5, if no { 1 } else if yes { 2 } else { 3 }] => [2,5,2]
  let n = n + 1; let k = n * 2; [n, k] => [8,16]
  s | lower() | len() == 5 and yes => true
`;

cases("large integers")`
  [big + 1, big - big, big % 16, -big] => [18446744073709551616,0,15,-18446744073709551615]
  [big == 18446744073709551614, big > 18446744073709551614, big in [big - 1]] => [false,true,false]
  [string(big), toJSON([big])] => ["18446744073709551615","[18446744073709551615]"]
  [int(string(big)), toInt("9007199254740993"), 3 ** 40] => [18446744073709551615,9007199254740993,12157665459056928801]
  [round(big), max(big, 1.5), sum([big, 1])] => [18446744073709551615,18446744073709551615,18446744073709551616]
`;

cases("text")`
  [upper(s), lower(s), upper(u), upper(none), upper(n)] => ["HELLO","hello","É😀X","","7"]
  [trim(" a "), trim("_-a_", "_-"), trim("__", "_"), trimPrefix(s, "He"), trimSuffix(s, "lo")] => ["a","a","","llo","Hel"]
  [split("a,b,c", ","), split("a,b,c", ",", 2), split(u, ""), split(e, ",")] => [["a","b","c"],["a","b,c"],["é","😀","x"],""]
  [splitAfter("a,b,c", ","), splitAfter("a,b,c", ",", 2)] => [["a,","b,","c"],["a,","b,c"]]
  [replace(s, "l", "$&"), replace(s, "l", "L", 1), replace("ab", "", "-")] => ["He$&$&o","HeLlo","-a-b-"]
  [repeat("ab", 2), join(l, "-"), join(l), join(s, ",")] => ["abab","3-1-2","312",""]
  [indexOf(s, "l"), lastIndexOf(s, "l"), indexOf(s, "z"), indexOf(u, "x"), len(u)] => [2,3,-1,2,3]
  [containsStr(s, "ell"), hasPrefix(s, "H"), hasSuffix(s, "H"), hasPrefix(e, ""), containsStr(e, "")] => [true,true,false,false,false]
`;

cases("numbers")`
  [abs(f), ceil(f), floor(f), round(f), round(2.5)] => [2.5,-2,-3,-3,3]
  [max(l), min(l, 0), mean(l), median(l), median(1, 2, 3, 10), mean([])] => [3,0,2,2,2.5,0]
  [bitand(6, 3), bitor(6, 3), bitxor(6, 3), bitnand(6, 3), bitnot(6)] => [2,7,5,4,-7]
  [bitshl(1, 40), bitshr(-8, 1), bitushr(-5, 2)] => [1099511627776,-4,4611686018427387902]
`;

cases("conversions")`
  [int(f), int("12"), float("1.5"), string(f), string(none), string(l)] => [-2,12,1.5,"-2.5","<nil>","[3,1,2]"]
  [toInt(f), toInt("3.14"), toInt(s), toFloat("1e2"), toFloat(e), toString(none), toString(yes)] => [-3,3,0,100,0,"","true"]
  map([n, f, s, yes, none, l, m], type(#)) => ["int","float","string","bool","nil","array","map"]
  [fromJSON(toJSON(m)) == m, toBase64(s), fromBase64("w6k=")] => [true,"SGVsbG8=","é"]
  [waterfall(none, e, 0), waterfall([e, no]), waterfall(none)] => ["0","false",""]
`;

cases("arrays and maps")`
  [len(l), len(m), first(l), last(l), first([]), get(l, -1), get(l, 9), get(m, "b")] => [3,3,3,2,null,2,null,2]
  [take(l, 2), reverse(l), sort(l), sort(l, "desc"), l] => [[3,1],[2,1,3],[1,2,3],[3,2,1],[3,1,2]]
  [uniq([1, "1", 1, [2], [2], nil, nil]), concat(l, [[4]]), flatten([1, [2, [3]]])] => [[1,"1",[2],null],[3,1,2,[4]],[1,2,3]]
  [keys(m), keys(n), values(m.a), toPairs(m.a), fromPairs([["a", 1]])] => [["a","b","c.d"],[],[1],[["x",1]],{"a":1}]
  [hasAnyKey(m, ["z", "b"]), hasAnyKey(n, ["b"]), hasKeyPrefix(m, ["c."]), hasKeyPrefix(m, ["z"])] => [true,false,true,false]
`;

cases("predicates")`
  [all(l, # > 0), any(l, {# > 3}), none(l, # > 3), one(l, # > 1)] => [true,false,true,false]
  [filter(l, # > 1), map(l, # * #index), map(o, {k: .v})[0]] => [[3,2],[0,1,4],{"k":2}]
  [find(l, # < 3), findLast(l, # < 3), findIndex(l, # < 3), findLastIndex(l, # < 3), find(l, no)] => [1,2,1,2,null]
  [count(l, # > 1), count([yes, no]), sum(l), sum(o, .v), reduce(l, #acc * #), reduce(l, #acc + #, 10)] => [2,1,6,6,6,16]
  [groupBy(l, # % 2), sortBy(o, .v, "desc") | map(.v)] => [{"1":[3,1],"0":[2]},[3,2,1]]
  map(l, count(l, # > 1) + #) => [5,3,4]
`;

cases("times")`
  [date(t), date("2024-01-02"), date("2024-01-02 03:04:05+02:00")] => ["2024-02-29T23:59:58.123456789Z","2024-01-02T00:00:00Z","2024-01-02T03:04:05+02:00"]
  [date("Mon, 02 Jan 2006 15:04:05 GMT"), date("2 March 24 1:05PM", "2 January 06 3:04PM")] => ["2006-01-02T15:04:05Z","2024-03-02T13:05:00Z"]
  date("2024-07-01 12:00:00.25", "2006-01-02 15:04:05", "America/New_York").UTC() => "2024-07-01T16:00:00.25Z"
  date(t).In(timezone("Asia/Kolkata")).Format("Mon Jan _2 03:04:05.000 pm -0700") => "Fri Mar  1 05:29:58.123 am +0530"
  let d = date(t); [d.Year(), d.Month(), d.Day(), d.Hour(), d.Minute(), d.Second(), d.Weekday(), d.YearDay()] => [2024,2,29,23,59,58,4,60]
  let d = date(t); [d.Unix(), d.UnixMilli(), d.UnixMicro(), d.UnixNano()] => [1709251198,1709251198123,1709251198123456,1709251198123456789]
  let d = date(t).Truncate(duration("1h")); [d.Add(duration("1h")), d.AddDate(1, 0, 0)] => ["2024-03-01T00:00:00Z","2025-03-01T23:00:00Z"]
  [date(t) < now(), now().After(date(t)), now().Before(now()), now().Equal(now()), now().Sub(now())] => [true,true,false,true,0]
  let d = duration("1.5h"); [d.Hours(), d.Minutes(), d.Seconds(), d.Milliseconds(), d.Microseconds(), d.Nanoseconds()] => [1.5,90,5400,5400000,5400000000,5400000000000]
  map([2 * duration("1h30m"), -duration("1500us"), duration("0")], string(#)) => ["3h0m0s","-1.5ms","0s"]
  [parseISO8601(t), parseISO8601("2024-02-29 23:59:58.000000"), parseISO8601("2023-02-29"), parseISO8601(none)] => [1709251198,1709251198,0,0]
  [toDate(1709251198), toDate(now()), toDate(t)] => ["2024-02-29","2024-03-10",0]
`;

cases("the web")`
  [parseQuery("?a=1&b=x+y&b=%C3%A9"), parseQuery("a=%zz"), parseQuery()] => [{"?a":"1","b":["x y","é"]},{},{}]
  [getQueryParam("a=1", "a"), getNestedParam("a.b=1&a.b=2", "a.b"), getQueryParam(none, "a")] => ["1",["1","2"],""]
  [urlDecode("a+b%2F&c=d"), urlDecode(n)] => ["a b/&c=d",""]
  map(["/g/collect", "/_/set_cookie", "/"], extractPathType(#)) => ["collect","set_cookie","unknown"]
  map(["iPad", "Android", "Android Mobile", "X11", ""], parseUserAgent(#, "device")) => ["Tablet","Tablet","Mobile","Desktop",""]
  map(["Chrome Edg/1", "CriOS Safari", "FxiOS", "Safari", "curl"], parseUserAgent(#, "browser")) => ["Edge","Chrome","Firefox","Safari","Unknown"]
  map(["iPhone Mac OS", "Linux Android", "Windows", "Macintosh", "Linux"], parseUserAgent(#, "os")) => ["iOS","Android","Windows","macOS","Linux"]
`;

test("a filter keeps the built-in results for an empty string", () => {
  expect(evaluate('split(e, ",") == [""] and hasPrefix(e, "") and hasSuffix(e, "")', RECORD, { isFilter: true })).toBe(
    true,
  );
});

test("each record is read afresh", () => {
  const filter = prepare("any(l, # == wanted)", { isFilter: true });
  const records = [{ l: [1], wanted: 1 }, { l: [2], wanted: 1 }, { l: [null] }];
  expect(records.map((record) => filter.on(record).test())).toEqual([true, false, true]);
});

test("fields are listed with their positions, and variables are not", () => {
  expect(prepare('let v = a.b; v + c["d"] + $env["e f"] + sum(g, .h)').fields).toEqual([
    { name: "a.b", position: 8 },
    { name: "c", position: 17 },
    { name: "e f", position: 26 },
    { name: "g", position: 44 },
  ]);
});

test("a value may be written to the buffer that holds the record, even if that grows", () => {
  const out = new ByteWriter(12).text('"abcdefghij"');
  const [input, span] = [new JsonInput(out.bytes), new Span()];
  input.scan(0, span, 0);
  const scope = { input, nowMs: 0, field: () => span, path: () => span };
  for (const text of ["a", "a + a"]) compileExpression(text, scope).write(out);
  expect(out.written().toString()).toBe('"abcdefghij""abcdefghij""abcdefghijabcdefghij"');
});

test("meta fields are asked for by their whole name", () => {
  const asked = [];
  const field = (name) => asked.push(name) && new Span();
  compileExpression('_kafka.key + _kafka.headers["x-y"]', { field });
  expect(asked).toEqual(["_kafka.key", "_kafka.headers.x-y"]);
});
