import { mkdirSync, utimesSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { isJournalIdle, Journal } from "../../src/queue/journal.ts";
import { createTestHome } from "../shelf/support.ts";

test("without a start time, the lease decides whether a running process still owns its journal", () => {
	const { dataDirectory, project } = createTestHome();
	const ownJournal = Journal.create(dataDirectory, project);
	ownJournal.release();
	// The parent process stands for one that has reused the id. A system without /proc stores the start time 0.
	const path = ownJournal.path.replace(/\.\d+-\d+-(?=\w+\.jsonl$)/, `.${process.ppid}-0-`);
	const leasePath = join(dataDirectory, "leases", basename(path));
	mkdirSync(leasePath, { recursive: true });
	expect(isJournalIdle(path)).toBe(false);
	utimesSync(leasePath, 0, 0);
	expect(isJournalIdle(path)).toBe(true);
});
