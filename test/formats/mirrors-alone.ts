// What the golden deployment does not have: a journal that drops old values, and a part of a keyless table's load.
import { JOURNAL_CONTAINER } from "../../shared/journal/blob-journal.ts";
import { BlobParts } from "../../shared/journal/blob-parts.ts";
import { SEPARATOR, toRow } from "../../shared/model/lines.ts";
import { memoryStorage } from "../careless-owner/memory-storage.ts";
import type { Rig } from "../support/rig.ts";
import { bytesOf, readDocuments } from "./documents.ts";
import { dumpStorage } from "./dump.ts";

export const MIRRORS_ALONE = "mirrors-alone.json";
const FOLDER = "load/scan";

export async function recordMirrorsAlone(rig: Rig) {
  await rig.source.createTracked({ t: "id int PRIMARY KEY, v nvarchar(9)" });
  await rig.source.insert("t", ["1, N'før'"]);
  await rig.sync();
  await rig.source.run("UPDATE t SET v = N'etter'");
  await rig.sync();
  const { journal } = (await rig.runtime.state.read("shop")).checkpoint.value;
  const blobs = (await dumpStorage(rig)).blobs.filter(({ name }) => name.startsWith(`shop/${journal}/`));

  const container = memoryStorage().blobs(JOURNAL_CONTAINER);
  await new BlobParts(container, "").write(FOLDER, 0, [["1", null, "😀"].join(SEPARATOR), ["2", "", null]]);
  const stored = { blobs, part: (await container.read(`${FOLDER}/0`)).toString("base64") };
  return { stored, documents: await readMirrorsAlone(stored) };
}

export async function readMirrorsAlone({ blobs, part }) {
  const container = memoryStorage().blobs(JOURNAL_CONTAINER);
  await container.create(`${FOLDER}/0`, bytesOf(part));
  const rows = await new BlobParts(container, "").read(FOLDER, 0);
  return { ...readDocuments({ blobs, rows: [], messages: {} }), part: rows.map(toRow) };
}
