import { expect, vi } from "vitest";
import { asciiHashing, utf8Hashing } from "../../shared/sqlserver/row-hashes.ts";
import { postgres } from "../../shared/targets/sql/dialects/postgres/dialect.ts";
import { sqlServer } from "../../shared/targets/sql/dialects/sqlserver/dialect.ts";
import { range, test } from "../support/rig.ts";
import { BOTH, faults, onBoth, results, tamper } from "./support.ts";

const reasons = async (rig, limits?) =>
  (await results(rig, limits)).map(({ rowByRow, problem }) => problem ?? rowByRow);

test("a table that is the same sends under 2% of its bytes, and a difference costs only its bucket", async ({
  rig,
}) => {
  const [rows, characters] = [2_000, 4_000];
  await rig.source.createTracked({ t: "id int PRIMARY KEY, price decimal(18,4), body varchar(4000)" });
  await rig.source.insert(
    "t",
    range(1, rows).map((id) => `${id}, 19.99, REPLICATE('x', ${characters})`),
  );
  rig.configure({ targets: BOTH });
  await rig.sync();
  const proxies = [await rig.proxy("SOURCE_SQL"), await rig.proxy("TARGET_SQL"), await rig.proxy("TARGET_POSTGRES")];
  // Each of the two targets is compared with the source.
  const share = () => proxies.reduce((sum, { bytes }) => sum + bytes, 0) / (2 * rows * characters);

  expect(await results(rig)).toMatchObject([{ rows }, { rows }]);
  expect(share()).toBeLessThan(0.02);

  await tamper(
    rig,
    "UPDATE dbo.t SET price = 19.9901 WHERE id = 1501",
    "DELETE FROM dbo.t WHERE id = 1502",
    "INSERT INTO dbo.t (id) VALUES (-1503)",
  );
  const found = await results(rig);
  expect(found.map(({ counts, rowByRow }) => [counts, rowByRow])).toEqual(
    found.map(() => [{ changed: 1, missing: 1, extra: 1, duplicate: 0 }, undefined]),
  );
});

test("keys that the two sides order differently are hashed in ranges of each side's own order", async ({ rig }) => {
  await rig.source.createTracked({ t: "name varchar(9), id uniqueidentifier, v int, PRIMARY KEY (name DESC, id)" });
  const guid = (n) => `${String(n).padStart(8, "0")}-0000-0000-0000-${String(9999 - n).padStart(12, "0")}`;
  await rig.source.insert(
    "t",
    range(1, 2_000).map((n) => `'${["a-b", "ab", "B", "é"][n % 4]}', '${guid(n)}', 0`),
  );
  rig.configure({ targets: BOTH });
  await rig.sync();
  for (const rangesAtOnce of [1, 3])
    expect(await results(rig, { pageRows: 100, rangesAtOnce })).toMatchObject([{ rows: 2_000 }, { rows: 2_000 }]);
  await tamper(rig, `UPDATE dbo.t SET v = 1 WHERE id = '${guid(1_234)}'`);
  const found = await results(rig, { pageRows: 100, rangesAtOnce: 2 });
  expect(found.map(({ differences, rowByRow }) => [differences.map(({ key }) => key), rowByRow])).toEqual(
    found.map(() => [[["B", guid(1_234)]], undefined]),
  );
});

/** Two values of each type, which differ as little as they can. */
const NEIGHBOURS = {
  bit: ["0", "1"],
  tinyint: ["255", "254"],
  bigint: ["-9223372036854775807", "-9223372036854775806"],
  "decimal(38,18)": ["-0.000000000000000001", "-0.000000000000000002"],
  money: ["0.0001", "0.0002"],
  float: ["0.1", "0.10000000000000002"],
  real: ["0.1", "0.10000001"],
  date: ["'0001-01-01'", "'0001-01-02'"],
  "time(7)": ["'23:59:59.9999999'", "'23:59:59.9999998'"],
  "time(0)": ["'00:00:00'", "'00:00:01'"],
  smalldatetime: ["'2024-02-29T12:00:00'", "'2024-02-29T12:01:00'"],
  datetime: ["'2024-02-29T12:00:00.003'", "'2024-02-29T12:00:00.007'"],
  datetime2: ["'9999-12-31 23:59:59.9999999'", "'9999-12-31 23:59:59.9999990'"],
  datetimeoffset: ["'2024-01-01 00:00:00.0000001 -05:45'", "'2024-01-01 05:45:00.0000001 +00:00'"],
  "datetimeoffset(2)": ["'2024-01-01 00:00:00.01 +14:00'", "'2024-01-01 00:00:00.02 +14:00'"],
  uniqueidentifier: ["'AAAAAAAA-0000-0000-0000-00000000000B'", "'AAAAAAAA-0000-0000-0000-00000000000C'"],
  "char(4)": ["'a'", "'A'"],
  "varchar(9)": ["'é'", "'e'"],
  "nvarchar(9)": ["N'a' + NCHAR(10) + N'[~] '", "N'a' + NCHAR(10) + N'[~]'"],
  "nvarchar(max)": ["REPLICATE(CAST(N'日本😀' AS nvarchar(max)), 3000) + N'a'", "N''"],
  "nvarchar(20)": ["N'😀'", "N'😁'"],
  "varbinary(9)": ["0x00", "0x"],
  xml: ["'<a>é</a>'", "'<a>e</a>'"],
};

test("every common type is hashed alike at both servers, and its nearest value is not", async ({ rig }) => {
  const types = Object.entries(NEIGHBOURS);
  const columns = types.map(([type], n) => `c${n} ${type}`).join(", ");
  await rig.source.createTracked({ t: `id int PRIMARY KEY, ${columns}` });
  const values = (side) => types.map(([, pair]) => pair[side] ?? "NULL").join(", ");
  await rig.source.insert("t", [`1, ${values(0)}`, `2, ${values(1)}`, `3, ${values(2)}`]);
  rig.configure({ targets: BOTH });
  await rig.sync();
  const inUtf8 = vi.spyOn(utf8Hashing, "hash");
  rig.defer(() => inUtf8.mockRestore());
  expect(await reasons(rig)).toEqual([undefined, undefined]);
  expect(inUtf8).toHaveBeenCalled();
  inUtf8.mockClear();
  // As with a source that has no UTF-8.
  const without = vi.spyOn(postgres.hashing, "inUtf8", "get").mockReturnValue(undefined);
  rig.defer(() => without.mockRestore());
  expect(await reasons(rig)).toEqual([undefined, undefined]);
  expect(inUtf8).not.toHaveBeenCalled();

  // The targets' hashes have just been shown to be the source's.
  for (const { hash, formOf } of [asciiHashing, utf8Hashing]) {
    for (const [n, [declared]] of types.entries()) {
      const one = hash([formOf(`c${n}`, { name: declared.replace(/\(.*/, "") })]);
      const hashes = await rig.source.rows(`SELECT CONVERT(varchar(20), ${one}) FROM t`);
      expect(new Set(hashes.flat()).size, declared).toBe(3);
    }
  }
});

test("a text that looks like the marks between values, or that UTF-8 cannot hold, hides no difference", async ({
  rig,
}) => {
  // Each has a table of its own, since a bucket that differs has all of its rows compared.
  const cases = {
    shifted: ["N'x' + NCHAR(2) + NCHAR(1) + N'y', N'z'", "a = 'x', b = 'y' || chr(2) || chr(1) || 'z'"],
    nulled: ["NULL, N'z'", "a = chr(3)"],
    marked: ["NCHAR(3), N'z'", "a = NULL"],
    halved: ["NCHAR(55296), N'z'", "_tr_exact_a = NULL"],
  };
  const columns = "id int PRIMARY KEY, a nvarchar(9), b nvarchar(9)";
  await rig.source.createTracked(Object.fromEntries(Object.keys(cases).map((table) => [table, columns])));
  for (const [table, [values]] of Object.entries(cases)) await rig.source.insert(table, [`1, ${values}`]);
  rig.configure({ targets: { reporting: {} } });
  await rig.sync();
  const changed = async () => (await results(rig)).map(({ counts }) => counts.changed);
  expect(await changed()).toEqual([0, 0, 0, 0]);
  for (const [table, [, change]] of Object.entries(cases)) await rig.postgres.run(`UPDATE dbo.${table} SET ${change}`);
  expect(await changed()).toEqual([1, 1, 1, 1]);
});

test("a fault in the conversion that writes a value shows", async ({ rig }) => {
  await rig.source.createTracked({ t: "id int PRIMARY KEY, price decimal(18,4)" });
  await rig.source.run("INSERT t VALUES (1, 1.2345), (2, 1.23)");
  for (const { types } of [postgres, sqlServer]) {
    const { fromText } = types;
    const rounding = vi.spyOn(types, "fromText").mockImplementation((text, column, samples) => {
      const value = fromText(text, column, samples);
      return column.column.name === "price" ? `ROUND(${value}, 2)` : value;
    });
    rig.defer(() => rounding.mockRestore());
  }
  rig.configure({ targets: BOTH });
  await rig.sync();
  expect(await faults(rig)).toEqual(onBoth("dbo.t changed 1 price"));
});

test("a table that cannot be hashed is compared row by row, and says why", async ({ rig }) => {
  await rig.source.createTracked({ t: "id int PRIMARY KEY, v money", odd: "id int PRIMARY KEY, v sql_variant" });
  const tables = [
    { from: "t", into: "dbo.some", where: "id > 1" },
    { from: "t", into: "dbo.texts", types: { v: "text" } },
    { from: "odd" },
  ];
  rig.configure({ targets: { reporting: { tables } } });
  await rig.sync();
  const unlike = "the two servers do not write v alike";
  expect((await reasons(rig)).sort()).toEqual(["it has a `where`", unlike, unlike]);
});
